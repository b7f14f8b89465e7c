package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// faultsStory is one telling of faultsActs.
type faultsStory struct {
	*env
	// revision is the latest commit.
	revision string
	// uids holds the first UID seen for each object.
	uids map[string]types.UID
	// pems numbers the CAs, and the other certificates, as they are first seen.
	pems map[string][]string
	jobs *faultsJobLog
}

func newFaultsStory(e *env) *faultsStory {
	e.T.Cleanup(func() {
		// These would slow the later seeds' discovery and writes.
		for _, ref := range []string{widgetCRD, webhookRef} {
			if e.Exists(ref) {
				e.Delete(ref)
			}
		}
	})
	return &faultsStory{env: e, uids: map[string]types.UID{}, pems: map[string][]string{}, jobs: watchJobs(e, nil)}
}

func (s *faultsStory) begin(act faultsAct) {
	s.T.Helper()
	if act.prepare != nil {
		act.prepare(s.env)
	}
	if act.commit != nil {
		hooks, _ := act.hooks()
		s.Repo.Write(files{"hooks.yaml": hooks})
		s.revision = s.Repo.Commit(act.commit)
	}
}

// wantIntact checks what must hold at any moment of an act: every object can be read,
// none was made anew or pruned too soon, and the webhook's caller trusts its certificate.
func (s *faultsStory) wantIntact(act faultsAct) faultsSnapshot {
	s.T.Helper()
	now := s.snapshot()
	for ref := range s.uids {
		if slices.Contains(now.lasting, ref) {
			continue
		}
		if !strings.HasSuffix(ref, "/extra") && ref != s.Expand("ClusterRole/$NS") {
			s.T.Fatalf("%s: %s has gone", act.name, ref)
		}
		// A prune comes last.
		if act.name == "prune" && s.Field("Job/after", ".status.succeeded")+s.Field("Job/after", imagePath) != "1after:prune" {
			s.T.Fatalf("%s was pruned before the PostSync hook had succeeded", ref)
		}
	}
	s.wantTrusted()
	return now
}

func (s *faultsStory) wantTrusted() {
	s.T.Helper()
	if !s.Exists(webhookRef) {
		return
	}
	// A loop may be writing, so the two must be read as of one moment.
	var data object.Map
	var caBundle string
	s.Eventually("the certificate stays as it is", func() bool {
		secret := s.Get("Secret/hook-tls")
		data = secret.Object
		caBundle = s.Field(webhookRef, ".webhooks[0].clientConfig.caBundle")
		return s.Get("Secret/hook-tls").GetResourceVersion() == secret.GetResourceVersion()
	})
	pair, err := tls.X509KeyPair(unbase64(object.StringAt(data, "data", "tls.crt")), unbase64(object.StringAt(data, "data", "tls.key")))
	if err == nil {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(unbase64(caBundle))
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook." + s.Namespace + ".svc"})
	}
	if err != nil {
		s.T.Fatalf("the API server could not call the webhook: %v", err)
	}
}

// wantHooksRan checks that each hook so far has run exactly once, and in its turn. Those
// of an act that was overtaken may have stopped short.
func (s *faultsStory) wantHooksRan(acts []faultsAct, overtaken map[string]bool) {
	s.T.Helper()
	got := s.jobs.images()
	var want []string
	for _, act := range acts {
		_, images := act.hooks()
		for _, image := range images {
			if overtaken[act.name] && !slices.Contains(got, image) {
				break
			}
			want = append(want, image)
		}
	}
	if !slices.Equal(got, want) {
		s.T.Fatalf("the hooks ran as %q, want %q", got, want)
	}
}

// faultsRewrites counts the patches that each of the users' Widgets has had. A patch
// whose answer is lost is followed by a conflict and another patch, and those count as one.
func faultsRewrites(requests controlplane.Requests) map[string]int {
	counts := map[string]int{}
	for _, r := range requests.For("widgets").Writes() {
		if strings.HasPrefix(r.Name, "users-") {
			counts[r.Name] += map[int]int{200: 1, 409: -1}[r.Code]
		}
	}
	return counts
}

// wantFinalState states the main facts outright, since the undisturbed story could be wrong too.
func (s *faultsStory) wantFinalState() {
	s.T.Helper()
	s.WantGone("Deployment/extra", "ConfigMap/extra", "Secret/extra", widgetRef("extra"), "ClusterRole/$NS", "Job/before")
	s.WantField("ConfigMap/stranger", ".data.value", "1")
	s.WantField(widgetCRD, ".status.storedVersions", `["v1"]`)
	if got := s.CP.StoredVersions(s.T, s.Group, "widgets"); !maps.Equal(got, map[string]int{s.Group + "/v1": faultsWidgets + 1}) {
		s.T.Errorf("etcd holds the Widgets as %v", got)
	}
	sizes := map[string]string{}
	for _, u := range s.widgets() {
		sizes[u.GetName()] = object.StringAt(u.Object, "spec", "size")
	}
	backup := s.Evenkeel("migrate", "widgets.$GROUP", "--show-backup").Exit(0)
	for i := range faultsWidgets {
		if got := sizes[fmt.Sprint("users-", i)]; got != fmt.Sprint("size-", i) {
			s.T.Errorf("Widget/users-%d has the size %q", i, got)
		}
		backup.Prints(fmt.Sprint("colour-", i))
	}
	if got := s.ReplicaSets("hook"); got != 2 {
		s.T.Errorf("%d ReplicaSets, want one for the install and one for the rotation", got)
	}
	if got := s.legible(s.Field(webhookRef, ".webhooks[0].clientConfig.caBundle")); got != "<CA 2>\n" {
		s.T.Errorf("caBundle is %q, want only the second CA that was ever seen", got)
	}
}
