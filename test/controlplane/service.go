package controlplane

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
)

// Listen listens, for the rest of the test, where the API server calls an
// existing Service: at its cluster IP and first port. A port below 1024 needs
// root, so give the Service a high one.
func (cp *ControlPlane) Listen(t T, namespace, service string) net.Listener {
	t.Helper()
	svc, err := cp.core.Services(namespace).Get(context.Background(), service, metav1.GetOptions{})
	check(t, err)
	if !net.ParseIP(svc.Spec.ClusterIP).IsLoopback() {
		t.Fatalf("Service %s/%s has no cluster IP to listen at", namespace, service)
	}
	l, err := net.Listen("tcp", net.JoinHostPort(svc.Spec.ClusterIP, strconv.Itoa(int(svc.Spec.Ports[0].Port))))
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	check(t, cp.addEndpoint(svc))
	return l
}

// addEndpoint satisfies the aggregator, which calls the cluster IP but only once
// the Service has an endpoint. An endpoint may not be on loopback, so it gets an
// address reserved for documentation, which nothing dials.
func (cp *ControlPlane) addEndpoint(svc *corev1.Service) error {
	client, err := discoveryclient.NewForConfig(cp.Config)
	if err != nil {
		return err
	}
	port := svc.Spec.Ports[0]
	_, err = client.EndpointSlices(svc.Namespace).Create(context.Background(), &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: svc.Name + "-",
			Labels:       map[string]string{discoveryv1.LabelServiceName: svc.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"203.0.113.1"}}},
		Ports:       []discoveryv1.EndpointPort{{Name: &port.Name, Port: &port.Port}},
	}, metav1.CreateOptions{})
	return err
}

// Serve serves a webhook or an aggregated API over TLS at a Service's address,
// until the test ends or the server is closed. certificate is asked at each
// handshake, and each request has its own.
func (cp *ControlPlane) Serve(t T, namespace, service string, certificate func() (*tls.Certificate, error), handler http.Handler) *http.Server {
	t.Helper()
	l := tls.NewListener(cp.Listen(t, namespace, service), &tls.Config{
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate() },
		SessionTicketsDisabled: true,
	})
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	server.SetKeepAlivesEnabled(false)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return server
}

// SecretCertificate gives Serve whatever a TLS Secret holds at the time, as a
// pod that mounts and reloads it would.
func (cp *ControlPlane) SecretCertificate(namespace, name string) func() (*tls.Certificate, error) {
	return func() (*tls.Certificate, error) {
		secret, err := cp.core.Secrets(namespace).Get(context.Background(), name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		return &pair, err
	}
}
