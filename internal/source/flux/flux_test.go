package flux_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/source/flux"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

type files = gitrepo.Files

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if got := fmt.Sprint(err, problem.Hints(err)); !strings.Contains(got, text) {
		t.Errorf("got %s, want an error with %q", got, text)
	}
}

func fetch(t *testing.T, s *source.Source) *source.Tree {
	t.Helper()
	tree, err := s.Fetch(t.Context())
	must(t, err)
	return tree
}

func fetchError(t *testing.T, location string, options source.Options) error {
	t.Helper()
	s, err := source.Open(location, options)
	must(t, err)
	_, err = s.Fetch(t.Context())
	return err
}

// wantFiles checks a tree that has no subdirectories.
func wantFiles(t *testing.T, tree *source.Tree, want files) {
	t.Helper()
	entries, err := fs.ReadDir(tree.FS, tree.Path)
	must(t, err)
	got := files{}
	for _, entry := range entries {
		data, err := fs.ReadFile(tree.FS, entry.Name())
		must(t, err)
		got[entry.Name()] = string(data)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got files %q, want %q", got, want)
	}
}

func TestAFluxArtifactIsFollowed(t *testing.T) {
	t.Setenv("SOURCE_CONTROLLER_LOCALHOST", "")
	cp := controlplane.NewWith(t, controlplane.Options{NoControllers: true})
	client := kube.New(t, cp.Config, "flux-system")
	client.CreateNamespace("flux-system")
	oneFile := files{"a": "first"}
	repo := gitrepo.New(t)
	repo.Commit(oneFile)
	controller := gitserver.NewFlux(t, client, repo, "ssh://git@git.example/team/app.git")
	as := func(user *controlplane.Identity) source.Options {
		c, err := cluster.Connect(user.Config, "")
		must(t, err)
		return source.Options{Flux: flux.New(c), CacheDir: t.TempDir()}
	}
	options := as(cp.Admin(t, "reader"))
	s, err := source.Open(controller.URL, options)
	must(t, err)

	wantError(t, fetchError(t, controller.URL+"x", options), "no such GitRepository")
	wantError(t, fetchError(t, controller.URL, as(cp.User(t, "nobody"))), "grant get and watch on gitrepositories")
	client.PatchStatus("flux", "GitRepository/repo", `{status: {conditions: [{type: Ready, status: "False", reason: AuthenticationFailed}]}}`)
	wantError(t, fetchError(t, controller.URL, options), "no artifact yet (AuthenticationFailed)")

	controller.Publish()
	first := fetch(t, s)
	wantFiles(t, first, oneFile)
	if first.Repository != "git.example/team/app" || first.Revision != repo.Git("rev-parse", "HEAD") {
		t.Errorf("got %+v", first)
	}
	if fetch(t, s).Version != first.Version || controller.Downloads.Load() != 1 {
		t.Error("an unchanged artifact was downloaded again")
	}

	// The artifact is replaced between the read of the status and the download.
	repo.Commit(files{"a": "gone"})
	must(t, os.Remove(controller.Publish()))
	repo.Commit(files{"a": "latest"})
	controller.BeforeServing.Store(new(func() { controller.Publish() }))
	wantFiles(t, fetch(t, s), files{"a": "latest"})

	repo.Commit(files{"a": "tampered"})
	must(t, os.WriteFile(controller.Publish(), []byte("something else"), 0o600))
	_, err = s.Fetch(t.Context())
	wantError(t, err, "does not match its digest")

	changed := s.Watch(t.Context())
	await := func() {
		t.Helper()
		select {
		case <-changed:
		case <-time.After(kube.Patience):
			t.Fatal("the watch said nothing")
		}
	}
	await()
	mark := cp.Mark()
	repo.Commit(files{"a": "watched"})
	controller.Publish()
	await()
	fetch(t, s)
	wantFiles(t, fetch(t, s), files{"a": "watched"})
	if asked := cp.Requests(t, mark, "reader").Where(func(r controlplane.Request) bool { return r.Verb != "watch" }); len(asked) > 0 {
		t.Errorf("while watching, it asked for %v", asked)
	}
	client.Delete("GitRepository/repo")
	await()
	_, err = s.Fetch(t.Context())
	wantError(t, err, "no such GitRepository")
	wantFiles(t, first, oneFile)
}
