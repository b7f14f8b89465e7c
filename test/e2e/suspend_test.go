package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

// baseAndApp has app, which depends on base.
const baseAndApp = `apiVersion: evenkeel.dev/v1
kind: Config
bundles:
- {name: base, path: base, namespace: $NS}
- {name: app, path: app, namespace: $NS, dependsOn: [base]}
`

func TestSuspendIsHonouredByLoopsAndCron(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Evenkeel("suspend", "base").Exit(2).Says("there is no bundle")
	e.Evenkeel("resume", "base").Exit(2).Says("there is no bundle")
	commit := func(value string) {
		e.Repo.Commit(files{"evenkeel.yaml": baseAndApp, "base/a.yaml": configMapYAML("a", value), "app/b.yaml": configMapYAML("b", value)})
	}
	commit("1")
	address := e.FreeAddress()
	run := e.Run("--listen=" + address)
	e.AwaitField("ConfigMap/b", ".data.value", "1")
	e.Evenkeel("suspend", "base", "--reason", strings.Repeat("x", 501)).Exit(2).Says("longer than 500 characters")
	e.Evenkeel("suspend", "base", "--reason", "restoring the database").Exit(0).Prints("bundle base is suspended")
	e.Evenkeel("suspend", "base").Exit(0).Says("suspended already", "restoring the database")

	e.Patch("kubectl-edit", "ConfigMap/a", "{data: {value: edited}}")
	suspendedAt := e.Repo.Git("rev-parse", "HEAD")
	commit("2")
	e.AwaitField("ConfigMap/b", ".data.value", "2")
	run.AwaitSays("bundle base was suspended by " + e.User.Name)
	e.Eventually("the metrics show it", func() bool {
		_, page := httpGet(address, "/metrics")
		return hasPhrase(page, `evenkeel_bundle_suspended{bundle="base"} 1`) && !strings.Contains(page, `evenkeel_bundle_synced{bundle="base"}`)
	})
	e.AwaitStatus(0, "suspended by "+e.User.Name)
	e.Evenkeel("status").Prints("suspended", "restoring the database", "evenkeel resume base")
	run.Stop().Exit(0)

	e.Sync().Exit(0).Wrote(0).Says("warning: bundle base was suspended").Prints("suspended (1 skipped)")
	e.Diff().Exit(1).Prints("bundle base was suspended")
	e.Evenkeel("delete", "base").Exit(2).Says("it was suspended").Wrote(0)
	e.WantField("ConfigMap/a", ".data.value", "edited")

	run = e.Run("--interval=1h", "--listen="+address).AwaitSays("bundle base was suspended")
	e.Eventually("a new loop has its revision, and counts failures from 0", func() bool {
		_, page := httpGet(address, "/metrics")
		return hasPhrase(page, `evenkeel_revision_info{bundle="base",revision="`+suspendedAt+`"} 1`) &&
			hasPhrase(page, `evenkeel_syncs_total{bundle="base",result="failed"} 0`)
	})
	e.Evenkeel("resume", "base").Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	run.AwaitSays("resumed")
	e.Evenkeel("resume", "base").Exit(0).Prints("neither suspended nor pinned")
}

func TestSuspendHoldsEvenIfTheWatchLags(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	var stalled atomic.Bool
	looping := *e
	looping.User = proxy.NewHTTP(t, e.User, func(r *http.Request) proxy.Fault {
		if r.URL.Query().Has("watch") && strings.Contains(r.URL.RawQuery, "freeze") {
			stalled.Store(true)
			<-r.Context().Done()
		}
		return proxy.None
	}).Identity
	run := looping.Run().AwaitSays("healthy")
	e.Eventually("the watch is stalled", stalled.Load)
	e.Evenkeel("suspend", "app").Exit(0)
	e.Patch("kubectl-edit", "ConfigMap/a", "{data: {value: edited}}")
	run.AwaitSays("was suspended")
	e.WantField("ConfigMap/a", ".data.value", "edited")
}

func TestSuspendStopsASyncThatIsWaiting(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("old", "1") + deploymentYAML("web", "web:1")})
	e.Sync().Exit(0)
	e.Pods(kubelet.Unready)
	e.Repo.Commit(files{"a.yaml": deploymentYAML("web", "web:2")})
	sync := e.Start(e.Args("sync")...).AwaitSays("waiting for $NS/Deployment/web")
	e.Evenkeel("suspend", "app").Exit(0)
	e.Pods(kubelet.Ready)
	sync.Exit(0).Says("so the sync begins again").Prints("suspended")
	e.Get("ConfigMap/old")
}

func TestSuspendedBundlesKeepTheirCertificates(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync("--cert-validity=1h").Exit(0)
	flow := certsTraffic(e)
	e.Evenkeel("suspend", "app").Exit(0)
	// The newest commit knows of no certificate, and none of it may go in.
	for name := range certsOperator() {
		e.Repo.Remove(name)
	}
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})

	e.Sync().Exit(0).Says("certificate renewed", "restarted for its new certificate")
	first := certsCABundle(e)
	run := e.Run("--ca-overlap=2s")
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	certsShortenWait(e, 2*time.Second)
	run.AwaitSays("old CA dropped")
	e.Eventually("only the new CA is trusted", func() bool { return certsTrusted(e) == 1 && certsCABundle(e) != first })
	flow()
	run.Stop().Exit(0)
	e.WantGone("ConfigMap/a")
	e.Evenkeel("history", "app").Prints("certificate renewed")

	// What was patched meanwhile is what an apply would have written.
	e.Repo.Remove("a.yaml")
	e.Repo.Commit(certsOperator())
	e.Evenkeel("resume", "app").Exit(0)
	sets := e.ReplicaSets("hook")
	e.Sync().Exit(0)
	certsWant(e, 1, sets)
	flow()
}

func TestNothingIsPrunedAheadOfASuspendedBundle(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": baseAndApp, "base/crd.yaml": crdYAML(false), "base/operator.yaml": deploymentYAML("operator", "operator:1"),
		"app/a.yaml": configMapYAML("a", "1"), "app/red.yaml": widgetYAML("red", "{}"),
	})
	e.Sync().Exit(0)
	e.Evenkeel("suspend", "app").Exit(0)
	e.Repo.Remove("base/operator.yaml", "app/red.yaml")
	e.Sync("--timeout=2s").Exit(1).Says("after the objects of bundle app, which is suspended").Wrote(0)
	e.Evenkeel("resume", "app").Exit(0)
	e.Sync().Exit(0).WroteInOrder("widgets/red", "deployments/operator")
}

func TestNothingIsTakenFromASuspendedBundleWithoutGit(t *testing.T) {
	e := newEnv(t)
	e.Repo.Write(files{"evenkeel.yaml": baseAndApp, "base/a.yaml": configMapYAML("a", "1") + configMapYAML("moved", "1"), "app/b.yaml": configMapYAML("b", "1")})
	e.must(os.RemoveAll(filepath.Join(e.Repo.Dir, ".git")))
	e.Evenkeel("sync", e.Repo.Dir).Exit(0)
	e.Evenkeel("suspend", "base").Exit(0)
	e.Repo.Write(files{"base/a.yaml": configMapYAML("a", "1"), "app/b.yaml": configMapYAML("b", "1") + configMapYAML("moved", "2")})
	e.Evenkeel("sync", e.Repo.Dir, "--timeout=2s").Exit(1).Says("which has it now, and is suspended").Wrote(0)
}

func TestSuspendingHidesNoFailure(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"a.yaml": "{"})
	e.Sync().Exit(2)
	e.Evenkeel("suspend", "app").Exit(0)
	e.Sync().Exit(0)
	e.Evenkeel("status").Exit(1).Prints("suspended, failed", "a.yaml")
}
