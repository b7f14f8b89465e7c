package migrate

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// TestMain fixes the seed of the property tests; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "6"); err != nil {
		panic(err)
	}
	drainTime = 50 * time.Millisecond
	lagTimeout = time.Second
	controlplane.MainWith(m, controlplane.Options{NoControllers: true})
}

// everything allows any loss.
var everything = []fields.Pattern{nil}

const theCRD = "CustomResourceDefinition/widgets.$GROUP"

// world is one test's namespace and Widget API. Its methods play the planner.
type world struct {
	*kube.Client
	t     testing.TB
	cp    *controlplane.ControlPlane
	user  *controlplane.Identity
	group string
	// Input is the template for each plan.
	Input
	// assists says that a neighbour applies the CRD.
	assists bool
}

var worlds atomic.Int32

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return serialWorld(t)
}

func serialWorld(t testing.TB) *world {
	t.Helper()
	cp := controlplane.Shared(t)
	name := fmt.Sprintf("w%d", worlds.Add(1))
	w := &world{Client: kube.New(t, cp.Config, name), t: t, cp: cp, user: cp.Admin(t, name), group: name + ".example.com"}
	w.Vars = strings.NewReplacer("$NS", name, "$GROUP", w.group)
	w.CreateNamespace(name)
	w.connect(w.user.Config)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) connect(cfg *rest.Config) {
	var err error
	w.Cluster, err = cluster.Connect(cfg, w.Namespace+"-state")
	w.must(err)
}

// intercept passes each of the migration's requests through around.
func (w *world) intercept(around func(*http.Request, http.RoundTripper) (*http.Response, error)) {
	cfg := rest.CopyConfig(w.user.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return around(r, next) })
	})
	w.connect(cfg)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (w *world) name() string { return "widgets." + w.group }

// install applies a CRD as its bundle would, and waits until it is in force.
func (w *world) install(text string) {
	w.t.Helper()
	w.Client.Apply("bundle", text)
	// The server holds back creations for two seconds after a CRD is established.
	kube.Eventually(w.t, "the CRD is established", func() bool {
		return w.TryPatch("test", theCRD, `[{op: test, path: /status/conditions/1/type, value: Established},
			{op: replace, path: /status/conditions/1/lastTransitionTime, value: "2020-01-01T00:00:00Z"}]`, "status") == nil
	})
	live, err := define(w.Get(theCRD))
	w.must(err)
	kube.Eventually(w.t, "the server has caught up", func() bool {
		pool, err := connect(context.Background(), w.Cluster, 1, expectation{definition: live})
		pool.close()
		return err == nil
	})
}

// create applies Widgets w0, w1... as the manager "owner". # in spec is their number.
func (w *world) create(version string, from, to int, spec string) {
	w.t.Helper()
	for i := from; i < to; i++ {
		w.Client.Apply("owner", widgets.Object(version, fmt.Sprint("w", i), strings.ReplaceAll(spec, "#", fmt.Sprint(i))))
	}
}

func (w *world) plan(incoming string) Result {
	w.t.Helper()
	r, err := w.tryPlan(context.Background(), w.Parse(incoming)[0])
	w.must(err)
	return r
}

func (w *world) tryPlan(ctx context.Context, incoming *unstructured.Unstructured) (Result, error) {
	in := w.Input
	crds := w.Cluster.Dynamic.Resource(crdResource)
	var err error
	if in.Live, err = w.Dynamic.Resource(crdResource).Get(ctx, w.name(), metav1.GetOptions{}); err != nil {
		return Result{}, err
	}
	in.Incoming = incoming
	in.Unfinished = w.unfinished()
	if w.assists {
		return Assist(ctx, in)
	}
	in.Apply = func(ctx context.Context) error {
		_, err := crds.Apply(ctx, w.name(), incoming, metav1.ApplyOptions{FieldManager: "bundle", Force: true})
		return err
	}
	return Plan(ctx, in)
}

func (w *world) unfinished() bool {
	return w.Exists("ConfigMap/" + w.Cluster.StateNamespace + "/" + RecordName(w.name()))
}

// once plans, and runs the task if there is one.
func (w *world) once(ctx context.Context, incoming string) error {
	r, err := w.tryPlan(ctx, w.Parse(incoming)[0])
	switch {
	case err != nil || r.Task == nil:
		return err
	case r.Task.Refusal != nil:
		return r.Task.Refusal
	}
	return runTask(ctx, r)
}

func runTask(ctx context.Context, r Result) error {
	_, err := r.Task.Run(ctx, func(string) {})
	return err
}

// sync repeats once while it waits.
func (w *world) sync(incoming string) (err error) {
	kube.Eventually(w.t, "the migration stops waiting", func() bool {
		err = w.once(context.Background(), incoming)
		return !problem.Waiting(err) && !cluster.Transient(err)
	})
	return err
}

// stored returns the objects as etcd holds them, by name.
func (w *world) stored() map[string]object.Map {
	all := map[string]object.Map{}
	for key, data := range w.cp.EtcdValues(w.t, "/registry/"+w.group+"/widgets/") {
		var o object.Map
		w.must(json.Unmarshal(data, &o))
		all[path.Base(key)] = o
	}
	return all
}

// wantStored checks in etcd that Widgets from..to have a version and exactly a spec.
func (w *world) wantStored(version string, from, to int, spec string) {
	w.t.Helper()
	stored := w.stored()
	for i := from; i < to; i++ {
		name := fmt.Sprint("w", i)
		want := w.Parse(widgets.Object(version, name, strings.ReplaceAll(spec, "#", fmt.Sprint(i))))[0].Object
		if got := stored[name]; got["apiVersion"] != want["apiVersion"] || !sameJSON(got["spec"], want["spec"]) {
			w.t.Fatalf("etcd holds %s as %v %v, want %v %v", name, got["apiVersion"], got["spec"], want["apiVersion"], want["spec"])
		}
	}
}

// wantDone checks that the new CRD is in with nothing left over, that all n
// objects are intact at a version, and that their manager can still apply them.
func (w *world) wantDone(incoming, version string, n int, spec string) {
	w.t.Helper()
	w.wantStored(version, 0, n, spec)
	next, err := define(w.Parse(incoming)[0])
	w.must(err)
	live, err := define(w.Get(theCRD))
	w.must(err)
	if !sameJSON(live.Spec, next.Spec) || live.mark != nil || w.unfinished() {
		w.t.Fatalf("not finished: versions %v, mark %v, record %t", live.names(), live.mark, w.unfinished())
	}
	for name, o := range w.stored() {
		entries := object.MapsAt(o, "metadata", "managedFields")
		if !slices.ContainsFunc(entries, func(e object.Map) bool { return e["manager"] == "owner" }) {
			w.t.Fatalf("%s has lost its owner: %v", name, entries)
		}
		for _, e := range entries {
			if !next.has(path.Base(object.StringAt(e, "apiVersion"))) || e["manager"] == manager {
				w.t.Fatalf("%s is left with an entry of %s at %s", name, e["manager"], e["apiVersion"])
			}
		}
	}
	for _, u := range w.Parse(widgets.Object(version, "w0", "size: again")) {
		_, err := w.Dynamic.Resource(live.resource(version)).Namespace(w.Namespace).
			Apply(context.Background(), "w0", u, metav1.ApplyOptions{FieldManager: "owner"})
		w.must(err)
	}
	if r := w.plan(incoming); r.Task != nil {
		w.t.Fatalf("still planned: %s", r.Task.Summary)
	}
}

func (w *world) wantText(got any, texts ...string) {
	w.t.Helper()
	text := fmt.Sprint(got)
	if err, ok := got.(error); ok {
		text += fmt.Sprint(problem.Hints(err))
	}
	for _, want := range texts {
		if !strings.Contains(text, w.Expand(want)) {
			w.t.Fatalf("got %s\nwant it to say %q", text, w.Expand(want))
		}
	}
}

func (w *world) wantNoWrites(since controlplane.Mark) {
	w.t.Helper()
	if writes := w.cp.Requests(w.t, since, w.user.Name).Writes(); len(writes) > 0 {
		w.t.Fatalf("wrote:%v", writes)
	}
}

// serve runs a webhook on loopback, and returns its clientConfig and its switch.
func (w *world) serve(handler http.Handler) (clientConfig string, down *atomic.Bool) {
	down = new(atomic.Bool)
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(rw, "down", http.StatusBadGateway)
		} else {
			handler.ServeHTTP(rw, r)
		}
	}))
	w.t.Cleanup(server.Close)
	ca, err := cert.EncodeCertificates(server.Certificate())
	w.must(err)
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, base64.StdEncoding.EncodeToString(ca)), down
}

func (w *world) converter(c widgets.Converter) (stanza string, down *atomic.Bool) {
	clientConfig, down := w.serve(c)
	return widgets.Webhook(clientConfig), down
}
