package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
	"github.com/evenkeel-dev/evenkeel/test/registry"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func TestRollbackUnderCron(t *testing.T) {
	e := newEnv(t)
	release := func(value string) string {
		revision := e.Commit("Release "+value, files{"a.yaml": configMapYAML("a", value) + configMapYAML("only-"+value, "x")})
		e.Sync().Exit(0)
		return revision
	}
	one := release("1")
	e.Evenkeel("rollback", "app").Exit(2).Says("has no earlier revision that was healthy")
	release("2")
	three := release("3")
	e.Commit("Only the docs", files{"README.md": ""})
	e.Sync().Exit(0)

	e.Evenkeel("rollback", "app", "0000000").Exit(2).Says("has no revision 0000000 in its history")
	e.Evenkeel("suspend", "app").Exit(0)
	e.Evenkeel("rollback", "app").Exit(0).Prints("Release 2").Says("ends its suspension", "until the next sync")
	e.Evenkeel("status").Exit(1).Prints("pinned, waiting", "has not been applied yet")
	// A newest commit that does not render is no hindrance.
	e.Commit("Break it", files{"a.yaml": "{"})
	e.Sync().Exit(0).Prints("synced, healthy, pinned").Says("ConfigMap/only-3 pruned")
	e.WantField("ConfigMap/a", ".data.value", "2")
	e.Sync().Exit(0).Wrote(0)
	e.Evenkeel("status").Exit(0)

	e.Evenkeel("rollback", "app").Exit(0).Prints(one[:12])
	e.Sync().Exit(0)
	e.WantField("ConfigMap/a", ".data.value", "1")
	e.Evenkeel("rollback", "app", three[:7]).Exit(0).Prints("Release 3")
	e.Sync().Exit(0)
	e.WantField("ConfigMap/a", ".data.value", "3")

	e.Evenkeel("resume", "app").Exit(0)
	e.Sync().Exit(2)
	e.Evenkeel("rollback", "app", e.Repo.Git("rev-parse", "HEAD")).Exit(2).Says("failed before anything was written")
	e.Evenkeel("rollback", "app").Exit(0).Prints("Release 3")
	e.Sync().Exit(0).Wrote(0)
}

func TestRollbackOfACRDIsAMigrationOrRefused(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": oldWidgets})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size colour region")})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1", "red", "size: l, colour: red, region: north"))
	run := e.Run().AwaitSays("healthy")

	e.Evenkeel("rollback", "app").Exit(0)
	e.AwaitStatus(1, "would lose spec.region")
	e.WantField(widgetCRD, ".spec.versions[*].name", "v1")
	run.Stop().Exit(0)

	e.Apply("shopper", widgets.Object("v1", "red", "size: l, colour: red"))
	e.Sync().Exit(0).Says("migrated from v1 to v1alpha1")
	e.WantField(widgetCRD, ".status.storedVersions", `["v1alpha1"]`)
	e.Evenkeel("history", "app").Prints("1 migrated")
}

func TestRollbackWhileGitIsDown(t *testing.T) {
	e := newEnv(t)
	server := gitserver.NewHTTPS(t, e.Repo)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Env = []string{"EVENKEEL_GIT_TOKEN=" + gitserver.Token, "EVENKEEL_GIT_CA_FILE=" + server.CAFile}
	e.Start("run", server.URL, "--name=app", "-n", "$NS", "--interval=200ms")
	e.AwaitStatus(0, "healthy")
	two := e.Repo.Commit(files{"a.yaml": configMapYAML("a", "2")})
	e.AwaitStatus(0, two[:12])
	server.Intercept(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		<-r.Context().Done()
		return true
	})
	e.Evenkeel("rollback", "app").Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "1")
}

func TestRollbackToACommitThatIsGoneAppliesNothing(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	e.Repo.Write(files{"a.yaml": configMapYAML("a", "2")})
	e.Repo.Git("commit", "--all", "--amend", "--message", "Rewritten")
	e.Sync().Exit(0)
	e.Repo.Git("reflog", "expire", "--expire=now", "--all")
	e.Repo.Git("gc", "--prune=now")
	e.must(os.RemoveAll(filepath.Join(e.Home, ".cache")))
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "3")})

	e.Evenkeel("rollback", "app").Exit(0)
	e.Sync().Exit(2).Says("is pinned to", "which cannot be used", "evenkeel resume app").Wrote(0)
	e.Evenkeel("status").Exit(1).Prints("pinned, failed").Omits("has not been applied yet")
}

func TestRollbackOfAChartsVersion(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	charts := registry.NewCharts(t, registry.Options{Auth: registry.Anonymous})
	publish := func(version string) {
		charts.Add(registry.Package(t, "web", version, files{"templates/a.yaml": configMapYAML("a", version)}))
	}
	e.Repo.Commit(files{"evenkeel.yaml": "apiVersion: evenkeel.dev/v1\nkind: Config\nbundles:\n" +
		"- {name: app, namespace: $NS, chart: {repository: '" + charts.URL + "', name: web, version: 1.x}}\n"})
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		publish(version)
		e.Sync("--allow-host=127.0.0.1").Exit(0)
	}
	e.Run("--allow-host=127.0.0.1").AwaitSays("healthy")
	e.Evenkeel("rollback", "app").Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "1.1.0")
	e.Evenkeel("rollback", "app", "1.0.0").Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "1.0.0")
	publish("1.3.0")
	e.Evenkeel("resume", "app").Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "1.3.0")
}

func TestRollbackLosesNothingThatHasMovedBetweenBundles(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	moved := configMapYAML("moved", "1")
	e.Repo.Commit(files{"evenkeel.yaml": baseAndApp, "base/a.yaml": configMapYAML("a", "1") + moved, "app/b.yaml": configMapYAML("b", "1")})
	e.Sync().Exit(0)
	uid := e.Field("ConfigMap/moved", ".metadata.uid")
	e.Repo.Commit(files{"base/a.yaml": configMapYAML("a", "2"), "app/b.yaml": configMapYAML("b", "2") + moved})
	e.Sync().Exit(0)
	for _, bundle := range []string{"base", "app"} {
		e.Evenkeel("rollback", bundle).Exit(0)
		e.Sync().Exit(0)
		e.Sync().Exit(0).Wrote(0)
		e.WantField("ConfigMap/moved", `.metadata.labels.evenkeel\.dev/bundle`, "base")
	}
	e.WantField("ConfigMap/b", ".data.value", "1")
	e.WantField("ConfigMap/moved", ".metadata.uid", uid)
}

func TestRollbackOfAUnit(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	args := []string{"--path=cluster", "--expand"}
	const source = "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: $NS}, spec: {url: '"
	for _, value := range []string{"1", "2"} {
		e.Repo.Commit(files{
			"cluster/units.yaml": source + e.Repo.URL + "'}}\n---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: web, namespace: $NS}, " +
				"spec: {path: web, prune: true, targetNamespace: $NS, sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substitute: {V: v" + value + "}}}}\n",
			"web/a.yaml": configMapYAML("a", "${V}"),
		})
		e.Sync(args...).Exit(0)
	}
	unit := e.Field("ConfigMap/a", `.metadata.labels.evenkeel\.dev/bundle`)
	e.Run(args...)
	e.Evenkeel("rollback", unit).Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "v1")
	e.Evenkeel("resume", unit).Exit(0)
	e.AwaitField("ConfigMap/a", ".data.value", "v2")
}

func TestRollbackIsRefusedWhereItCannotWork(t *testing.T) {
	e := newEnv(t)
	dir := t.TempDir()
	for _, value := range []string{"1", "2"} {
		e.must(os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(configMapYAML("a", value)), 0o644))
		e.Evenkeel("sync", dir, "--name=app", "-n", "$NS").Exit(0)
	}
	e.Evenkeel("rollback", "app").Exit(2).Says("its files are in no git repository")
	e.Evenkeel("suspend", "app").Exit(0)
	e.must(os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(configMapYAML("a", "3")), 0o644))
	e.Evenkeel("sync", dir, "--name=app", "-n", "$NS").Exit(0).Wrote(0)
}

func TestRollbackGoesBackOnceThoughItsAnswerIsLost(t *testing.T) {
	e := newEnv(t)
	for _, value := range []string{"1", "2", "3"} {
		e.Commit("Release "+value, files{"a.yaml": configMapYAML("a", value)})
		e.Sync().Exit(0)
	}
	var struck atomic.Bool
	e.viaProxy(func(r *http.Request) proxy.Fault {
		if proxy.IsWrite(r) && !struck.Swap(true) {
			return proxy.LostResponse
		}
		return proxy.None
	})
	e.Evenkeel("rollback", "app").Exit(0).Prints("Release 2")
}

func TestNoMoreOfABadCommitGoesInWhileItsRollbackFails(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	e.Repo.Write(files{"a.yaml": configMapYAML("a", "2") + withMetadata(configMapYAML("late", "1"), "namespace: $NS-late")})
	e.Repo.Git("commit", "--all", "--amend", "--message", "Rewritten")
	e.Repo.Git("reflog", "expire", "--expire=now", "--all")
	e.Repo.Git("gc", "--prune=now")
	e.must(os.RemoveAll(filepath.Join(e.Home, ".cache")))
	run := e.Run().AwaitSays("ConfigMap/late waits")
	e.Evenkeel("rollback", "app").Exit(0)
	run.AwaitSays("which cannot be used")

	e.CreateNamespace(e.Namespace + "-late")
	e.Eventually("the loop has seen the namespace", func() bool {
		return !hasPhrase(e.Evenkeel("status").Stdout(), e.Expand("Namespace/$NS-late"))
	})
	e.Patch("kubectl-edit", "ConfigMap/a", "{data: {value: edited}}")
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	e.WantGone("ConfigMap/$NS-late/late")
}
