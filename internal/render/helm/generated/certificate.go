package generated

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"text/template"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
)

const (
	day = 24 * time.Hour
	// backdate lets a server whose clock is slow accept a new certificate at once.
	backdate = 5 * time.Minute
)

// helmKey is the kind of key that Helm's functions make: RSA in PKCS#1.
var helmKey = pki.Key{Algorithm: x509.RSA, Size: 2048}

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
	_, err := c.parse()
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
	// This digest is stored. A change to it would replace every chart's certificates.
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
	profile := pki.Profile{
		Subject: pkix.Name{CommonName: r.name},
		Usages:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:    r.isCA,
		// Helm grants the usages of an RSA key, whatever key it is given.
		Key: helmKey,
	}
	for _, v := range r.ips {
		text, _ := v.(string)
		ip := net.ParseIP(text)
		if ip == nil {
			return nil, fmt.Errorf("%v is not an IP address", v)
		}
		profile.IPs = append(profile.IPs, ip)
	}
	for _, v := range r.dns {
		name, ok := v.(string)
		if !ok {
			return nil, fmt.Errorf("the DNS name %v is not a string", v)
		}
		profile.DNSNames = append(profile.DNSNames, name)
	}
	return profile.Template(), nil
}

// issue signs a certificate like t, valid from now, for keyPEM or else a new key.
// As with Helm, it may outlive its CA, and comes without any intermediates.
func issue(t *x509.Certificate, days int, keyPEM string, signer *certificate, now time.Time) (value, error) {
	key, err := keyOrNew(keyPEM)
	if err != nil {
		return value{}, err
	}
	var ca *pki.Pair
	if signer != nil {
		ca, err = signer.parse()
		if err != nil {
			return value{}, fmt.Errorf("the CA: %w", err)
		}
	}
	pair, err := pki.Sign(t, key, ca, now.Add(-backdate), now.UTC().AddDate(0, 0, days))
	if err != nil {
		return value{}, err
	}
	return value{Text: string(pki.Pool{pair.Cert()}.PEM()), Key: string(pair.KeyPEM)}, nil
}

func keyOrNew(keyPEM string) (pki.PrivateKey, error) {
	if keyPEM == "" {
		return helmKey.Generate()
	}
	return pki.ParseKey([]byte(keyPEM))
}

// parse is as lenient as Helm: the certificate need not be a CA's, nor the key its own.
func (c certificate) parse() (*pki.Pair, error) {
	cert := parseCertificate(c.Cert)
	if cert == nil {
		return nil, errors.New("not a certificate in PEM")
	}
	key, err := pki.ParseKey([]byte(c.Key))
	if err != nil {
		return nil, err
	}
	return &pki.Pair{Chain: pki.Pool{cert}, PrivateKey: key}, nil
}

// parseCertificate returns the certificate that text begins with, or nil.
func parseCertificate(text string) *x509.Certificate { return pki.ParseFirst([]byte(text)) }
