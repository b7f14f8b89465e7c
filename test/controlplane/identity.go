package controlplane

import (
	"context"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	mastersGroup    = "system:masters"
	controllersUser = "system:kube-controller-manager"
)

// Identity is one user's way into an API server.
type Identity struct {
	// Name is the user's name in RBAC and in the audit log.
	Name string
	// Config has no client-side rate limit. Copy it before changing it.
	Config *rest.Config
	// Kubeconfig is the path of a file that says the same as Config.
	Kubeconfig string
}

// Admin returns a user with every right. Its own name sets its requests apart
// in the audit log.
func (s *APIServer) Admin(t T, name string) *Identity {
	t.Helper()
	return s.User(t, name, mastersGroup)
}

// User returns a user that has only the rights bound to it or to its groups.
func (s *APIServer) User(t T, name string, groups ...string) *Identity {
	t.Helper()
	id, err := s.user(name, groups...)
	check(t, err)
	return id
}

// ServiceAccount returns an existing ServiceAccount, with a real token.
func (s *APIServer) ServiceAccount(t T, namespace, name string) *Identity {
	t.Helper()
	token, err := s.cp.core.ServiceAccounts(namespace).
		CreateToken(context.Background(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	id, err := s.identity("system:serviceaccount:"+namespace+":"+name, &clientcmdapi.AuthInfo{Token: token.Status.Token})
	check(t, err)
	return id
}

func (s *APIServer) user(name string, groups ...string) (*Identity, error) {
	client, err := s.cp.ca.client(name, groups)
	if err != nil {
		return nil, err
	}
	return s.identity(name, &clientcmdapi.AuthInfo{ClientCertificateData: client.certPEM, ClientKeyData: client.keyPEM})
}

func (s *APIServer) identity(name string, auth *clientcmdapi.AuthInfo) (*Identity, error) {
	cluster := &clientcmdapi.Cluster{Server: s.URL, CertificateAuthorityData: s.cp.ca.certPEM}
	return NewIdentity(s.cp.slot.dir, name, cluster, auth)
}

// NewIdentity writes a kubeconfig for a cluster and a user to a new file in dir.
func NewIdentity(dir, name string, cluster *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) (*Identity, error) {
	const entry = "throwaway"
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{entry: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{entry: auth},
		Contexts:       map[string]*clientcmdapi.Context{entry: {Cluster: entry, AuthInfo: entry}},
		CurrentContext: entry,
	}
	cfg, err := clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	cfg.QPS = -1
	file, err := os.CreateTemp(dir, "kubeconfig-*")
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	return &Identity{Name: name, Config: cfg, Kubeconfig: file.Name()}, clientcmd.WriteToFile(kubeconfig, file.Name())
}
