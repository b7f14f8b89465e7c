package cluster

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

func TestTransport(t *testing.T) {
	var failures, seen atomic.Int32
	p := proxy.NewHTTP(t, controlplane.NewWith(t, controlplane.Options{NoControllers: true}).Identity, func(*http.Request) proxy.Fault {
		seen.Add(1)
		if failures.Add(-1) >= 0 {
			return proxy.InternalError
		}
		return proxy.None
	})
	c, err := Connect(p.Config, "")
	if err != nil {
		t.Fatal(err)
	}
	namespaces := c.Core.Namespaces()
	fresh := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}}
	errFenced := errors.New("fenced")
	fenced := WithFence(t.Context(), func() error { return errFenced })

	failures.Store(2)
	if _, err := namespaces.List(fenced, metav1.ListOptions{}); err != nil || seen.Swap(0) != 3 {
		t.Errorf("a read was not sent again: %v", err)
	}
	failures.Store(1)
	if _, err := namespaces.Create(t.Context(), fresh, metav1.CreateOptions{}); !Transient(err) || seen.Swap(0) != 1 {
		t.Errorf("a write was sent again: %v", err)
	}
	if _, err := namespaces.Create(fenced, fresh, metav1.CreateOptions{}); !errors.Is(err, errFenced) || seen.Load() != 0 {
		t.Errorf("a write passed the fence: %v", err)
	}
}
