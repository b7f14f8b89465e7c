package source_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

func TestLinksAndSubmodulesReadAlikeFromEverySource(t *testing.T) {
	repo := gitrepo.New(t)
	for name, target := range map[string]string{
		"good/file.yaml": "../shared/a.yaml", "good/dir": "../shared", "good/chain": "dir/../good/file.yaml",
		"out/up": "../..", "out/absolute.yaml": filepath.Join(repo.Dir, "shared/a.yaml"),
		"self/a": "b", "self/b": "a", "above/top": "..", "ping/pong": "../pong", "pong/ping": "../ping",
		"dangling/a.yaml": "nothing", "config/a.yaml": "../.git/config", "into/a.yaml": "../vendor/lib/a.yaml",
	} {
		link(t, repo.Dir, name, target)
	}
	first := repo.Commit(files{"shared/a.yaml": "a", "shared/empty": ""})
	must(t, os.MkdirAll(filepath.Join(repo.Dir, "vendor/lib"), 0o755))
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+first+",vendor/lib")
	repo.Git("commit", "--message=Add a submodule")

	test := func(t *testing.T, location string, options source.Options) {
		options.Path = "good"
		tree := fetch(t, open(t, location, options))
		wantFiles(t, tree, files{"good/file.yaml": "a", "good/chain": "a", "good/dir/a.yaml": "a", "good/dir/empty": ""})
		good, err := fs.Sub(tree.FS, "good")
		must(t, err)
		must(t, fstest.TestFS(good, "dir/a.yaml"))
		for name, want := range map[string]error{
			"out": treefs.ErrEscapes, "out/up": treefs.ErrEscapes, "self": treefs.ErrLoop, "above": treefs.ErrLoop, "ping": treefs.ErrLoop,
			"dangling": treefs.ErrDangling, "config": treefs.ErrDangling, ".git/config": fs.ErrNotExist, "shared/a.yaml/b": fs.ErrNotExist,
			"vendor": treefs.ErrSubmodule, "vendor/lib/deploy": treefs.ErrSubmodule, "into": treefs.ErrSubmodule, "../x": fs.ErrInvalid,
		} {
			if _, err := readAll(tree.FS, name); !errors.Is(err, want) {
				t.Errorf("reading %s: %v, want %v", name, err, want)
			}
		}
		if data, err := fs.ReadFile(tree.FS, "above/top/shared/a.yaml"); string(data) != "a" {
			t.Errorf("a path through a link to a parent is no loop, but gave %q, %v", data, err)
		}
		options.Path = "vendor/lib/deploy"
		wantError(t, fetchError(t, location, options), "vendor/lib is a git submodule")
	}
	overEachTransport(t, repo, test)
	t.Run("checkout", func(t *testing.T) { test(t, repo.Dir, source.Options{}) })

	s := open(t, repo.Dir, source.Options{Path: "vendor/lib"})
	unfetched := fetch(t, s)
	repo.Write(files{"vendor/lib/a.yaml": "a", "vendor/lib/.git": "gitdir: elsewhere"})
	fetched := fetch(t, s)
	wantFiles(t, fetched, files{"vendor/lib/a.yaml": "a"})
	if fetched.Version == unfetched.Version {
		t.Error("checking out a submodule is no change")
	}
}

func TestLargeFiles(t *testing.T) {
	repo := gitrepo.New(t)
	large := noise(1, 2<<20)
	want := files{"a": large, "b": large[1<<19:] + "and" + large[:1<<19]}
	repo.Commit(want)
	repo.Git("gc", "--quiet") // One is now a delta on the other.
	overEachTransport(t, repo, func(t *testing.T, location string, options source.Options) {
		wantFiles(t, fetch(t, open(t, location, options)), want)
	})
	must(t, os.Truncate(filepath.Join(repo.Dir, "a"), treefs.DefaultLimits.File+1))
	_, err := readAll(fetch(t, open(t, repo.Dir, source.Options{})).FS, ".")
	wantError(t, err, "read a: its size is over the limit of 64 MiB", ".evenkeelignore")
}

func TestACheckoutIsReadFromItsRootAsItIs(t *testing.T) {
	repo := gitrepo.New(t)
	if tree := fetch(t, open(t, repo.Dir, source.Options{})); tree.Revision != "" {
		t.Errorf("revision %q before the first commit", tree.Revision)
	}
	commit := repo.Commit(files{"apps/web/a.yaml": "committed", "base/b.yaml": "b"})
	repo.Write(files{"apps/web/a.yaml": "edited"})
	apps := filepath.Join(repo.Dir, "apps")

	tree := fetch(t, open(t, apps, source.Options{Path: "./web/"}))
	if tree.Path != "apps/web" || tree.Revision != commit || tree.Outer != nil {
		t.Errorf("got %+v", tree)
	}
	wantFiles(t, fetch(t, open(t, repo.Dir, source.Options{})), files{"apps/web/a.yaml": "edited", "base/b.yaml": "b"})
	wantFiles(t, fetch(t, open(t, filepath.Join(apps, "web/a.yaml"), source.Options{})), files{"apps/web/a.yaml": "edited"})
	wantFiles(t, fetch(t, open(t, apps, source.Options{Ref: "main"})), files{"apps/web/a.yaml": "committed"})

	link(t, repo.Dir, "outside", t.TempDir())
	wantError(t, fetchError(t, filepath.Join(repo.Dir, "outside"), source.Options{}), "leaves the repository")
}

func TestOnlyBasesMayClimbOutOfAPlainDirectory(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, fstest.MapFS{"overlay/a.yaml": {Data: []byte("a")}, "base/b.yaml": {Data: []byte("b")}, "private": {}}))
	link(t, dir, "overlay/leak", "../private")
	link(t, dir, "base/leak", "../private")
	overlay := filepath.Join(dir, "overlay")

	tree := fetch(t, open(t, overlay, source.Options{}))
	if tree.Path != "." || tree.Repository != "" || tree.Revision != "" || !source.Same("", tree) {
		t.Errorf("got %+v", tree)
	}
	outer := func(name string) ([]byte, error) {
		return fs.ReadFile(tree.Outer.FS, filepath.Join(tree.Outer.Path, name))
	}
	if data, err := outer("../base/b.yaml"); string(data) != "b" {
		t.Errorf("the base gave %q, %v", data, err)
	}
	for _, name := range []string{"leak", "../base/leak"} {
		if _, err := outer(name); !errors.Is(err, treefs.ErrEscapes) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if tree := fetch(t, open(t, dir, source.Options{Path: "overlay"})); tree.Outer != nil || tree.Path != "overlay" {
		t.Errorf("with --path: %+v", tree)
	}
	if tree := fetch(t, open(t, filepath.Join(overlay, "a.yaml"), source.Options{})); tree.Outer != nil || tree.Path != "a.yaml" {
		t.Errorf("for a file: %+v", tree)
	}
}

func TestVersionFollowsWhatWasRead(t *testing.T) {
	repo := gitrepo.New(t)
	repo.Commit(files{"app/a.yaml": "1", "other/b.yaml": "1"})
	s := open(t, repo.Dir, source.Options{Path: "app"})
	anHourAgo := time.Now().Add(-time.Hour)
	for _, step := range []struct {
		what    string
		do      func()
		changes bool
	}{
		{"nothing", func() {}, false},
		{"an edit elsewhere", func() { repo.Write(files{"other/b.yaml": "2", "README": ""}) }, false},
		{"an edit of the same length", func() { repo.Write(files{"app/a.yaml": "2"}) }, true},
		{"a commit", func() { repo.Commit(nil) }, true},
		{"a file that was looked for", func() { repo.Write(files{".evenkeelignore": ""}) }, true},
		{"a new file", func() { repo.Write(files{"app/c.yaml": ""}) }, true},
	} {
		// A file that has only just been written always counts as changed.
		_ = os.Chtimes(filepath.Join(repo.Dir, ".evenkeelignore"), anHourAgo, anHourAgo)
		must(t, os.Chtimes(filepath.Join(repo.Dir, "app/a.yaml"), anHourAgo, anHourAgo))
		before := fetch(t, s)
		_, err := readAll(before.FS, "app")
		must(t, err)
		_, _ = fs.Stat(before.FS, ".evenkeelignore")
		step.do()
		if changed := fetch(t, s).Version != before.Version; changed != step.changes {
			t.Errorf("after %s: changed = %t", step.what, changed)
		}
	}
}

func TestACheckoutIsTheSameRepositoryAsItsRemotes(t *testing.T) {
	upstream := gitrepo.New(t)
	upstream.Commit(files{"a": "a"})
	dir := t.TempDir()
	clone := filepath.Join(dir, "clone")
	worktree := filepath.Join(dir, "worktree")
	bare := filepath.Join(dir, "bare.git")
	upstream.Git("clone", upstream.URL, clone)
	upstream.Git("clone", "--bare", "--shared", upstream.Dir, bare)
	upstream.Git("worktree", "add", worktree)
	upstream.Git("-C", clone, "remote", "add", "fork", "https://me:secret@git.example/me/app.git")

	recorded := fetch(t, open(t, upstream.URL, source.Options{})).Repository
	for _, location := range []string{upstream.Dir, upstream.URL + "/.git", clone, "file://" + clone, worktree, "file://" + worktree, bare, "file://" + dir + "/bare"} {
		tree := fetch(t, open(t, location, source.Options{}))
		wantFiles(t, tree, files{"a": "a"})
		if !source.Same(recorded, tree) || source.Same("", tree) || source.Same(recorded+"2", tree) {
			t.Errorf("%s is %s %v; the recorded one is %s", location, tree.Repository, tree.Aliases, recorded)
		}
	}
	tree := fetch(t, open(t, clone, source.Options{}))
	if tree.Repository != recorded || !source.Same("git.example/me/app", tree) || strings.Contains(strings.Join(tree.Aliases, ""), "secret") {
		t.Errorf("the clone is %s %v", tree.Repository, tree.Aliases)
	}
	if source.Same(recorded, fetch(t, open(t, t.TempDir(), source.Options{}))) {
		t.Error("a plain directory counts as the repository")
	}
}

func TestMistakesAreExplained(t *testing.T) {
	repo := gitrepo.New(t)
	plain := t.TempDir()
	repo.Commit(files{"a.yaml": ""})
	for _, c := range []struct {
		location string
		options  source.Options
		want     string
	}{
		{"", source.Options{}, "the source is empty"},
		{filepath.Join(plain, "nothing"), source.Options{}, "no such file or directory"},
		{plain, source.Options{Ref: "main"}, "not in a git checkout"},
		{"file://" + plain, source.Options{}, "not a git repository"},
		{repo.URL, source.Options{Path: "a/../.."}, "leaves the source"},
		{repo.URL, source.Options{Path: "deploy"}, "deploy at commit"},
		{repo.URL, source.Options{Ref: "semver:one"}, "not a range"},
		{filepath.Join(repo.Dir, "a.yaml"), source.Options{Path: "x"}, "is a file"},
		{"git://127.0.0.1/a", source.Options{}, "git:// is not supported"},
		{"https://127.0.0.1/a?ref=main", source.Options{}, "--ref"},
		{"flux://name", source.Options{}, "flux://NAMESPACE/NAME"},
		{"flux://ns/name", source.Options{}, "needs a cluster"},
		{"flux://ns/name", source.Options{Ref: "main"}, "spec.ref"},
	} {
		wantError(t, fetchError(t, c.location, c.options), c.want)
	}
}
