package certs

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

const otherCallers = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {plural: things, kind: Thing}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {name: hook, namespace: $NS}}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.api.$NS.example.com}
spec: {group: api.$NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: hook, namespace: $NS}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- {name: ours.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: hook, namespace: $NS}}}
- {name: other.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: other, namespace: $NS}}}`

func TestInstallInjectsEveryCallerAndRests(t *testing.T) {
	w := newWorld(t, operator+otherCallers)
	w.in.Objects[2].Masked = w.in.Objects[2].DeepCopy()
	first := w.plan()
	if len(first.Tasks) != 1 || len(first.Tasks[0].Holds) != 5 || first.Objects[0].Unstructured != w.in.Objects[0].Unstructured {
		t.Fatalf("want one task that holds all but the untouched Service, got %+v", first.Tasks)
	}
	if masked := first.Objects[2].Masked; string(endpoints(masked)[0].caBundle()) != pendingCA {
		t.Error("the printable twin lacks the stand-in CA")
	}
	if !reflect.DeepEqual(w.in.Objects[2].Unstructured, w.Parse(webhook)[0]) {
		t.Error("planning changed a shared object")
	}

	out := w.does("certificate issued")
	for _, caller := range []string{webhookRef, "MutatingWebhookConfiguration/$NS", "crd/things.$NS.example.com", "APIService/v1.api.$NS.example.com"} {
		w.accepts(caller, 1, w.leaf())
	}
	w.WantField("MutatingWebhookConfiguration/$NS", ".webhooks[1].clientConfig.caBundle", "")
	w.WantField("Deployment/hook", ".spec.template.metadata.annotations", "")
	w.WantField("Secret/tls", ".type", "kubernetes.io/tls")
	if data := w.secret("tls").Data; len(data) != 3 || !bytes.Equal(data["ca.crt"], w.trusted(webhookRef).PEM()) {
		t.Error("the serving Secret should hold the pair and the CA's certificate, and nothing else")
	}
	if want := w.leaf().Expires().Add(-aYear / 3); !out.Wake.Equal(want) {
		t.Errorf("wakes at %s, want %s", out.Wake, want)
	}
	if status := w.status(Stable, ""); status.Bundle != "app" || len(status.Names) != 4 || status.CAExpires.Sub(status.Expires) != 9*aYear {
		t.Errorf("status: %+v", status)
	}
	w.does()
	w.rolled(0)
}

func TestBundleWithoutCertificatesReadsNothing(t *testing.T) {
	w := newWorld(t, plainService+deployment+webhook)
	w.in.Reader = nil
	if result := w.plan(); len(result.Tasks) != 0 || &result.Objects[0] != &w.in.Objects[0] {
		t.Errorf("got %+v", result)
	}
}

func TestRenewalRollsOnceAndLeavesTheCABundle(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	old := w.leaf()
	version := w.Get(webhookRef).GetResourceVersion()
	w.wait(2*aYear/3 - time.Hour)
	w.does()
	w.wait(2 * time.Hour)
	w.does("certificate renewed")
	w.does()
	w.accepts(webhookRef, 1, old, w.leaf())
	w.WantField(webhookRef, ".metadata.resourceVersion", version)
	w.rolled(1)

	// Opting out is no reason to roll either.
	w.commit(with(operator, "metadata: {name: hook, namespace: $NS}", `metadata: {name: hook, namespace: $NS, annotations: {evenkeel.dev/reloads-certs: "true"}}`))
	second := w.leaf().Serial()
	w.wait(aYear - aDay)
	w.does("certificate renewed")
	w.WantField("Deployment/hook", `.spec.template.metadata.annotations.certs\.evenkeel\.dev/tls`, second)
}

func TestLeavesThatAreDueTogetherRollOnce(t *testing.T) {
	w := newWorld(t, with(operator, "volumes: [", "volumes: [{name: metrics, projected: {sources: [{secret: {name: metrics}}]}}, ")+
		with(with(service, "name: hook", "name: metrics"), "cert: tls", "cert: metrics"))
	w.does("certificate issued", "certificate issued")
	w.wait(aYear - aDay)
	w.does("certificate renewed", "certificate renewed")
	w.rolled(1)
	if stamps := object.MapAt(podOf(w.Get("Deployment/hook")), "metadata", "annotations"); len(stamps) != 2 {
		t.Errorf("the pod annotations are %v", stamps)
	}
}

func TestDamagedLeafIsReissuedUnderTheSameCA(t *testing.T) {
	foreign := func(w *world) *pki.Pair {
		_, leaf := w.foreignPair(aYear)
		return leaf
	}
	for name, damage := range map[string]func(*world){
		"garbage":   func(w *world) { w.setKey("tls", "tls.crt", []byte("garbage")) },
		"wrong key": func(w *world) { w.setKey("tls", "tls.key", foreign(w).KeyPEM) },
		"deleted":   func(w *world) { w.Delete("Secret/tls") },
		"expired":   func(w *world) { w.wait(2 * aYear) },
		"new name":  func(w *world) { w.commit(operator + with(service, "name: hook", "name: second")) },
		"another CA": func(w *world) {
			leaf := foreign(w)
			w.setKey("tls", "tls.crt", leaf.Chain.PEM())
			w.setKey("tls", "tls.key", leaf.KeyPEM)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, operator)
			w.does("certificate issued")
			ca := w.trusted(webhookRef)[0]
			damage(w)
			if out := w.sync(); len(out.done) != 1 || out.refused != nil {
				t.Fatalf("got %+v", out)
			}
			w.accepts(webhookRef, 1, w.leaf())
			if !w.trusted(webhookRef).Has(ca) {
				t.Error("the CA changed")
			}
			w.rolled(1)
		})
	}
}

func TestFightOverTheSecretEnds(t *testing.T) {
	w := newWorld(t, service)
	w.does("certificate issued")
	for range replacements.Times {
		w.setKey("tls", "tls.crt", []byte("the operator's own"))
		w.does("certificate reissued")
	}
	w.setKey("tls", "tls.crt", []byte("the operator's own"))
	out := w.refuses("kubectl-edit has overwritten it again")
	w.in.Now = out.Wake
	w.does("certificate reissued")
}

func TestExpiryAndRotationAreNoFight(t *testing.T) {
	w := newWorld(t, service)
	w.in.Options.Validity = 10 * time.Minute
	w.in.Options.Overlap = time.Second
	w.does("certificate issued")
	for range replacements.Times + 1 {
		w.wait(11 * time.Minute)
		w.does("certificate reissued")
	}
	w.rotate()
	w.sync()
	w.wait(2 * trustDelay)
	w.does("certificate switched to the new CA")
	if counted := w.secret("tls" + caSuffix).Annotations[replacedAnnotation]; counted != "" {
		t.Errorf("replacements were counted at %s", counted)
	}
}

func TestDamagedCAIsRefusedUntilItIsGivenUp(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	old := w.leaf()
	key := w.secret("tls" + caSuffix).Data[caKeyKey]
	for _, bad := range [][]byte{[]byte("garbage"), old.KeyPEM, nil} {
		w.setKey("tls"+caSuffix, caKeyKey, bad)
		out := w.refuses("the CA is damaged")
		if len(out.Tasks[0].Holds) != 2 || !bytes.Equal(w.secret("tls" + caSuffix).Data[caKeyKey], bad) {
			t.Fatalf("the refusal should hold the dependants and write nothing: %+v", out.Tasks)
		}
	}
	w.status(Stable, "damaged")
	w.setKey("tls"+caSuffix, caKeyKey, key)
	w.Patch("later", "Secret/tls"+caSuffix, `{metadata: {annotations: {evenkeel.dev/format: "2"}}}`)
	w.refuses("by a newer evenkeel")

	w.Delete("Secret/tls" + caSuffix)
	w.does("certificate kept, although its CA's key is lost")
	w.rolled(0)
	w.wait(aYear * 3 / 4)
	w.does("CA rotation begun", "both CAs trusted")
	w.accepts(webhookRef, 2, old)
}

func TestLosingBothSecretsKeepsRunningPodsTrusted(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	old := w.leaf()
	w.Delete("Secret/tls")
	w.Delete("Secret/tls" + caSuffix)
	w.does("certificate issued")
	w.accepts(webhookRef, 2, old, w.leaf())
	w.rolled(1)
}

func TestRacingWritersEndWithOneCA(t *testing.T) {
	w := newWorld(t, operator)
	race := func() {
		t.Helper()
		plans := []Result{w.plan(), w.plan(), w.plan()}
		errs := make(chan error)
		for _, plan := range plans {
			go func() { errs <- run(t.Context(), plan.Tasks[0]) }()
		}
		won := 0
		for range plans {
			if err := <-errs; !problem.Waiting(err) {
				w.check(err)
				won++
			}
		}
		if won != 1 {
			t.Fatalf("%d writers won", won)
		}
	}
	race()
	w.does()
	w.accepts(webhookRef, 1, w.leaf())
	w.rotate()
	race()
	w.does("both CAs trusted")
	w.accepts(webhookRef, 2, w.leaf())
}

func TestOLMsSecretIsKeptAndLaterRotated(t *testing.T) {
	w := newWorld(t, operator)
	ca, leaf := w.foreignPair(2 * aYear)
	w.createSecret(metav1.ObjectMeta{
		Name: "tls", Labels: map[string]string{"olm.managed": "true", "team": "a"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "operators.coreos.com/v1alpha1", Kind: "ClusterServiceVersion", Name: "hook.v1", UID: "1"}},
	}, map[string][]byte{"tls.crt": leaf.Chain.PEM(), "tls.key": leaf.KeyPEM, olmCAKey: ca.Chain.PEM()})
	w.Apply("olm", deployment+trusting(webhook, ca.Cert()))

	w.does("certificate adopted")
	w.accepts(webhookRef, 1, leaf, w.leaf())
	w.WantField("Secret/tls", ".metadata.ownerReferences", "")
	w.WantField("Secret/tls", ".metadata.labels", `{"evenkeel.dev/state":"serving-cert","team":"a"}`)
	w.rolled(0)

	w.wait(2*aYear - 100*aDay)
	w.does("CA rotation begun", "both CAs trusted")
	w.rolled(0)
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	w.accepts(webhookRef, 2, leaf, w.leaf())
	w.rolled(1)
}

func TestShortLivedSecretKnownOnlyToItsCallerIsKept(t *testing.T) {
	w := newWorld(t, operator)
	ca, leaf := w.foreignPair(90 * aDay)
	w.createSecret(metav1.ObjectMeta{Name: "tls"}, map[string][]byte{"tls.crt": leaf.Chain.PEM(), "tls.key": leaf.KeyPEM})
	w.Apply("kubectl", deployment+trusting(webhook, ca.Cert()))
	w.does("certificate adopted")
	w.accepts(webhookRef, 1, leaf)
	w.rolled(0)
}

func TestTwoBundlesSharingASecretDoNotFight(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	first := w.in
	w.in.Bundle = "other"
	w.commit(with(service, "name: hook", "name: second"))
	w.does("certificate reissued")
	w.does()
	w.in = first
	w.does()
	w.accepts(webhookRef, 1, w.leaf())
}

func TestBadRequestsAreRefusedAlone(t *testing.T) {
	const emptySecret = "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: $NS}}"
	for want, c := range map[string]struct{ git, live string }{
		"not a name for a Secret": {git: with(service, "cert: tls", "cert: Not_A_Name")},
		"git also defines":        {git: service + emptySecret},
		"is immutable":            {git: service, live: with(emptySecret, "kind: Secret", "kind: Secret, immutable: true")},
		"something other":         {git: service, live: with(emptySecret, "kind: Secret", "kind: Secret, type: example.com/token")},
		"not in a format":         {git: service, live: with(emptySecret, "name: tls", "name: tls"+caSuffix)},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, c.git+strings.NewReplacer("hook", "fine", "tls", "fine").Replace(service))
			w.Apply("kubectl", c.live)
			if out := w.refuses(want); len(problem.Hints(out.refused)) == 0 || !w.Exists("Secret/fine") {
				t.Errorf("want a hint, and the other Service served: %+v", out)
			}
		})
	}
}

func TestUnreadableSecretInventsNoChange(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	w.wait(aYear - aDay)
	want := w.does("certificate renewed").Objects
	w.restrict(`{apiGroups: [apps, admissionregistration.k8s.io], resources: ["*"], verbs: [get, list]}`)
	if tasks := w.plan().Tasks; len(tasks) != 1 || !strings.Contains(tasks[0].Refusal.Error(), `cannot get resource "secrets"`) {
		t.Errorf("a sync should name the missing right: %+v", tasks)
	}
	w.in.Writing = false
	result := w.plan()
	w.noted(result, "not compared")
	if len(result.Tasks) != 0 || !reflect.DeepEqual(result.Objects, want) {
		t.Errorf("got %+v", result)
	}
}

// restrict goes on as a user with only these rules, which must include reading Deployments.
func (w *world) restrict(rules string) {
	w.t.Helper()
	w.Apply("test", `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [`+rules+`]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: $NS-restricted}]}`)
	w.as(w.cp.User(w.t, w.Namespace+"-restricted"))
	kube.Eventually(w.t, "the rights apply", func() bool {
		_, err := w.in.Cluster.Get(w.t.Context(), object.NewID(object.Deployment, w.Namespace, "hook"))
		return err == nil
	})
}

func TestPausedSecretIsLeftAlone(t *testing.T) {
	w := newWorld(t, operator)
	w.does("certificate issued")
	w.Patch("kubectl", "Secret/tls", `{metadata: {annotations: {evenkeel.dev/paused: "true"}}}`)
	w.wait(aYear - aDay)
	w.noted(w.does().Result, "is paused")
	w.accepts(webhookRef, 1, w.leaf())
}

func TestLongSecretNamesStayValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 252)
	w := newWorld(t, strings.ReplaceAll(with(operator, "secretName: tls", "secretName: "+long+"x"), "cert: tls", "cert: "+long+"x")+
		with(with(service, "name: hook", "name: second"), "cert: tls", "cert: "+long+"y"))
	w.does("certificate issued", "certificate issued")
	w.wait(aYear - aDay)
	w.does("certificate renewed", "certificate renewed")
	w.rolled(1)
}

func TestOptionsCheck(t *testing.T) {
	bad := []Options{{Validity: time.Second}, {CAValidity: -time.Hour}, {Overlap: -time.Second}}
	if i := slices.IndexFunc(bad, func(o Options) bool { return o.Check() == nil }); i >= 0 {
		t.Errorf("%+v was accepted", bad[i])
	}
}
