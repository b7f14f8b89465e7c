package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"time"
)

// Differs names the first thing in which pair is not what Issue would make of
// the profile, or returns "". The dates are for LastsAsAsked to judge.
func (p Profile) Differs(pair *Pair) string {
	cert := pair.Cert()
	want := p.Template()
	switch {
	case !sameSet(lower(p.Names()), lower(Names(cert))):
		return "names"
	case !sameSubject(p.Subject, cert.Subject):
		return "subject"
	case !p.Key.Fits(pair.PrivateKey):
		return "kind of key"
	case !p.Key.encodes(pair.PrivateKey):
		return "key encoding"
	case cert.IsCA != p.IsCA:
		return "right to sign"
	case cert.KeyUsage != want.KeyUsage || !sameSet(cert.ExtKeyUsage, want.ExtKeyUsage):
		return "usages"
	case p.Signature != x509.UnknownSignatureAlgorithm && cert.SignatureAlgorithm != p.Signature:
		return "signature algorithm"
	case !sameSet(cert.CRLDistributionPoints, p.Links.CRLs), !sameSet(cert.OCSPServer, p.Links.OCSP),
		!sameSet(cert.IssuingCertificateURL, p.Links.Issuers):
		return "issuer's URLs"
	}
	return ""
}

// LastsAsAsked reports whether cert has the profile's validity, backdated or not,
// or less because it ends with one of cas.
func (p Profile) LastsAsAsked(cert *x509.Certificate, cas Pool) bool {
	// A certificate's dates are whole seconds.
	over := cert.NotAfter.Sub(cert.NotBefore) - p.Validity
	if over.Abs() <= time.Second || (over-Backdate).Abs() <= time.Second {
		return true
	}
	return over < Backdate && slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return ca.NotAfter.Equal(cert.NotAfter) })
}

func sameSubject(a, b pkix.Name) bool {
	lists := func(n pkix.Name) [][]string {
		return [][]string{n.Organization, n.OrganizationalUnit, n.Country, n.Locality, n.Province, n.StreetAddress, n.PostalCode}
	}
	return a.CommonName == b.CommonName && a.SerialNumber == b.SerialNumber && slices.EqualFunc(lists(a), lists(b), sameSet)
}

func sameSet[T comparable](a, b []T) bool {
	within := func(some, all []T) bool {
		return !slices.ContainsFunc(some, func(item T) bool { return !slices.Contains(all, item) })
	}
	return within(a, b) && within(b, a)
}

func lower(names []string) []string {
	var lowered []string
	for _, name := range names {
		lowered = append(lowered, strings.ToLower(name))
	}
	return lowered
}
