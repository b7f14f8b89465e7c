package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
)

// sourceArgs returns the arguments of a verb on a source other than e.Repo.URL.
func sourceArgs(e *env, verb, location string, flags ...string) []string {
	args := e.Args(verb, flags...)
	args[1] = location
	return args
}

// sourceState returns all that is stored in the state namespace, uncompressed.
func sourceState(e *env) string {
	var text strings.Builder
	for _, kind := range []string{"ConfigMap", "Lease", "Event"} {
		for _, u := range e.In(e.State).List(kind) {
			fmt.Fprintln(&text, u.Object)
			parts, _, _ := unstructured.NestedStringMap(u.Object, "binaryData")
			for _, part := range parts {
				packed, _ := base64.StdEncoding.DecodeString(part)
				r, err := gzip.NewReader(bytes.NewReader(packed))
				if err == nil {
					_, err = io.Copy(&text, r)
				}
				if err != nil {
					e.T.Fatal(err)
				}
			}
		}
	}
	return text.String()
}

func TestSourceOverHTTPS(t *testing.T) {
	e := newEnv(t)
	const token = gitserver.Token
	e.Repo.Commit(files{"deploy/a.yaml": configMapYAML("a", "1")})
	e.Repo.Tag("v1.0.0")
	e.Repo.Commit(files{"deploy/a.yaml": configMapYAML("a", "2")})
	server := gitserver.NewHTTPS(t, e.Repo)
	inURL := strings.Replace(server.URL, "://", "://me:"+token+"@", 1)
	sync := func(location string, flags ...string) *command {
		t.Helper()
		return e.Evenkeel(sourceArgs(e, "sync", location, append(flags, "--path=deploy", "--git-ca-file", server.CAFile)...)...).Omits(token)
	}

	sync(server.URL).Exit(2).Says("401", "--git-token-file").Wrote(0)
	sync(server.URL, "--git-token-file", gitserver.File(t, token+"\n"), "--ref=semver:1.x").Exit(0)
	e.WantField("ConfigMap/a", ".data.value", "1")
	sync(inURL, "-o", "json").Exit(0).Wrote(1)
	e.WantField("ConfigMap/a", ".data.value", "2")
	if state := sourceState(e); strings.Contains(state, token) || !strings.Contains(state, "/repo") {
		t.Errorf("the state must name the repository without its token:\n%s", state)
	}
	e.Evenkeel("status", "-o", "json").Exit(0).Omits(token)

	e.Env = []string{"EVENKEEL_GIT_TOKEN=" + token}
	server.Listings.Store(0)
	server.Downloads.Store(0)
	sync(server.URL).Exit(0).Wrote(0)
	if listings, downloads := server.Listings.Load(), server.Downloads.Load(); listings != 1 || downloads != 0 {
		t.Errorf("an unchanged remote cost %d listings and %d downloads", listings, downloads)
	}
	e.Evenkeel("sync", "--help").Exit(0).Omits(token)

	server.Demand("another")
	sync(inURL).Exit(2).Says("401").Wrote(0)
}

func TestSourceOverSSH(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	server := gitserver.NewSSH(t, e.Repo)
	const passphrase = "open-sesame"
	e.Env = []string{"EVENKEEL_SSH_KEY_PASSPHRASE=" + passphrase}
	args := sourceArgs(e, "sync", server.URL, "--ssh-key-file", gitserver.KeyFile(t, server.Key, passphrase))

	e.Evenkeel(args...).Exit(2).Says("not a known host", "ssh-keyscan").Wrote(0)
	e.Evenkeel(append(args, "--ssh-known-hosts", gitserver.File(t, server.KnownHosts[0]))...).Exit(0).Omits(passphrase)
	e.WantField("ConfigMap/a", ".data.value", "1")

	// A checkout is the repository that it was cloned from; any other is not.
	e.Repo.Git("remote", "add", "origin", strings.TrimSuffix(server.URL, ".git"))
	e.Evenkeel(sourceArgs(e, "sync", e.Repo.Dir)...).Exit(0).Wrote(0)
	other := gitrepo.New(t)
	other.Commit(files{"b.yaml": configMapYAML("b", "1")})
	e.Evenkeel(sourceArgs(e, "sync", other.URL)...).Exit(2).Says(server.Address+"/repo", filepath.Base(other.Dir), "--adopt").Wrote(0)
}

func TestSourceFromFlux(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	flux := gitserver.NewFlux(t, e.Client, e.Repo, "https://git.example/team/app")
	flux.Publish()
	e.Evenkeel(sourceArgs(e, "render", flux.URL)...).Exit(0).Prints("kind: ConfigMap")
	e.Evenkeel(sourceArgs(e, "sync", flux.URL)...).Exit(0)
	e.WantField("ConfigMap/a", ".data.value", "1")

	// With so long an interval, only the watch can bring the later artifacts.
	run := e.Start(sourceArgs(e, "run", flux.URL, "--interval=1h")...)
	for _, value := range []string{"2", "3"} {
		e.Repo.Commit(files{"a.yaml": configMapYAML("a", value)})
		flux.Publish()
		e.AwaitField("ConfigMap/a", ".data.value", value)
	}
	run.Stop().Exit(0)

	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "4")})
	if err := os.WriteFile(flux.Publish(), []byte("something else"), 0o600); err != nil {
		t.Fatal(err)
	}
	e.Evenkeel(sourceArgs(e, "sync", flux.URL)...).Exit(2).Says("does not match its digest").Wrote(0)
	e.Evenkeel("status").Exit(1).Prints("failed", "does not match its digest")
}

func TestSourceOfUncommittedFilesUnderRun(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Start(sourceArgs(e, "run", e.Repo.Dir, "--interval=200ms")...)
	e.AwaitField("ConfigMap/a", ".data.value", "1")
	e.Repo.Write(files{"a.yaml": configMapYAML("a", "2")})
	e.AwaitField("ConfigMap/a", ".data.value", "2")
	e.Repo.Write(files{"more/b.yaml": configMapYAML("b", "1")})
	e.Await("ConfigMap/b")
}
