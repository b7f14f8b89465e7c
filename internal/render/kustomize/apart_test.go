package kustomize

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/evenkeel-dev/evenkeel/internal/render/child"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

func withChildren(t *testing.T) Options {
	t.Helper()
	pool := child.NewPool(child.DefaultLimits)
	t.Cleanup(pool.Close)
	return Options{Pool: pool, CacheDir: t.TempDir()}
}

// inMemory stages the kustomization in top, and returns what kustomize itself makes of it.
func (f files) inMemory(t *testing.T, opts Options) (s *Snapshot, want string, wantErr error) {
	t.Helper()
	ours := fstest.MapFS{}
	theirs := filesys.MakeFsInMemory()
	for name, text := range f {
		ours[name] = &fstest.MapFile{Data: []byte(text)}
		if err := theirs.WriteFile("/"+name, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	s, err := Stage(t.Context(), &source.Tree{FS: ours}, "top", opts)
	if err != nil {
		t.Fatal(err)
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	built, err := krusty.MakeKustomizer(options).Run(theirs, "/top")
	if err != nil {
		return s, "", err
	}
	output, err := built.AsYaml()
	objects, parseErr := manifest.Parse("kustomize build", output, manifest.Options{})
	return s, text(objects), errors.Join(err, parseErr)
}

func TestBuildingApartEqualsKustomize(t *testing.T) {
	opts := withChildren(t)
	var trees, apart, regrouped int
	rapid.Check(t, func(rt *rapid.T) {
		trees++
		f := drawTree(rt)
		s, want, wantErr := f.inMemory(t, opts)
		leaves := s.divide(0)
		result, err := s.buildLeaves(t.Context(), leaves)
		if errors.Is(err, errInDoubt) && wantErr != nil {
			return
		}
		if got := text(result.Objects); err != nil || wantErr != nil || got != want {
			rt.Fatalf("from %v\ngot (%v)\n%s\nwant (%v)\n%s", f, err, got, wantErr, want)
		}
		whole, _ := s.buildWhole(t.Context())
		if got, want := places(result.Objects), places(whole.Objects); got != want {
			rt.Fatalf("the objects are from %s, not %s", got, want)
		}
		groups := groupsOf(t, s, leaves)
		apart += min(groups-1, 1)
		regrouped += min(len(leaves)-groups, 1)
	})
	if apart < trees/5 || regrouped < trees/5 {
		t.Errorf("of %d trees only %d were built in parts, and %d had leaves that had to go together", trees, apart, regrouped)
	}
}

func groupsOf(t *testing.T, s *Snapshot, leaves []leaf) int {
	t.Helper()
	var parts [][]leaf
	for _, l := range leaves {
		parts = append(parts, []leaf{l})
	}
	alone, err := s.buildEach(t.Context(), parts)
	if err != nil {
		t.Fatal(err)
	}
	return len(entangled(alone))
}

func TestWhichBasesGoTogether(t *testing.T) {
	const (
		account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}\n---\n"
		reader  = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {serviceAccountName: app, volumes: [{configMap: {name: settings}}]}}\n---\n"
		binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, subjects: [{kind: ServiceAccount, name: app%s}]}\n---\n"
		role    = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}, rules: [{resourceNames: [settings]}]}"
		hashed  = "configMapGenerator: [{name: settings, literals: [a=b]}]\n"
	)
	bound := fmt.Sprintf(binding, "")
	for _, tc := range []struct {
		name, top string
		// Each base has its settings and its objects.
		a, b   [2]string
		groups int
	}{
		{"a hashed name", "", [2]string{hashed, account}, [2]string{"", reader}, 1},
		{"a hashed name in another namespace", "", [2]string{hashed + "namespace: x", account}, [2]string{"", reader}, 2},
		{"a prefix of the top", "namePrefix: p-", [2]string{"", account}, [2]string{"", reader}, 1},
		{"a name that stays", "namespace: x", [2]string{"", account}, [2]string{"", reader}, 2},
		{"a subject that gets its namespace", "namespace: x", [2]string{"", account}, [2]string{"", bound}, 1},
		{"a subject that follows its account", "", [2]string{"namespace: x", account}, [2]string{"namespace: x", fmt.Sprintf(binding, ", namespace: default")}, 1},
		{"tenants", "", [2]string{hashed + "namespace: x", account + reader + bound}, [2]string{hashed + "namespace: z", account + reader + bound}, 2},
		{"a namesake that was not renamed", "namespace: x", [2]string{"namePrefix: p-", account + reader}, [2]string{"", account}, 1},
		{"a namesake that a ClusterRole may mean", "", [2]string{"namePrefix: p-\nnamespace: x", configMap("settings") + "---\n" + role},
			[2]string{"namespace: z", configMap("settings")}, 1},
		{"any object that was written in a subject's namespace", "",
			[2]string{"namePrefix: p-\nnamespace: x", account + fmt.Sprintf(binding, ", namespace: x")}, [2]string{"", configMap("other") + "  namespace: x\n"}, 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := files{"top/kustomization.yaml": "resources: [a, b]\n" + tc.top}
			for name, base := range map[string][2]string{"a": tc.a, "b": tc.b} {
				f["top/"+name+"/kustomization.yaml"] = "resources: [all.yaml]\n" + base[0]
				f["top/"+name+"/all.yaml"] = base[1]
			}
			s, want, wantErr := f.inMemory(t, withChildren(t))
			leaves := s.divide(0)
			result, err := s.buildLeaves(t.Context(), leaves)
			if got := text(result.Objects); errors.Join(err, wantErr) != nil || got != want {
				t.Errorf("got (%v)\n%s\nwant (%v)\n%s", err, got, wantErr, want)
			}
			if got := groupsOf(t, s, leaves); got != tc.groups {
				t.Errorf("%d groups, want %d", got, tc.groups)
			}
		})
	}
}

// manyBases is large enough to be divided.
func manyBases(top string) files {
	f := files{}
	var names []string
	for i := range 40 {
		name := fmt.Sprint("app", i)
		names = append(names, name)
		f["top/"+name+"/kustomization.yaml"] = "resources: [all.yaml]\nconfigMapGenerator: [{name: " + name + "}]\n"
		f["top/"+name+"/all.yaml"] = configMap(name+"-a") + "---\n" + configMap(name+"-b")
	}
	f["top/kustomization.yaml"] = top + "\nresources:\n- " + strings.Join(names, "\n- ") + "\n"
	return f
}

// runsFor builds f as kustomize does, and counts how often that ran.
func runsFor(t *testing.T, f files, opts Options) int64 {
	t.Helper()
	s, want, wantErr := f.inMemory(t, opts)
	before := Runs()
	result, err := s.Build(t.Context(), nil)
	if got := text(result.Objects); errors.Join(err, wantErr) != nil || got != want {
		t.Fatalf("got (%v)\n%s\nwant (%v)\n%s", err, got, wantErr, want)
	}
	return Runs() - before
}

func TestOnlyTheBaseThatChangedIsBuiltAgain(t *testing.T) {
	opts := withChildren(t)
	f := manyBases("namespace: shop")
	for _, step := range []struct {
		what   string
		change files
		runs   int64
	}{
		{"at first", nil, 40},
		{"with no change", nil, 0},
		{"after an edit", files{"top/app7/all.yaml": configMap("edited")}, 1},
		{"with one more entry", files{"top/new.yaml": configMap("new"), "top/kustomization.yaml": f["top/kustomization.yaml"] + "- new.yaml\n"}, 1},
		{"in another namespace", files{"top/kustomization.yaml": manyBases("namespace: other")["top/kustomization.yaml"]}, 40},
	} {
		maps.Copy(f, step.change)
		if got := runsFor(t, f, opts); got != step.runs {
			t.Errorf("%s, kustomize ran %d times, want %d", step.what, got, step.runs)
		}
	}
}

func TestWhatIsInDoubtIsBuiltWhole(t *testing.T) {
	inBase := func(setting string) files {
		f := manyBases("")
		f["top/app3/kustomization.yaml"] += setting
		f["top/app3/config.yaml"] = "namePrefix: [{path: data/a}]\n"
		return f
	}
	for name, f := range map[string]files{
		"a patch without a target": manyBases(`patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: app1-a}, data: {a: b}}'}]`),
		"a patch that deletes":     manyBases(`patches: [{target: {name: app1-a}, patch: '{kind: ConfigMap, metadata: {name: any}, $patch: delete}'}]`),
		"a generator":              manyBases("configMapGenerator: [{name: app1, behavior: merge, literals: [a=b]}]"),
		"a replacement":            manyBases("replacements: [{source: {name: app1-a}, targets: [{select: {name: app2-a}, fieldPaths: [data.a], options: {create: true}}]}]"),
		"another order":            manyBases("sortOptions: {order: fifo}"),
		"a base's configurations":  inBase("configurations: [config.yaml]"),
		"a base's vars":            inBase("vars: [{name: A, objref: {apiVersion: v1, kind: ConfigMap, name: app3-a}}]"),
		"a local object":           inBase("commonAnnotations: {config.kubernetes.io/local-config: 'true'}"),
	} {
		if got := runsFor(t, f, withChildren(t)); got != 1 {
			t.Errorf("with %s, kustomize ran %d times", name, got)
		}
	}
}

func TestAFaultInOneOfManyBasesReadsAsInAWholeBuild(t *testing.T) {
	for _, change := range []files{
		{"top/app7/all.yaml": "a: [", "top/app9/all.yaml": "kind: ConfigMap"},
		{"top/app7/all.yaml": configMap("app8-a")},
		{"top/app7/kustomization.yaml": "resources: [all.yaml]\nreplicas: [{name: none, count: 1}]"},
	} {
		f := manyBases("")
		maps.Copy(f, change)
		dir := f.write(t)
		_, want := buildIn(t, dir, "top", Options{})
		if _, got := buildIn(t, dir, "top", withChildren(t)); want == nil || message(got) != message(want) {
			t.Errorf("got %s, want %s", message(got), message(want))
		}
	}
}

func TestCorpusBuiltApartEqualsKustomize(t *testing.T) {
	corpus := os.Getenv("EVENKEEL_CORPUS")
	if corpus == "" {
		t.Skip("needs real manifests: set EVENKEEL_CORPUS to a directory of them")
	}
	opts := withChildren(t)
	divided := 0
	err := fs.WalkDir(os.DirFS(corpus), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !manifest.IsKustomization(entry.Name()) {
			return err
		}
		tree := open(t, corpus, path.Dir(name))
		s, err := Stage(t.Context(), tree, tree.Path, opts)
		if errors.Is(err, ErrComponent) || err == nil && len(s.divide(0)) < 2 {
			return nil
		}
		if err != nil {
			return err
		}
		divided++
		result, err := s.buildLeaves(t.Context(), s.divide(0))
		output, wantErr := reference(filepath.Join(corpus, path.Dir(name)))
		want, parseErr := manifest.Parse("kustomize build", output, manifest.Options{})
		if got, want := text(result.Objects), text(want); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
		return errors.Join(err, wantErr, parseErr)
	})
	if err != nil || divided < 10 {
		t.Errorf("%d kustomizations were divided (%v)", divided, err)
	}
}
