package render

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

type files map[string]string

func (f files) tree(path string) *source.Tree {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return &source.Tree{FS: fsys, Path: path, Revision: "abc", Repository: "example.com/ops"}
}

func mustLoad(t testing.TB, tree *source.Tree, opts Options) []*bundle.Bundle {
	t.Helper()
	return mustLoadSet(t, tree, opts).Bundles()
}

func mustLoadSet(t testing.TB, tree *source.Tree, opts Options) Set {
	t.Helper()
	if opts.CacheDir == "" {
		opts.CacheDir = t.TempDir()
	}
	set, err := Load(t.Context(), tree, opts)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func fetchTree(t testing.TB, location string, opts source.Options) *source.Tree {
	t.Helper()
	opts.CacheDir = t.TempDir()
	src, err := source.Open(location, opts)
	if err != nil {
		t.Fatal(err)
	}
	tree, err := src.Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func message(err error) string { return fmt.Sprint(err, " ", problem.Hints(err)) }

// summary is a bundle's objects, or its error.
func summary(b *bundle.Bundle) string {
	var parts []string
	for _, o := range b.Objects {
		parts = append(parts, o.ID().String())
	}
	if b.Err != nil {
		parts = append(parts, message(b.Err))
	}
	return strings.Join(parts, " ")
}

func expect(t *testing.T, bundles []*bundle.Bundle, want ...string) {
	t.Helper()
	if len(bundles) != len(want) {
		t.Fatalf("got %d bundles, want %d", len(bundles), len(want))
	}
	for i, b := range bundles {
		if got := summary(b); got != want[i] && (b.Err == nil || b.Objects != nil || want[i] == "" || !strings.Contains(got, want[i])) {
			t.Errorf("bundle %q:\n got %s\nwant %s", b.Spec.Name, got, want[i])
		}
	}
}

func doc(apiVersion, kind, name string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata:\n  name: %s\n", apiVersion, kind, name)
}

func configMap(name string) string { return doc("v1", "ConfigMap", name) }

const (
	configHead = "apiVersion: evenkeel.dev/v1\nkind: Config\nbundles:\n"
	chartFile  = "apiVersion: v2\nname: c\nversion: 1.0.0\n"
)

var clusterCRD = doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "globals.x.example") + "spec: {group: x.example, scope: Cluster, names: {kind: Global}}\n"

func TestFormats(t *testing.T) {
	f := files{
		"plain/a.yaml":         configMap("a"),
		"k/kustomization.yaml": "namePrefix: k-\nresources: [a.yaml]\n",
		"k/a.yaml":             configMap("a"),
		"c/Chart.yaml":         chartFile,
		"c/templates/a.yaml":   configMap("{{ .Release.Name }}"),
		"empty/README.md":      "",
	}
	for _, c := range []struct {
		path        string
		force, want config.Format
		objects     string
	}{
		{"plain", "", config.Plain, "ConfigMap/a"},
		{"plain/a.yaml", "", config.Plain, "ConfigMap/a"},
		{"k", "", config.Kustomize, "ConfigMap/k-a"},
		{"k/kustomization.yaml", "", config.Kustomize, "ConfigMap/k-a"},
		{"k", config.Plain, config.Plain, "ConfigMap/a"},
		{"c", "", config.Helm, "ConfigMap/release-name"},
		{"empty", "", config.Plain, ""},
		{"plain", config.Kustomize, config.Kustomize, "plain: has no kustomization.yaml"},
		{".", "", config.Plain, "c: is a Helm chart inside a directory of plain manifests"},
	} {
		bundles := mustLoad(t, f.tree(c.path), Options{Bundle: config.Bundle{Format: c.force}})
		expect(t, bundles, c.objects)
		if bundles[0].Spec.Format != c.want || bundles[0].Revision != "abc" || bundles[0].Repository == "" {
			t.Errorf("%s: got %+v", c.path, bundles[0])
		}
	}
}

func TestOtherFormatsInsidePlainOnes(t *testing.T) {
	csv, err := os.ReadFile("../../examples/olm/bundle/manifests/lighthouse.clusterserviceversion.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for want, f := range map[string]files{
		"a/b: is a kustomization inside": {"a/b/kustomization.yaml": "resources: []\n"},
		"a: is an OLM bundle inside":     {"a/csv.yaml": string(csv)},
		"a: has its own evenkeel.yaml":   {"a/evenkeel.yaml": configHead},
	} {
		f["top.yaml"] = configMap("top")
		expect(t, mustLoad(t, f.tree("."), Options{}), want)
		f[".evenkeelignore"] = "a/\n"
		expect(t, mustLoad(t, f.tree("."), Options{}), "ConfigMap/top")
	}
}

func TestOneFailureSparesTheRest(t *testing.T) {
	f := files{
		"deploy/evenkeel.yaml": configHead + `- {name: app, path: ../app, namespace: shop, dependsOn: [crds], resources: [extra.yaml, k]}
- {name: broken, path: broken}
- {name: missing, path: nowhere}
- {name: outside, path: ../..}
- {name: misplaced, path: crds, set: [a=b]}
- {name: crds, path: crds}
`,
		"app/a.yaml": configMap("a") + configMap("b") + "  namespace: own\n" + doc("x.example/v1", "Global", "g") +
			doc("x.example/v1", "Unknown", "u") + doc("rbac.authorization.k8s.io/v1", "ClusterRole", "r"),
		"deploy/extra.yaml":           configMap("extra"),
		"deploy/k/kustomization.yaml": "configMapGenerator: [{name: k, options: {disableNameSuffixHash: true}}]\n",
		"deploy/broken/a.yaml":        "a: [\n",
		"deploy/crds/a.yaml":          clusterCRD + configMap("bare"),
	}
	const app = "shop/ConfigMap/a own/ConfigMap/b Global/g shop/Unknown/u ClusterRole/r shop/ConfigMap/extra shop/ConfigMap/k"
	for _, path := range []string{"deploy", "deploy/evenkeel.yaml"} {
		opts := Options{Bundle: config.Bundle{Name: "app", AllowDataLoss: []string{"x"}}, CacheDir: t.TempDir()}
		bundles := mustLoad(t, f.tree(path), opts)
		expect(t, bundles, "CustomResourceDefinition/globals.x.example ConfigMap/bare", app,
			"deploy/broken/a.yaml:1: invalid YAML", "deploy/nowhere: file does not exist", "../.. leaves the repository", "are for charts")
		again := mustLoadSet(t, f.tree(path), opts).Again(t.Context(), "app", nil)
		expect(t, []*bundle.Bundle{again}, app)
		if len(again.Spec.AllowDataLoss) != 1 {
			t.Errorf("the flag is lost: %+v", again.Spec)
		}
	}
}

func TestFlagsThatCannotApply(t *testing.T) {
	tree := files{"evenkeel.yaml": configHead + "- {name: a, path: .}\n"}.tree(".")
	for want, flags := range map[string]config.Bundle{
		`has no bundle named "b" [its bundles are a]`: {Name: "b"},
		`invalid bundle name "B"`:                     {Name: "B"},
		"--namespace cannot be used":                  {Namespace: "x"},
		"--set cannot be used":                        {Set: []string{"a=b"}},
		`unknown format "x"`:                          {Format: "x"},
	} {
		if _, err := Load(t.Context(), tree, Options{Bundle: flags}); !strings.Contains(message(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOneObjectTwice(t *testing.T) {
	role := doc("rbac.authorization.k8s.io/v1", "ClusterRole", "r")
	namespace := doc("v1", "Namespace", "shop")
	const inTwo = "is in two bundles: a (a/f.yaml:2) and b (b/f.yaml:2)"
	for _, c := range []struct{ a, b, wantA, wantB string }{
		{configMap("x") + configMap("x") + "  namespace: shop\n", "", "shop/ConfigMap/x", ""},
		{configMap("x") + configMap("x") + "  namespace: shop\ndata: {}\n", "", "a/f.yaml:7: shop/ConfigMap/x is also in a/f.yaml:2, with different content", ""},
		{doc("x.example/v1", "W", "w") + doc("x.example/v2", "W", "w"), "", "shop/W/w is also in", ""},
		{role + role + "  namespace: other\n", "", "ClusterRole/r is also in", ""},
		{configMap("x"), configMap("x"), inTwo, inTwo},
		{namespace, namespace + configMap("x"), "Namespace/shop", "shop/ConfigMap/x"},
		{namespace, namespace + "  labels: {a: b}\n", inTwo, inTwo},
	} {
		tree := files{
			"evenkeel.yaml": configHead + "- {name: a, path: a, namespace: shop}\n- {name: b, path: b, namespace: shop}\n- {name: c, path: c}\n",
			"a/f.yaml":      c.a, "b/f.yaml": c.b, "c/f.yaml": configMap("c"),
		}.tree(".")
		bundles := mustLoad(t, tree, Options{})
		expect(t, bundles, c.wantA, c.wantB, "ConfigMap/c")
		if bundles[1].Err == nil {
			expect(t, []*bundle.Bundle{mustLoadSet(t, tree, Options{}).Again(t.Context(), "b", nil)}, c.wantB)
		}
	}
}

func TestSubmoduleIsNeverEmpty(t *testing.T) {
	repo := gitrepo.New(t)
	commit := repo.Commit(gitrepo.Files{"plain/a.yaml": configMap("a"), "k/kustomization.yaml": "resources: [../plain/sub]\n"})
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+",plain/sub")
	repo.Git("commit", "-m", "Add a submodule")
	for _, path := range []string{"plain", "k"} {
		expect(t, mustLoad(t, fetchTree(t, repo.URL, source.Options{Path: path}), Options{}), "plain/sub is a git submodule")
	}
}

func TestBrokenKustomizationIsNotPlain(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("moved.yaml", filepath.Join(dir, "kustomization.yaml")); err != nil {
		t.Fatal(err)
	}
	expect(t, mustLoad(t, fetchTree(t, dir, source.Options{}), Options{}), "kustomization.yaml -> moved.yaml points to nothing")
}

func TestValuesFlag(t *testing.T) {
	repo := gitrepo.New(t)
	old := repo.Commit(gitrepo.Files{
		"c/Chart.yaml": chartFile, "c/templates/a.yaml": configMap("{{ .Values.name }}"), "c/near.yaml": "name: near\n", "prod.yaml": "name: old\n",
	})
	repo.Commit(gitrepo.Files{"prod.yaml": "name: new\n"})
	outside := filepath.Join(t.TempDir(), "mine.yaml")
	if err := os.WriteFile(outside, []byte("name: outside\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(repo.Dir)
	for _, c := range []struct{ ref, values, want string }{
		{"", "prod.yaml", "ConfigMap/new"}, {old, "prod.yaml", "ConfigMap/old"}, {"", "near.yaml", "ConfigMap/near"},
		{"", outside, "ConfigMap/outside"}, {"", "absent.yaml", "c/absent.yaml: "},
	} {
		expect(t, mustLoad(t, fetchTree(t, "c", source.Options{Ref: c.ref}), Options{Bundle: config.Bundle{Values: []string{c.values}}}), c.want)
	}
}

func TestOnlyChartsConnect(t *testing.T) {
	f := files{"evenkeel.yaml": configHead + "- {name: a, path: a}\n- {name: c, path: c}\n", "a/a.yaml": configMap("a"), "c/Chart.yaml": chartFile}
	connect := func(spec config.Bundle) (helm.Cluster, error) {
		return nil, errors.New("no cluster for " + spec.Name)
	}
	expect(t, mustLoad(t, f.tree("."), Options{Connect: connect}), "ConfigMap/a", "no cluster for c")
}

func TestTimeLimit(t *testing.T) {
	tree := files{"k/kustomization.yaml": "configurations: [slow]\n"}.tree("k")
	tree.FS = gated{tree.FS, "k/slow", t.Context().Done()}
	expect(t, mustLoad(t, tree, Options{timeLimit: time.Millisecond}), "over the limit: rendering took more than 1ms")
}

func TestEncrypted(t *testing.T) {
	tree := files{"a.yaml": doc("v1", "Secret", "s") + "sops: {mac: m}\n"}.tree(".")
	expect(t, mustLoad(t, tree, Options{}), "a.yaml:2: is encrypted with SOPS")
	kept := mustLoad(t, tree, Options{KeepEncrypted: true, Bundle: config.Bundle{Namespace: "shop"}})
	expect(t, kept, "shop/Secret/s")
	if !kept[0].Objects[0].Encrypted || object.At(kept[0].Objects[0].Object, "sops") != nil {
		t.Errorf("got %+v", kept[0].Objects[0])
	}
}
