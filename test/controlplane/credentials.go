package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	caFile          = "ca.crt"
	servingFile     = "serving.pem"
	proxyCAFile     = "proxy-ca.crt"
	proxyClientFile = "proxy-client.pem"
	tokenKeyFile    = "token.key"
)

// An authority is a certificate with its key. Only a CA's can sign others.
type authority struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// writeCredentials writes what the API server needs to dir, and returns the CA
// that signs its certificate and its users'. service is where pods call it.
func writeCredentials(dir string, service net.IP) (*authority, error) {
	ca, err1 := newCA("evenkeel test CA")
	proxyCA, err2 := newCA("evenkeel test front proxy CA")
	tokenKey, err3 := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	serving, err1 := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), service},
		DNSNames:    []string{"localhost"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca)
	proxyClient, err2 := proxyCA.client("front-proxy", nil)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	for name, data := range map[string][]byte{
		caFile:          ca.certPEM,
		servingFile:     slices.Concat(serving.certPEM, serving.keyPEM),
		proxyCAFile:     proxyCA.certPEM,
		proxyClientFile: slices.Concat(proxyClient.certPEM, proxyClient.keyPEM),
		tokenKeyFile:    tokenKey,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return nil, err
		}
	}
	return ca, nil
}

func newCA(name string) (*authority, error) {
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: name},
		IsCA:    true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

func (ca *authority) client(user string, groups []string) (*authority, error) {
	return issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca)
}

// issue makes a key and its certificate, which is self-signed if ca is nil.
func issue(template *x509.Certificate, ca *authority) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if ca == nil {
		ca = &authority{cert: template, key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	cert, err1 := x509.ParseCertificate(der)
	keyPEM, err2 := keyutil.MarshalPrivateKeyToPEM(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return &authority{cert: cert, key: key, certPEM: certPEM, keyPEM: keyPEM}, errors.Join(err1, err2)
}
