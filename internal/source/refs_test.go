package source_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

func TestEveryKindOfRef(t *testing.T) {
	repo := gitrepo.New(t)
	commits := map[string]string{}
	commit := func(name string) { commits[name] = repo.Commit(files{"which": name}) }
	commit("deep")
	for range 35 {
		repo.Git("commit", "--allow-empty", "--message=Filler")
	}
	for _, tag := range []string{"v1.2.0", "v1.10.0", "v2.0.0-rc.1"} {
		commit(tag)
		repo.Tag(tag)
	}
	commit("between")
	commit("light")
	for _, tag := range []string{"0.9.0", "20240101", "both"} {
		repo.Git("tag", tag)
	}
	commit("side")
	for _, branch := range []string{"release/1", "both", "deadbeef", commits["between"]} {
		repo.Git("update-ref", "refs/heads/"+branch, "HEAD")
	}
	repo.Git("update-ref", "refs/pull/7/head", "HEAD")
	commit("tip")
	repo.Git("gc", "--quiet")
	repo.Write(files{".git/refs/heads/main.lock": ""}) // as during a commit

	overEachTransport(t, repo, func(t *testing.T, location string, options source.Options) {
		for ref, want := range map[string]string{
			"": "tip", "HEAD": "tip", "main": "tip", "release/1": "side", "deadbeef": "side", "refs/heads/both": "side", "pull/7/head": "side",
			"v1.2.0": "v1.2.0", "0.9.0": "light", "refs/tags/both": "light", repo.Git("rev-parse", "v1.2.0"): "v1.2.0",
			"semver:*": "v1.10.0", "semver:~1.2": "v1.2.0", "semver:<1": "light", "semver:>=2.0.0-0": "v2.0.0-rc.1",
			commits["tip"]: "tip", commits["tip"][:7]: "tip", commits["v1.2.0"]: "v1.2.0",
			strings.ToUpper(commits["between"]): "between", commits["between"]: "between", commits["between"][:9]: "between", commits["deep"][:8]: "deep",
		} {
			options.Ref = ref
			tree := fetch(t, open(t, location, options))
			wantFiles(t, tree, files{"which": want})
			if tree.Revision != commits[want] {
				t.Errorf("--ref %q is at %s, want %s", ref, tree.Revision, want)
			}
		}
		for ref, want := range map[string]string{
			"master": "main, release/1", "both": "both a branch and a tag", "semver:3.x": "no tag is a version",
			strings.Repeat("1", 40): "no such branch, tag or commit",
		} {
			options.Ref = ref
			wantError(t, fetchError(t, location, options), want)
		}
	})
}

func TestARepositoryWithNoHeadSaysSo(t *testing.T) {
	repo := gitrepo.New(t)
	overEachTransport(t, repo, func(t *testing.T, location string, options source.Options) {
		wantError(t, fetchError(t, location, options), "has no commits")
	})
	repo.Commit(nil)
	repo.Git("symbolic-ref", "HEAD", "refs/heads/master")
	overEachTransport(t, repo, func(t *testing.T, location string, options source.Options) {
		wantError(t, fetchError(t, location, options), "--ref: the branches are main")
	})
}

// forked returns a repository on the branch feature, which left main at fork.
func forked(t *testing.T) (repo *gitrepo.Repo, fork string) {
	t.Helper()
	repo = gitrepo.New(t)
	repo.Commit(files{"app/a": "first"})
	repo.Commit(files{"app/a": "second"})
	fork = repo.Commit(files{"app/a": "fork"})
	repo.Commit(files{"app/a": "main"})
	repo.Git("checkout", "-b", "feature", fork)
	repo.Commit(files{"app/a": "feature", "new/b": "b"})
	return repo, fork
}

func TestBaseOfAURLIsTheRef(t *testing.T) {
	repo, _ := forked(t)
	overEachTransport(t, repo, func(t *testing.T, location string, options source.Options) {
		options.Path = "app"
		s := open(t, location, options)
		head := fetch(t, s)
		base, err := s.Base(t.Context(), "main")
		must(t, err)
		wantFiles(t, base, files{"app/a": "main"})
		wantFiles(t, head, files{"app/a": "feature"})
		if _, err := s.Base(t.Context(), "nothing"); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("an unknown ref: %v", err)
		}
		options.Path = "new"
		if _, err := open(t, location, options).Base(t.Context(), "main"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a new path: %v", err)
		}
	})
	missing := source.Options{Auth: source.Auth{TokenFile: filepath.Join(t.TempDir(), "nothing")}}
	if _, err := open(t, "https://127.0.0.1:1/a", missing).Base(t.Context(), "main"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing token file must not pass for an empty base: %v", err)
	}
}

func TestBaseInACheckoutIsTheMergeBase(t *testing.T) {
	repo, fork := forked(t)
	base := func(dir, ref string) (*source.Tree, error) {
		return open(t, dir, source.Options{}).Base(t.Context(), ref)
	}
	wantBase := func(dir, ref, content string) {
		t.Helper()
		tree, err := base(filepath.Join(dir, "app"), ref)
		must(t, err)
		wantFiles(t, tree, files{"app/a": content})
	}
	for ref, content := range map[string]string{"main": "fork", fork[:7]: "fork", "HEAD": "feature", "HEAD~2": "second", "main^^": "second"} {
		wantBase(repo.Dir, ref, content)
	}
	if _, err := base(filepath.Join(repo.Dir, "new"), "main"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a new path: %v", err)
	}

	clone := func(flags ...string) string {
		dir := t.TempDir()
		repo.Git(append([]string{"clone", repo.URL, dir}, flags...)...)
		return dir
	}
	enough := clone("--depth=2", "--no-single-branch")
	wantBase(enough, "origin/main", "fork")
	wantBase(enough, "main", "fork")
	_, err := base(clone("--depth=1", "--no-single-branch"), "origin/main")
	wantError(t, err, "no commit in common", "fetch-depth: 0")
	_, err = base(clone("--depth=1"), "origin/main")
	wantError(t, err, "no such branch", "this clone is shallow")
	_, err = base(t.TempDir(), "main")
	wantError(t, err, "not in a git checkout")

	repo.Git("merge", "--strategy=ours", "--message=Merge", "main")
	wantBase(repo.Dir, "main", "main")
}
