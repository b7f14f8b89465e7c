package e2e

import (
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func TestACommitMendsAHookThatLacksItsSecret(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Realistic)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + argoJob("migrate", "PreSync", "", 0) + "      volumes: [{name: v, secret: {secretName: db}}]\n"})
	e.Start(e.Args("sync")...).AwaitSays(`secret "db" not found`).Stop()
	e.Repo.Commit(files{"db.yaml": helmObject("Secret", "db", "a: b")})
	e.Sync().Exit(0)
}

func TestAHookWithAnInvalidImageFailsAtOnce(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.InvalidImageName)
	e.Repo.Commit(files{"all.yaml": configMapYAML("app", "x") + argoJob("migrate", "PreSync", "", 0)})
	e.Sync().Exit(2).Says("the PreSync hook failed: its image is not a valid name")
}

func TestACommitThatIsRevertedWhileItWaitsRunsNoHook(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Kubelet.SetImage(e.Namespace, "base:2", kubelet.Unready)
	release := func(version string) files {
		return files{"base/a.yaml": deploymentYAML("base", "base:"+version), "app/a.yaml": configMapYAML("a", version) + argoJob("migrate", "PreSync", "", 0)}
	}
	e.Repo.Write(files{"evenkeel.yaml": configYAML("base", "app, dependsOn: [base]")})
	e.Repo.Commit(release("1"))
	e.Sync().Exit(0)
	e.Repo.Commit(release("2"))
	wantJobs(e.Sync("--timeout=0s").Exit(1))
	e.Repo.Commit(release("1"))
	wantJobs(e.Sync().Exit(0))
}

func TestAPausedHookIsNotDeleted(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1"), "hook.yaml": argoJob("migrate", "PreSync", "", 0)})
	e.Sync().Exit(0)
	e.Patch("kubectl-annotate", "Job/migrate", `{metadata: {annotations: {evenkeel.dev/paused: "true"}}}`)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2")})
	e.Sync().Exit(2).Wrote(0).Says("is paused")
}
