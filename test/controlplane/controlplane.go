// Package controlplane runs a throwaway Kubernetes control plane on loopback:
// real etcd, kube-apiserver and kube-controller-manager, with RBAC and an audit
// log. It has no nodes and never reads the user's kubeconfig.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Options configure a control plane. The zero value suits most tests.
type Options struct {
	// NoControllers leaves out kube-controller-manager. Start-up is quicker, but
	// nothing makes pods, collects garbage or finishes deleting a namespace.
	NoControllers bool
	// APIServerFlags are added to the command line of each API server.
	APIServerFlags []string
	// ServiceCIDR replaces the Services' network on loopback, which pods cannot reach.
	ServiceCIDR string
	// OldEtcd takes an etcd that reports no progress. NewWith skips the test if there is none.
	OldEtcd bool
}

// ControlPlane is a running control plane. Its embedded APIServer is the first
// one, so Config and Kubeconfig reach that as an administrator.
type ControlPlane struct {
	*APIServer
	// EtcdURL is etcd's plain HTTP client address.
	EtcdURL string
	// ServiceCIDR holds the Services' addresses: a /16 of the loopback network,
	// from 127.64.0.0 up, that no other running control plane uses.
	ServiceCIDR string
	// Bin is the directory of the programs.
	Bin string

	opts Options
	slot *slot
	ca   *authority
	core corev1client.CoreV1Interface
	etcd *process
	// controllers is nil under NoControllers.
	controllers *process
	// killedAt is the audit log's length when an API server was last killed.
	killedAt atomic.Int64

	mu        sync.Mutex
	processes []*process
}

// Start starts a control plane and waits until it is ready. ctx bounds only the
// start: it runs until Stop or, on Linux, until this process ends.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	bin, err := Binaries(ctx)
	if err != nil {
		return nil, err
	}
	s, err := claimSlot()
	if err != nil {
		return nil, err
	}
	cp := &ControlPlane{Bin: bin, ServiceCIDR: cmp.Or(opts.ServiceCIDR, s.serviceCIDR()), opts: opts, slot: s}
	if err := cp.start(ctx); err != nil {
		return nil, errors.Join(err, cp.Stop())
	}
	return cp, nil
}

func (cp *ControlPlane) start(ctx context.Context) error {
	services, err := netip.ParsePrefix(cp.ServiceCIDR)
	if err != nil {
		return err
	}
	cp.ca, err = writeCredentials(cp.slot.dir, services.Addr().Next().AsSlice())
	if err != nil {
		return err
	}
	if err := os.WriteFile(cp.path(auditPolicyFile), []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	if err := cp.startEtcd(ctx); err != nil {
		return err
	}
	cp.APIServer, err = cp.addAPIServer(ctx, cp.EtcdURL)
	if err != nil {
		return err
	}
	cp.core, err = corev1client.NewForConfig(cp.Config)
	if err != nil {
		return err
	}
	if cp.opts.NoControllers {
		return nil
	}
	return cp.startControllers(ctx)
}

// Stop kills the programs and removes their data.
func (cp *ControlPlane) Stop() error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	for _, p := range cp.processes {
		p.kill()
	}
	return cp.slot.release()
}

func (cp *ControlPlane) path(name string) string { return filepath.Join(cp.slot.dir, name) }

func (cp *ControlPlane) startEtcd(ctx context.Context) error {
	cp.EtcdURL = fmt.Sprintf("http://127.0.0.1:%d", cp.slot.port(etcdPort))
	peer := fmt.Sprintf("http://127.0.0.1:%d", cp.slot.port(etcdPeerPort))
	program := "etcd"
	if cp.opts.OldEtcd {
		program = oldEtcd
	}
	p, err := cp.spawn(program, nil,
		"--data-dir="+cp.path("etcd"),
		"--listen-client-urls="+cp.EtcdURL, "--advertise-client-urls="+cp.EtcdURL,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--heartbeat-interval=20", "--election-timeout=200")
	if err != nil {
		return err
	}
	cp.etcd = p
	return p.await(ctx, func(ctx context.Context) error { return probe(ctx, http.DefaultClient, cp.EtcdURL+"/health") })
}

func (cp *ControlPlane) startControllers(ctx context.Context) error {
	id, err := cp.user(controllersUser, mastersGroup)
	if err != nil {
		return err
	}
	p, err := cp.spawn("kube-controller-manager", nil,
		"--kubeconfig="+id.Kubeconfig,
		"--root-ca-file="+cp.path(caFile),
		"--service-account-private-key-file="+cp.path(tokenKeyFile),
		"--flex-volume-plugin-dir="+cp.path("volume-plugins"),
		"--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=1000", "--kube-api-burst=2000")
	if err != nil {
		return err
	}
	cp.controllers = p
	return p.await(ctx, func(ctx context.Context) error {
		_, err := cp.core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
