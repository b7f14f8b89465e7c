package generated

import (
	"crypto/rsa"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
)

func TestCertificatesAreShapedAsHelmsAre(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	call := func(r request) (certificate, *x509.Certificate) {
		t.Helper()
		wanted, err := r.template()
		if err != nil {
			t.Fatal(err)
		}
		v, err := issue(wanted, r.days, r.key, r.signer, now)
		if err != nil {
			t.Fatal(err)
		}
		return certificate{Cert: v.Text, Key: v.Key}, parseCertificate(v.Text)
	}
	const usage = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment

	ca, caCert := call(request{name: "ca", days: 1, isCA: true})
	if key, ok := caCert.PublicKey.(*rsa.PublicKey); !ok || key.N.BitLen() != 2048 || !strings.HasPrefix(ca.Key, "-----BEGIN RSA PRIVATE KEY") {
		t.Errorf("the CA's key is not RSA 2048 in PKCS#1")
	}
	if !caCert.IsCA || caCert.KeyUsage != usage|x509.KeyUsageCertSign {
		t.Errorf("the CA has the usage %b", caCert.KeyUsage)
	}

	for _, algorithm := range []x509.PublicKeyAlgorithm{x509.ECDSA, x509.Ed25519} {
		key, err := pki.Key{Algorithm: algorithm}.Generate()
		if err != nil {
			t.Fatal(err)
		}
		// Charts ask for names that no client would dial, and for lives that overflow a Duration.
		names := []any{"a.test", "", "a..b.", "with space"}
		leaf, cert := call(request{name: "leaf", dns: names, ips: []any{"10.0.0.1"}, days: 365_000, key: string(key.KeyPEM), signer: &ca})
		if leaf.Key != string(key.KeyPEM) || cert.PublicKeyAlgorithm != algorithm || cert.CheckSignatureFrom(caCert) != nil {
			t.Errorf("%s: not signed by the CA for the given key", algorithm)
		}
		if cert.Subject.String() != "CN=leaf" || len(cert.DNSNames) != len(names) || len(cert.IPAddresses) != 1 {
			t.Errorf("%s: for %s, %q and %v", algorithm, cert.Subject, cert.DNSNames, cert.IPAddresses)
		}
		if cert.KeyUsage != usage || !slices.Equal(cert.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}) {
			t.Errorf("%s: usages %b and %v", algorithm, cert.KeyUsage, cert.ExtKeyUsage)
		}
		if !cert.NotBefore.Equal(now.Add(-5*time.Minute)) || !cert.NotAfter.Equal(now.AddDate(0, 0, 365_000)) {
			t.Errorf("%s: valid from %s to %s", algorithm, cert.NotBefore, cert.NotAfter)
		}
	}
}
