package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const (
	faultsCRD     = "CustomResourceDefinition/widgets.$GROUP"
	faultsWebhook = "ValidatingWebhookConfiguration/$NS"
	// faultsWidgets is how many Widgets the users make.
	faultsWidgets = 4
)

var faultsFlags = []string{"--allow-data-loss=widgets.$GROUP", "--timeout=200s"}

// faultsActs is the life of an operator's bundle. Each act gives a sync something to do.
var faultsActs = []struct {
	name    string
	prepare func(*env)
	// says is what shows that the undisturbed sync did it.
	says []string
	// mayBeOvertaken is set if the next act ends the same when this one was never finished.
	mayBeOvertaken bool
}{
	{"install", func(e *env) {
		e.Repo.Commit(files{
			"crd.yaml":      widgets.CRD("v1alpha1* size colour") + widgets.Object("v1alpha1", "ours", "size: s"),
			"operator.yaml": faultsOperator,
			"extras.yaml": deploymentYAML("extra", "extra:1") + configMapYAML("extra", "1") + widgets.Object("v1alpha1", "extra", "size: s") + `---
{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {key: value}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}
`,
		})
	}, []string{"certificate issued", "created"}, true},

	{"prune", func(e *env) {
		e.Apply("someone", withMetadata(configMapYAML("stranger", "1"), "labels: {evenkeel.dev/bundle: app}"))
		e.Repo.Commit(files{"extras.yaml": configMapYAML("successor", "1")})
	}, []string{"pruned"}, false},

	{"a rotation's start", func(e *env) { e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0) }, []string{"CA rotation begun"}, false},
	{"a rotation's switch", func(e *env) { faultsBackdate(e, "trusted-at") }, []string{"switched to the new CA"}, false},
	{"a rotation's end", func(e *env) { faultsBackdate(e, "switched-at") }, []string{"old CA dropped"}, false},

	// It needs a bridge, a backup and new labels in managedFields.
	{"migration", func(e *env) {
		for i := range faultsWidgets {
			e.Apply("user", widgets.Object("v1alpha1", fmt.Sprint("users-", i), fmt.Sprintf("size: size-%[1]d, colour: colour-%[1]d", i)))
		}
		e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size") + widgets.Object("v1", "ours", "size: s")})
	}, []string{"migrated"}, false},
}

// faultsOperator's webhook is for a resource that nobody writes, so it needs no server.
var faultsOperator = deploymentYAML("hook", "hook:1") + `      serviceAccountName: hook
      volumes: [{name: tls, secret: {secretName: hook-tls}}]
` + annotated(serviceYAML("hook", "{port: 9443}"), "evenkeel.dev/serving-cert: hook-tls") + configMapYAML("settings", "1") + `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: hook.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {service: {namespace: $NS, name: hook, port: 9443}}
  rules: [{operations: [CREATE], apiGroups: [$GROUP], apiVersions: [v1], resources: [gadgets]}]
`

// faultsBackdate lets a rotation's wait pass.
func faultsBackdate(e *env, annotation string) {
	e.Patch("evenkeel", "Secret/hook-tls-evenkeel-ca", fmt.Sprintf(`{metadata: {annotations: {evenkeel.dev/%s: %q}}}`,
		annotation, time.Now().Add(-48*time.Hour).UTC().Format(time.RFC3339)))
}

// faultsStory is one telling of faultsActs.
type faultsStory struct {
	*env
	// uids holds the first UID seen for each object.
	uids map[string]types.UID
	// pems numbers the CAs, and the other certificates, as they are first seen.
	pems map[string][]string
}

func newFaultsStory(e *env) *faultsStory {
	e.T.Cleanup(func() {
		// CRDs would slow the later seeds' discovery.
		if e.Exists(faultsCRD) {
			e.Delete(faultsCRD)
		}
	})
	return &faultsStory{env: e, uids: map[string]types.UID{}, pems: map[string][]string{}}
}

// wantIntact checks what must hold at whatever moment a sync dies: every object
// can be read, none was made anew, and the webhook's caller trusts its certificate.
func (s *faultsStory) wantIntact() {
	s.T.Helper()
	s.snapshot()
	if !s.Exists(faultsWebhook) {
		return
	}
	field := func(ref, path string) []byte { return unbase64(s.Field(ref, path)) }
	pair, err := tls.X509KeyPair(field("Secret/hook-tls", `.data.tls\.crt`), field("Secret/hook-tls", `.data.tls\.key`))
	if err == nil {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(field(faultsWebhook, ".webhooks[0].clientConfig.caBundle"))
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook." + s.Namespace + ".svc"})
	}
	if err != nil {
		s.T.Fatalf("the API server could not call the webhook: %v", err)
	}
}

// wantFinalState states the main facts outright, since the undisturbed story could be wrong too.
func (s *faultsStory) wantFinalState() {
	s.T.Helper()
	s.WantGone("Deployment/extra", "ConfigMap/extra", "Secret/extra", widgetRef("extra"), "ClusterRole/$NS")
	s.WantField("ConfigMap/stranger", ".data.value", "1")
	s.WantField(faultsCRD, ".status.storedVersions", `["v1"]`)
	if got := s.CP.StoredVersions(s.T, s.Group, "widgets"); !maps.Equal(got, map[string]int{s.Group + "/v1": faultsWidgets + 1}) {
		s.T.Errorf("etcd holds the Widgets as %v", got)
	}
	backup := s.Evenkeel("migrate", "widgets.$GROUP", "--show-backup").Exit(0)
	for i := range faultsWidgets {
		s.WantField(widgetRef(fmt.Sprint("users-", i)), ".spec.size", fmt.Sprint("size-", i))
		backup.Prints(fmt.Sprint("colour-", i))
	}
	if got := s.ReplicaSets("hook"); got != 2 {
		s.T.Errorf("%d ReplicaSets, want one for the install and one for the rotation", got)
	}
	if got := s.legible(s.Field(faultsWebhook, ".webhooks[0].clientConfig.caBundle")); got != "<CA 2>\n" {
		s.T.Errorf("caBundle is %q, want only the second CA that was ever seen", got)
	}
}
