package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

func TestFaults(t *testing.T) {
	cp := controlplane.Shared(t)
	p := proxy.NewHTTP(t, cp.Identity, nil)
	client := corev1client.NewForConfigOrDie(p.Config).RESTClient()
	direct := kube.New(t, cp.Config, "default")
	type outcome struct {
		code    int
		created bool
	}
	for fault, want := range map[proxy.Fault]outcome{
		proxy.None:          {201, true},
		proxy.Throttled:     {429, false},
		proxy.InternalError: {500, false},
		proxy.Unavailable:   {503, false},
		proxy.LostRequest:   {0, false},
		proxy.LostResponse:  {0, true},
		proxy.LateError:     {504, true},
	} {
		p.SetHook(func(*http.Request) proxy.Fault { return fault })
		name := fmt.Sprint("fault-", fault)
		var got outcome
		client.Post().Namespace("default").Resource("configmaps").MaxRetries(0).
			Body(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}).Do(t.Context()).StatusCode(&got.code)
		got.created = direct.Exists("ConfigMap/" + name)
		if got != want {
			t.Errorf("fault %d: got %+v, want %+v", fault, got, want)
		}
	}
}

func TestStall(t *testing.T) {
	cfg := rest.CopyConfig(controlplane.Shared(t).Config)
	p := proxy.NewTCP(t, cfg.Host)
	cfg.Host = p.URL
	list := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		_, err := corev1client.NewForConfigOrDie(cfg).Namespaces().List(ctx, metav1.ListOptions{})
		return err
	}
	p.Stall()
	if err := list(300 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while stalled: %v", err)
	}
	p.Resume()
	if err := list(kube.Patience); err != nil {
		t.Errorf("once resumed: %v", err)
	}
}
