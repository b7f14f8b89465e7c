package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

// helmHook makes the one object in text a hook.
func helmHook(text, events, policy string, weight int) string {
	return strings.Replace(text, "metadata:\n", fmt.Sprintf(
		"metadata:\n  annotations: {helm.sh/hook: %q, helm.sh/hook-delete-policy: %q, helm.sh/hook-weight: '%d'}\n", events, policy, weight), 1)
}

// helmJob returns a hook whose image is its name. The text ends inside its spec.
func helmJob(name, events, policy string, weight int) string {
	return helmHook(fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata:
  name: %s
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %[1]s}]}}
`, name), events, policy, weight)
}

// helmJobsCreated returns the names of the Jobs that a command created, in order.
func helmJobsCreated(c *command) []string {
	var names []string
	for _, r := range c.Writes().For("jobs") {
		if r.Code == 201 {
			names = append(names, r.Name)
		}
	}
	return names
}

// helmStory checks a command's writes, in order: NAME, or -NAME for a delete.
func helmStory(c *command, want string) {
	c.e.T.Helper()
	var story []string
	for _, r := range c.Writes() {
		story = append(story, map[string]string{"delete": "-"}[r.Verb]+r.Name)
	}
	if got := strings.Join(story, " "); got != want {
		c.e.T.Fatalf("%s wrote\n%s\nwant\n%s", c, got, want)
	}
}

func TestHelmHooksRunOnceForEachChange(t *testing.T) {
	e := newEnv(t)
	const pre, post = "pre-install,pre-upgrade", "post-install,post-upgrade"
	helmChart(e, "v: a", files{
		"app.yaml": helmObject("ConfigMap", "app", "v: {{ .Values.v }}"),
		"hooks.yaml": helmJob("a-second", pre, "hook-succeeded", 10) + helmJob("b-first", pre, "", -1) +
			helmHook(helmObject("Secret", "stays", "p: "+helmRandom), pre, "before-hook-creation", 5) +
			helmHook(configMapYAML("z-brief", "x"), pre, "hook-succeeded", -1) +
			"{{ if .Release.IsInstall }}\n" + helmHook(configMapYAML("once", "x"), "pre-install", "", -9) + "{{ end }}\n" +
			helmJob("upgraded", "post-upgrade", "hook-succeeded", 1) + helmJob("after", post, "hook-succeeded", 0) +
			helmJob("goodbye", "pre-delete", "", 0) + helmJob("check", "test", "", 0),
	})
	e.Diff().Exit(1).Prints("Job/b-first", "pre-install hook", "Job/after runs ").Omits("check").Wrote(0)
	helmStory(e.Sync().Exit(0).Says("runs no pre-delete hooks"), "once z-brief b-first stays a-second -a-second -z-brief app after -after")
	helmWritesNothing(e.Sync().Exit(0))
	e.Diff().Exit(0)

	e.Patch("kubectl-edit", "ConfigMap/app", `{data: {v: edited}}`)
	helmStory(e.Sync().Exit(0), "app")
	e.Delete("ConfigMap/app")
	e.Diff().Exit(1).Prints("Job/after").Omits("b-first")
	helmStory(e.Sync().Exit(0), "app after -after")
	e.Sync().Exit(0).Wrote(0)

	e.Repo.Edit("values.yaml", "v: a", "v: b")
	helmStory(e.Sync().Exit(0), "z-brief -b-first b-first a-second -a-second -z-brief app after upgraded -upgraded -after")
	helmWritesNothing(e.Sync().Exit(0))

	e.Evenkeel("delete", "app").Exit(0)
	for _, ref := range []string{"Job/b-first", "Secret/stays", "ConfigMap/once"} {
		e.AwaitGone(ref)
	}
}

func TestHelmFailedHookHoldsTheRelease(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "v: a", files{
		"app.yaml": helmObject("ConfigMap", "app", "v: {{ .Values.v }}"),
		"old.yaml": configMapYAML("old", "x"),
		"hooks.yaml": helmJob("backup", "pre-upgrade", "hook-succeeded", 0) + helmJob("migrate", "pre-upgrade", "hook-failed", 1) +
			helmJob("after", "post-upgrade", "", 0),
	})
	e.Sync().Exit(0)
	e.Kubelet.SetImage(e.Namespace, "migrate", kubelet.Failed)
	e.Repo.Remove("templates/old.yaml")
	e.Repo.Edit("values.yaml", "v: a", "v: b")
	helmStory(e.Sync().Exit(2).Says("Job/migrate", "pre-upgrade hook failed", "BackoffLimitExceeded"), "backup migrate -migrate -backup")

	e.Kubelet.SetImage(e.Namespace, "migrate", kubelet.Ready)
	if jobs := helmJobsCreated(e.Sync().Exit(0)); !slices.Equal(jobs, []string{"migrate", "after"}) {
		t.Errorf("ran %q, want the hooks that have not succeeded", jobs)
	}
	e.WantField("ConfigMap/app", ".data.v", "b")

	e.Repo.Remove("templates/hooks.yaml")
	e.Sync().Exit(0)
	if e.Exists("ConfigMap/old") || len(e.List("Job")) > 0 {
		t.Error("an object or a hook that left the chart is still there")
	}
}

// A Job with no time to live can end while nobody watches.
func TestHelmHookOutlivesItsSync(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"app.yaml": configMapYAML("app", "x"), "hook.yaml": helmJob("slow", "pre-install", "", 0) + "  ttlSecondsAfterFinished: 0\n"})
	e.Pods(kubelet.Unready)
	mark := e.Mark()
	killed := e.Start(e.Args("sync")...)
	e.Await("Job/slow")
	killed.Stop()
	e.Diff().Exit(1).Prints("Job/slow")
	if e.Exists("ConfigMap/app") {
		t.Error("the release did not wait for its hook")
	}

	e.Pods(kubelet.Ready)
	e.AwaitField("Job/slow", ".status.succeeded", "1")
	e.Sync().Exit(0)
	e.AwaitGone("Job/slow")
	if runs := e.Writes(mark).For("jobs").Where(func(r controlplane.Request) bool { return r.Verb == "create" }); len(runs) != 1 {
		t.Errorf("want one run:%v", runs)
	}
}

func TestHelmRunRerunsPostHooksForARecreatedObject(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{
		"app.yaml":  helmObject("Secret", "app", "p: "+helmRandom),
		"hook.yaml": helmJob("patch", "post-install,post-upgrade", "", 0),
	})
	run := e.Run().AwaitSays("post-install hooks finished")
	first := e.Get("Job/patch").GetUID()
	password := helmSecretValue(e, "Secret/app", "p")

	e.Delete("Secret/app")
	e.Eventually("the hook has run again", func() bool {
		job := e.Lookup("Job/patch")
		return job != nil && job.GetUID() != first && e.Field("Job/patch", ".status.succeeded") == "1"
	})
	e.Repo.Commit(files{"templates/new.yaml": configMapYAML("new", "x")})
	run.AwaitSays("post-upgrade hooks finished").Stop()
	if jobs, now := helmJobsCreated(run), helmSecretValue(e, "Secret/app", "p"); len(jobs) != 3 || now != password {
		t.Errorf("ran %q; the password was %q and is %q", jobs, password, now)
	}
}

func TestHelmHookNeverDeletesAnothersObject(t *testing.T) {
	e := newEnv(t)
	e.Apply("someone", configMapYAML("taken", "theirs"))
	helmChart(e, "", files{"app.yaml": configMapYAML("app", "x"), "hook.yaml": helmHook(configMapYAML("taken", "x"), "pre-install", "hook-succeeded", 0)})
	e.Sync().Exit(2).Says("ConfigMap/taken", "no hook of this bundle").Wrote(0)

	// Nor does sync wait out its time for a hook that stays, and that the server refuses.
	e.Repo.Commit(files{"templates/hook.yaml": helmHook(configMapYAML("Invalid", "x"), "pre-install", "", 0)})
	e.Sync().Exit(2).Says("ConfigMap/Invalid", "ConfigMap/app waits")
}

func TestHelmHookWithAnOrdinaryTwin(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{
		"app.yaml":  configMapYAML("shared", "x"),
		"hook.yaml": helmHook(configMapYAML("shared", "x"), "pre-install", "hook-succeeded", 0) + helmJob("job", "pre-install", "", 0),
	})
	helmStory(e.Sync().Exit(0), "shared job")
}
