package source_test

import (
	"os"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

func TestAFluxArtifactIsFollowed(t *testing.T) {
	t.Setenv("SOURCE_CONTROLLER_LOCALHOST", "")
	cp := controlplane.Shared(t)
	client := kube.New(t, cp.Config, "flux-system")
	client.CreateNamespace("flux-system")
	repo := oneCommit(t)
	flux := gitserver.NewFlux(t, client, repo, "ssh://git@git.example/team/app.git")
	as := func(user *controlplane.Identity) source.Options {
		c, err := cluster.Connect(user.Config, "")
		must(t, err)
		return source.Options{Cluster: c}
	}
	options := as(cp.Admin(t, "reader"))
	s := open(t, flux.URL, options)

	wantError(t, fetchError(t, flux.URL+"x", options), "no such GitRepository")
	wantError(t, fetchError(t, flux.URL, as(cp.User(t, "nobody"))), "grant get and watch on gitrepositories")
	client.PatchStatus("flux", "GitRepository/repo", `{status: {conditions: [{type: Ready, status: "False", reason: AuthenticationFailed}]}}`)
	wantError(t, fetchError(t, flux.URL, options), "no artifact yet (AuthenticationFailed)")

	flux.Publish()
	first := fetch(t, s)
	wantFiles(t, first, oneFile)
	if first.Repository != "git.example/team/app" || first.Revision != repo.Git("rev-parse", "HEAD") {
		t.Errorf("got %+v", first)
	}
	if fetch(t, s).Version != first.Version || flux.Downloads.Load() != 1 {
		t.Error("an unchanged artifact was downloaded again")
	}

	// The artifact is replaced between the read of the status and the download.
	repo.Commit(files{"a": "gone"})
	must(t, os.Remove(flux.Publish()))
	repo.Commit(files{"a": "latest"})
	flux.BeforeServing.Store(new(func() { flux.Publish() }))
	wantFiles(t, fetch(t, s), files{"a": "latest"})

	repo.Commit(files{"a": "tampered"})
	must(t, os.WriteFile(flux.Publish(), []byte("something else"), 0o600))
	_, err := s.Fetch(t.Context())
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
	flux.Publish()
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
