package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// The references of the neighbours' objects, less their names.
const (
	ksRef  = "Kustomization.kustomize.toolkit.fluxcd.io/"
	hrRef  = "HelmRelease.helm.toolkit.fluxcd.io/"
	appRef = "Application.argoproj.io/"
	gitRef = "GitRepository.source.toolkit.fluxcd.io/"

	requestedAt = `.metadata.annotations.reconcile\.fluxcd\.io/requestedAt`
	resetAt     = `.metadata.annotations.reconcile\.fluxcd\.io/resetAt`

	// sidecarHook calls migrateService, and admits nothing that a test makes.
	sidecarHook = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: $NS
webhooks:
- {name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: ` + migrateWebhook + `}
`
)

var (
	oldWidgets = widgets.CRD("v1alpha1* size colour")
	newWidgets = widgets.CRD("v1* size colour")
)

// newNeighbourlyEnv has a control plane of its own, since a sidecar sees all of one, with the
// kinds of Flux and Argo CD and none of their controllers.
func newNeighbourlyEnv(t *testing.T) *env {
	e := newPrivateEnv(t, controlplane.Options{})
	crds := neighbourCRD("Kustomization", kustomizev1.GroupVersion.Group, "v1") + neighbourCRD("HelmRelease", helmv2.GroupVersion.Group, "v2") +
		strings.ReplaceAll(neighbourCRD("GitRepository", sourcev1.GroupVersion.Group, "v1"), "gitrepositorys", "gitrepositories") +
		neighbourCRD("HelmChart", sourcev1.GroupVersion.Group, "v1") +
		strings.Replace(neighbourCRD("Application", "argoproj.io", "v1alpha1"), "subresources: {status: {}}, ", "", 1) +
		neighbourCRD("AppProject", "argoproj.io", "v1alpha1") + neighbourCRD("ApplicationSet", "argoproj.io", "v1alpha1")
	e.Apply("test", crds)
	return e
}

// Case runs a subtest that has the control plane to itself, and clears away its units and Services.
func (e *env) Case(name string, test func(*env)) {
	e.T.Run(name, func(t *testing.T) {
		e := e.Another(t)
		defer func() {
			for _, ref := range []string{ksRef, hrRef, appRef, "Service/"} {
				for _, u := range e.List(strings.TrimSuffix(ref, "/")) {
					e.Patch("test", ref+u.GetName(), "{metadata: {finalizers: null, ownerReferences: null}}")
					e.Delete(ref + u.GetName())
				}
			}
		}()
		test(e)
	})
}

// Assist runs a verb with --assist and no SOURCE to its end.
func (e *env) Assist(verb string, flags ...string) *command {
	e.T.Helper()
	return e.Evenkeel(append([]string{verb, "--assist"}, flags...)...)
}

// installWidgets leaves the cluster as a neighbour has it after the first release.
func installWidgets(e *env) {
	e.T.Helper()
	e.Apply("kustomize-controller", oldWidgets)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: red"))
}

func wantUnmigrated(e *env) {
	e.T.Helper()
	e.WantField(widgetCRD, ".status.storedVersions", `["v1alpha1"]`)
	e.WantField(widgetCRD, ".spec.versions[*].name", "v1alpha1")
}

// eventsOn returns the messages of the Events with a reason about an object.
func eventsOn(e *env, ref, reason string) (messages []string) {
	uid := e.Field(ref, ".metadata.uid")
	for _, event := range e.List("Event") {
		if event.Object["reason"] == reason && object.StringAt(event.Object, "involvedObject", "uid") == uid {
			messages = append(messages, object.StringAt(event.Object, "message"))
		}
	}
	return messages
}

func awaitRefusal(e *env, ref, phrase string) {
	e.T.Helper()
	e.Eventually(ref+" has an Event that says "+phrase, func() bool {
		return slices.ContainsFunc(eventsOn(e, ref, "EvenkeelRefused"), func(message string) bool { return hasPhrase(message, phrase) })
	})
}

// fluxStandIn writes what Flux's controllers would, when a test says so.
type fluxStandIn struct {
	*env
	dir, url string
	// revisions are those of the latest artifacts, by their sources' references.
	revisions map[string]string
}

func newFluxStandIn(e *env) *fluxStandIn {
	f := &fluxStandIn{env: e, dir: e.T.TempDir(), revisions: map[string]string{}}
	server := httptest.NewServer(http.FileServer(http.Dir(f.dir)))
	e.T.Cleanup(server.Close)
	f.url = server.URL
	e.Apply("flux", "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system}, spec: {url: 'https://git.example.com/never-asked'}}")
	return f
}

func (f *fluxStandIn) setStatus(ref string, status any) {
	f.T.Helper()
	text, err := json.Marshal(map[string]any{"status": status})
	f.must(err)
	f.PatchStatus("flux", ref, string(text))
}

// archive serves a repository's HEAD, or with a prefix a chart.
func (f *fluxStandIn) archive(repo *gitrepo.Repo, prefix, revision string) *meta.Artifact {
	f.T.Helper()
	name := repo.Git("rev-parse", "HEAD") + ".tar.gz"
	repo.Git("archive", "--prefix="+prefix, "--output", filepath.Join(f.dir, name), "HEAD")
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	f.must(err)
	return &meta.Artifact{URL: f.url + "/" + name, Revision: revision, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(data))}
}

// Publish commits files, and has source-controller announce them.
func (f *fluxStandIn) Publish(changes files) {
	f.T.Helper()
	const ref = gitRef + "flux-system"
	f.revisions[ref] = "main@sha1:" + f.Repo.Commit(changes)
	f.setStatus(ref, sourcev1.GitRepositoryStatus{Artifact: f.archive(f.Repo, "", f.revisions[ref])})
}

// PublishChart makes the HelmChart of a HelmRelease, with the chart web at a version.
func (f *fluxStandIn) PublishChart(release, version string, chart files) {
	f.T.Helper()
	repo := gitrepo.New(f.T)
	repo.Vars = f.Vars
	repo.Write(files{"Chart.yaml": "{apiVersion: v2, name: web, version: " + version + "}"})
	repo.Commit(chart)
	ref := "HelmChart.source.toolkit.fluxcd.io/$NS-" + release
	f.Apply("helm-controller", fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: $NS-%s}, "+
		"spec: {chart: web, version: '%s', sourceRef: {kind: HelmRepository, name: charts}}}", release, version))
	f.setStatus(ref, sourcev1.HelmChartStatus{ObservedGeneration: f.Get(ref).GetGeneration(), Artifact: f.archive(repo, "web/", version)})
}

func ready(status metav1.ConditionStatus, reason, message string) []metav1.Condition {
	return []metav1.Condition{{Type: meta.ReadyCondition, Status: status, Reason: reason, Message: message}}
}

// Applied says that a Kustomization has applied the latest artifact.
func (f *fluxStandIn) Applied(name string) {
	f.T.Helper()
	f.setStatus(ksRef+name, kustomizev1.KustomizationStatus{
		ObservedGeneration: f.Get(ksRef + name).GetGeneration(), LastAppliedRevision: f.revisions[gitRef+"flux-system"],
		Conditions: ready(metav1.ConditionTrue, meta.ReconciliationSucceededReason, ""),
	})
}

// Failed says that a Kustomization has not.
func (f *fluxStandIn) Failed(name, reason, message string) {
	f.T.Helper()
	f.setStatus(ksRef+name, kustomizev1.KustomizationStatus{Conditions: ready(metav1.ConditionFalse, reason, message)})
}

// UpgradeFailed says that a HelmRelease is installed, and has given up on a version.
func (f *fluxStandIn) UpgradeFailed(name, version string) {
	f.T.Helper()
	f.setStatus(hrRef+name, helmv2.HelmReleaseStatus{
		ObservedGeneration: f.Get(hrRef + name).GetGeneration(), LastAttemptedRevision: version,
		History: helmv2.Snapshots{{Version: 2, Status: "failed"}}, Conditions: ready(metav1.ConditionFalse, helmv2.UpgradeFailedReason, "storedVersions"),
	})
}

// argoSettings are what Argo CD needs to be let in by a git server, in the client's namespace.
func argoSettings(e *env, server *gitserver.HTTPS) string {
	ca := readFile(e.T, server.CAFile)
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: repo-$NS, labels: {argocd.argoproj.io/secret-type: repository}}, stringData: {url: %q, username: git, password: %s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-tls-certs-cm, labels: {app.kubernetes.io/part-of: argocd}}, data: {127.0.0.1: %q}}
`, server.URL, gitserver.Token, ca)
}

// argoCompared has Argo CD say that the Application "operator" differs from a revision, with more of its status.
func argoCompared(e *env, revision, more string) {
	e.T.Helper()
	e.Patch("argocd-application-controller", appRef+"operator", fmt.Sprintf("{status: {sync: {status: OutOfSync, revision: '%s'}, %s}}", revision, more))
}
