package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func TestRunKeepsAChartsRevisionWhenItsInventoryIsDeleted(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "v: a", files{
		"app.yaml":  helmObject("ConfigMap", "app", "v: {{ .Values.v }}", `revision: "{{ .Release.Revision }}"`),
		"hook.yaml": helmJob("prepare", "pre-install,pre-upgrade", "", 0),
	})
	e.Sync().Exit(0)
	e.Repo.Edit("values.yaml", "v: a", "v: b")
	e.Sync().Exit(0)
	run := e.Run("--verify-interval=1s").AwaitSays("msg=healthy")
	const inventory = "ConfigMap/$STATE/evenkeel-inventory-app"
	for range 2 {
		e.Delete(inventory)
		e.Await(inventory)
	}
	run.Stop().Wrote(0)
}

func TestRunRereadsValuesFromOutsideTheSource(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "v: a", files{"app.yaml": helmObject("ConfigMap", "app", "v: {{ .Values.v }}")})
	mounted := filepath.Join(t.TempDir(), "values.yaml")
	e.must(os.WriteFile(mounted, []byte("v: one"), 0o600))
	e.Run("--values", mounted, "--verify-interval=1s")
	e.AwaitField("ConfigMap/app", ".data.v", "one")
	e.must(os.WriteFile(mounted, []byte("v: two"), 0o600))
	e.AwaitField("ConfigMap/app", ".data.v", "two")
}

func TestSyncRendersAChartOnceItsDependencyIsIn(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	helmChart(e, "", files{"a.yaml": helmObject("ConfigMap", "a", `found: {{ lookup "v1" "ConfigMap" .Release.Namespace "base" | dig "data" "value" "none" }}`)})
	e.Repo.Commit(files{
		"evenkeel.yaml": `{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [{name: app, path: ., namespace: $NS, dependsOn: [base]}, {name: base, path: base, namespace: $NS}]}`,
	})
	for _, value := range []string{"one", "two"} {
		e.Repo.Commit(files{"base/all.yaml": configMapYAML("base", value) + deploymentYAML("web", value)})
		e.Sync().Exit(0)
		e.WantField("ConfigMap/a", ".data.found", value)
	}
}

func TestAssistMigratesBesideABundleThatDoesNotRender(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Apply("neighbour", widgets.CRD("v1alpha1* size"))
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("app", "missing"), "app/crd.yaml": widgets.CRD("v1* size")})
	e.Sync("--assist", "--name=app", "--timeout=30s").Exit(0).Says("migrated from v1alpha1 to v1")
}
