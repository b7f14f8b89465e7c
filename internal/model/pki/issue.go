package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"
)

// Backdate is how long before its issue a certificate becomes valid, so that a
// peer whose clock is behind accepts it.
const Backdate = time.Hour

// Key is a kind of private key. The zero Key is ECDSA on P-256, and a zero Size
// is the smallest.
type Key struct {
	Algorithm x509.PublicKeyAlgorithm
	Size      int
	PKCS8     bool
}

var curves = map[int]elliptic.Curve{0: elliptic.P256(), 256: elliptic.P256(), 384: elliptic.P384(), 521: elliptic.P521()}

// Check returns an error if no such key can be made.
func (k Key) Check() error {
	switch algorithm := cmp.Or(k.Algorithm, x509.ECDSA); {
	case algorithm == x509.RSA && k.Size != 0 && (k.Size < 2048 || k.Size > 8192):
		return fmt.Errorf("an RSA key has 2048 to 8192 bits, not %d", k.Size)
	case algorithm == x509.ECDSA && curves[k.Size] == nil:
		return fmt.Errorf("an ECDSA key has 256, 384 or 521 bits, not %d", k.Size)
	}
	return nil
}

func (k Key) generate() (crypto.Signer, error) {
	if err := k.Check(); err != nil {
		return nil, err
	}
	switch k.Algorithm {
	case x509.RSA:
		return rsa.GenerateKey(rand.Reader, cmp.Or(k.Size, 2048))
	case x509.Ed25519:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	default:
		return ecdsa.GenerateKey(curves[k.Size], rand.Reader)
	}
}

// Profile is what a certificate is to say.
type Profile struct {
	Subject  pkix.Name
	DNSNames []string
	IPs      []net.IP
	URIs     []*url.URL
	Emails   []string
	// Usages are the extended key usages; none allows any.
	Usages   []x509.ExtKeyUsage
	IsCA     bool
	Key      Key
	Validity time.Duration
}

// Issue makes a key and a certificate signed by ca, or by itself if ca is nil.
// The certificate does not outlive its CA.
func Issue(p Profile, ca *Pair, now time.Time) (*Pair, error) {
	key, err := p.Key.generate()
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	template := &x509.Certificate{
		Subject: p.Subject, DNSNames: p.DNSNames, IPAddresses: p.IPs, URIs: p.URIs, EmailAddresses: p.Emails,
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(p.Validity),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: p.Usages,
		BasicConstraintsValid: true, IsCA: p.IsCA,
	}
	if p.Key.Algorithm == x509.RSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	if p.IsCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}
	parent, signer := template, key
	var above Pool
	if ca != nil {
		parent, signer = ca.Cert(), ca.key
		above = slices.DeleteFunc(slices.Clone(ca.Chain), SelfSigned)
		if ca.Expires().Before(template.NotAfter) {
			template.NotAfter = ca.Expires()
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("reading back a new certificate: %w", err)
	}
	keyPEM, err := encodeKey(key, p.Key.PKCS8)
	if err != nil {
		return nil, err
	}
	return &Pair{Chain: Pool{cert}.With(above...), KeyPEM: keyPEM, key: key}, nil
}

// Names returns every name that the profile asks for.
func (p Profile) Names() []string {
	names := slices.Concat(p.DNSNames, p.Emails)
	for _, ip := range p.IPs {
		names = append(names, ip.String())
	}
	for _, uri := range p.URIs {
		names = append(names, uri.String())
	}
	return names
}

// Names returns every name that cert is for.
func Names(cert *x509.Certificate) []string {
	return Profile{DNSNames: cert.DNSNames, IPs: cert.IPAddresses, URIs: cert.URIs, Emails: cert.EmailAddresses}.Names()
}

// Lacks says what the profile needs and cert does not give, or "" if cert will
// do. Further names and another kind of key harm nobody, so they are no fault.
func (p Profile) Lacks(cert *x509.Certificate) string {
	have := Names(cert)
	for _, name := range p.Names() {
		if !slices.Contains(have, name) && cert.VerifyHostname(name) != nil {
			return "the name " + name
		}
	}
	if p.IsCA && !cert.IsCA {
		return "the right to sign"
	}
	if len(cert.ExtKeyUsage) == 0 || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny) {
		return ""
	}
	for _, usage := range p.Usages {
		if !slices.Contains(cert.ExtKeyUsage, usage) {
			return "a key usage"
		}
	}
	return ""
}
