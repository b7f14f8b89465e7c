package manifest_test

import (
	"io/fs"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

func tree(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func TestRead(t *testing.T) {
	const junk = "not: an object\n"
	fsys := tree(map[string]string{
		".evenkeelignore":         "values*.yaml\napp/\n/app/docs\n",
		"app/.evenkeelignore":     "\uFEFF# comment\r\n!values-kept.yaml\r\n**/test/\r\ndraft[!0].yaml\r\n",
		"app/b.YML":               named("b"),
		"app/a.json":              `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"}}`,
		"app/sub/c.yaml":          named("c"),
		"app/draft0.yaml":         named("d"),
		"app/values-kept.yaml":    named("e"),
		"app/empty.yaml":          "",
		"app/README.md":           junk,
		"app/draft1.yaml":         junk,
		"app/values.yaml":         junk,
		"app/evenkeel.yaml":       junk,
		"app/.sops.yaml":          junk,
		"app/.github/ci.yaml":     junk,
		"app/docs/mkdocs.yaml":    junk,
		"app/sub/test/Chart.yaml": junk,
		"app/patch.yaml":          junk,
	})
	objects, err := manifest.Read(fsys, "app", manifest.Options{Except: []string{"app/patch.yaml"}})
	want := "a@app/a.json:1 b@app/b.YML:1 d@app/draft0.yaml:1 c@app/sub/c.yaml:1 e@app/values-kept.yaml:1"
	if got := places(objects); err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	if objects, err = manifest.Read(fsys, "app/b.YML", manifest.Options{}); err != nil || len(objects) != 1 {
		t.Errorf("one file gives %s (%v)", places(objects), err)
	}
}

func TestReadReportsEveryFile(t *testing.T) {
	_, err := manifest.Read(tree(map[string]string{"a.yaml": "a: b\n", "b.yaml": head, "c.yaml": "\n: [\n"}), ".", manifest.Options{})
	if errs := problem.Split(err); len(errs) != 2 || !strings.HasPrefix(errs[0].Error(), "a.yaml:1: ") || !strings.HasPrefix(errs[1].Error(), "c.yaml:2: ") {
		t.Errorf("got %v", err)
	}
}

func TestReadRefuses(t *testing.T) {
	for want, file := range map[string]struct {
		name string
		fstest.MapFile
	}{
		"sub: is a kustomization inside":     {"sub/kustomization.yaml", fstest.MapFile{}},
		"sub: is a Helm chart inside":        {"sub/Chart.yaml", fstest.MapFile{}},
		"pipe.yaml: is not a regular file":   {"pipe.yaml", fstest.MapFile{Mode: fs.ModeNamedPipe}},
		"link.yaml: file does not exist":     {"link.yaml", fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("nowhere")}},
		"nested more than 40 deep, or a sym": {strings.Repeat("d/", 42) + "a.yaml", fstest.MapFile{}},
	} {
		if _, err := manifest.Read(fstest.MapFS{file.name: &file.MapFile}, ".", manifest.Options{}); !strings.Contains(message(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCorpusIsReadAsKubectlReadsIt(t *testing.T) {
	corpus := os.Getenv("EVENKEEL_CORPUS")
	if corpus == "" {
		t.Skip("needs real manifests: set EVENKEEL_CORPUS to a directory of them")
	}
	fsys := os.DirFS(corpus)
	files, _ := fs.Glob(fsys, "kube-prometheus/manifests/*.yaml")
	if len(files) < 50 {
		t.Fatalf("found only %d files", len(files))
	}
	for _, file := range files {
		data, err := manifest.ReadFile(fsys, file)
		if err != nil {
			t.Fatal(err)
		}
		documents, err := manifest.Documents(file, data, manifest.Options{})
		want, _ := kubectlReads(string(data))
		if err != nil || len(documents) != 1 || !reflect.DeepEqual(documents[0].Value, any(want)) {
			t.Fatalf("%s differs (%v)", file, err)
		}
		checkRoundTrip(t, want)
	}
}
