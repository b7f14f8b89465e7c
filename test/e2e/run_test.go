package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

const leaseRef = "Lease/evenkeel-app"

// awaitRenewals lets time pass by the loop's own clock.
func (e *env) awaitRenewals(n int) {
	e.T.Helper()
	mark := e.Mark()
	e.Eventually("the Lease is renewed", func() bool { return len(e.Requests(mark).For("leases").Writes()) >= n })
}

func TestRunRepairsAndRests(t *testing.T) {
	e := newEnv(t)
	first := e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "a.yaml": configMapYAML("a", "1")})
	address := e.FreeAddress()
	run := e.Run("--log-format=json", "--listen", address, "--lease-duration=3s").AwaitSays(`"msg":"healthy"`)

	e.awaitRenewals(1)
	mark := e.Mark()
	logged := run.Stderr()
	e.awaitRenewals(3)
	if busy := e.Requests(mark).Where(func(r controlplane.Request) bool { return r.Resource != "leases" && r.Verb != "watch" }); len(busy) > 0 || run.Stderr() != logged {
		t.Errorf("an idle loop asked for %v and logged %q", busy, strings.TrimPrefix(run.Stderr(), logged))
	}

	mark = e.Mark()
	e.Patch("someone", "ConfigMap/a", `{data: {extra: x}}`)
	e.Patch("kubectl-set", "Deployment/web", setImage("web:9"))
	e.AwaitField("Deployment/web", imagePath, "web:1")
	e.Delete("ConfigMap/a")
	e.Await("ConfigMap/a")
	e.Patch("someone", "ConfigMap/a", `{metadata: {labels: null}}`)
	e.AwaitField("ConfigMap/a", `.metadata.labels.evenkeel\.dev/bundle`, "app")
	if writes := e.Writes(mark); len(writes) != 3 {
		t.Errorf("wrote %v, want three repairs", writes)
	}
	e.Eventually("the repairs are counted", func() bool {
		_, body := httpGet(address, "/metrics")
		return hasPhrase(body, `evenkeel_drift_total{bundle="app"} 3`) && hasPhrase(body, `revision="`+first+`"} 1`)
	})
	e.Eventually("there are Events", func() bool {
		reasons := fmt.Sprint(e.In(e.State).List("Event"))
		return hasPhrase(reasons, "reason:Synced") && hasPhrase(reasons, "changed by kubectl-set")
	})

	run.Stop().Exit(0)
	e.In(e.State).WantField(leaseRef, ".spec.holderIdentity", "")
	repaired := false
	for line := range strings.Lines(run.Stderr()) {
		var entry struct{ Bundle, Revision, Object, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		repaired = repaired || entry.Bundle == "app" && entry.Revision == first && entry.Object == e.Expand("$NS/Deployment/web") && hasPhrase(entry.Msg, "kubectl-set")
	}
	if !repaired {
		t.Error("the repair was not logged with its fields")
	}
}

func TestRunOutlastsBadCommitsAndOutages(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetImage(e.Namespace, "web:crashing", kubelet.CrashLoop)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:crashing"), "a.yaml": configMapYAML("a", "1")})
	address := e.FreeAddress()
	run := e.Run("--listen", address).AwaitSays("not ready")
	enforces := func() {
		t.Helper()
		e.Patch("kubectl-edit", "ConfigMap/a", `{data: {value: x}}`)
		e.AwaitField("ConfigMap/a", ".data.value", "1")
		for _, probe := range []string{"/healthz", "/readyz"} {
			if status, _ := httpGet(address, probe); status != http.StatusOK {
				t.Errorf("%s answers %d", probe, status)
			}
		}
	}
	enforces()
	e.Repo.Edit("web.yaml", "web:crashing", "web:2")
	run.AwaitSays("msg=healthy")

	e.Repo.Commit(files{"a.yaml": "kind: ["})
	run.AwaitSays("a.yaml:1")
	enforces()
	e.Evenkeel("status").Exit(1).Prints("failed", "a.yaml:1")
	e.Repo.Remove("a.yaml", "web.yaml")
	run.AwaitSays("renders no objects")
	enforces()
	if err := os.Rename(e.Repo.Dir, e.Repo.Dir+".away"); err != nil {
		t.Fatal(err)
	}
	run.AwaitSays("the source cannot be read")
	enforces()
	if err := os.Rename(e.Repo.Dir+".away", e.Repo.Dir); err != nil {
		t.Fatal(err)
	}
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "3")})
	e.AwaitGone("Deployment/web")
	e.WantField("ConfigMap/a", ".data.value", "3")
}

func TestRunSurvivesTheAPIServer(t *testing.T) {
	e := newPrivateEnv(t, controlplane.Options{NoControllers: true})
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	var expire atomic.Bool
	p := e.viaProxy(func(r *http.Request) proxy.Fault {
		if query := r.URL.Query(); query.Get("watch") == "true" && strings.HasSuffix(r.URL.Path, "/configmaps") && expire.Swap(false) {
			query.Set("resourceVersion", "1") // Older than the restarted server remembers.
			r.URL.RawQuery = query.Encode()
		}
		return proxy.None
	})
	run := e.Run("--verify-interval=2s").AwaitSays("msg=healthy")
	mark := e.Mark()
	e.Eventually("a full pass", func() bool { return len(e.Requests(mark).DryRuns()) > 0 })
	run.Stop().Exit(0).Wrote(1)

	run = e.Run().AwaitSays("msg=healthy")
	e.CP.RestartAPIServer(t)
	for _, value := range []string{"after a restart", "after an expired watch"} {
		e.Patch("kubectl-edit", "ConfigMap/a", "{data: {value: "+value+"}}")
		e.AwaitField("ConfigMap/a", ".data.value", "1")
		expire.Store(true)
		p.Disconnect()
		e.Eventually("the watch is opened again", func() bool { return !expire.Load() })
	}
	run.Stop().Exit(0)
}

// The operator takes the namespaceSelector out of its own webhook, and its pod flaps as it works.
func TestRunEndsTheWebhookIncident(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": newAdmitter(e).yaml("Validating", "$GROUP", "widgets") + deploymentYAML("hook", "operator:1")})
	run := e.Run("--lease-duration=3s").AwaitSays("msg=healthy")
	const webhook, selector = "ValidatingWebhookConfiguration/$NS", ".webhooks[0].namespaceSelector"
	mark := e.Mark()
	for round := range 6 {
		e.Patch("operator", webhook, `[{op: remove, path: /webhooks/0/namespaceSelector}]`)
		e.Pods(kubelet.Unready)
		e.AwaitField("Deployment/hook", ".status.readyReplicas", "")
		e.Pods(kubelet.Ready)
		e.AwaitField("Deployment/hook", ".status.readyReplicas", "1")
		if round < 2 {
			e.Eventually("the selector is back", func() bool { return e.Field(webhook, selector) != "{}" })
		} else {
			run.AwaitSays("webhooks[name=hook.example.com].namespaceSelector is contested")
		}
	}
	e.awaitRenewals(2)
	e.WantField(webhook, selector, "{}")
	if writes, sets := e.Writes(mark), e.ReplicaSets("hook"); len(writes) != 2 || sets != 1 {
		t.Errorf("%d ReplicaSets, and wrote %v; want one, and two reverts", sets, writes)
	}
}

func TestRunBacksOffButNeverYieldsRights(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"r.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [a], resources: [b], verbs: [get]}]}"})
	run := e.Run().AwaitSays("msg=healthy")
	for range 6 {
		e.Patch("rival", "Role/r", `{rules: [{apiGroups: [a], resources: [b], verbs: ["*"]}]}`)
		e.AwaitField("Role/r", ".rules[0].verbs[0]", "get")
	}
	run.Says("waits before its next repair").Omits("contested")
}

func TestRunReplicas(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	first := e.Run("--lease-duration=3s").AwaitSays("msg=healthy")
	e.User = e.CP.Admin(t, e.Namespace+"-second")
	second := e.Run("--lease-duration=3s").AwaitSays("waits for Lease")
	e.Repo.Edit("a.yaml", `"1"`, `"2"`)
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	second.Wrote(0)

	// A replica that wakes up after it has been replaced writes nothing more.
	first.Signal(syscall.SIGSTOP)
	e.Patch("kubectl-edit", "ConfigMap/a", `{data: {value: x}}`)
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	first.Signal(syscall.SIGCONT)
	first.AwaitSays("waits for Lease").Wrote(2)

	second.Kill()
	e.Repo.Edit("a.yaml", `"2"`, `"3"`)
	e.AwaitField("ConfigMap/a", ".data.value", "3")
	first.Stop().Exit(0).Wrote(3)
}

func TestRunStopsAtOnceWithoutItsLease(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	run := e.Run("--lease-duration=1h").AwaitSays("msg=healthy")
	e.In(e.State).Patch("other", leaseRef, "{spec: {holderIdentity: other}}")
	e.Patch("kubectl-edit", "ConfigMap/a", `{data: {value: x}}`)
	run.AwaitSays("which other holds").Wrote(1)
}

func TestTakingALeaseRollsNothingBack(t *testing.T) {
	t.Parallel()
	for _, verb := range [][]string{{"run", "--interval=1h", "--lease-duration=2s"}, {"sync"}} {
		t.Run(verb[0], func(t *testing.T) {
			e := newEnv(t)
			e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
			holder := e.Run().AwaitSays("msg=healthy")
			e.User = e.CP.Admin(t, e.Namespace+"-second")
			next := e.Start(e.Args(verb[0], verb[1:]...)...).AwaitSays("waits for Lease")
			e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2"), "b.yaml": configMapYAML("b", "1")})
			e.Await("ConfigMap/b")
			holder.Stop()
			if verb[0] == "run" {
				next.AwaitSays("msg=healthy")
			} else {
				next.AwaitPrints("synced, healthy")
			}
			next.Wrote(0)
		})
	}
}

func TestRunLetsAMovedObjectGo(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("one", "two"), "one/m.yaml": configMapYAML("m", "1"), "one/README.md": "text", "two/b.yaml": configMapYAML("b", "1")})
	run := e.Run("--lease-duration=3s").AwaitSays(`(1 created)" bundle=one`)
	// Bundle one is left empty, so its last good revision stays in force.
	e.Repo.Write(files{"two/m.yaml": configMapYAML("m", "2")})
	e.Repo.Remove("one/m.yaml")
	run.AwaitSays("has moved to bundle two")
	e.AwaitField("ConfigMap/m", ".data.value", "2")
	e.awaitRenewals(2)
	e.WantField("ConfigMap/m", ".metadata.managedFields[*].manager", "evenkeel/two")
}
