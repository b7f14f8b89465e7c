package kustomize

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func cachedFiles() files {
	return files{
		"kustomization.yaml":       "resources: [base]\nconfigMapGenerator: [{name: c, files: [text]}]\n",
		"text":                     "one",
		"base":                     "-> one",
		"one/kustomization.yaml":   "resources: [a.yaml]\n",
		"one/a.yaml":               deployment + "  replicas: 9007199254740993\n  ratio: 0.5\n",
		"other/kustomization.yaml": "resources: [a.yaml]\n",
		"other/a.yaml":             configMap("b"),
	}
}

// counted builds f in a new directory, and says whether kustomize ran.
func counted(t *testing.T, f files, cache string) (result Result, ran bool) {
	t.Helper()
	before := Runs()
	result = f.build(t, Options{CacheDir: cache})
	return result, Runs() > before
}

func TestCacheFollowsWhatWasRead(t *testing.T) {
	cache := t.TempDir()
	first, _ := counted(t, cachedFiles(), cache)
	for _, c := range []struct {
		change files
		ran    bool
	}{
		{files{}, false},
		{files{"README.md": "new", "one/unlisted.yaml": "x", "other/a.yaml": "y"}, false},
		{files{"text": "two"}, true},
		{files{"one/a.yaml": configMap("a")}, true},
		{files{"one/kustomization.yaml": "resources: []\n"}, true},
		{files{"base": "-> other"}, true},
	} {
		f := cachedFiles()
		maps.Copy(f, c.change)
		if got, ran := counted(t, f, cache); ran != c.ran || reflect.DeepEqual(got, first) == c.ran {
			t.Errorf("after %v kustomize ran: %t, giving\n%s", c.change, ran, text(got.Objects))
		}
	}
}

func TestCacheIsPrivateAndHeals(t *testing.T) {
	cache := t.TempDir()
	want, _ := counted(t, cachedFiles(), cache)
	entries, _ := filepath.Glob(filepath.Join(cache, "*", "*"))
	if len(entries) != 1 {
		t.Fatalf("the cache holds %v", entries)
	}
	for _, name := range []string{entries[0], filepath.Dir(entries[0])} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others (%v)", name, err)
		}
	}
	whole, _ := os.ReadFile(entries[0])
	altered := []byte(string(whole))
	altered[len(altered)-20]++
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], altered} {
		if err := os.WriteFile(entries[0], damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, ran := counted(t, cachedFiles(), cache); !ran || !reflect.DeepEqual(got, want) {
			t.Errorf("a damaged entry was used:\n%s", text(got.Objects))
		}
		if _, ran := counted(t, cachedFiles(), cache); ran {
			t.Error("the entry was not replaced")
		}
	}
}

func TestCacheThatCannotBeWritten(t *testing.T) {
	notADirectory := filepath.Join(files{"file": ""}.write(t), "file")
	want, _ := counted(t, cachedFiles(), notADirectory)
	if got, ran := counted(t, cachedFiles(), notADirectory); ran || !reflect.DeepEqual(got, want) {
		t.Errorf("kustomize ran again: %t, giving\n%s", ran, text(got.Objects))
	}
}
