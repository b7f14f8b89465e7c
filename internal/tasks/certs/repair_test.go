package certs

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

const secondWebhook = `
- name: other.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: hook, namespace: $NS}}`

// sets returns what the only task of the next plan declares.
func (w *world) sets() task.Field {
	w.t.Helper()
	tasks := w.plan().Tasks
	if len(tasks) != 1 || tasks[0].Sets == nil {
		w.t.Fatalf("want one task that declares its field: %+v", tasks)
	}
	return *tasks[0].Sets
}

func (w *world) wantSets(want task.Field) {
	w.t.Helper()
	if got := w.sets(); got != want || got.Value == "" {
		w.t.Fatalf("the task sets %+v, want %+v", got, want)
	}
}

// advances runs the plan's first task, and checks that no task counts as a repair.
func (w *world) advances(done string) {
	w.t.Helper()
	tasks := w.plan().Tasks
	for _, t := range tasks {
		if t.Sets != nil {
			w.t.Fatalf("%q sets %+v", t.Summary, *t.Sets)
		}
	}
	if len(tasks) == 0 || tasks[0].Done != done {
		w.t.Fatalf("want %q first: %+v", done, tasks)
	}
	w.check(run(w.t.Context(), tasks[0]))
}

func TestCABundleRepairsAreOneFight(t *testing.T) {
	git := operator + secondWebhook
	w := newWorld(t, git)
	w.assists = true
	w.Apply(neighbour, git)
	w.advances("certificate issued")
	want := task.Field{Path: "webhooks[*].clientConfig.caBundle", Value: w.sets().Value}
	w.wantSets(want)
	w.does("CA injected")

	overwrite := func(manager string, webhook int) {
		ca, _ := w.foreignPair(aYear)
		w.Patch(manager, webhookRef, fmt.Sprintf(`[{op: add, path: /webhooks/%d/clientConfig/caBundle, value: %s}]`, webhook, encode(ca.Chain.PEM())))
	}
	for webhook, rival := range []string{"injector", "operator"} {
		overwrite(rival, webhook)
		w.wantSets(task.Field{Path: want.Path, Value: want.Value, Rival: rival, Contestable: true})
		w.does("CA injected")
	}
	overwrite("evenkeel", 0)
	w.Patch("operator", webhookRef, `[{op: remove, path: /webhooks/1/clientConfig/caBundle}]`)
	w.wantSets(want)
	w.does("CA injected")

	w.rotate()
	w.advances("CA rotation begun")
	w.advances("CA injected")
	w.advances("both CAs trusted")
	overwrite("injector", 0)
	tasks := w.plan().Tasks
	if sets := tasks[len(tasks)-1].Sets; sets == nil || sets.Value == want.Value {
		t.Errorf("new CAs should start a new fight: %+v", sets)
	}
}

func TestRestartRepairsAreOneFight(t *testing.T) {
	w := newWorld(t, service)
	w.does("certificate issued")
	w.Apply("kubectl", deployment)
	w.startPod("hook-1", "hook")
	w.wait(aYear - aDay)
	w.advances("certificate renewed")
	want := task.Field{Path: `spec.template.metadata.annotations["certs.evenkeel.dev/*"]`, Value: w.sets().Value, Contestable: true}
	w.wantSets(want)
	w.does("restarted for its new certificate")

	w.Patch("operator", "Deployment/hook", `{spec: {template: {metadata: {annotations: {certs.evenkeel.dev/tls: other, at: noon}}}}}`)
	want.Rival = "operator"
	w.wantSets(want)
}

func TestSecretRepairsAreOneFight(t *testing.T) {
	w := newWorld(t, service)
	w.advances("certificate issued")
	w.setKey("tls", caCertKey, []byte("another"))
	value := w.sets().Value
	w.wantSets(task.Field{Value: value, Rival: "kubectl-edit"})
	w.does("records updated")
	w.Patch("olm", "Secret/tls", `{metadata: {labels: {olm.managed: "true"}, annotations: {at: noon}}}`)
	w.wantSets(task.Field{Value: value, Rival: "olm"})
}

func TestRootRepairsAreOneFight(t *testing.T) {
	w := newWorld(t, kubebuilder+caIssuer+rootCertificate)
	w.does("CA issued", "certificate issued")
	w.Patch("olm", "Secret/root", `{metadata: {labels: {olm.managed: "true"}}}`)
	value := w.sets().Value
	w.does("CA adopted")
	w.Patch("operator", "Secret/root", `{metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: "1"}]}}`)
	w.wantSets(task.Field{Value: value, Rival: "operator"})
}

// The creator of a Secret still owns its data map once every key is ours.
func TestTheSecretsCreatorIsNoRival(t *testing.T) {
	w := newWorld(t, service)
	w.in.Options.Validity = 10 * time.Minute
	w.createSecret(metav1.ObjectMeta{Name: "tls"}, map[string][]byte{"tls.crt": nil, "tls.key": nil})
	w.does("certificate issued")
	w.wait(8 * time.Minute)
	w.does("certificate renewed")
	if counted := w.secret("tls" + caSuffix).Annotations[replacedAnnotation]; counted != "" {
		t.Errorf("replacements were counted at %s", counted)
	}
}
