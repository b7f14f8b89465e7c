package e2e

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

// commitBundles commits a config of bundles b0, b1 and so on. Each has ConfigMaps such as b0-0 and b0-1.
func (e *env) commitBundles(bundles, objects int) {
	e.Bundle = ""
	all := files{}
	var names []string
	for i := range bundles {
		name := fmt.Sprint("b", i)
		names = append(names, name)
		for j := range objects {
			all[fmt.Sprintf("%s/%d.yaml", name, j)] = configMapYAML(fmt.Sprintf("%s-%d", name, j), "1")
		}
	}
	all["evenkeel.yaml"] = configYAML(names...)
	e.Repo.Commit(all)
}

func TestASyncTakesOnlyTheLeasesThatItNeeds(t *testing.T) {
	e := newEnv(t)
	e.commitBundles(12, 2)
	e.Sync().Exit(0).Wrote(24)

	unchanged := e.Sync().Exit(0).Requests()
	if len(unchanged.Writes()) > 0 || len(unchanged) >= 12 {
		t.Errorf("with nothing to do, it asks: %v", unchanged)
	}

	commit := e.Repo.Commit(files{"b3/0.yaml": configMapYAML("b3-0", "2")})
	writes := e.Sync().Exit(0).Wrote(1).Requests().Writes()
	for _, r := range writes.For("leases") {
		if r.Name != "evenkeel-b3" {
			t.Errorf("it takes another Lease: %v", r)
		}
	}
	if events := writes.For("events"); len(events) != 1 {
		t.Errorf("it records the Events %v", events)
	}
	// The others are at the new commit all the same.
	if got := strings.Count(e.Evenkeel("status").Exit(0).Stdout(), commit[:7]); got != 12 {
		t.Errorf("status shows %d bundles at the commit", got)
	}
}

func TestALoneBundleTakesItsLeaseOnlyForANewCommit(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)

	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2")})
	reads := e.Sync().Exit(0).Wrote(1).Requests().Where(func(r controlplane.Request) bool {
		return r.Verb == "get" && r.Name == "evenkeel-inventory-app"
	})
	if len(reads) != 1 {
		t.Errorf("for one change, it reads the inventory %d times", len(reads))
	}

	if writes := e.Sync().Exit(0).Requests().Writes(); len(writes) > 0 {
		t.Errorf("with nothing to do, it writes: %v", writes)
	}
}

func TestTheUnitsOfANamedEntryPointTakeNoLeaseForACommitElsewhere(t *testing.T) {
	e := expandingEnv(newEnv(t))
	e.Repo.Commit(files{"cluster/a.yaml": kustomizationYAML("apps", "a", ""), "a/a.yaml": configMapYAML("a", "1")})
	e.Sync("--name=prod").Exit(0)
	e.Repo.Commit(files{"README.md": "This changes no object."})
	if leases := e.Sync("--name=prod").Exit(0).Requests().Writes().For("leases"); len(leases) > 0 {
		t.Errorf("it takes Leases: %v", leases)
	}
}

func TestASyncThatIsOvertakenEndsAtTheNewerCommit(t *testing.T) {
	e := newEnv(t)
	e.commitBundles(1, 1)
	e.Sync().Exit(0)
	// That was long ago, so the next sync has no cause to ask the source twice.
	const inventory = "ConfigMap/evenkeel-inventory-b0"
	summary := e.In(e.State).Field(inventory, `.data.summary\.json`)
	summary = regexp.MustCompile(`"time": "\d{4}`).ReplaceAllString(summary, `"time": "2000`)
	e.In(e.State).Patch("evenkeel", inventory, fmt.Sprintf(`{data: {summary.json: %q}}`, summary))
	e.Repo.Commit(files{"b0/0.yaml": configMapYAML("b0-0", "2")})

	// One sync has fetched the change, and another its revert. Neither has found the Lease taken.
	older, newer := *e, *e
	lease, write, record := newTurnstile(), newTurnstile(), newTurnstile()
	older.holdWrites(map[string]*turnstile{"evenkeel-b0": lease, "b0-0": write})
	newer.holdWrites(map[string]*turnstile{"evenkeel-inventory-b0": record})
	first := older.Start(older.Args("sync")...)
	e.Eventually("the first sync is about to take the Lease", lease.reached.Load)
	revert := e.Repo.Commit(files{"b0/0.yaml": configMapYAML("b0-0", "1")})
	second := newer.Start(newer.Args("sync")...)
	e.Eventually("the second sync is about to record the revert", record.reached.Load)

	close(lease.open)
	e.Eventually("the first sync is about to write the change", write.reached.Load)
	close(record.open)
	second.Exit(0)
	close(write.open)

	first.Exit(0)
	e.WantField("ConfigMap/b0-0", ".data.value", "1")
	e.Evenkeel("status").Exit(0).Prints(revert[:12])
}

// A turnstile keeps requests from the server until open is closed.
type turnstile struct {
	reached atomic.Bool
	open    chan struct{}
}

func newTurnstile() *turnstile { return &turnstile{open: make(chan struct{})} }

// holdWrites has later commands pass a turnstile to write the object of its name.
func (e *env) holdWrites(byName map[string]*turnstile) {
	e.viaProxy(func(r *http.Request) proxy.Fault {
		if at := byName[path.Base(r.URL.Path)]; at != nil && proxy.IsWrite(r) {
			at.reached.Store(true)
			select {
			case <-at.open:
			case <-r.Context().Done():
			}
		}
		return proxy.None
	})
}

func TestASyncWithoutALeaseBringsNoDeletedBundleBack(t *testing.T) {
	e := newEnv(t)
	e.commitBundles(1, 1)
	e.Sync().Exit(0)
	e.Repo.Commit(files{"README.md": "This changes no object."})

	// The bundle is deleted just as the sync, which has found it in order, records that.
	admin := *e
	var once sync.Once
	e.viaProxy(func(r *http.Request) proxy.Fault {
		if proxy.IsWrite(r) {
			once.Do(func() { admin.Evenkeel("delete", "b0").Exit(0) })
		}
		return proxy.None
	})
	e.Sync().Exit(0).Says("ConfigMap/b0-0 created")
	e.Get("ConfigMap/b0-0")
}

func TestNewBundlesShareTheirSearchForWhatExists(t *testing.T) {
	e := newEnv(t)
	e.commitBundles(12, 4)
	e.Apply("helm", `{apiVersion: v1, kind: ConfigMap, metadata: {name: b11-2, labels: {app.kubernetes.io/managed-by: Helm},
  annotations: {meta.helm.sh/release-name: theirs, meta.helm.sh/release-namespace: $NS}}}`)
	reads := e.Sync().Exit(2).Says("ConfigMap/b11-2", "belongs to").Wrote(47).Requests().Where(func(r controlplane.Request) bool {
		return r.Verb == "get" && r.Namespace == e.Namespace && r.Resource == "configmaps"
	})
	if len(reads) > 12 {
		t.Errorf("it asks for %d of the 48 objects one by one", len(reads))
	}
}
