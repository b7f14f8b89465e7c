package apply_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/evenkeel-dev/evenkeel/apply"
	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// loadChart renders a chart with a random password and a hook. Its files are gone afterwards.
func loadChart(t *testing.T, name string) []render.Bundle {
	t.Helper()
	controlplane.SkipIfShort(t)
	dir := filepath.Join(t.TempDir(), "chart")
	err := os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml": {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		"templates/secret.yaml": {Data: []byte(`apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ randAlphaNum 24 | quote }}
`)},
		"templates/hook.yaml": {Data: []byte(`apiVersion: v1
kind: ConfigMap
metadata:
  name: setup
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}
`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	bundles, err := render.Load(t.Context(), dir, render.Options{Name: name, Namespace: name, CacheDir: t.TempDir()})
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		t.Fatal(err)
	}
	return bundles
}

// sync applies bundles, and returns the outcome for each object's name.
func sync(t *testing.T, bundles []render.Bundle) map[string]string {
	t.Helper()
	plan, err := diff.Compute(t.Context(), clusterConfig(), bundles, diff.Options{})
	if err != nil {
		t.Fatal(err)
	}
	results, err := apply.Run(t.Context(), clusterConfig(), plan, apply.Options{})
	if err != nil {
		t.Fatal(err)
	}
	outcomes := map[string]string{}
	for _, r := range results {
		outcomes[r.Object.Name] = r.Outcome
	}
	return outcomes
}

func TestChartKeepsItsPasswordAndRunsItsHooksOnce(t *testing.T) {
	first := sync(t, loadChart(t, "chart"))
	client := kube.New(t, clusterConfig(), "chart")
	if first["db"] != "created" || first["setup"] != "performed" || client.Exists("ConfigMap/setup") {
		t.Fatalf("got %v; want the Secret created, and the hook run and deleted", first)
	}
	password := client.Field("Secret/db", ".data.password")

	if second := sync(t, loadChart(t, "chart")); !maps.Equal(second, map[string]string{"db": "unchanged"}) {
		t.Errorf("the second time: %v", second)
	}
	client.WantField("Secret/db", ".data.password", password)
}

func TestEditedChartKeepsItsPassword(t *testing.T) {
	sync(t, loadChart(t, "edited"))
	client := kube.New(t, clusterConfig(), "edited")
	password := client.Field("Secret/db", ".data.password")

	bundles := loadChart(t, "edited")
	for _, o := range bundles[0].Objects {
		o.SetLabels(map[string]string{"team": "shop"})
	}
	sync(t, bundles)
	client.WantField("Secret/db", ".metadata.labels.team", "shop")
	client.WantField("Secret/db", ".data.password", password)
}
