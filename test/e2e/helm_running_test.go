package e2e

import (
	"fmt"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const leftToFinish = "is a hook of an earlier revision"

// helmStartHook commits a change, and leaves the Job "slow" running for it.
func helmStartHook(e *env, change files) {
	e.T.Helper()
	e.Kubelet.SetImage(e.Namespace, "slow", kubelet.Unready)
	e.Repo.Commit(change)
	sync := e.Start(e.Args("sync")...)
	e.AwaitField("Job/slow", ".status.active", "1")
	sync.Stop()
}

func helmEndHook(e *env) { e.Kubelet.SetImage(e.Namespace, "slow", kubelet.Ready) }

func TestHelmRunningPreHookIsLeftToFinish(t *testing.T) {
	t.Parallel()
	helpers := helmHook(configMapYAML("brief", "x"), "pre-upgrade", "hook-succeeded", -1) + helmHook(configMapYAML("stays", "x"), "pre-upgrade", "", -1)
	hooks := helpers + helmJob("slow", "pre-upgrade", "", 0)
	for name, next := range map[string]string{"same": hooks, "changed": hooks + "  activeDeadlineSeconds: 600\n", "dropped": ""} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			helmChart(e, "", files{"app.yaml": configMapYAML("app", "1"), "hooks.yaml": hooks})
			e.Sync().Exit(0)
			helmStartHook(e, files{"templates/app.yaml": configMapYAML("app", "2")})

			e.Repo.Commit(files{"templates/app.yaml": configMapYAML("app", "3"), "templates/hooks.yaml": next})
			e.Diff().Exit(1).Prints("Job/slow", "left to finish")
			e.Sync("--timeout=1ms", "--prune=first").Exit(1).Says(leftToFinish, "kubectl -n $NS delete job slow").Wrote(0)
			sync := e.Start(e.Args("sync", "--prune=first")...).AwaitSays(leftToFinish)
			helmEndHook(e)
			sync.Exit(0)
			e.WantField("ConfigMap/app", ".data.value", "3")
			if next == "" {
				e.WantGone("Job/slow", "ConfigMap/brief", "ConfigMap/stays")
			} else {
				helmStory(sync, "-brief brief -slow slow -brief app")
			}
		})
	}
}

// A post hook may be waiting for the very pods that the next commit mends.
func TestHelmRunningPostHookLetsACommitIn(t *testing.T) {
	e := newEnv(t)
	chart := func(v string) files {
		return files{
			"templates/app.yaml":   configMapYAML("app", v),
			"templates/hooks.yaml": helmHook(configMapYAML("script", v), "post-install", "", -1) + helmJob("slow", "post-install,pre-upgrade", "", 0),
			"templates/seed.yaml":  helmJob("seed", "pre-install", "", 0),
		}
	}
	e.Kubelet.SetImage(e.Namespace, "slow", kubelet.Unready)
	helmChart(e, "", nil)
	e.Repo.Commit(chart("1"))
	run := e.Run()
	first := e.Await("Job/slow").GetUID()

	e.Repo.Commit(chart("2"))
	run.AwaitSays(leftToFinish)
	e.AwaitField("ConfigMap/app", ".data.value", "2")
	e.WantField("ConfigMap/script", ".data.value", "1")
	e.WantField("Job/slow", ".metadata.uid", string(first))

	helmEndHook(e)
	run.AwaitSays("post-install hooks finished").Stop()
	e.WantField("ConfigMap/script", ".data.value", "2")
	if jobs := fmt.Sprint(helmJobsCreated(run)); jobs != "[seed slow slow]" {
		t.Errorf("ran %s", jobs)
	}
}

func TestHelmPreInstallHookRunsOnceAcrossCommits(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"hook.yaml": helmJob("slow", "pre-install", "", 0)})
	helmStartHook(e, files{"templates/app.yaml": configMapYAML("app", "1")})
	e.Repo.Commit(files{"templates/app.yaml": configMapYAML("app", "2")})
	e.Sync("--timeout=1ms").Exit(1).Says("waits for the pre-install hook to finish").Wrote(0)
	helmEndHook(e)
	helmStory(e.Sync().Exit(0), "app")
}

func TestHelmTakeoverWaitsForAnothersHook(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetImage(e.Namespace, "slow", kubelet.Unready)
	hook := helmJob("slow", "pre-upgrade", "", 0)
	helmChart(e, "", files{"app.yaml": configMapYAML("app", "2"), "hook.yaml": hook})
	e.Apply("argocd-controller", configMapYAML("app", "1")+hook)
	e.Sync("--adopt", "--timeout=1ms").Exit(1).Says(leftToFinish).Wrote(0)
	helmEndHook(e)
	wantJobs(e.Sync("--adopt").Exit(0), "slow")
}

func TestHelmHookThatNeverEnds(t *testing.T) {
	e := newEnv(t)
	pod := func(image string) files {
		return files{"templates/hook.yaml": helmHook("apiVersion: v1\nkind: Pod\nmetadata:\n  name: hook\n"+
			"spec: {restartPolicy: Never, containers: [{name: main, image: "+image+"}]}\n", "pre-install", "", 0)}
	}
	e.Kubelet.SetImage(e.Namespace, "endless", kubelet.Unready)
	helmChart(e, "", files{"app.yaml": configMapYAML("app", "x")})
	e.Repo.Commit(pod("endless"))
	run := e.Run()
	e.AwaitField("Pod/hook", ".status.phase", "Running")
	e.Repo.Commit(pod("mended"))
	run.AwaitSays("kubectl -n $NS delete pod hook").Stop()
	e.Evenkeel("delete", "app", "--timeout=1ms").Exit(1).Says(leftToFinish).Wrote(0)

	sync := e.Start(e.Args("sync")...).AwaitSays(leftToFinish)
	e.Delete("Pod/hook")
	helmStory(sync.Exit(0), "hook app")
}

func TestHelmHookThatCannotStartIsReplaced(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{
		"image":   "containers: [{name: main, image: misspelt}]",
		"account": "serviceAccountName: misspelt, containers: [{name: main, image: good}]",
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Kubelet.SetImage(e.Namespace, "misspelt", kubelet.ImagePullError)
			broken := helmHook("apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: seed\nspec: {template: {spec: {restartPolicy: Never, "+spec+"}}}\n", "pre-install", "", 0)
			helmChart(e, "", files{"app.yaml": configMapYAML("app", "x"), "hook.yaml": broken})
			e.Sync("--timeout=1ms").Exit(1)
			e.Repo.Commit(files{"templates/hook.yaml": helmJob("seed", "pre-install", "", 0)})
			helmStory(e.Sync().Exit(0), "-seed seed app")
		})
	}
}
