package certs

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// readSpec fills the request from a Certificate and its issuer's links. validity applies if it names none.
func (r *request) readSpec(certificate bundle.Object, links pki.Links, validity time.Duration) error {
	var spec certificateSpec
	err := decodeSpec(certificate, &spec)
	if err != nil {
		return err
	}
	if what := spec.unhonouredValue(); what != "" {
		return problem.Hint(cannotStandIn(certificate, what), "remove it, or %s", installCertManager)
	}
	r.profile, err = spec.profile(validity)
	if err = cmp.Or(err, spec.checkRenewal()); err != nil {
		return fmt.Errorf("%s: invalid spec: %w", describe(certificate), err)
	}
	r.profile.Links = links
	r.spec = &spec
	r.labels = spec.SecretTemplate.Labels
	r.annotations = spec.SecretTemplate.Annotations
	life := r.profile.Validity
	r.renewBefore = cmp.Or(spec.RenewBefore.Duration, life/100*time.Duration(spec.RenewBeforePercentage))
	if r.renewBefore <= 0 || r.renewBefore > life-shortestValidity {
		r.renewBefore = life / 3
	}
	return nil
}

// unhonouredValue names what the spec asks for in a field that we otherwise honour, or returns "".
func (s certificateSpec) unhonouredValue() string {
	if policy := s.Renewal.Policy; policy != "" && policy != "RenewBefore" {
		return fmt.Sprintf("spec.renewal.policy %q", policy)
	}
	template := s.SecretTemplate
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(template.Labels)), slices.Sorted(maps.Keys(template.Annotations))) {
		if ownerMark(key) || storedMark(key) {
			return key + " in spec.secretTemplate, which says who looks after the Secret"
		}
	}
	return ""
}

func (s certificateSpec) checkRenewal() error {
	switch before := s.RenewBefore.Duration; {
	case before != 0 && s.RenewBeforePercentage != 0:
		return errors.New("it has both renewBefore and renewBeforePercentage; remove one")
	case s.RenewBeforePercentage < 0 || s.RenewBeforePercentage > 99:
		return fmt.Errorf("renewBeforePercentage is from 1 to 99, not %d", s.RenewBeforePercentage)
	case before < 0 || s.Duration.Duration != 0 && before >= s.Duration.Duration:
		return fmt.Errorf("renewBefore must be positive and less than duration, not %s", before)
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
		IsCA:     s.IsCA,
		Validity: cmp.Or(s.Duration.Duration, validity),
	}
	if p.Validity < shortestValidity {
		return p, fmt.Errorf("a duration of %s is too short", p.Validity)
	}
	err := cmp.Or(s.readNames(&p), s.readKey(&p), s.readUsages(&p))
	return p, err
}

func (s certificateSpec) readNames(p *pki.Profile) error {
	p.DNSNames = s.DNSNames
	p.Emails = s.EmailAddresses
	for _, text := range s.IPAddresses {
		ip := net.ParseIP(text)
		if ip == nil {
			return fmt.Errorf("%q is not an IP address", text)
		}
		p.IPs = append(p.IPs, ip)
	}
	for _, text := range s.URIs {
		uri, err := url.Parse(text)
		if err != nil {
			return err
		}
		p.URIs = append(p.URIs, uri)
	}
	if s.CommonName == "" && len(p.Names()) == 0 {
		return errors.New("it has no commonName, dnsNames, ipAddresses, uris or emailAddresses")
	}
	return checkNames(p.Names())
}

func checkNames(names []string) error {
	for _, name := range names {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
			return fmt.Errorf("%q cannot be a name in a certificate", name)
		}
	}
	return nil
}

func (s certificateSpec) readKey(p *pki.Profile) error {
	key := s.PrivateKey
	p.Key = pki.Key{
		Algorithm: keyAlgorithms[strings.ToLower(key.Algorithm)],
		Size:      key.Size,
		PKCS8:     strings.EqualFold(key.Encoding, "PKCS8"),
	}
	p.Signature = signatureAlgorithms[s.SignatureAlgorithm]
	switch {
	case p.Key.Algorithm == x509.UnknownPublicKeyAlgorithm:
		return fmt.Errorf("privateKey.algorithm is RSA, ECDSA or Ed25519, not %q", key.Algorithm)
	case key.Encoding != "" && !p.Key.PKCS8 && !strings.EqualFold(key.Encoding, "PKCS1"):
		return fmt.Errorf("privateKey.encoding is PKCS1 or PKCS8, not %q", key.Encoding)
	case !slices.Contains([]string{"", "Always", "Never"}, key.RotationPolicy):
		return fmt.Errorf("privateKey.rotationPolicy is Always or Never, not %q", key.RotationPolicy)
	case s.SignatureAlgorithm != "" && pki.KeyFor(p.Signature).Algorithm != p.Key.Algorithm:
		allowed := slices.DeleteFunc(slices.Sorted(maps.Keys(signatureAlgorithms)), func(name string) bool {
			return pki.KeyFor(signatureAlgorithms[name]).Algorithm != p.Key.Algorithm
		})
		return fmt.Errorf("signatureAlgorithm for an %s key is %s, not %q", p.Key.Algorithm, strings.Join(allowed, " or "), s.SignatureAlgorithm)
	}
	return p.Key.Check()
}

// readUsages gives the certificate exactly the usages that cert-manager would.
func (s certificateSpec) readUsages(p *pki.Profile) error {
	var bits x509.KeyUsage
	if len(s.Usages) == 0 {
		bits = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	}
	for _, usage := range s.Usages {
		extended, isExtended := extendedUsages[usage]
		switch {
		case isExtended:
			p.Usages = union(p.Usages, extended)
		case keyUsages[usage] == 0:
			known := slices.Concat(slices.Sorted(maps.Keys(keyUsages)), slices.Sorted(maps.Keys(extendedUsages)))
			return fmt.Errorf("usages has %q, which is none of: %s", usage, strings.Join(known, ", "))
		}
		bits |= keyUsages[usage]
	}
	p.KeyUsage = &bits
	return nil
}

// issuer is what an Issuer or ClusterIssuer means for its certificates.
type issuer struct {
	// secret has the CA that signs. It is zero for a self-signed issuer.
	secret object.ID
	links  pki.Links
}

func readIssuer(o bundle.Object) (issuer, error) {
	given := object.MapAt(o.Object, "spec")
	// A bare `selfSigned:` counts, unless it stands beside the issuer that is meant.
	sorts := slices.DeleteFunc(slices.Sorted(maps.Keys(given)), func(name string) bool { return given[name] == nil && len(given) > 1 })
	if !slices.Equal(sorts, []string{"selfSigned"}) && !slices.Equal(sorts, []string{"ca"}) {
		return issuer{}, problem.Hint(
			fmt.Errorf("%s: cert-manager is not installed, and evenkeel stands in only for selfSigned and ca.secretName issuers, not for %s",
				describe(o), cmp.Or(strings.Join(sorts, " with "), "an empty spec")), installCertManager)
	}
	var spec issuerSpec
	err := decodeSpec(o, &spec)
	found := issuer{links: pki.Links{CRLs: spec.SelfSigned.CRLDistributionPoints}}
	if ca := spec.CA; ca.SecretName != "" {
		found.secret = secretID(o.GetNamespace(), ca.SecretName)
		found.links = pki.Links{CRLs: ca.CRLDistributionPoints, OCSP: ca.OCSPServers, Issuers: ca.IssuingCertificateURLs}
		if o.ID().Is(clusterIssuerKind) {
			found.secret.Namespace = clusterIssuerNamespace
		}
	}
	if err != nil {
		return found, err
	}
	if sorts[0] == "ca" && found.secret.Name == "" {
		return found, fmt.Errorf("%s: invalid spec: ca.secretName must name the Secret that has the CA", describe(o))
	}
	if err := checkNames(slices.Concat(found.links.CRLs, found.links.OCSP, found.links.Issuers)); err != nil {
		return found, fmt.Errorf("%s: invalid spec: %w", describe(o), err)
	}
	return found, nil
}
