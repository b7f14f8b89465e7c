package e2e

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const twoBundles = `{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [{name: a, path: a, namespace: $NS}, {name: b, path: b, namespace: $NS}]}`

// enforces checks that a running loop repairs a ConfigMap to a value.
func (e *env) enforces(name, value string) {
	e.T.Helper()
	e.Patch("kubectl-edit", "ConfigMap/"+name, `{data: {value: drift}}`)
	e.AwaitField("ConfigMap/"+name, ".data.value", value)
}

func TestRunStartsAtACommitThatCannotBeUsed(t *testing.T) {
	shared := newEnv(t)
	for name, broken := range map[string]files{
		"manifest": {"a/a.yaml": "kind: ["},
		"config":   {"evenkeel.yaml": "bundles: ["},
		"refusal":  {"a/a.yaml": "", "a/web.yaml": ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := shared.Another(t)
			e.Bundle = ""
			e.Repo.Commit(files{"evenkeel.yaml": twoBundles, "a/a.yaml": configMapYAML("a", "1"), "b/b.yaml": configMapYAML("b", "1")})
			e.Sync().Exit(0)
			// The last good commit is in force although it never became healthy.
			good := files{"a/a.yaml": configMapYAML("a", "2"), "a/web.yaml": deploymentYAML("web", "web:1") + "      priorityClassName: $NS\n"}
			e.Repo.Commit(good)
			e.Sync("--timeout=0s").Exit(1)
			e.Repo.Commit(broken)
			for range 2 {
				run := e.Run()
				e.enforces("a", "2")
				e.enforces("b", "1")
				e.Eventually("status shows the failure", func() bool { return strings.Contains(e.Evenkeel("status", "a").Wait().Stdout(), "failed") })
				run.Stop().Exit(0).Omits("is being enforced")
			}

			e.Run()
			e.enforces("a", "2")
			e.Repo.Commit(files{"evenkeel.yaml": twoBundles, "a/a.yaml": configMapYAML("a", "3"), "a/web.yaml": ""})
			e.AwaitField("ConfigMap/a", ".data.value", "3")
			e.Eventually("all is well", func() bool { return e.Evenkeel("status").Code() == 0 })
		})
	}
}

func TestAStandbyTakesOverAtABrokenCommit(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	first := e.Run("--lease-duration=2s").AwaitSays("msg=healthy")
	standby := e.Run("--lease-duration=2s").AwaitSays("waits for Lease")
	e.Repo.Commit(files{"a.yaml": "kind: ["})
	first.AwaitSays("a.yaml:1").Stop()
	standby.AwaitSays("a.yaml:1")
	e.enforces("a", "1")
}

func TestRunStartsWhileGitIsDown(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	server := gitserver.NewHTTPS(t, e.Repo)
	e.Repo.URL = server.URL
	e.Env = []string{"EVENKEEL_GIT_TOKEN=" + gitserver.Token, "EVENKEEL_GIT_CA_FILE=" + server.CAFile}
	e.Sync().Exit(0)
	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	run := e.Run()
	e.enforces("a", "1")
	run.Stop().Exit(0)

	e.must(os.RemoveAll(e.Home + "/.cache"))
	e.Run().AwaitSays("nothing of bundle app is being enforced").Omits("stays in force")
	e.Eventually("status says so", func() bool { return strings.Contains(e.Evenkeel("status").Wait().Stdout(), "is being enforced") })
}

func TestARecalledCommitOnlyRepairs(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "committed"), "b.yaml": configMapYAML("b", "1")})
	write := func(name, text string) { e.must(os.WriteFile(e.Repo.Dir+"/"+name, []byte(text), 0o600)) }
	write("a.yaml", configMapYAML("a", "uncommitted"))
	write("c.yaml", configMapYAML("c", "uncommitted"))
	e.Repo.URL = e.Repo.Dir
	e.Sync().Exit(0)
	write("b.yaml", "kind: [")
	run := e.Run().AwaitSays("waits for the newest commit")
	e.enforces("b", "1")
	run.Stop().Wrote(1)
	e.WantField("ConfigMap/a", ".data.value", "uncommitted")
}

func TestAFormerHolderDoesNotGoBackToItsOwnCommit(t *testing.T) {
	shared := newEnv(t)
	for _, broken := range []string{"x.yaml", "evenkeel.yaml"} {
		t.Run(broken, func(t *testing.T) {
			t.Parallel()
			e := shared.Another(t)
			e.Kubelet.SetImage(e.Namespace, "web:2", kubelet.Unready)
			e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1") + deploymentYAML("web", "web:1")})
			run := e.Run("--lease-duration=2s").AwaitSays("msg=healthy")
			run.Signal(syscall.SIGSTOP)
			e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2") + deploymentYAML("web", "web:2")})
			e.Start(e.Args("sync")...).AwaitSays("Deployment/web configured").AwaitSays("ConfigMap/a configured").AwaitSays("waiting for").Stop()
			e.Repo.Commit(files{broken: "kind: ["})
			run.Signal(syscall.SIGCONT)
			e.enforces("a", "2")
			e.WantField("Deployment/web", imagePath, "web:2")
			e.Eventually("status shows the failure", func() bool { return strings.Contains(e.Evenkeel("status").Wait().Stdout(), broken) })
		})
	}
}

func TestStatusShowsThatARunningLoopsSourceFails(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("a"), "a/a.yaml": configMapYAML("a", "1")})
	e.Run().AwaitSays("msg=healthy")
	awaitStatus := func(code int, phrase string) {
		t.Helper()
		e.AwaitStatus(code, phrase)
		e.enforces("a", "1")
	}
	e.Repo.Commit(files{"evenkeel.yaml": "bundles: ["})
	awaitStatus(1, "stays in force")
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("a")})
	awaitStatus(0, "synced")
	e.must(os.Rename(e.Repo.Dir, e.Repo.Dir+".away"))
	awaitStatus(1, "failed")
	e.must(os.Rename(e.Repo.Dir+".away", e.Repo.Dir))
	awaitStatus(0, "synced")
}
