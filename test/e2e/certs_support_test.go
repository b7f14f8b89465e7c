package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	certsAnswer = "the test's webhook was asked"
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
	return e.Field(webhookRef, ".webhooks[0].clientConfig.caBundle")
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
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: certsAnswer}}
	review.Request = nil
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
			p.loaded[pod.GetName()], err = p.e.CP.SecretCertificate(p.e.Namespace, "hook-tls")()
			if err != nil {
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
			n := calls.Add(1)
			if err != nil {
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
