package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const (
	certsService = `---
apiVersion: v1
kind: Service
metadata:
  name: hook
  namespace: $NS
  annotations: {evenkeel.dev/serving-cert: hook-tls}
spec:
  ports: [{port: 8443}]
`
	certsWebhook = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: hook.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig:
    service: {name: hook, namespace: $NS, port: 8443}
  objectSelector:
    matchLabels: {example.com/ask: $NS}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
`
	certsWebhookRef = "ValidatingWebhookConfiguration/$NS"
	certsAnswer     = "the test's webhook was asked"
)

func certsOperator() files {
	deployment := strings.Replace(deploymentYAML("hook", "hook:1"), "name: hook\n", "name: hook\n  namespace: $NS\n", 1)
	return files{
		"service.yaml": certsService, "webhook.yaml": certsWebhook,
		"deployment.yaml": deployment + "      volumes: [{name: tls, secret: {secretName: hook-tls}}]\n",
	}
}

func certsLeaf(e *env) string { return e.Field("Secret/hook-tls", `.data.tls\.crt`) }
func certsCABundle(e *env) string {
	return e.Field(certsWebhookRef, ".webhooks[0].clientConfig.caBundle")
}

func certsTrusted(e *env) int {
	text, _ := base64.StdEncoding.DecodeString(certsCABundle(e))
	return strings.Count(string(text), "BEGIN CERTIFICATE")
}

func certsWant(e *env, cas, replicaSets int) {
	e.T.Helper()
	if gotCAs, gotSets := certsTrusted(e), e.ReplicaSets("hook"); gotCAs != cas || gotSets != replicaSets {
		e.T.Fatalf("%d trusted CAs and %d ReplicaSets, want %d and %d", gotCAs, gotSets, cas, replicaSets)
	}
}

// certsShortenWait leaves only so much of the minute before the switch.
func certsShortenWait(e *env, left time.Duration) {
	e.T.Helper()
	const record = "Secret/hook-tls-evenkeel-ca"
	e.Eventually("the minute has begun", func() bool { return e.Field(record, `.metadata.annotations.evenkeel\.dev/trusted-at`) != "" })
	e.Patch("test", record, fmt.Sprintf(`{metadata: {annotations: {evenkeel.dev/trusted-at: %q}}}`,
		time.Now().Add(left-time.Minute).Format(time.RFC3339Nano)))
}

// certsDeny refuses everything, so that an answer proves a call.
func certsDeny(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: certsAnswer}}
	_ = json.NewEncoder(w).Encode(review)
}

// certsCaller returns a function that has the API server call the webhook once.
func certsCaller(e *env, label string) func() error {
	probe := e.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {name: probe, labels: {example.com/ask: ` + label + `}}}`)[0]
	client := e.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(e.Namespace)
	return func() error {
		_, err := client.Create(e.T.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		switch {
		case err == nil:
			return errors.New("the webhook was not called")
		case strings.Contains(err.Error(), certsAnswer):
			return nil
		}
		return err
	}
}

// certsPods is the webhook's pods: each keeps the certificate that it started
// with for as long as it exists, and they take the calls in turn.
type certsPods struct {
	e      *env
	loaded map[string]*tls.Certificate
	mu     sync.Mutex
	turn   int
	served map[string]bool
}

func (p *certsPods) certificate() (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pods, err := p.e.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"}).
		Namespace(p.e.Namespace).List(p.e.T.Context(), metav1.ListOptions{})
	if err != nil || len(pods.Items) == 0 {
		return nil, errors.Join(errors.New("no pod"), err)
	}
	for _, pod := range pods.Items {
		if p.loaded[pod.GetName()] == nil {
			if p.loaded[pod.GetName()], err = p.e.CP.SecretCertificate(p.e.Namespace, "hook-tls")(); err != nil {
				return nil, err
			}
		}
	}
	p.turn++
	cert := p.loaded[pods.Items[p.turn%len(pods.Items)].GetName()]
	p.served[cert.Leaf.SerialNumber.String()] = true
	return cert, nil
}

// certsTraffic serves the webhook and has it called without pause; a failed
// call fails the test. flow waits for some more calls, and returns how many
// distinct certificates have been served.
func certsTraffic(e *env) (flow func() int) {
	pods := &certsPods{e: e, loaded: map[string]*tls.Certificate{}, served: map[string]bool{}}
	e.CP.Serve(e.T, e.Namespace, "hook", pods.certificate, http.HandlerFunc(certsDeny))
	call := certsCaller(e, "$NS")
	e.Eventually("the webhook answers", func() bool { return call() == nil })
	var calls atomic.Int64
	var caller sync.WaitGroup
	caller.Go(func() {
		tick := time.NewTicker(25 * time.Millisecond)
		defer tick.Stop()
		for range tick.C {
			err := call()
			if e.T.Context().Err() != nil {
				return
			}
			if n := calls.Add(1); err != nil {
				e.T.Errorf("call %d failed: %v", n, err)
			}
		}
	})
	e.T.Cleanup(func() {
		caller.Wait()
		e.T.Logf("the API server made %d calls", calls.Load())
	})
	return func() int {
		enough := calls.Load() + 6
		e.Eventually("more calls are made", func() bool { return calls.Load() >= enough })
		pods.mu.Lock()
		defer pods.mu.Unlock()
		return len(pods.served)
	}
}

func TestCertsNoCallFailsThroughRenewalAndRotation(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Diff().Exit(1).Says("gets a certificate")
	e.Sync("--cert-validity=1h").Exit(0).Says("certificate issued")
	flow := certsTraffic(e)
	certsWant(e, 1, 1)
	firstCA := certsCABundle(e)

	// Less than a third of the default year remains.
	e.Diff().Exit(1).Says("gets a new certificate", "Deployment/hook").Omits("ValidatingWebhookConfiguration")
	e.Sync().Exit(0).Says("certificate renewed").Wrote(2)
	flow()
	certsWant(e, 1, 2)
	e.WantField(certsWebhookRef, ".webhooks[0].clientConfig.caBundle", firstCA)

	leaf := certsLeaf(e)
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	e.Sync().Exit(0).Says("CA rotation begun", "both CAs trusted")
	e.Sync().Exit(0).Wrote(0)
	e.Evenkeel("certs", "list", "-n", "$NS").Exit(0).Says("hook-tls", "trusting")
	e.Evenkeel("status").Exit(0).Says("hook-tls", "trusting")
	flow()
	certsWant(e, 2, 2)
	e.WantField("Secret/hook-tls", `.data.tls\.crt`, leaf)

	// The new pod is slow to start, so the old one serves long past the overlap.
	e.Eventually("one pod is left", func() bool { return len(e.List("Pod")) == 1 })
	old := e.List("Pod")[0].GetName()
	e.Kubelet.SetWhere(e.Namespace, func(pod *corev1.Pod) bool { return pod.Name != old }, kubelet.Unready)
	certsShortenWait(e, 0)
	e.Sync("--wait=false", "--ca-overlap=1ms").Exit(0).Says("switched to the new CA")
	e.Eventually("both pods take calls", func() bool { return flow() == 3 })
	e.Sync("--wait=false", "--ca-overlap=1ms").Exit(0).Says("keeps the old CA", "Deployment/hook").Wrote(0)
	flow()
	certsWant(e, 2, 3)

	e.Pods(kubelet.Ready)
	e.Sync().Exit(0).Wrote(0)
	e.AwaitGone("Pod/" + old)
	e.Sync("--ca-overlap=1ms").Exit(0).Says("old CA dropped")
	flow()
	certsWant(e, 1, 3)
	if certsCABundle(e) == firstCA {
		t.Error("the CA is the old one")
	}
	e.Diff().Exit(0)
}

func TestCertsSurviveFiftySyncsWithAFlappingPod(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	ca, leaf, since := certsCABundle(e), certsLeaf(e), e.Mark()
	for i := range 50 {
		e.Pods([]kubelet.Policy{kubelet.Unready, kubelet.Ready, kubelet.CrashLoop}[i%3])
		if i%10 == 0 {
			// A restart that has lost its cache and its inventory.
			e.Home, e.State = t.TempDir(), fmt.Sprintf("%s-state%d", e.Namespace, i)
		}
		e.Sync("--wait=false").Exit(0)
	}
	certsWant(e, 1, 1)
	writes := e.Writes(since).For("secrets").Where(func(r controlplane.Request) bool { return r.Namespace == e.Namespace })
	if certsCABundle(e) != ca || certsLeaf(e) != leaf || len(writes) != 0 {
		t.Errorf("the CA or the leaf changed:%v", writes)
	}
}

func TestCertsKeysAreNeverPrintedNorDeleted(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	commands := []*command{e.Sync("--cert-validity=1h").Exit(0)}
	keys := []string{"PRIVATE KEY", e.Field("Secret/hook-tls", `.data.tls\.key`)[40:90], e.Field("Secret/hook-tls-evenkeel-ca", `.data.ca\.key`)[40:90]}
	commands = append(commands,
		e.Diff().Exit(1), e.Diff("-o", "json").Exit(1), e.Evenkeel(e.Args("render")...).Exit(0).Omits("caBundle"),
		e.Evenkeel("certs", "list", "-o", "json").Exit(0), e.Evenkeel("status", "-o", "json").Says("hook-tls"))

	e.Patch("test", "Secret/hook-tls-evenkeel-ca", `{data: {ca.crt: Z2FyYmFnZQ==}}`)
	e.Repo.Commit(files{"other.yaml": configMapYAML("other", "1")})
	commands = append(commands, e.Sync().Exit(2).Says("the CA is damaged", "hint:"))
	e.Get("ConfigMap/other")
	for _, c := range commands {
		c.Omits(keys...)
	}
	e.Evenkeel("delete", "app").Exit(0)
	e.Get("Secret/hook-tls")
	e.Get("Secret/hook-tls-evenkeel-ca")
}

func TestCertsSecretThatLeavesGitIsAdopted(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	// The same bundle, as it would be with a certificate made by hand.
	ca, leaf, key := certsCABundle(e), certsLeaf(e), e.Field("Secret/hook-tls", `.data.tls\.key`)
	e.Delete("Secret/hook-tls")
	e.Delete("Secret/hook-tls-evenkeel-ca")
	e.Repo.Commit(files{
		"service.yaml": strings.Replace(certsService, "evenkeel.dev/serving-cert", "was", 1),
		"webhook.yaml": strings.Replace(certsWebhook, "clientConfig:\n", "clientConfig:\n    caBundle: "+ca+"\n", 1),
		"secret.yaml":  `{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: hook-tls}, data: {tls.crt: ` + leaf + `, tls.key: ` + key + `}}`,
	})
	e.Sync().Exit(0)
	uid := string(e.Get("Secret/hook-tls").GetUID())

	e.Repo.Write(certsOperator())
	e.Repo.Remove("secret.yaml")
	e.Diff().Exit(1).Says("keeps its certificate", "is not pruned")
	e.Sync().Exit(0).Says("certificate adopted")
	e.Sync().Exit(0).Wrote(0)
	e.WantField("Secret/hook-tls", ".metadata.uid", uid)
	e.WantField("Secret/hook-tls", `.data.tls\.crt`, leaf)
	certsWant(e, 1, 1)
}

func TestCertsRunRenewsAndRotatesByItself(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	flow := certsTraffic(e)
	first := certsCABundle(e)
	// Neither git nor the periodic pass is there to wake it.
	run := e.Run("--interval=1h", "--ca-overlap=2s")
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	certsShortenWait(e, 2*time.Second)
	run.AwaitOutput("old CA dropped")
	e.Eventually("only the new CA is trusted", func() bool { return certsTrusted(e) == 1 && certsCABundle(e) != first })
	flow()
	certsWant(e, 1, 2)
	run.Stop().Exit(0)

	// A third of this validity is a few seconds short of what the leaf has left.
	var listed struct{ Certificates []struct{ Expires time.Time } }
	e.Evenkeel("certs", "list", "-n", "$NS", "-o", "json").Exit(0).JSON(&listed)
	validity := 3 * (time.Until(listed.Certificates[0].Expires) - 3*time.Second)
	e.Run("--interval=1h", "--cert-validity="+validity.String()).AwaitOutput("certificate renewed")
	e.Eventually("the workload rolls", func() bool { return e.ReplicaSets("hook") == 3 })
	flow()
}

func TestCertsKubebuilderInstallsWithoutCertManager(t *testing.T) {
	project := corpus(t, "kubebuilder-project-v4")
	e := newPrivateEnv(t, controlplane.Options{})
	e.Client = e.In("project-v4-system")
	args := []string{project, "--path", "config/default", "--name", "crew"}
	e.Evenkeel(append([]string{"diff"}, args...)...).Exit(1).Says("gets a certificate")
	e.Evenkeel(append([]string{"sync"}, args...)...).Exit(0).Says("stands in for it")
	e.Evenkeel(append([]string{"sync"}, args...)...).Exit(0).Wrote(0)
	e.Evenkeel(append([]string{"sync", "--verify"}, args...)...).Exit(0).Wrote(0)
	e.Evenkeel(append([]string{"diff"}, args...)...).Exit(0)
	ca := e.Field("Secret/webhook-server-cert", `.data.ca\.crt`)
	e.WantField("ValidatingWebhookConfiguration/project-v4-validating-webhook-configuration", ".webhooks[0].clientConfig.caBundle", ca)
	e.WantField("MutatingWebhookConfiguration/project-v4-mutating-webhook-configuration", ".webhooks[0].clientConfig.caBundle", ca)
	e.WantField("crd/firstmates.crew.testproject.org", ".spec.conversion.webhook.clientConfig.caBundle", ca)
	if n := e.ReplicaSets("project-v4-controller-manager"); n != 1 || ca == "" {
		t.Errorf("%d ReplicaSets, and the CA is %q", n, ca)
	}
}

func TestCertsChartWithACAIssuerInstallsAndRests(t *testing.T) {
	chart := corpus(t, "ingress-nginx/chart")
	e := newPrivateEnv(t, controlplane.Options{})
	args := []string{"sync", chart, "--name", "edge", "-n", "$NS",
		"--set", "controller.admissionWebhooks.certManager.enabled=true", "--set", "controller.service.type=ClusterIP"}
	e.Evenkeel(args...).Exit(0).Says("CA issued", "certificate issued")
	e.Evenkeel(args...).Exit(0).Wrote(0)
	e.WantField("ValidatingWebhookConfiguration/edge-ingress-nginx-admission", ".webhooks[0].clientConfig.caBundle",
		e.Field("Secret/edge-ingress-nginx-root-cert", `.data.tls\.crt`))
}

func TestCertsDiffNamesWhatEachStepWrites(t *testing.T) {
	for name, flags := range map[string][]string{"applying": nil, "assisting": {"--assist"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			d := diffEnvOn(e)
			e.Repo.Commit(certsOperator())
			if flags != nil {
				e.Flux().Exit(0)
			}
			d.agrees(flags...)
			e.Eventually("the pod runs", func() bool { return len(e.List("Pod")) == 1 })
			old := e.List("Pod")[0].GetName()
			e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
			d.agrees(flags...)
			certsShortenWait(e, 0)
			d.agrees(flags...)
			e.AwaitGone("Pod/" + old)
			e.AwaitField("Deployment/hook", ".status.replicas", "1")
			d.agrees(append(flags, "--ca-overlap=1ms")...)
			certsWant(e, 1, 2)
		})
	}
}

func TestCertsDiffThatMayNotReadSecretsInventsNothing(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync("--cert-validity=1h").Exit(0)
	e.Sync().Exit(0).Says("certificate renewed")
	e.Apply("admin", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS}
rules:
- {apiGroups: [apps, admissionregistration.k8s.io, apiextensions.k8s.io, autoscaling], resources: ["*"], verbs: [get, list]}
- {apiGroups: [""], resources: [configmaps, namespaces, services], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS}
roleRef: {kind: ClusterRole, name: $NS}
subjects: [{kind: User, name: $NS-reviewer}]`)
	e.User = e.CP.User(t, e.Namespace+"-reviewer")
	diffEnv{env: e}.awaitRights(e.User)
	e.Diff().Exit(0).Says("Secret/hook-tls may not be read, so its certificate was not compared")
}

func TestCertsExample(t *testing.T) {
	e := newEnv(t)
	example, err := filepath.Abs(filepath.Join(checkout, "examples", "webhook"))
	if err != nil {
		t.Fatal(err)
	}
	e.Client = e.In("webhook-example")
	e.Evenkeel("sync", example, "--name", "webhook-example").Exit(0)
	e.Evenkeel("certs", "list").Exit(0).Says("greeter-tls")
	e.CP.Serve(t, e.Namespace, "greeter", e.CP.SecretCertificate(e.Namespace, "greeter-tls"), http.HandlerFunc(certsDeny))
	call := certsCaller(e, "greeter")
	e.Eventually("the webhook answers", func() bool { return call() == nil })
	e.Evenkeel("certs", "rotate", "webhook-example/greeter-tls").Exit(0)
	e.Evenkeel("sync", example, "--name", "webhook-example").Exit(0).Says("CA rotation begun")
	e.Evenkeel("delete", "webhook-example").Exit(0)
}

func TestCertsCommandsExplainMistakes(t *testing.T) {
	e := newEnv(t)
	e.Evenkeel("certs", "rotate", "hook-tls").Exit(2).Says("NAMESPACE/SECRET")
	e.Evenkeel("certs", "rotate", "$NS/absent").Exit(2).Says("not a serving Secret", "certs list")
	e.Evenkeel("certs", "lsit").Exit(2).Says("unknown command")
	e.Evenkeel("certs", "list", "-n", "$NS", "-o", "json").Exit(0).Says(`"certificates": []`)
	e.Repo.Commit(certsOperator())
	e.Sync("--cert-validity=1s").Exit(2).Says("--cert-validity").Wrote(0)
}
