package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func (w *world) resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: w.group, Version: version, Resource: "widgets"}
}

func writesWidget(r *http.Request) bool {
	return proxy.IsWrite(r) && strings.Contains(r.URL.Path, "/widgets/")
}

// Each run dies after its first write, so the migration is killed at every step.
func TestKilledAfterEveryWrite(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*world) (incoming, spec string){
		"unserved, with an allowed loss": func(w *world) (string, string) {
			w.Allowed = everything
			w.install(widgets.CRD("v1alpha1- size colour", "v1beta1* size"))
			return colourless, "size: s#"
		},
		"through the incoming webhook": func(w *world) (string, string) {
			hook, _ := w.converter(widgets.Converter{"v1alpha1": "colour", "v1": "color"})
			return widgets.CRD("v1* size color") + hook, american
		},
		"with a move": func(w *world) (string, string) {
			w.move("spec.colour", "spec.color")
			return widgets.CRD("v1* size color"), american
		},
		"dropping the webhook": func(w *world) (string, string) {
			hook, _ := w.converter(widgets.Converter{"v1alpha1": "colour", "v1": "color"})
			w.install(widgets.CRD("v1alpha1* size colour", "v1 size color") + hook)
			return widgets.CRD("v1* size color"), american
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.install(onlyAlpha)
			w.create("v1alpha1", 0, 2, british)
			incoming, spec := setUp(w)
			kills := 0
			kube.Eventually(t, "a run has nothing left to do", func() bool {
				ctx, kill := context.WithCancel(t.Context())
				defer kill()
				before := w.snapshot()
				var one sync.Mutex
				w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
					one.Lock()
					defer one.Unlock()
					resp, err := next.RoundTrip(r)
					if proxy.IsWrite(r) && w.snapshot() != before {
						kill()
					}
					return resp, err
				})
				err := w.once(ctx, incoming)
				if ctx.Err() != nil {
					kills++
				} else if !problem.Waiting(err) {
					w.must(err)
				}
				return ctx.Err() == nil && err == nil
			})
			if kills < 8 {
				t.Errorf("killed only %d times", kills)
			}
			w.connect(w.user.Config)
			if w.Moves != nil {
				w.wantOwners("w1", "spec.color", "owner")
			}
			w.wantDone(incoming, "v1", 2, spec)
			if colours, err := w.saved(); len(w.Allowed)+len(w.Moves) > 0 && fmt.Sprint(colours, err) != "[c0 c1] <nil>" {
				t.Errorf("saved %v, %v", colours, err)
			}
		})
	}
}

// snapshot identifies all that etcd holds of the CRD, its objects and our state.
func (w *world) snapshot() string {
	var all []any
	for _, prefix := range []string{
		"apiextensions.k8s.io/customresourcedefinitions/" + w.name(), w.group,
		"configmaps/" + w.Cluster.StateNamespace, "secrets/" + w.Cluster.StateNamespace,
	} {
		all = append(all, w.cp.EtcdValues(w.t, "/registry/"+prefix))
	}
	return digest(fmt.Append(nil, all))
}

func TestTwoProcessesAtOnce(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 20, british)
	var both errgroup.Group
	for range 2 {
		both.Go(func() error { return w.sync(onlyV1) })
	}
	w.must(both.Wait())
	w.wantDone(onlyV1, "v1", 20, british)
}

func TestConcurrentWriters(t *testing.T) {
	w := newWorld(t)
	w.install(storesAlpha)
	w.create("v1alpha1", 0, 12, british)
	client := w.Dynamic.Resource(w.resource("v1alpha1")).Namespace(w.Namespace)
	// An old operator writes at the old version for as long as that is served.
	var last atomic.Int32
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := int32(1); t.Context().Err() == nil; n++ {
			patch := fmt.Appendf(nil, `{"status": {"seen": "%d"}}`, n)
			if _, err := client.Patch(t.Context(), "w1", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "operator"}, "status"); err != nil {
				return
			}
			last.Store(n)
			_ = parallel.Sleep(t.Context(), drainTime)
		}
	})
	// Others change, delete and create objects between the list and the rewrite.
	var once sync.Once
	w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if writesWidget(r) {
			once.Do(func() {
				w.Patch("editor", "widgets.v1alpha1.$GROUP/w2", "{metadata: {labels: {edited: here}}}")
				w.Delete("widgets.v1alpha1.$GROUP/w11")
				w.create("v1alpha1", 12, 13, british)
			})
		}
		return next.RoundTrip(r)
	})
	w.must(w.sync(onlyV1))
	writer.Wait()
	w.wantDone(onlyV1, "v1", 11, british)
	w.wantStored("v1", 12, 13, british)
	stored := w.stored()
	if seen := object.StringAt(stored["w1"], "status", "seen"); seen != fmt.Sprint(last.Load()) || stored["w11"] != nil {
		t.Errorf("status is %s after write %d; the deleted object is %v", seen, last.Load(), stored["w11"])
	}
	w.WantField("widgets.v1.$GROUP/w2", ".metadata.labels.edited", "here")
}

func TestPagesExpiredTokensAndFaults(t *testing.T) {
	w := newWorld(t)
	hook, _ := w.converter(widgets.Converter{"v1alpha1": "colour", "v1": "color"})
	w.install(widgets.CRD("v1alpha1* size colour", "v1 size color") + hook)
	w.create("v1alpha1", 0, 7, british)
	w.CreateNamespace("$NS-other")
	w.Client.Apply("owner", strings.Replace(widgets.Object("v1alpha1", "w7", "size: s7, colour: c7"), "$NS", "$NS-other", 1))
	w.user = proxy.NewHTTP(t, w.user, proxy.Random(1, 0.03, proxy.InternalError, proxy.LostRequest, proxy.LostResponse, proxy.LateError)).Identity
	var continued atomic.Int32
	w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		query := r.URL.Query()
		if query.Has("limit") {
			query.Set("limit", "3")
			r.URL.RawQuery = query.Encode()
		}
		// Compacting the shared etcd would disturb the other tests.
		if token := query.Get("continue"); token != "" && continued.Add(1)%3 == 0 {
			body := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "metadata": {"continue": %q}}`, token)
			return &http.Response{StatusCode: http.StatusGone, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
		}
		return next.RoundTrip(r)
	})
	incoming := widgets.CRD("v1* size color")
	w.must(w.sync(incoming))
	if continued.Load() < 3 {
		t.Errorf("only %d pages followed a first", continued.Load())
	}
	w.connect(w.cp.Config)
	w.wantDone(incoming, "v1", 8, american)
}

// admit registers an admission webhook for updates of Widgets, and waits for it.
func (w *world) admit(kind string, response func(dryRun bool) object.Map) {
	var calls atomic.Int32
	clientConfig, _ := w.serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var review object.Map
		_ = json.NewDecoder(r.Body).Decode(&review)
		answer := response(object.At(review, "request", "dryRun") == true)
		answer["uid"] = object.At(review, "request", "uid")
		review["response"] = answer
		calls.Add(1)
		rw.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(rw).Encode(review)
	}))
	w.Client.Apply("test", `
apiVersion: admissionregistration.k8s.io/v1
kind: `+kind+`
metadata: {name: $NS}
webhooks:
- name: guard.$GROUP
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [$GROUP], apiVersions: ["*"], resources: [widgets], operations: [UPDATE]}]
  clientConfig: `+clientConfig)
	kube.Eventually(w.t, "the webhook is called", func() bool {
		_, _ = w.Dynamic.Resource(w.resource("v1alpha1")).Namespace(w.Namespace).Patch(context.Background(), "w0",
			types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return calls.Load() > 0
	})
}

func TestAdmissionRefuses(t *testing.T) {
	w := newWorld(t)
	w.install(storesAlpha)
	w.create("v1", 0, 2, british)
	w.create("v1alpha1", 2, 3, british)
	var allowsDryRuns atomic.Bool
	w.admit("ValidatingWebhookConfiguration", func(dryRun bool) object.Map { return object.Map{"allowed": dryRun && allowsDryRuns.Load()} })

	// Status is enough for the first two. The third needs its managedFields changed.
	mark := w.cp.Mark()
	w.wantText(w.plan(onlyV1).Task.Refusal, `cannot rewrite $NS/w2: admission webhook "guard.$GROUP" denied`, "no version was dropped")
	w.wantNoWrites(mark)

	allowsDryRuns.Store(true)
	w.wantText(w.sync(onlyV1), `cannot rewrite $NS/w2: admission webhook "guard.$GROUP" denied`, "no version was dropped")
	w.wantStored("v1", 0, 2, british)
	w.wantStored("v1alpha1", 2, 3, british)
	w.WantField(theCRD, ".status.storedVersions", `["v1alpha1","v1"]`)

	w.Delete("ValidatingWebhookConfiguration/$NS")
	kube.Eventually(t, "the migration passes", func() bool { return w.sync(onlyV1) == nil })
	w.wantDone(onlyV1, "v1", 3, british)
}

func TestAdmissionChangesEveryWrite(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 2, british)
	var stamp atomic.Int32
	w.admit("MutatingWebhookConfiguration", func(bool) object.Map {
		patch := fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/annotations", "value": {"stamp": "%d"}}]`, stamp.Add(1))
		return object.Map{"allowed": true, "patchType": "JSONPatch", "patch": patch}
	})
	w.must(w.sync(onlyV1))
	w.wantDone(onlyV1, "v1", 2, british)
}
