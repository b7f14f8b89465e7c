package controlplane

import (
	"context"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
)

// APIServer is one kube-apiserver. Its embedded Identity is an administrator.
type APIServer struct {
	*Identity
	// URL is where it serves.
	URL string

	cp      *ControlPlane
	args    []string
	process *process
}

// AddAPIServer starts a further API server for the rest of the test. etcdURL is
// EtcdURL, or a proxy in front of it. All API servers share one audit log.
func (cp *ControlPlane) AddAPIServer(t T, etcdURL string) *APIServer {
	t.Helper()
	s, err := cp.addAPIServer(context.Background(), etcdURL)
	check(t, err)
	t.Cleanup(s.StopAPIServer)
	return s
}

func (cp *ControlPlane) addAPIServer(ctx context.Context, etcdURL string) (*APIServer, error) {
	port, err := cp.slot.nextAPIServerPort()
	if err != nil {
		return nil, err
	}
	s := &APIServer{cp: cp, URL: fmt.Sprintf("https://127.0.0.1:%d", port)}
	s.args = append([]string{
		"--etcd-servers=" + etcdURL,
		fmt.Sprintf("--secure-port=%d", port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + cp.ServiceCIDR,
		"--tls-cert-file=" + cp.path(servingFile), "--tls-private-key-file=" + cp.path(servingFile),
		"--client-ca-file=" + cp.path(caFile),
		"--authorization-mode=RBAC",
		"--allow-privileged=true",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + cp.path(tokenKeyFile),
		"--service-account-signing-key-file=" + cp.path(tokenKeyFile),
		"--requestheader-client-ca-file=" + cp.path(proxyCAFile),
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + cp.path(proxyClientFile), "--proxy-client-key-file=" + cp.path(proxyClientFile),
		// Through stdout the log is never rotated, and survives a restart.
		"--audit-policy-file=" + cp.path(auditPolicyFile), "--audit-log-path=-",
	}, cp.opts.APIServerFlags...)
	s.Identity, err = s.user("admin", mastersGroup)
	if err != nil {
		return nil, err
	}
	return s, s.start(ctx)
}

func (s *APIServer) start(ctx context.Context) error {
	client, err := rest.HTTPClientFor(s.Config)
	if err != nil {
		return err
	}
	audit, err := os.OpenFile(s.cp.path(auditLogFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = audit.Close() }()
	s.process, err = s.cp.spawn("kube-apiserver", audit, s.args...)
	if err != nil {
		return err
	}
	return s.process.await(ctx, func(ctx context.Context) error {
		if err := probe(ctx, client, s.URL+"/readyz"); err != nil {
			return err
		}
		return probe(ctx, client, s.URL+"/api/v1/namespaces/default")
	})
}

// StopAPIServer kills the API server, as a crash would.
func (s *APIServer) StopAPIServer() {
	s.process.kill()
	s.cp.killedAt.Store(int64(s.cp.Mark()))
}

// RestartAPIServer kills the API server if it runs, starts it again at the same
// address and waits until it is ready.
func (s *APIServer) RestartAPIServer(t T) {
	t.Helper()
	s.StopAPIServer()
	check(t, s.start(context.Background()))
}
