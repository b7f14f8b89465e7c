package source_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/source/reach"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
)

// pin stages a submodule that is not checked out.
func pin(t *testing.T, repo *gitrepo.Repo, dir, url, commit string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Join(repo.Dir, dir), 0o755))
	repo.Git("config", "--file=.gitmodules", "submodule.name of "+dir+".path", dir)
	repo.Git("config", "--file=.gitmodules", "submodule.name of "+dir+".url", url)
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+dir)
}

func allowing(t *testing.T, options source.Options, hosts string, mirrors ...string) source.Options {
	t.Helper()
	options.Reach = newPolicy(t, strings.Fields(hosts), mirrors...)
	return options
}

func hostOf(url string) string { return strings.Split(url, "/")[2] }

// nested is a repository with the submodule vendor/lib, which has the submodule
// deep. One server has them all, and their URLs are relative.
type nested struct {
	app, lib *gitrepo.Repo
	server   *gitserver.HTTPS
}

var nestedFiles = files{"vendor/lib/l": "pinned", "vendor/lib/deep/d": "d", "vendor/lib/deep/up": "pinned"}

func newNested(t *testing.T) nested {
	t.Helper()
	n := nested{app: gitrepo.New(t), lib: gitrepo.New(t)}
	deep := gitrepo.New(t)
	link(t, deep.Dir, "up", "../l")
	pin(t, n.lib, "deep", "../deep.git", deep.Commit(files{"d": "d"}))
	pin(t, n.app, "vendor/lib", "../lib.git", n.lib.Commit(files{"l": "pinned"}))
	n.lib.Commit(files{"l": "later"})
	n.app.Commit(files{"own/a": "a"})
	n.server = gitserver.NewHTTPS(t, n.app)
	n.server.Add(t, "lib", n.lib)
	n.server.Add(t, "deep", deep)
	n.app.Git("remote", "add", "origin", n.server.URL)
	return n
}

// wantVendored checks the files under vendor, but for .gitmodules.
func wantVendored(t *testing.T, tree *source.Tree, want files) {
	t.Helper()
	got, err := readAll(tree.FS, "vendor")
	must(t, err)
	delete(got, "vendor/lib/.gitmodules")
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASubmoduleIsFetchedOnceAPathEntersIt(t *testing.T) {
	n := newNested(t)
	for location, ownRequests := range map[string]int64{n.server.URL: 1, n.app.Dir: 0} {
		options := allowing(t, httpsOptions(n.server), hostOf(n.server.URL))
		options.CacheDir = t.TempDir()
		requests := func(what string, want int64) {
			t.Helper()
			if got := n.server.Listings.Swap(0) - ownRequests; got != want {
				t.Errorf("%s: %s took %d sessions for submodules, want %d", location, what, got, want)
			}
		}
		n.server.Listings.Store(0)
		tree := fetch(t, open(t, location, options))
		if entries, err := fs.ReadDir(tree.FS, "vendor"); err != nil || len(entries) != 1 || !entries[0].IsDir() {
			t.Errorf("got %v, %v", entries, err)
		}
		requests("listing its parent", 0)
		wantVendored(t, fetch(t, open(t, location, options)), nestedFiles)
		requests("the first read", 2)
		wantVendored(t, fetch(t, open(t, location, options)), nestedFiles)
		requests("another process", 0)

		options.Path = "vendor/lib/deep/d"
		wantFiles(t, fetch(t, open(t, location, options)), files{options.Path: "d"})
		options.Path = "vendor/lib/nothing"
		if err := fetchError(t, location, options); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a path that the submodule lacks: %v", err)
		}
	}
}

func TestASubmodulesHostMustBeAllowedOrMirrored(t *testing.T) {
	lib := oneCommit(t)
	other := gitserver.NewHTTPS(t, lib)
	other.Demand("")
	var requests, credentials atomic.Int64
	other.Intercept(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		requests.Add(1)
		credentials.Add(int64(len(r.Header.Get("Authorization"))))
		return false
	})
	app := gitrepo.New(t)
	pin(t, app, "vendor/lib", other.URL, lib.Git("rev-parse", "HEAD"))
	app.Commit(nil)
	home := gitserver.NewHTTPS(t, app)
	options := httpsOptions(home)
	want := files{"vendor/lib/a": "a"}

	for _, hosts := range []string{"", "*", hostOf(home.URL)} {
		_, err := readAll(fetch(t, open(t, home.URL, allowing(t, options, hosts))).FS, ".")
		wantError(t, err, "vendor/lib is a git submodule")
		wantError(t, reach.Missing(err), "--allow-host "+hostOf(other.URL))
	}
	wantVendored(t, fetch(t, open(t, home.URL, allowing(t, options, "", other.URL+"="+home.Add(t, "copy", lib)))), want)
	if requests.Load() > 0 {
		t.Error("its own server was contacted")
	}
	wantVendored(t, fetch(t, open(t, home.URL, allowing(t, options, hostOf(other.URL)))), want)
	if credentials.Load() > 0 {
		t.Error("another server was sent the token")
	}

	// An allowed server cannot pass the request on to one that is not.
	home.Intercept(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		rest, moved := strings.CutPrefix(r.RequestURI, "/copy.git")
		if moved {
			http.Redirect(w, r, other.URL+rest, http.StatusFound)
		}
		return moved
	})
	mirror := other.URL + "=" + strings.Replace(home.URL, "repo.git", "copy.git", 1)
	_, err := readAll(fetch(t, open(t, home.URL, allowing(t, options, "", mirror))).FS, ".")
	wantError(t, reach.Missing(err), "--allow-host "+hostOf(other.URL))
}

func TestASubmoduleOverSSH(t *testing.T) {
	// The repository is its own submodule, at an earlier commit.
	repo := oneCommit(t)
	pin(t, repo, "vendor/lib", "../repo.git", repo.Git("rev-parse", "HEAD"))
	repo.Commit(files{"a": "later"})
	server := gitserver.NewSSH(t, repo)
	options := sshOptions(t, server)
	_, err := readAll(fetch(t, open(t, server.URL, options)).FS, ".")
	wantError(t, reach.Missing(err), "--allow-host "+server.Address)
	wantVendored(t, fetch(t, open(t, server.URL, allowing(t, options, server.Address))), files{"vendor/lib/a": "a"})
}

func TestAMirroredSourceKeepsItsName(t *testing.T) {
	repo := oneCommit(t)
	own := gitserver.NewHTTPS(t, repo)
	https := gitserver.NewHTTPS(t, repo)
	ssh := gitserver.NewSSH(t, repo)
	for mirror, options := range map[string]source.Options{https.URL: httpsOptions(https), ssh.URL: sshOptions(t, ssh)} {
		tree := fetch(t, open(t, own.URL, allowing(t, options, "", own.URL+"="+mirror)))
		wantFiles(t, tree, oneFile)
		if tree.Repository != hostOf(own.URL)+"/repo" || own.Connections.Load() > 0 {
			t.Errorf("it is %s, after %d connections to its own server", tree.Repository, own.Connections.Load())
		}
	}
}

func TestSubmodulesOfACheckout(t *testing.T) {
	n := newNested(t)
	bumped := files{"vendor/lib/l": "later", "vendor/lib/deep/d": "d", "vendor/lib/deep/up": "later"}
	s := open(t, n.app.Dir, allowing(t, httpsOptions(n.server), hostOf(n.server.URL)))
	before := fetch(t, s)
	wantVendored(t, before, nestedFiles)
	n.app.Git("update-index", "--cacheinfo", "160000,"+n.lib.Git("rev-parse", "HEAD")+",vendor/lib")
	staged := fetch(t, s)
	wantVendored(t, staged, bumped)
	if staged.Version == before.Version {
		t.Error("a staged bump is no change")
	}
	n.app.Commit(nil)
	across := func(s *source.Source) {
		t.Helper()
		wantVendored(t, fetch(t, s), bumped)
		base, err := s.Base(t.Context(), "HEAD~")
		must(t, err)
		wantVendored(t, base, nestedFiles)
	}
	across(s)
	n.app.Git("update-index", "--split-index") // go-git cannot read this form.
	across(s)

	n.server.Demand("")
	update := []string{"-c", "http.sslCAInfo=" + n.server.CAFile, "submodule", "update", "--init"}
	n.app.Git(update...)
	across(s)
	_, err := readAll(fetch(t, open(t, n.app.Dir, source.Options{})).FS, "vendor")
	wantError(t, err, "vendor/lib/deep is a git submodule")

	// Once git has them all, no host need be allowed.
	n.app.Git(append(update, "--recursive")...)
	across(open(t, n.app.Dir, source.Options{}))
	n.app.Git("submodule", "deinit", "--all")
	across(open(t, n.app.Dir, source.Options{}))
}

func TestASignedCommitCoversItsSubmodules(t *testing.T) {
	n := newNested(t)
	signer := gitrepo.NewSSHSigner(t, "ed25519")
	signer.Commit(n.app, nil)
	options := allowing(t, httpsOptions(n.server), hostOf(n.server.URL))
	options.TrustedKeys = gitserver.File(t, signer.Public)
	for _, location := range []string{n.server.URL, n.app.Dir} {
		tree := fetch(t, open(t, location, options))
		wantVendored(t, tree, nestedFiles)
		lib := strings.Replace(n.server.URL, "repo.git", "lib.git", 1)
		_, err := tree.Get(t.Context(), source.Ref{URL: lib, Version: n.lib.Git("rev-parse", "HEAD~")})
		wantError(t, err, "is not signed")
	}
}

func TestBrokenSubmodulesAreNeverEmpty(t *testing.T) {
	lib := oneCommit(t)
	commit := lib.Git("rev-parse", "HEAD")
	repo := gitrepo.New(t)
	server := gitserver.NewHTTPS(t, repo)
	server.Add(t, "lib", lib)
	pin(t, repo, "gone", "../lib.git", strings.Repeat("1", 40))
	pin(t, repo, "missing", "../nothing.git", commit)
	pin(t, repo, "above", "../../lib.git", commit)
	pin(t, repo, "file", lib.URL, commit)
	pin(t, repo, "path", lib.Dir, commit)
	pin(t, repo, "unlisted", "", commit)
	repo.Commit(nil)
	tree := fetch(t, open(t, server.URL, allowing(t, httpsOptions(server), hostOf(server.URL))))
	for dir, want := range map[string]string{
		"gone": "no such branch, tag or commit", "missing": "404", "above": "above the top",
		"file": "only refer to another on a git server", "path": "only refer to another on a git server", "unlisted": "gives no URL",
	} {
		_, err := fs.Stat(tree.FS, dir+"/a")
		wantError(t, err, dir+" is a git submodule", want)
		if errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s passes for a missing file", dir)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := fs.ReadDir(tree.During(ended).FS, "missing"); !errors.Is(err, context.Canceled) {
		t.Errorf("after the end of the context: %v", err)
	}
}

func TestLimitsOnSubmodules(t *testing.T) {
	repo := oneCommit(t)
	first := repo.Git("rev-parse", "HEAD")
	for range 6 {
		pin(t, repo, "s", repo.Dir, repo.Git("rev-parse", "HEAD"))
		repo.Commit(nil)
	}
	tree := fetch(t, open(t, repo.URL, source.Options{}))
	_, err := fs.ReadFile(tree.FS, "s/s/s/s/s/a")
	must(t, err)
	_, err = fs.ReadFile(tree.FS, "s/s/s/s/s/s/a")
	wantError(t, err, "nesting of submodules is over the limit of 5")

	add := []string{"update-index", "--add"}
	modules := ""
	for i := range 101 {
		add = append(add, "--cacheinfo", fmt.Sprintf("160000,%s,many/%d", first, i))
		modules += fmt.Sprintf("[submodule \"%d\"]\r\n path = many/%[1]d\r\n url = ./\r\n", i)
	}
	repo.Commit(files{".gitmodules": "\ufeff" + modules})
	repo.Git(add...)
	repo.Git("commit", "--message=Many")
	got, err := readAll(fetch(t, open(t, repo.URL, source.Options{})).FS, "many")
	if !errors.Is(err, treefs.ErrTooLarge) || len(got) != 100 {
		t.Errorf("read %d, and then %v", len(got), err)
	}
}
