package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/apply"
	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

// argoHook makes the one object in text a hook of Argo CD's.
func argoHook(text, events, policy string, wave int) string {
	return annotated(text, fmt.Sprintf(`argocd.argoproj.io/hook: %q, argocd.argoproj.io/hook-delete-policy: %q, argocd.argoproj.io/sync-wave: "%d"`, events, policy, wave))
}

// argoJob returns a hook whose image is its name.
func argoJob(name, events, policy string, wave int) string {
	return argoHook(jobYAML(name, name), events, policy, wave)
}

func inWave(text string, wave int) string {
	return annotated(text, fmt.Sprintf(`argocd.argoproj.io/sync-wave: "%d"`, wave))
}

// unnamed turns the name of the one object in text into a generateName.
func unnamed(text, name string) string {
	return strings.Replace(text, "  name: "+name+"\n", "  generateName: "+name+"-\n", 1)
}

func wantJobs(c *command, want ...string) {
	c.e.T.Helper()
	if got := helmJobsCreated(c); !slices.Equal(got, want) {
		c.e.T.Fatalf("%s ran %q, want %q", c, got, want)
	}
}

// inFormat commits manifests as all.yaml, or as what stands for it, and returns that file's name.
func inFormat(e *env, format, manifests string) string {
	switch format {
	case "chart":
		helmChart(e, "", files{"all.yaml": manifests})
		return "templates/all.yaml"
	case "kustomize":
		e.Repo.Write(files{"kustomization.yaml": "resources: [all.yaml]\n"})
	}
	e.Repo.Commit(files{"all.yaml": manifests})
	return "all.yaml"
}

func TestSyncHooksRunOnceForEachChange(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"plain", "kustomize", "chart"} {
		t.Run(format, func(t *testing.T) {
			e := newEnv(t)
			file := inFormat(e, format, inWave(configMapYAML("app", "one"), -5)+inWave(configMapYAML("late", "x"), 2)+
				argoJob("second", "PreSync", "HookSucceeded", 1)+unnamed(argoJob("first", "PreSync", "", -1), "first")+
				argoHook(configMapYAML("stays", "x"), "PreSync", "BeforeHookCreation", 0)+
				argoHook(configMapYAML("brief", "x"), "PreSync", "HookSucceeded", -2)+
				argoJob("during", "Sync", "", 1)+
				argoJob("smoke", "PostSync", "", 0)+argoHook(configMapYAML("last", "x"), "PostSync", "", -9)+
				argoJob("teardown", "PostDelete", "", 0)+argoJob("backup", "PreDelete", "", 0)+
				argoJob("alarm", "SyncFail", "", 0)+argoJob("skipped", "Skip", "", 0)+argoJob("misspelt", "presync", "", 0))
			e.Diff().Exit(1).Prints("PreSync hook", "Job/first-hook runs first", "Sync hook", "PostSync hook").Omits("Job/teardown runs").Wrote(0)
			first := e.Sync().Exit(0).Says("runs no PostDelete hooks", "runs no PreDelete hooks", "runs no SyncFail hooks", "hook: Skip", "runs no presync hooks")
			helmStory(first, "brief first-hook stays second app during late last smoke -brief -second")
			helmWritesNothing(e.Sync().Exit(0))
			e.Diff().Exit(0)
			e.Evenkeel("status").Exit(0)

			e.Patch("kubectl-edit", "ConfigMap/stays", `{data: {value: edited}}`)
			e.Delete("ConfigMap/app")
			wantJobs(e.Sync().Exit(0).Wrote(2))
			e.Repo.Commit(files{"README.md": "no object changes"})
			e.Sync().Exit(0).Wrote(0)

			e.Repo.Edit(file, "one", "two")
			helmStory(e.Sync().Exit(0), "brief -first-hook first-hook second app -during during -smoke smoke -brief -second")

			e.Evenkeel("delete", "app").Exit(0)
			e.Eventually("no hook is left", func() bool { return len(e.List("Job")) == 0 && !e.Exists("ConfigMap/stays") })
		})
	}
}

func TestHelmHooksOutsideAChart(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "one") +
		helmJob("a-second", "pre-upgrade", "hook-succeeded", 2) + helmJob("b-first", "pre-install", "", 1) + helmJob("after", "post-install", "", 0) +
		helmJob("goodbye", "pre-delete", "", 0) + helmJob("check", "test", "", 0) + helmJob("undo", "post-rollback", "", 0) +
		annotated(jobYAML("both", "both"), "helm.sh/hook: pre-install, argocd.argoproj.io/hook: Skip") +
		inWave(configMapYAML("old", "x"), 1)})
	e.Repo.Edit("all.yaml", `argocd.argoproj.io/sync-wave: "1"`, `argocd.argoproj.io/sync-wave: "1", helm.sh/hook: crd-install`)
	helmStory(e.Sync().Exit(0).Says("runs no pre-delete hooks", "runs no test hooks", "runs no post-rollback hooks"), "b-first a-second app old after -a-second")
	helmWritesNothing(e.Sync().Exit(0))
}

func TestSyncHooksWaitForHealth(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetImage(e.Namespace, "db:1", kubelet.Unready)
	e.Kubelet.SetImage(e.Namespace, "web:1", kubelet.Unready)
	e.Repo.Commit(files{"all.yaml": deploymentYAML("db", "db:1") + argoJob("migrate", "Sync", "", 1) +
		inWave(deploymentYAML("web", "web:1"), 2) + argoJob("smoke", "PostSync", "", 0)})
	sync := e.Start(e.Args("sync", "--wait=false")...).AwaitSays("Job/migrate waits for $NS/Deployment/db to be ready")
	e.WantGone("Job/migrate", "Deployment/web")
	e.Kubelet.SetImage(e.Namespace, "db:1", kubelet.Ready)
	sync.AwaitSays("Job/smoke waits for $NS/Deployment/web to be ready")
	e.WantGone("Job/smoke")
	e.Kubelet.SetImage(e.Namespace, "web:1", kubelet.Ready)
	helmStory(sync.Wait().Exit(0), "db migrate web smoke")
}

func TestFailedSyncHookHoldsTheCommit(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"app.yaml": configMapYAML("app", "one"), "old.yaml": configMapYAML("old", "x")})
	e.Sync().Exit(0)
	e.Kubelet.SetImage(e.Namespace, "migrate", kubelet.Failed)
	e.Repo.Remove("old.yaml")
	e.Repo.Commit(files{"app.yaml": configMapYAML("app", "two"), "hooks.yaml": argoJob("backup", "PreSync", "HookSucceeded", 0) + argoJob("migrate", "PreSync", "HookFailed", 1)})
	helmStory(e.Sync().Exit(2).Says("Job/migrate", "PreSync hook failed"), "backup migrate -migrate")
	e.Evenkeel("status").Exit(1).Prints("PreSync hook failed")

	e.Kubelet.SetImage(e.Namespace, "migrate", kubelet.Ready)
	wantJobs(e.Sync().Exit(0), "migrate")
	e.WantGone("ConfigMap/old")
	e.Repo.Remove("hooks.yaml")
	helmStory(e.Sync().Exit(0), "-migrate")
	helmWritesNothing(e.Sync().Exit(0))
}

// A generated ConfigMap has a new name at each change, and its hook cannot start without it.
func TestPreSyncHookGetsWhatItsPodLacks(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + configMapYAML("settings", "x") +
		argoJob("migrate", "PreSync", "", -1) + "      volumes: [{name: v, configMap: {name: settings}}]\n"})
	helmStory(e.Sync().Exit(0), "settings migrate app")
}

func TestSecretsCountAsAChangeForHooks(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": helmObject("Secret", "db", "password: one") + argoJob("migrate", "PreSync", "", 0)})
	wantJobs(e.Sync().Exit(0), "migrate")
	digest := func() string {
		_, rest, _ := strings.Cut(e.In(e.State).Field(inventoryRef, `.data.summary\.json`), `"digest": `)
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	before := digest()
	e.Repo.Edit("all.yaml", "one", "two")
	wantJobs(e.Sync().Exit(0), "migrate")
	if digest() != before {
		t.Error("a digest without a key covers the password")
	}
	e.In(e.State).Delete("Secret/evenkeel-digest-key")
	e.Diff().Exit(0)
	e.Sync().Exit(0).Wrote(0)
}

func TestWorkflowHookIsWaitedFor(t *testing.T) {
	e := newEnv(t)
	e.Apply("test", strings.NewReplacer("$GROUP", "argoproj.io", "Widget", "Workflow", "widgets", "workflows",
		"          spec:", "          status: {type: object, x-kubernetes-preserve-unknown-fields: true}\n          spec:").Replace(crdYAML(false)))
	e.AwaitKind("Workflow.argoproj.io")
	const ref = "Workflow.argoproj.io/check-hook"
	workflow := "---\napiVersion: argoproj.io/v1\nkind: Workflow\nmetadata:\n  generateName: check-\nspec: {}\n"
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + argoHook(workflow, "PreSync", "HookSucceeded", 0)})
	sync := e.Start(e.Args("sync")...).AwaitSays("waits for the PreSync hook to finish")
	e.WantGone("ConfigMap/app")
	e.PatchStatus("workflow-controller", ref, "{status: {phase: Succeeded}}")
	helmStory(sync.Wait().Exit(0), "check-hook app -check-hook")
}

func TestBundleWithHooksBecomesAChart(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + argoJob("smoke", "PostSync", "HookSucceeded", 0)})
	e.Sync().Exit(0)
	e.Repo.Remove("all.yaml")
	helmChart(e, "", files{"all.yaml": configMapYAML("app", "x") + helmJob("install", "pre-install", "", 0) + helmJob("upgrade", "pre-upgrade", "", 0)})
	wantJobs(e.Sync().Exit(0), "upgrade")
}

func TestObjectThatIsLeftOutIsNotPruned(t *testing.T) {
	e := newEnv(t)
	app := configMapYAML("app", "x")
	e.Repo.Commit(files{"all.yaml": app + configMapYAML("local", "x") + configMapYAML("skipped", "x")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"all.yaml": app + annotated(configMapYAML("local", "y"), `config.kubernetes.io/local-config: "true"`) +
		argoHook(configMapYAML("skipped", "y"), "Skip", "", 0)})
	e.Diff("--base", "HEAD~1").Prints("no longer applied")
	e.Sync().Exit(0).Wrote(0).Says("ConfigMap/local is kept, but no longer applied", "ConfigMap/skipped is kept, but no longer applied")
	e.Repo.Commit(files{"all.yaml": app})
	e.Sync().Exit(0).Wrote(2)
	e.WantGone("ConfigMap/local", "ConfigMap/skipped")
}

func TestRenderPassesHooksToArgoCD(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"plain", "kustomize", "chart"} {
		t.Run(format, func(t *testing.T) {
			e := newEnv(t)
			inFormat(e, format, configMapYAML("app", "x")+unnamed(argoJob("migrate", "PreSync", "", 0), "migrate")+
				unnamed(helmJob("seed", "post-install", "", 0), "seed")+argoJob("teardown", "PostDelete", "", 0)+helmJob("check", "test", "", 0)+
				annotated(configMapYAML("tool-input", "x"), `config.kubernetes.io/local-config: "true"`))
			plain := e.Evenkeel(e.Args("render")...).Exit(0).Prints("name: migrate-hook", "name: seed-hook").Says("Job/teardown is left out").Omits("generateName", "tool-input")
			if out := plain.Stdout(); strings.Contains(out, "teardown") || strings.Contains(out, "check") {
				t.Error("render printed a hook that sync leaves out")
			}
			e.Evenkeel(e.Args("render", "--argocd")...).Exit(0).Prints("generateName: migrate-", "generateName: seed-", "name: teardown", "name: check").
				Omits("left out", "-hook\n", "tool-input")
		})
	}
}

// Helm sends every object before its post hooks, and waits for none.
func TestPostHookMakesWhatABackendMounts(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"chart", "plain"} {
		t.Run(format, func(t *testing.T) {
			e := newEnv(t)
			e.Kubelet.SetImage(e.Namespace, "hook:1", kubelet.Unschedulable)
			inFormat(e, format, newAdmitter(e).yaml("Validating", "", "pods")+
				deploymentYAML("hook", "hook:1")+"      volumes: [{name: tls, secret: {secretName: tls}}]\n"+helmJob("certgen", "post-install", "", 0))
			sync := e.Start(e.Args("sync", "--timeout=50s")...)
			e.Await("Deployment/hook")
			e.Eventually("the hook has run, or the sync has ended", func() bool { return e.Exists("Job/certgen") || !sync.Running() })
			e.AwaitField("Job/certgen", ".status.succeeded", "1")
			e.Apply("certgen", helmObject("Secret", "tls", "key: x"))
			e.Kubelet.SetImage(e.Namespace, "hook:1", kubelet.Ready)
			wantJobs(sync.Wait().Exit(0), "certgen")
		})
	}
}

func TestRunTriesAFailedSyncHookAgainAtTheNextCommit(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetImage(e.Namespace, "migrate", kubelet.Failed)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + argoJob("migrate", "PreSync", "", 0)})
	run := e.Run().AwaitSays("PreSync hook failed")
	e.Kubelet.SetImage(e.Namespace, "migrate", kubelet.Ready)
	e.Repo.Commit(files{"README.md": "try again"})
	run.AwaitSays("msg=healthy")
	e.Delete("ConfigMap/app")
	e.Await("ConfigMap/app")
	wantJobs(run.Stop(), "migrate", "migrate")
}

func TestGoAPIRunsHooks(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + argoJob("migrate", "PreSync", "", 0)})
	bundles, err := render.Load(t.Context(), e.Repo.URL, render.Options{Name: "app", Namespace: e.Namespace, CacheDir: t.TempDir()})
	e.must(err)
	for _, u := range e.Parse(argoJob("teardown", "PostDelete", "", 0) + argoJob("smoke", "PostSync", "", 0)) {
		bundles[0].Objects = append(bundles[0].Objects, render.Object{Unstructured: u})
	}
	mark := e.Mark()
	for range 2 {
		plan, err := diff.Compute(t.Context(), e.User.Config, bundles, diff.Options{StateNamespace: e.State})
		e.must(err)
		_, err = apply.Run(t.Context(), e.User.Config, plan, apply.Options{})
		e.must(err)
	}
	var written []string
	for _, r := range e.Writes(mark) {
		written = append(written, r.Name)
	}
	if want := []string{"migrate", "app", "smoke"}; !slices.Equal(written, want) {
		t.Errorf("wrote %q, want %q", written, want)
	}
}
