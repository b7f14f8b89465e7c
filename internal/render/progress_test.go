package render

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/child"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

// gated is a tree in which one file can be opened only once a gate is.
type gated struct {
	fs.FS
	name string
	gate <-chan struct{}
}

func (g gated) Open(name string) (fs.File, error) {
	if name == g.name {
		<-g.gate
	}
	return g.FS.Open(name)
}

func TestBundlesAreYieldedAsTheyRender(t *testing.T) {
	tree := files{
		"evenkeel.yaml": configHead + "- {name: slow, path: slow}\n- {name: quick, path: quick}\n- {name: rival, path: rival}\n",
		"slow/a.yaml":   configMap("contested"), "quick/a.yaml": configMap("quick"), "rival/a.yaml": configMap("contested"),
	}.tree(".")
	gate := make(chan struct{})
	tree.FS = gated{tree.FS, "slow/a.yaml", gate}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	progress, err := Start(ctx, tree, Options{}, Undivided)
	if err != nil {
		t.Fatal(err)
	}
	first := <-progress.Sets
	for first[1].Pending() || first[2].Pending() {
		first = <-progress.Sets
	}
	expect(t, first.Bundles(), "is still being rendered", "ConfigMap/quick", "ConfigMap/contested")
	close(gate)
	second := <-progress.Sets
	expect(t, second.Bundles(), "is in two bundles", "ConfigMap/quick", "is in two bundles")
	if second[1].Bundle != first[1].Bundle || first[2].Err != nil {
		t.Error("a bundle that is as it was has been replaced, or an earlier set has been changed")
	}
	stop()
	if _, open := <-progress.Sets; open {
		t.Error("there is a set after the end")
	}
}

func TestWhatABrokenBundleMayHave(t *testing.T) {
	moving := object.NewID(object.ConfigMap, "", "moving")
	other := object.NewID(object.ConfigMap, "", "unrelated")
	for name, c := range map[string]struct {
		files files
		entry string
		// unknown is set if nothing can be ruled out.
		unknown bool
	}{
		"the manifest that is broken": {files: files{"b/a.yaml": configMap("moving") + "data: ["}},
		"a manifest beside it":        {files: files{"b/a.yaml": "kind: [", "b/sub/b.yaml": configMap("moving")}},
		"a resource after it":         {files: files{"b/a.yaml": "kind: [", "r.yaml": configMap("moving")}, entry: "resources: [r.yaml]"},
		"a patch's new name": {
			files: files{"b/a.yaml": configMap("a")},
			entry: "patches: [{target: {name: a}, patch: '- {op: replace, path: /metadata/name, value: moving}'}, {patch: '{kind: A, metadata: {name: a}}'}]",
		},
		"a base": {files: files{
			"b/kustomization.yaml": "resources: [../base]\npatches: [{patch: '{kind: A, metadata: {name: a}}'}]", "base/kustomization.yaml": "configMapGenerator: [{name: moving}]",
		}},
		"a chart's value": {files: files{"b/Chart.yaml": chartFile, "b/templates/a.yaml": configMap("{{ .Values.x }}{{ fail 1 }}")}, entry: "inlineValues: {x: moving}"},
		"a conflict":      {files: files{"b/a.yaml": configMap("moving") + configMap("moving") + "data: {}"}},
		"no directory":    {unknown: true},
		"a missing base":  {files: files{"b/kustomization.yaml": "resources: [../absent]"}, unknown: true},
		"a nested chart":  {files: files{"b/c/Chart.yaml": chartFile}, unknown: true},
		"a refused host":  {files: files{"b/kustomization.yaml": "resources: ['https://127.0.0.1:1/a.yaml']"}, unknown: true},
	} {
		f := files{"evenkeel.yaml": configHead + "- {name: b, path: b, " + c.entry + "}"}
		maps.Copy(f, c.files)
		b := mustLoad(t, f.tree("."), Options{})[0]
		if b.Err == nil || !b.Vocabulary.MaySpell(moving) || b.Vocabulary.MaySpell(other) != c.unknown {
			t.Errorf("%s: with %v, it may have %s: %t, and %s: %t", name, b.Err, moving, b.Vocabulary.MaySpell(moving), other, b.Vocabulary.MaySpell(other))
		}
	}
}

func TestAChildRendersWhatThisProcessDoes(t *testing.T) {
	corpus := os.Getenv("EVENKEEL_CORPUS")
	if corpus == "" {
		t.Skip("needs real manifests: set EVENKEEL_CORPUS to a directory of them")
	}
	pool := child.NewPool(child.DefaultLimits)
	defer pool.Close()
	for dir, spec := range map[string]config.Bundle{
		"opentelemetry-operator-chart/chart": {Set: []string{"manager.collectorImage.repository=c"}},
		"kube-prometheus":                    {},
	} {
		tree := fetchTree(t, filepath.Join(corpus, dir), source.Options{})
		render := func(pool *child.Pool) *bundle.Bundle {
			return mustLoad(t, tree, Options{Bundle: spec, Pool: pool, Chart: helm.Options{Placeholders: true}})[0]
		}
		if here, there := render(nil), render(pool); len(here.Objects) == 0 || !reflect.DeepEqual(here, there) {
			t.Errorf("%s: here %.200s, and in a child %.200s", dir, summary(here), summary(there))
		}
	}
}
