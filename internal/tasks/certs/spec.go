package certs

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// certificateSpec is the part of cert-manager's Certificate that we can honour.
type certificateSpec struct {
	CommonName string
	Subject    struct {
		Organizations, OrganizationalUnits, Countries, Localities, Provinces, StreetAddresses, PostalCodes []string
		SerialNumber                                                                                       string
	}
	DNSNames, IPAddresses, URIs, EmailAddresses, Usages []string
	IsCA                                                bool
	Duration, RenewBefore                               metav1.Duration
	RenewBeforePercentage                               int
	PrivateKey                                          struct {
		Algorithm, Encoding string
		Size                int
	}
	SecretTemplate struct{ Labels, Annotations map[string]string }
}

// unsupportedFields change what is in the Secret, so ignoring one would hand a
// pod something other than it expects.
var unsupportedFields = []string{"additionalOutputFormats", "keystores", "literalSubject", "nameConstraints", "otherNames"}

var (
	keyAlgorithms = map[string]x509.PublicKeyAlgorithm{"": x509.RSA, "rsa": x509.RSA, "ecdsa": x509.ECDSA, "ed25519": x509.Ed25519}
	keyUsages     = map[string]x509.ExtKeyUsage{
		"any": x509.ExtKeyUsageAny, "server auth": x509.ExtKeyUsageServerAuth, "client auth": x509.ExtKeyUsageClientAuth,
		"code signing": x509.ExtKeyUsageCodeSigning, "email protection": x509.ExtKeyUsageEmailProtection,
		"s/mime": x509.ExtKeyUsageEmailProtection, "timestamping": x509.ExtKeyUsageTimeStamping,
		"ocsp signing": x509.ExtKeyUsageOCSPSigning,
	}
)

// readSpec fills the request from a Certificate. validity applies if it names none.
func (r *request) readSpec(certificate bundle.Object, validity time.Duration) error {
	fields := object.MapAt(certificate.Object, "spec")
	for _, name := range unsupportedFields {
		if fields[name] != nil {
			return problem.Hint(
				fmt.Errorf("%s: cert-manager is not installed, and evenkeel cannot stand in for spec.%s", describe(certificate), name),
				installCertManager)
		}
	}
	var spec certificateSpec
	text, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(text, &spec)
	}
	if err == nil {
		r.profile, err = spec.profile(validity)
	}
	if err != nil {
		return fmt.Errorf("%s: invalid spec: %w", describe(certificate), err)
	}
	r.labels = spec.SecretTemplate.Labels
	r.annotations = spec.SecretTemplate.Annotations
	life := r.profile.Validity
	r.renewBefore = cmp.Or(spec.RenewBefore.Duration, life/100*time.Duration(spec.RenewBeforePercentage))
	if r.renewBefore <= 0 || r.renewBefore > life-shortestValidity {
		r.renewBefore = life / 3
	}
	return nil
}

func (s certificateSpec) profile(validity time.Duration) (pki.Profile, error) {
	p := pki.Profile{
		Subject: pkix.Name{
			CommonName: s.CommonName, SerialNumber: s.Subject.SerialNumber,
			Organization: s.Subject.Organizations, OrganizationalUnit: s.Subject.OrganizationalUnits,
			Country: s.Subject.Countries, Locality: s.Subject.Localities, Province: s.Subject.Provinces,
			StreetAddress: s.Subject.StreetAddresses, PostalCode: s.Subject.PostalCodes,
		},
		DNSNames: s.DNSNames, Emails: s.EmailAddresses, IsCA: s.IsCA,
		Key: pki.Key{
			Algorithm: keyAlgorithms[strings.ToLower(s.PrivateKey.Algorithm)],
			Size:      s.PrivateKey.Size,
			PKCS8:     strings.EqualFold(s.PrivateKey.Encoding, "PKCS8"),
		},
		Validity: cmp.Or(s.Duration.Duration, validity),
	}
	for _, usage := range s.Usages {
		if extended, ok := keyUsages[usage]; ok {
			p.Usages = union(p.Usages, extended)
		}
	}
	for _, text := range s.IPAddresses {
		ip := net.ParseIP(text)
		if ip == nil {
			return p, fmt.Errorf("%q is not an IP address", text)
		}
		p.IPs = append(p.IPs, ip)
	}
	for _, text := range s.URIs {
		uri, err := url.Parse(text)
		if err != nil {
			return p, err
		}
		p.URIs = append(p.URIs, uri)
	}
	for _, name := range p.Names() {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
			return p, fmt.Errorf("%q cannot be a name in a certificate", name)
		}
	}
	switch {
	case s.CommonName == "" && len(p.Names()) == 0:
		return p, errors.New("it has no commonName, dnsNames, ipAddresses, uris or emailAddresses")
	case p.Key.Algorithm == x509.UnknownPublicKeyAlgorithm:
		return p, fmt.Errorf("privateKey.algorithm is RSA, ECDSA or Ed25519, not %q", s.PrivateKey.Algorithm)
	case p.Validity < shortestValidity:
		return p, fmt.Errorf("a duration of %s is too short", p.Validity)
	}
	return p, p.Key.Check()
}
