package migrate

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// The subtests take turns, since they stall the same second API server.
func TestLaggingAPIServer(t *testing.T) {
	first := newWorld(t)
	etcd := proxy.NewTCP(t, first.cp.EtcdURL)
	laggard := first.cp.AddAPIServer(t, etcd.URL)
	address, err := url.Parse(laggard.URL)
	first.must(err)

	begin := func(t *testing.T) (*world, *kube.Client) {
		w := serialWorld(t)
		w.install(storesAlpha)
		w.create("v1alpha1", 0, 3, british)
		behind := kube.New(t, laggard.Config, w.Namespace)
		behind.Vars = w.Vars
		behind.Await("widgets.v1.$GROUP/w0")
		// An API server has a connection to etcd for each resource.
		etcd.StallOnly("/registry/apiextensions.k8s.io/customresourcedefinitions")
		t.Cleanup(etcd.Resume)
		return w, behind
	}

	t.Run("nothing is written through it or trimmed", func(t *testing.T) {
		w, _ := begin(t)
		// As behind a load balancer, the CRD is written through one server, and
		// the connections for its objects end at the other.
		cfg := rest.CopyConfig(w.user.Config)
		cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if strings.HasPrefix(r.URL.Path, "/apis/"+w.group) {
					r.URL.Host = address.Host
				}
				return next.RoundTrip(r)
			})
		})
		w.connect(cfg)
		mark := w.cp.Mark()
		err := w.once(t.Context(), onlyV1)
		w.wantText(err, "lags behind to store objects as v1")
		if !problem.Waiting(err) {
			t.Fatal("that is not a wait")
		}
		if writes := w.cp.Requests(t, mark, w.user.Name).For("widgets").Writes(); len(writes) > 0 {
			t.Fatalf("wrote:%v", writes)
		}
		w.WantField(theCRD, ".status.storedVersions", `["v1alpha1","v1"]`)

		etcd.Resume()
		w.must(w.sync(onlyV1))
		w.wantDone(onlyV1, "v1", 3, british)
	})

	for name, moment := range map[string]func(r *http.Request, lists int) bool{
		"another's write through it is caught by the next pass": func(_ *http.Request, lists int) bool { return lists == 1 },
		"another's write after the trim brings the version back": func(r *http.Request, _ int) bool {
			return r.URL.Query().Get("fieldManager") == "bundle"
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, behind := begin(t)
			var mu sync.Mutex
			rewritten := false
			lists := 0
			done := false
			w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				mu.Lock()
				rewritten = rewritten || writesWidget(r)
				if rewritten && r.URL.Query().Has("limit") {
					lists++
				}
				if !done && moment(r, lists) {
					done = true
					behind.Apply("owner", widgets.Object("v1", "w3", "size: s3, colour: c3"))
					w.wantStored("v1alpha1", 3, 4, british)
				}
				mu.Unlock()
				return next.RoundTrip(r)
			})
			var said []string
			_, err := w.plan(onlyV1).Task.Run(context.Background(), func(line string) { said = append(said, line) })
			w.must(err)
			if back := strings.Contains(strings.Join(said, "\n"), "put back"); back != strings.Contains(name, "back") {
				t.Errorf("said %q", said)
			}
			w.wantDone(onlyV1, "v1", 4, british)
		})
	}
}

func TestDiscoveryIsCheckedAfterReconnecting(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	live, err := define(w.Get(theCRD))
	w.must(err)
	pool, err := connect(t.Context(), w.Cluster, 1, expectation{definition: live})
	w.must(err)
	defer pool.close()

	// The same connection goes on, and a new one finds a server that differs.
	w.install(storesV1)
	list := func() error {
		return pool[0].eachMetadata(t.Context(), "v1alpha1", func(*metav1.PartialObjectMetadata) error { return nil })
	}
	w.must(list())
	pool.close()
	w.wantText(list(), "to store objects as v1alpha1")
}
