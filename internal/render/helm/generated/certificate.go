package generated

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"text/template"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	day = 24 * time.Hour
	// skew backdates a certificate, which a server with a slow clock must accept at once.
	skew = 5 * time.Minute
)

// certificate is what templates see, with the fields of the library's own type.
type certificate struct{ Cert, Key string }

// request is a call of one of the certificate functions.
type request struct {
	name     string
	ips, dns []any
	days     int
	isCA     bool
	key      string       // empty to have one generated
	signer   *certificate // nil to self-sign
}

func (s *Session) addCertificates(funcs template.FuncMap) {
	funcs["genCA"] = func(name string, days int) (certificate, error) {
		return s.certificate("genCA", request{name: name, days: days, isCA: true})
	}
	funcs["genCAWithKey"] = func(name string, days int, key string) (certificate, error) {
		return s.certificate("genCAWithKey", request{name: name, days: days, isCA: true, key: key})
	}
	funcs["genSelfSignedCert"] = func(name string, ips, dns []any, days int) (certificate, error) {
		return s.certificate("genSelfSignedCert", request{name: name, ips: ips, dns: dns, days: days})
	}
	funcs["genSelfSignedCertWithKey"] = func(name string, ips, dns []any, days int, key string) (certificate, error) {
		return s.certificate("genSelfSignedCertWithKey", request{name: name, ips: ips, dns: dns, days: days, key: key})
	}
	funcs["genSignedCert"] = func(name string, ips, dns []any, days int, ca certificate) (certificate, error) {
		return s.certificate("genSignedCert", request{name: name, ips: ips, dns: dns, days: days, signer: &ca})
	}
	funcs["genSignedCertWithKey"] = func(name string, ips, dns []any, days int, ca certificate, key string) (certificate, error) {
		return s.certificate("genSignedCertWithKey", request{name: name, ips: ips, dns: dns, days: days, signer: &ca, key: key})
	}
	funcs["buildCustomCert"] = s.buildCustomCert
}

func (s *Session) buildCustomCert(cert64, key64 string) (certificate, error) {
	cert, certErr := base64.StdEncoding.DecodeString(cert64)
	key, keyErr := base64.StdEncoding.DecodeString(key64)
	if certErr != nil || keyErr != nil {
		return certificate{}, errors.New("the certificate and its key must be in base64")
	}
	c := certificate{Cert: string(cert), Key: string(key)}
	if s.store == nil {
		return c, nil // It may be a placeholder.
	}
	_, _, err := c.parse()
	return c, err
}

func (s *Session) certificate(function string, r request) (certificate, error) {
	wanted, err := r.template()
	if err != nil {
		return certificate{}, err
	}
	// A signer is its name and key: renewing it leaves what it signed valid.
	var signerName, signerKey string
	if r.signer != nil {
		signerKey = r.signer.Key
		if ca := parseCertificate(r.signer.Cert); ca != nil {
			signerName = string(ca.RawSubject)
		}
	}
	inputs := digest(r.name, wanted.IPAddresses, wanted.DNSNames, r.days, r.key, signerName, signerKey)
	fake := func(word string) value {
		v := value{Text: fakePEM("CERTIFICATE", word+inputs[:7]), Key: r.key}
		if r.key == "" {
			v.Key = fakePEM("RSA PRIVATE KEY", word)
		}
		return v
	}
	v, err := s.answer(function, recipe{
		inputs: inputs, days: r.days, placeholder: fake("generated"), other: fake("zzzzzzzzz"),
		make: func(old value) (value, error) {
			if r.key != "" {
				old.Key = r.key
			}
			return issue(wanted, r.days, old.Key, r.signer, s.store.now)
		},
	})
	return certificate{Cert: v.Text, Key: v.Key}, err
}

// template gives the certificate the names and uses that Helm would.
func (r request) template() (*x509.Certificate, error) {
	t := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.name},
		KeyUsage:              x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		IsCA:                  r.isCA,
	}
	if r.isCA {
		t.KeyUsage |= x509.KeyUsageCertSign
	}
	for _, v := range r.ips {
		text, _ := v.(string)
		ip := net.ParseIP(text)
		if ip == nil {
			return nil, fmt.Errorf("%v is not an IP address", v)
		}
		t.IPAddresses = append(t.IPAddresses, ip)
	}
	for _, v := range r.dns {
		name, ok := v.(string)
		if !ok {
			return nil, fmt.Errorf("the DNS name %v is not a string", v)
		}
		t.DNSNames = append(t.DNSNames, name)
	}
	return t, nil
}

// issue signs a certificate like t, valid from now, for keyPEM or else a new key.
func issue(t *x509.Certificate, days int, keyPEM string, signer *certificate, now time.Time) (value, error) {
	if keyPEM == "" {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			return value{}, err
		}
		keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: keyutil.RSAPrivateKeyBlockType, Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return value{}, err
	}
	cert := *t
	cert.SerialNumber, cert.NotBefore, cert.NotAfter = nil, now.Add(-skew), now.UTC().AddDate(0, 0, days)
	parent, parentKey := &cert, key
	if signer != nil {
		if parent, parentKey, err = signer.parse(); err != nil {
			return value{}, fmt.Errorf("the CA: %w", err)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, &cert, parent, key.Public(), parentKey)
	if err != nil {
		return value{}, err
	}
	return value{Text: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), Key: keyPEM}, nil
}

func (c certificate) parse() (*x509.Certificate, crypto.Signer, error) {
	cert := parseCertificate(c.Cert)
	if cert == nil {
		return nil, nil, errors.New("not a certificate in PEM")
	}
	key, err := parseKey(c.Key)
	return cert, key, err
}

// parseCertificate returns the first certificate in text, or nil.
func parseCertificate(text string) *x509.Certificate {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	cert, _ := x509.ParseCertificate(block.Bytes)
	return cert
}

func parseKey(text string) (crypto.Signer, error) {
	key, err := keyutil.ParsePrivateKeyPEM([]byte(text))
	if signer, ok := key.(crypto.Signer); ok && err == nil {
		return signer, nil
	}
	return nil, errors.New("not an RSA, ECDSA or Ed25519 private key in PEM")
}
