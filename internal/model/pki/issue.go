package pki

import (
	"crypto/rand"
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

// Profile is what a certificate is to say.
type Profile struct {
	Subject  pkix.Name
	DNSNames []string
	IPs      []net.IP
	URIs     []*url.URL
	Emails   []string
	// Usages are the extended key usages; none allows any.
	Usages []x509.ExtKeyUsage
	// KeyUsage is the basic ones, to which a CA adds signing. Nil means those that TLS needs.
	KeyUsage *x509.KeyUsage
	IsCA     bool
	Key      Key
	// Signature must be one that the signer's key can make. Zero leaves the choice to that key.
	Signature x509.SignatureAlgorithm
	Links     Links
	Validity  time.Duration
}

// Links are the URLs at which a certificate says that its issuer publishes.
type Links struct{ CRLs, OCSP, Issuers []string }

// Issue makes a key and a certificate signed by ca, or by itself if ca is nil.
// The certificate is backdated, and does not outlive its CA.
func Issue(p Profile, ca *Pair, now time.Time) (*Pair, error) {
	return Reissue(p, nil, ca, now)
}

// Reissue is Issue for a key that exists, unless kept is nil. The key gets the profile's encoding.
func Reissue(p Profile, kept *PrivateKey, ca *Pair, now time.Time) (*Pair, error) {
	key, err := p.Key.reuse(kept)
	if err != nil {
		return nil, err
	}
	notAfter := now.Add(p.Validity)
	if ca != nil && ca.Expires().Before(notAfter) {
		notAfter = ca.Expires()
	}
	pair, err := Sign(p.Template(), key, ca, now.Add(-Backdate), notAfter)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return pair, nil
}

// Template returns the profile's names and usages in the form that Sign takes.
func (p Profile) Template() *x509.Certificate {
	template := &x509.Certificate{
		Subject:               p.Subject,
		DNSNames:              p.DNSNames,
		IPAddresses:           p.IPs,
		URIs:                  p.URIs,
		EmailAddresses:        p.Emails,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           p.Usages,
		BasicConstraintsValid: true,
		IsCA:                  p.IsCA,
		SignatureAlgorithm:    p.Signature,
		CRLDistributionPoints: p.Links.CRLs,
		OCSPServer:            p.Links.OCSP,
		IssuingCertificateURL: p.Links.Issuers,
	}
	if p.Key.Algorithm == x509.RSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	if p.KeyUsage != nil {
		template.KeyUsage = *p.KeyUsage
	}
	if p.IsCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}
	return template
}

// Sign makes a certificate like template for key, with a new serial number and
// exactly the given dates. ca signs it, or key itself if ca is nil. To renew a
// certificate, pass it as the template along with its own key.
func Sign(template *x509.Certificate, key PrivateKey, ca *Pair, notBefore, notAfter time.Time) (*Pair, error) {
	next := *template
	next.SerialNumber = nil
	next.NotBefore = notBefore
	next.NotAfter = notAfter
	var intermediates Pool
	if ca == nil {
		ca = &Pair{Chain: Pool{&next}, PrivateKey: key}
	} else {
		intermediates = slices.DeleteFunc(slices.Clone(ca.Chain), SelfSigned)
	}
	der, err := x509.CreateCertificate(rand.Reader, &next, ca.Cert(), key.signer.Public(), ca.signer)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("reading back a new certificate: %w", err)
	}
	return &Pair{Chain: Pool{cert}.With(intermediates...), PrivateKey: key}, nil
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
