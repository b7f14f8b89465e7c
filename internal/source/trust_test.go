package source_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
)

func TestOnlyWhatIsSignedIsRead(t *testing.T) {
	ssh := gitrepo.NewSSHSigner(t, "ed25519")
	pgp := gitrepo.NewPGPSigner(t)
	stranger := gitrepo.NewSSHSigner(t, "ed25519")
	repo := gitrepo.New(t)
	signed := pgp.Commit(repo, files{"which": "signed"})
	repo.Git("branch", "good")
	repo.Tag("plain")
	tagged := repo.Commit(files{"which": "tagged"})
	ssh.Tag(repo, "v1.0.0")
	pgp.Tag(repo, "v1.1.0")
	stranger.Tag(repo, "v2.0.0")
	repo.Git("tag", "light")
	repo.Git("branch", "at-tag")
	repo.Git("update-ref", "refs/tags/v3.0.0", "refs/tags/v1.0.0")
	foreign := stranger.Commit(repo, files{"which": "foreign"})
	unsigned := repo.Commit(files{"which": "unsigned"})
	keys := gitserver.File(t, ssh.Public+pgp.Public)

	test := func(t *testing.T, location string, options source.Options) {
		// All refs share a cache, and a process without keys has used it first.
		options.CacheDir = t.TempDir()
		for _, options.Ref = range []string{"main", "v1.0.0"} {
			fetch(t, open(t, location, options))
		}
		options.TrustedKeys = keys
		for _, c := range []struct{ ref, content, refusal string }{
			{ref: "good", content: "signed"},
			{ref: signed, content: "signed"},
			{ref: "plain", content: "signed"},
			{ref: "v1.0.0", content: "tagged"},
			{ref: "semver:1.x", content: "tagged"},
			{ref: "", refusal: "commit " + unsigned[:12] + " is not signed"},
			{ref: unsigned, refusal: "is not signed"},
			{ref: foreign[:8], refusal: "is not among the trusted keys"},
			{ref: tagged, refusal: "is not signed"},
			{ref: "light", refusal: "is not signed"},
			{ref: "at-tag", refusal: "is not signed"},
			{ref: "v2.0.0", refusal: `the tag "v2.0.0" is signed by the SSH key SHA256:`},
			{ref: "semver:*", refusal: `signed under the name "v1.0.0"`},
		} {
			options.Ref = c.ref
			tree, err := open(t, location, options).Fetch(t.Context())
			if c.refusal != "" {
				wantError(t, err, c.refusal, "--trusted-keys")
				continue
			}
			must(t, err)
			wantFiles(t, tree, files{"which": c.content})
		}

		options.CacheDir = t.TempDir()
		options.Ref = "main"
		s := open(t, location, options)
		_, err := s.At(t.Context(), tagged)
		must(t, err)
		_, err = s.At(t.Context(), unsigned)
		wantError(t, err, "is not signed")
		_, err = s.Base(t.Context(), "good")
		must(t, err)
		_, err = s.Base(t.Context(), foreign)
		wantError(t, err, "is not among the trusted keys")
	}
	overEachTransport(t, repo, test)
	t.Run("checkout", func(t *testing.T) { test(t, repo.Dir, source.Options{}) })
}

func TestKeysAreReadAtEachFetchAndCostNoRequest(t *testing.T) {
	signer := gitrepo.NewSSHSigner(t, "ed25519")
	repo := oneCommit(t)
	signer.Tag(repo, "v1")
	server := gitserver.NewHTTPS(t, repo)
	options := httpsOptions(server)
	options.TrustedKeys = gitserver.File(t, signer.Public)
	options.CacheDir = t.TempDir()
	options.Ref = "v1"
	s := open(t, server.URL, options)
	commit := fetch(t, s).Revision
	fetch(t, open(t, server.URL, options))
	if n := server.Downloads.Load(); n != 1 {
		t.Errorf("%d downloads", n)
	}

	server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	_, err := open(t, server.URL, options).At(t.Context(), commit)
	must(t, err)
	server.Intercept(nil)

	must(t, os.WriteFile(options.TrustedKeys, []byte(gitrepo.NewSSHSigner(t, "ed25519").Public), 0o600))
	_, err = s.Fetch(t.Context())
	wantError(t, err, "is not among the trusted keys")
	_, err = s.At(t.Context(), commit)
	wantError(t, err, "is not among the trusted keys")

	must(t, os.Remove(options.TrustedKeys))
	if _, err := s.Base(t.Context(), "v1"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without the file: %v", err)
	}
}

func TestACheckoutMustBeItsSignedCommit(t *testing.T) {
	signer := gitrepo.NewSSHSigner(t, "ed25519")
	repo := gitrepo.New(t)
	link(t, repo.Dir, "app/link", "a")
	signer.Commit(repo, files{"app/a": "a\n", "app/b": "b", "base/c": "c", ".gitignore": "*.log\n"})
	options := source.Options{Path: "app", TrustedKeys: gitserver.File(t, signer.Public)}
	s := open(t, repo.Dir, options)
	for changed, edit := range map[string]func(){
		"app/a":     func() { repo.Write(files{"app/a": "edited"}) },
		"app/b":     func() { repo.Git("rm", "app/b") },
		"app/new/d": func() { repo.Write(files{"app/new/d": "d"}) },
		"app/link": func() {
			must(t, os.Remove(filepath.Join(repo.Dir, "app/link")))
			link(t, repo.Dir, "app/link", "b")
		},
	} {
		fetch(t, s)
		edit()
		_, err := s.Fetch(t.Context())
		wantError(t, err, `"`+changed+`" has a change that is not committed`, "--ref HEAD")
		repo.Git("reset", "--hard")
		repo.Git("clean", "-d", "--force")
	}

	repo.Write(files{"app/a": "a\r\n", "app/x.log": "", "app/.swap": "", "base/c": "edited"})
	tree := fetch(t, s)
	repo.Write(files{"app/b": "edited after the check"})
	wantFiles(t, tree, files{"app/a": "a\n", "app/b": "b", "app/link": "a\n"})
	if data, _ := fs.ReadFile(tree.FS, "base/c"); string(data) != "c" {
		t.Errorf("an edit outside the path was read: %q", data)
	}
}

func TestASwappedObjectIsNotCoveredByTheSignature(t *testing.T) {
	signer := gitrepo.NewSSHSigner(t, "ed25519")
	repo := gitrepo.New(t)
	repo.Commit(files{"a": "other"})
	signer.Commit(repo, files{"a": "signed"})
	loose := func(name string) string {
		hash := repo.Git("rev-parse", name)
		return filepath.Join(repo.Dir, ".git/objects", hash[:2], hash[2:])
	}
	must(t, os.Rename(loose("HEAD~:a"), loose("HEAD:a")))
	wantError(t, fetchError(t, repo.URL, source.Options{TrustedKeys: gitserver.File(t, signer.Public)}), "does not match its hash")
}

func TestWhatCannotBeVerifiedIsRefused(t *testing.T) {
	options := source.Options{TrustedKeys: gitserver.File(t, gitrepo.NewSSHSigner(t, "ed25519").Public)}
	for _, location := range []string{t.TempDir(), options.TrustedKeys, "flux://ns/name", "oci://127.0.0.1:1/a"} {
		wantError(t, fetchError(t, location, options), "--trusted-keys cannot verify")
	}
}

func TestARepositoryThatIsReferredToMustBeSignedToo(t *testing.T) {
	signer := gitrepo.NewSSHSigner(t, "ed25519")
	repo := gitrepo.New(t)
	signer.Commit(repo, nil)
	other := gitrepo.New(t)
	tagged := other.Commit(oneFile)
	signer.Tag(other, "v1")
	unsigned := other.Commit(nil)
	tree := fetch(t, open(t, repo.URL, source.Options{TrustedKeys: gitserver.File(t, signer.Public)}))
	for version, accepted := range map[string]bool{"v1": true, tagged: true, "main": false, unsigned: false} {
		_, err := tree.Get(t.Context(), source.Ref{URL: other.URL, Version: version})
		if accepted {
			must(t, err)
		} else {
			wantError(t, err, "is not signed")
		}
	}
}
