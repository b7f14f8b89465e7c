package gitserver

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

const gitRepositoryCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gitrepositories.source.toolkit.fluxcd.io}
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names: {kind: GitRepository, plural: gitrepositories}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// Flux stands in for source-controller: it keeps a GitRepository's status, and
// serves its artifacts.
type Flux struct {
	// URL is the source, flux://NAMESPACE/repo. Dir holds the served files.
	URL, Dir string
	// Downloads counts the requests for artifacts.
	Downloads atomic.Int64
	// BeforeServing, if set, is called once, ahead of the next download.
	BeforeServing atomic.Pointer[func()]

	t      testing.TB
	client *kube.Client
	repo   *gitrepo.Repo
	server string
}

// NewFlux creates a GitRepository with no artifact in the client's namespace.
// Its spec.url is upstream, which is never contacted.
func NewFlux(t testing.TB, client *kube.Client, repo *gitrepo.Repo, upstream string) *Flux {
	t.Helper()
	f := &Flux{URL: "flux://" + client.Namespace + "/repo", Dir: t.TempDir(), t: t, client: client, repo: repo}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Downloads.Add(1)
		if before := f.BeforeServing.Swap(nil); before != nil {
			(*before)()
		}
		http.FileServer(http.Dir(f.Dir)).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.server = server.URL
	client.Apply("flux", gitRepositoryCRD)
	client.Apply("flux", fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: repo}, spec: {url: %q}}`, upstream))
	return f
}

// Publish archives the repository's HEAD, announces it and returns the file.
func (f *Flux) Publish() string {
	f.t.Helper()
	commit := f.repo.Git("rev-parse", "HEAD")
	file := filepath.Join(f.Dir, commit+".tar.gz")
	f.repo.Git("archive", "--output", file, commit)
	data, err := os.ReadFile(file)
	check(f.t, err)
	f.client.PatchStatus("flux", "GitRepository/repo", fmt.Sprintf(
		`{status: {artifact: {url: "%s/%s.tar.gz", revision: "main@sha1:%[2]s", digest: "sha256:%x"}}}`, f.server, commit, sha256.Sum256(data)))
	return file
}
