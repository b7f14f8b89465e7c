package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

const inventoryRef = "ConfigMap/evenkeel-inventory-app"

func TestSyncCreatesRestsAndPrunes(t *testing.T) {
	e := newEnv(t)
	commit := e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "a.yaml": configMapYAML("a", "1"), "b.yaml": configMapYAML("b", "1")})
	e.Sync().Exit(0).Wrote(3).Says("$NS/Deployment/web created").Prints("synced, healthy (3 created)")
	e.WantField("ConfigMap/a", `.metadata.labels.evenkeel\.dev/bundle`, "app")
	e.WantField("ConfigMap/a", ".metadata.managedFields[*].manager", "evenkeel/app")
	e.Sync().Exit(0).Wrote(0).Prints("3 unchanged")
	e.Evenkeel("status").Exit(0).Prints("app", commit[:12], "synced", "healthy")

	e.Repo.Edit("a.yaml", `"1"`, `"2"`)
	e.Sync().Exit(0).Wrote(1).Says("$NS/ConfigMap/a configured")
	e.Repo.Remove("b.yaml")
	e.Sync("--prune=false").Exit(0).Wrote(0).Says("pruning is off")
	e.Sync().Exit(0).Wrote(1).Says("$NS/ConfigMap/b pruned")
	if e.Exists("ConfigMap/b") {
		t.Error("b was not pruned")
	}

	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "3"), "broken.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: x\n  name: y\n"})
	e.Sync().Exit(2).Says("broken.yaml:5").Wrote(0) // It only records the failure.
	broken := e.Sync().Exit(2).Says("broken.yaml:5")
	if writes := broken.Requests().Writes(); len(writes) > 0 {
		t.Errorf("a broken commit wrote again: %v", writes)
	}

	e.Evenkeel("delete", "app").Exit(0).Wrote(2).Prints("bundle app: deleted (2 pruned)")
	e.Evenkeel("status", "app").Exit(2).Says(`there is no bundle "app"`)
}

func TestSyncKubePrometheus(t *testing.T) {
	from := corpus(t, "kube-prometheus")
	e := newPrivateEnv(t, controlplane.Options{NoControllers: true})
	e.Repo.CommitDir(from, ".")
	sync := func() *command { return e.Evenkeel("sync", e.Repo.URL, "--name", "monitoring", "--wait=false").Exit(0) }
	sync().Prints("131 created").Wrote(131)
	sync().Prints("131 unchanged").Wrote(0)
	e.Evenkeel("sync", e.Repo.URL, "--name", "monitoring", "--wait=false", "--verify").Exit(0).Wrote(0)
	e.Repo.Edit("kustomization.yaml", "- ./manifests/grafana-service.yaml\n", "")
	sync().Says("monitoring/Service/grafana pruned").Wrote(1)
}

func TestSyncAppliesWhatItCan(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"good.yaml": configMapYAML("good", "1"),
		"bad.yaml":  configMapYAML("Bad_Name", "1") + deploymentYAML("typo", "web:1") + "      colour: red\n",
		"old.yaml":  "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: old}\n",
	})
	var result struct {
		Bundles []struct {
			State   string
			Objects []struct{ Name, Result, File string }
		}
	}
	e.Sync("-o", "json").Exit(2).JSON(&result).
		Says("ConfigMap/Bad_Name (bad.yaml:2)", "Deployment/typo (bad.yaml:9)", "colour", "CronJob/old (old.yaml:1)", "serves it as batch/v1")
	got := map[string]string{}
	for _, o := range result.Bundles[0].Objects {
		got[o.Name] = o.Result
	}
	if want := map[string]string{"good": "created", "Bad_Name": "failed", "typo": "failed", "old": "failed"}; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("results %v, want %v", got, want)
	}
	e.Evenkeel("status").Exit(1).Prints("failed", "Deployment/typo")
}

func configYAML(bundles ...string) string {
	text := "apiVersion: evenkeel.dev/v1\nkind: Config\nbundles:\n"
	for _, b := range bundles {
		name, rest, _ := strings.Cut(b, ",")
		text += fmt.Sprintf("- {name: %[1]s, path: %[1]s, namespace: $NS, %s}\n", name, rest)
	}
	return text
}

func TestSyncSeveralBundles(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("base", "after, dependsOn: [base]", "alone"),
		"base/a.yaml":   "kind: ConfigMap\n", "after/a.yaml": configMapYAML("after", "1"), "alone/a.yaml": configMapYAML("alone", "1"),
	})
	e.Sync().Exit(2).Wrote(1).Says("base/a.yaml:1", "ConfigMap/after waits for bundle base", "ConfigMap/alone created")

	e.Repo.Commit(files{"base/a.yaml": deploymentYAML("base", "base:1")})
	if writes := e.Sync().Exit(0).Wrote(2).Writes(); writes[0].Name != "base" {
		t.Errorf("wrote %v, want base first", writes)
	}

	e.Repo.Commit(files{"evenkeel.yaml": configYAML("base", "after, dependsOn: [base]")})
	e.Sync().Exit(0).Wrote(0).Says("bundle alone has left evenkeel.yaml")
	e.Evenkeel("status", "alone").Exit(0).Prints("orphaned")
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("base", "alone")})
	e.Sync().Exit(0).Wrote(0)
	e.Evenkeel("status", "alone").Exit(0).Omits("orphaned")
}

func TestSyncCreatesItsNamespace(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync("-n", "$NS-new").Exit(0).Wrote(2).Says("Namespace/$NS-new created")
	e.Evenkeel("delete", "app").Exit(0).Wrote(1)
	e.WantField("Namespace/$NS-new", ".status.phase", "Active")
}

func TestSyncRebuildsALostInventory(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1"), "b.yaml": configMapYAML("b", "1"), "c.yaml": configMapYAML("c", "1")})
	e.Sync().Exit(0)
	e.In(e.State).Delete(inventoryRef)
	e.Repo.Remove("b.yaml")
	e.Sync().Exit(0).Wrote(0)

	e.In(e.State).Patch("test", inventoryRef, `{binaryData: {entries.json.gz: AAAA}}`)
	e.Sync().Exit(0).Wrote(0).Says("damaged")
	e.Repo.Remove("c.yaml")
	e.Sync().Exit(0).Wrote(1).Says("ConfigMap/c pruned").Omits("damaged")
	e.Get("ConfigMap/b")

	e.In(e.State).Patch("test", inventoryRef, `{metadata: {annotations: {evenkeel.dev/format: "2"}}}`)
	e.Sync().Exit(2).Wrote(0).Says("format 2", "upgrade evenkeel")
}

func TestSyncKnowsItsRepository(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	sync := func(source string, flags ...string) *command {
		return e.Evenkeel(append([]string{"sync", source, "--name", "app", "-n", "$NS"}, flags...)...)
	}
	checkout := filepath.Join(t.TempDir(), "checkout")
	e.Repo.Git("clone", "-q", e.Repo.URL, checkout)
	for _, spelling := range []string{e.Repo.URL + "/", e.Repo.Dir, checkout} {
		sync(spelling).Exit(0).Wrote(0)
	}
	other := gitrepo.New(t)
	other.Commit(files{"b.yaml": configMapYAML("b", "1")})
	sync(other.URL).Exit(2).Wrote(0).Says(e.Repo.Dir, other.Dir, "--adopt")
	sync(other.URL, "--adopt").Exit(0).Says("ConfigMap/b created", "ConfigMap/a pruned")
	e.Sync().Exit(2).Wrote(0)
}

// viaProxy has later commands go through a proxy that calls hook for each request.
func (e *env) viaProxy(hook proxy.Hook) *proxy.HTTP {
	p := proxy.NewHTTP(e.T, e.User, hook)
	e.Env = append(e.Env, "KUBECONFIG="+p.Kubeconfig)
	return p
}

func TestSyncCrashLeaksNothing(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1"), "b.yaml": configMapYAML("b", "1")})
	// The process dies once b exists, without ever hearing of it.
	p := e.viaProxy(func(r *http.Request) proxy.Fault {
		if proxy.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/b") {
			return proxy.LostResponse
		}
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "inventory") {
			return proxy.InternalError
		}
		return proxy.None
	})
	crashing := e.Start(e.Args("sync", "--lease-duration=2s")...)
	e.Await("ConfigMap/b")
	crashing.Kill()
	p.SetHook(nil)
	e.Repo.Remove("b.yaml")
	e.Sync().Exit(0).Says("ConfigMap/b pruned")
}

func TestSyncsNeverInterleave(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": deploymentYAML("web", "web:1") + "      priorityClassName: $NS\n"})
	first := e.Start(e.Args("sync")...).AwaitSays("waits for PriorityClass")
	e.Sync("--timeout=1s").Exit(1).Says("waits for Lease $STATE/evenkeel-app")
	second := e.Start(e.Args("sync")...).AwaitSays("waits for Lease")
	e.Apply("test", priorityClassYAML)
	first.Exit(0).Prints("1 created")
	second.Exit(0).Prints("1 unchanged")
}

func TestSyncRetriesWhatMayPass(t *testing.T) {
	e := newEnv(t)
	var all strings.Builder
	for i := range 20 {
		all.WriteString(configMapYAML(fmt.Sprint("c", i), "1"))
	}
	e.Repo.Commit(files{"all.yaml": all.String() + deploymentYAML("web", "web:1")})
	var seen sync.Map
	faults := proxy.Random(1, 1)
	p := e.viaProxy(func(r *http.Request) proxy.Fault {
		if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again {
			return proxy.None
		}
		return faults(r)
	})
	e.Sync().Exit(0).Prints("synced, healthy")
	if p.Faults() < 21 {
		t.Errorf("only %d faults were injected", p.Faults())
	}
	e.Sync().Exit(0).Wrote(0).Prints("21 unchanged")
}

func TestSyncKeepsSecretsOutOfItsState(t *testing.T) {
	e := newEnv(t)
	marker := fmt.Sprint("marker", rand.Uint64())
	secret := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: " + marker + "}\n"
	e.Repo.Commit(files{"s.yaml": secret})
	e.Sync().Exit(0)
	other := e.Another(t)
	other.Repo.Commit(files{"s.yaml": strings.Replace(secret, "name: s", "name: s, namespace: "+e.Namespace, 1)})
	// The same Secret under another state namespace gets another digest, so digests can be matched to no guess.
	before := inventoryEntries(t, e)[0].Digest
	other.Sync("--adopt", "--name=other").Exit(0)
	other.Bundle = "other"
	if after := inventoryEntries(t, other)[0].Digest; before == "" || after == before {
		t.Errorf("digests %q and %q are not keyed", before, after)
	}
	e.Repo.Commit(files{"s.yaml": strings.Replace(secret, "name: s", "name: t", 1) + "type: kubernetes.io/dockerconfigjson\ndata: {.dockerconfigjson: " + base64.StdEncoding.EncodeToString([]byte(marker)) + "}\n"})
	e.Sync().Exit(2).Says("data[.dockerconfigjson]", "withheld").Omits(marker)
}

func TestSyncUsage(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Evenkeel("sync", e.Repo.URL).Exit(2).Says("--name")
	e.Evenkeel("sync").Exit(2).Says("no SOURCE", "evenkeel sync --help")
	e.Sync("--prune=sometimes").Exit(2).Says("true, false, first")
	e.Evenkeel("frobnicate").Exit(2).Says("unknown command")
	e.Evenkeel("completion", "bash").Exit(0).Prints("__start_evenkeel")
	e.Evenkeel("version").Exit(0).Prints("evenkeel ")

	nowhere := filepath.Join(e.Home, "nowhere")
	config := "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://" + e.FreeAddress() + "'}}]}"
	if err := os.WriteFile(nowhere, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	e.Sync("--kubeconfig", nowhere).Exit(2).Says("connection refused", "hint: check that")

	e.Env = []string{"EVENKEEL_SOURCE=" + e.Repo.URL, "EVENKEEL_NAME=app", "EVENKEEL_NAMESPACE=" + e.Namespace}
	e.Evenkeel("sync").Exit(0).Says("$NS/ConfigMap/a created")
	e.Evenkeel("__complete", "status", "").Exit(0).Prints("app\n")
}

const priorityClassYAML = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 1}"

// loadInventory returns nil if the bundle has none.
func loadInventory(e *env) *inventory.Inventory {
	e.T.Helper()
	c, err := cluster.Connect(e.CP.Config, e.State)
	if err != nil {
		e.T.Fatal(err)
	}
	inv, err := inventory.Load(e.T.Context(), c, e.Bundle)
	if err != nil {
		e.T.Fatal(err)
	}
	return inv
}

func inventoryEntries(t *testing.T, e *env) []inventory.Entry {
	t.Helper()
	inv := loadInventory(e)
	if inv == nil {
		t.Fatal("no inventory")
	}
	return inv.Entries(nil)
}

func TestSyncTellsConfigsOutsideGitApart(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{"one", "two"} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{
			"evenkeel.yaml": {Data: []byte(e.Expand(configYAML(name)))}, name + "/a.yaml": {Data: []byte(configMapYAML(name, "1"))},
		}); err != nil {
			t.Fatal(err)
		}
		e.Evenkeel("sync", dir).Exit(0).Wrote(1).Omits("orphaned")
	}
}
