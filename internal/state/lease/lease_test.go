package lease

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

const (
	ref = "Lease/evenkeel-app"
	// long keeps renewal and expiry out of a test.
	long = time.Hour
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func namespace(t *testing.T) string { return strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")) }

func admin(t *testing.T) *kube.Client {
	t.Helper()
	return kube.New(t, controlplane.Shared(t).Config, namespace(t))
}

// contender returns the Lock of one more process.
func contender(t *testing.T) *Lock {
	t.Helper()
	return contenderAt(t, controlplane.Shared(t).Config, long)
}

func contenderAt(t *testing.T, cfg *rest.Config, duration time.Duration) *Lock {
	t.Helper()
	c, err := cluster.Connect(cfg, namespace(t))
	must(t, err)
	l, err := New(c, "app", "", duration, nil)
	must(t, err)
	return l
}

func acquire(t *testing.T, l *Lock) context.Context {
	t.Helper()
	held, err := l.Acquire(t.Context(), t.Context())
	must(t, err)
	return held
}

// writeUnder sends a write that only the fence can stop, as from a process whose
// timers have not fired yet.
func writeUnder(held context.Context, l *Lock) error {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "written-"}}
	_, err := l.cluster.Core.ConfigMaps(l.cluster.StateNamespace).Create(context.WithoutCancel(held), cm, metav1.CreateOptions{})
	return err
}

func TestOneContenderWins(t *testing.T) {
	locks := []*Lock{contender(t), contender(t), contender(t)}
	errs := make([]error, len(locks))
	var all sync.WaitGroup
	for i, l := range locks {
		all.Go(func() { _, errs[i] = l.Acquire(t.Context(), t.Context()) })
	}
	all.Wait()
	holder := admin(t).Field(ref, ".spec.holderIdentity")
	for i, l := range locks {
		if l.identity == holder {
			must(t, errs[i])
		} else if !problem.Waiting(errs[i]) {
			t.Errorf("a loser got %v, want to wait", errs[i])
		}
	}
	_, err := contender(t).Acquire(t.Context(), t.Context())
	if !problem.Waiting(err) || !strings.Contains(err.Error(), "which "+holder+" holds") {
		t.Errorf("a latecomer got %v, want to wait for %s", err, holder)
	}
}

func TestRelease(t *testing.T) {
	for name, remove := range map[string]bool{"kept": false, "removed": true} {
		t.Run(name, func(t *testing.T) {
			first := contender(t)
			held := acquire(t, first)
			must(t, writeUnder(held, first))
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			first.Release(ended, remove)
			if err := writeUnder(held, first); !errors.Is(err, context.Canceled) {
				t.Errorf("a write after the release got %v", err)
			}
			if exists := admin(t).Exists(ref); exists == remove {
				t.Errorf("the Lease exists: %v", exists)
			}
			acquire(t, contender(t))
		})
	}
}

func TestLoss(t *testing.T) {
	for name, lose := range map[string]func(*kube.Client){
		"taken":   func(c *kube.Client) { c.Patch("rival", ref, "{spec: {holderIdentity: rival}}") },
		"deleted": func(c *kube.Client) { c.Delete(ref) },
	} {
		t.Run(name, func(t *testing.T) {
			client := admin(t)
			l := contender(t)
			held := acquire(t, l)
			lose(client)
			version := client.Field(ref, ".metadata.resourceVersion")
			if err := l.Renew(held); !errors.Is(err, ErrLost) || !errors.Is(context.Cause(held), ErrLost) {
				t.Errorf("Renew got %v, and the context ended with %v", err, context.Cause(held))
			}
			if err := writeUnder(held, l); !errors.Is(err, ErrLost) {
				t.Errorf("a write after the loss got %v", err)
			}
			l.Release(t.Context(), true)
			if client.Field(ref, ".metadata.resourceVersion") != version {
				t.Error("the loser wrote the Lease")
			}
		})
	}
}

func TestALostAnswerDoesNotLoseTheLease(t *testing.T) {
	p := proxy.NewHTTP(t, controlplane.Shared(t).Identity, nil)
	l := contenderAt(t, p.Config, long)
	held := acquire(t, l)
	p.SetHook(func(*http.Request) proxy.Fault { return proxy.LateError })
	if err := l.Renew(held); !cluster.Transient(err) {
		t.Fatalf("Renew got %v, want a transient error", err)
	}
	p.SetHook(nil)
	must(t, l.Renew(held))
	must(t, writeUnder(held, l))
}

func TestAHolderThatIsCutOffStopsBeforeItsSuccessorStarts(t *testing.T) {
	p := proxy.NewHTTP(t, controlplane.Shared(t).Identity, nil)
	first := contenderAt(t, p.Config, time.Second)
	held := acquire(t, first)
	p.SetHook(func(r *http.Request) proxy.Fault {
		if strings.Contains(r.URL.Path, "/leases/") {
			return proxy.Unavailable
		}
		return proxy.None
	})
	second := contender(t)
	kube.Eventually(t, "the Lease is taken over", func() bool {
		_, err := second.Acquire(t.Context(), t.Context())
		return err == nil
	})
	if err := writeUnder(held, first); !errors.Is(err, ErrLost) {
		t.Errorf("the first holder's write got %v", err)
	}
}
