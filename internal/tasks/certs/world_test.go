package certs

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// Without controllers, a test decides by itself when a workload has rolled.
func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

const (
	aDay  = 24 * time.Hour
	aYear = 365 * aDay

	plainService = `
---
{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: $NS}, spec: {ports: [{port: 8443}]}}`
	service = `
---
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: $NS, annotations: {evenkeel.dev/serving-cert: tls}}
spec: {ports: [{port: 8443}]}`
	deployment = `
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook, namespace: $NS}
spec:
  selector: {matchLabels: {app: hook}}
  template:
    metadata: {labels: {app: hook}}
    spec:
      containers: [{name: main, image: hook}]
      volumes: [{name: tls, secret: {secretName: tls}}]`
	webhook = `
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: hook, namespace: $NS}}`
	operator = service + deployment + webhook

	webhookRef = "ValidatingWebhookConfiguration/$NS"
)

// with returns a fixture in which old is replaced.
func with(fixture, old, replacement string) string {
	if !strings.Contains(fixture, old) {
		panic("no " + old + " in the fixture")
	}
	return strings.Replace(fixture, old, replacement, 1)
}

// world is a namespace, a bundle and a clock, with the least of a planner that
// can carry out a Result.
type world struct {
	*kube.Client
	t  *testing.T
	cp *controlplane.ControlPlane
	in Input
	// assists says that a neighbour applies the objects.
	assists bool
}

var worlds atomic.Int32

func newWorld(t *testing.T, git string) *world {
	t.Helper()
	t.Parallel()
	cp := controlplane.Shared(t)
	namespace := fmt.Sprintf("certs-%d", worlds.Add(1))
	w := &world{Client: kube.New(t, cp.Config, namespace), t: t, cp: cp}
	w.Vars = strings.NewReplacer("$NS", namespace)
	w.CreateNamespace(namespace)
	w.in = Input{Bundle: "app", Writing: true, Now: time.Now()}
	w.as(cp.Admin(t, namespace))
	w.commit(git)
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) as(user *controlplane.Identity) {
	w.t.Helper()
	c, err := cluster.Connect(user.Config, "")
	w.check(err)
	w.in.Cluster = c
	w.in.Reader = c
}

func (w *world) commit(git string) {
	w.t.Helper()
	w.in.Objects = nil
	for _, u := range w.Parse(git) {
		w.in.Objects = append(w.in.Objects, bundle.Object{Unstructured: u})
	}
}

func (w *world) wait(d time.Duration) { w.in.Now = w.in.Now.Add(d) }

func (w *world) plan() Result {
	w.t.Helper()
	plan := Plan
	if w.assists {
		plan = Assist
	}
	result, err := plan(w.t.Context(), w.in)
	w.check(err)
	return result
}

func run(ctx context.Context, t task.Task) error {
	_, err := t.Run(ctx, func(string) {})
	return err
}

// outcomeOfSync is the last plan of a sync, with what its tasks did and refused.
type outcomeOfSync struct {
	Result
	done    []string
	refused error
}

// sync makes passes until no task is left to run.
func (w *world) sync() (out outcomeOfSync) {
	w.t.Helper()
	for range 8 {
		out.Result = w.plan()
		out.refused = nil
		w.applyUnheld(out.Result)
		finished := true
		for _, t := range out.Tasks {
			if t.Refusal != nil {
				out.refused = errors.Join(out.refused, t.Refusal)
				continue
			}
			finished = false
			if err := run(w.t.Context(), t); !problem.Waiting(err) {
				w.check(err)
				out.done = append(out.done, t.Done)
			}
		}
		if finished {
			return out
		}
	}
	w.t.Fatalf("the sync does not end: it did %q and still plans %+v", out.done, out.Tasks)
	return out
}

func (w *world) applyUnheld(result Result) {
	w.t.Helper()
	for _, o := range result.Objects {
		if w.assists || slices.ContainsFunc(result.Tasks, func(t task.Task) bool { return slices.Contains(t.Holds, o.ID()) }) {
			continue
		}
		text, err := o.MarshalJSON()
		w.check(err)
		w.Apply(object.Manager(w.in.Bundle), string(text))
	}
}

// does syncs, and checks all that the tasks did.
func (w *world) does(want ...string) outcomeOfSync {
	w.t.Helper()
	out := w.sync()
	w.check(out.refused)
	if !slices.Equal(out.done, want) {
		w.t.Fatalf("the sync did %q, want %q; notes: %q", out.done, want, out.Notes)
	}
	return out
}

// refuses syncs, and checks the refusal's words.
func (w *world) refuses(want string) outcomeOfSync {
	w.t.Helper()
	out := w.sync()
	if out.refused == nil || !strings.Contains(out.refused.Error(), w.Expand(want)) {
		w.t.Fatalf("the sync refused %v, want %q", out.refused, want)
	}
	return out
}

func (w *world) noted(result Result, want string) {
	w.t.Helper()
	if !strings.Contains(strings.Join(result.Notes, "\n"), w.Expand(want)) {
		w.t.Fatalf("the notes are %q, want %q", result.Notes, want)
	}
}

func (w *world) secret(name string) *corev1.Secret {
	w.t.Helper()
	s, err := toSecret(w.Get("Secret/" + name))
	w.check(err)
	return s
}

func (w *world) setKey(secret, key string, value []byte) {
	w.t.Helper()
	w.Patch("kubectl-edit", "Secret/"+secret, fmt.Sprintf(`{data: {%s: %q}}`, key, encode(value)))
}

func encode(value []byte) string { return base64.StdEncoding.EncodeToString(value) }

func (w *world) leaf() *pki.Pair {
	w.t.Helper()
	s := w.secret("tls")
	pair, err := pki.ParsePair(s.Data["tls.crt"], s.Data["tls.key"])
	w.check(err)
	return pair
}

func (w *world) trusted(caller string) pki.Pool {
	w.t.Helper()
	return pki.ParsePool(endpoints(w.Get(caller))[0].caBundle())
}

// accepts checks, with the standard library's own judgement, that a caller
// trusts so many CAs and would accept each of the leaves.
func (w *world) accepts(caller string, cas int, leaves ...*pki.Pair) {
	w.t.Helper()
	opts := x509.VerifyOptions{DNSName: w.Expand("hook.$NS.svc"), CurrentTime: w.in.Now, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	trusted := w.trusted(caller)
	if len(trusted) != cas {
		w.t.Fatalf("%s trusts %d CAs, want %d", caller, len(trusted), cas)
	}
	opts.Roots.AppendCertsFromPEM(trusted.PEM())
	for _, leaf := range leaves {
		opts.Intermediates.AppendCertsFromPEM(leaf.Chain[1:].PEM())
		_, err := leaf.Cert().Verify(opts)
		w.check(err)
	}
}

// rolled checks how often the Deployment's pod template has changed.
func (w *world) rolled(times int64) {
	w.t.Helper()
	if got := w.Get("Deployment/hook").GetGeneration() - 1; got != times {
		w.t.Fatalf("the Deployment rolled %d times, want %d", got, times)
	}
}

func (w *world) finishRollout() {
	w.t.Helper()
	w.PatchStatus("controller", "Deployment/hook", fmt.Sprintf(`{status: {observedGeneration: %d,
		replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [
		{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}`,
		w.Get("Deployment/hook").GetGeneration()))
}

// startPod stands in for the controllers, and for the ServiceAccount that they would make.
func (w *world) startPod(name, app string) {
	w.t.Helper()
	w.Apply("controller", fmt.Sprintf(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}},
 spec: {containers: [{name: main, image: hook}], volumes: [{name: tls, secret: {secretName: tls}}]}}`, name, app))
}

func (w *world) rotate() {
	w.t.Helper()
	_, err := Rotate(w.t.Context(), w.in.Cluster, w.Namespace, "tls")
	w.check(err)
}

func (w *world) status(rotation Rotation, detail string) Status {
	w.t.Helper()
	list, err := ListIn(w.t.Context(), w.in.Cluster, w.Namespace)
	w.check(err)
	if len(list) != 1 || list[0].Rotation != rotation || !strings.Contains(list[0].Detail, w.Expand(detail)) {
		w.t.Fatalf("the list is %+v, want one that is %s and says %q", list, rotation, detail)
	}
	return list[0]
}

// foreignPair is a CA and a leaf for the Service, as another tool would make them.
func (w *world) foreignPair(life time.Duration) (ca, leaf *pki.Pair) {
	w.t.Helper()
	profile := pki.Profile{IsCA: true, Validity: life}
	profile.Subject.CommonName = "another tool"
	ca, err := pki.Issue(profile, nil, w.in.Now)
	w.check(err)
	leaf, err = pki.Issue(pki.Profile{DNSNames: []string{w.Expand("hook.$NS.svc")}, Validity: life}, ca, w.in.Now)
	w.check(err)
	return ca, leaf
}

func (w *world) createSecret(meta metav1.ObjectMeta, data map[string][]byte) {
	w.t.Helper()
	_, err := w.in.Cluster.Core.Secrets(w.Namespace).Create(w.t.Context(),
		&corev1.Secret{ObjectMeta: meta, Type: corev1.SecretTypeTLS, Data: data}, metav1.CreateOptions{})
	w.check(err)
}

func trusting(caller string, cas ...*x509.Certificate) string {
	return with(caller, "clientConfig: {", "clientConfig: {caBundle: "+encode(pki.Pool(cas).PEM())+", ")
}
