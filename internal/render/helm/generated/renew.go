package generated

import (
	"crypto/x509"
	"encoding/base64"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
)

// A certificate is renewed with the same name and key. The old and the new
// version of a CA then verify the same certificates, so it does not matter in
// which order the Secret, the bundles and the pods catch up.

// renewal returns when two thirds of a certificate's life are over. It is zero
// for any other value.
func (e *entry) renewal() time.Time {
	if e.Days <= 0 {
		return time.Time{}
	}
	cert := parseCertificate(e.Text)
	if cert == nil {
		return time.Time{}
	}
	// More days than these would overflow a Duration.
	return cert.NotAfter.Add(-time.Duration(min(e.Days, 100_000)) * (day / 3))
}

func (s *Store) due(e *entry) bool {
	at := e.renewal()
	return !at.IsZero() && !s.now.Before(at)
}

// NextRenewal returns when the first certificate in use is due, or zero.
func (s *Store) NextRenewal() time.Time {
	var next time.Time
	for _, e := range s.entries {
		if at := e.renewal(); e.used && at.After(s.now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return next
}

// Refresh replaces, in a looked-up object, each certificate that the store
// issued by its current version. Many charts stop calling genCA once lookup
// finds their Secret, and would otherwise keep it until it expires.
func (s *Store) Refresh(v any) any {
	switch v := v.(type) {
	case object.Map:
		for key, field := range v {
			v[key] = s.Refresh(field)
		}
	case []any:
		for i, item := range v {
			v[i] = s.Refresh(item)
		}
	case string:
		const header = "-----BEGIN CERTIFICATE-----"
		const header64 = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t"
		if strings.HasPrefix(v, header) {
			return s.current(v)
		}
		if strings.HasPrefix(v, header64) {
			if text, err := base64.StdEncoding.DecodeString(v); err == nil {
				return base64.StdEncoding.EncodeToString([]byte(s.current(string(text))))
			}
		}
	}
	return v
}

// current brings each certificate of a PEM bundle up to date.
func (s *Store) current(text string) string {
	blocks := strings.SplitAfter(text, "-----END CERTIFICATE-----\n")
	for i, block := range blocks {
		found := parseCertificate(block)
		if found == nil || strings.Count(block, "-----BEGIN ") != 1 {
			continue
		}
		for _, e := range s.entries {
			stored := parseCertificate(e.Text)
			if stored == nil || !pki.SameIdentity(stored, found) {
				continue
			}
			e.used = true
			if s.due(e) {
				s.renew(e, stored)
			}
			if parseCertificate(e.Text).NotAfter.After(found.NotAfter) {
				blocks[i] = e.Text
			}
			break
		}
	}
	return strings.Join(blocks, "")
}

// renew signs a stored certificate again, if its signer is stored too.
func (s *Store) renew(e *entry, cert *x509.Certificate) {
	for _, ca := range s.entries {
		signer := parseCertificate(ca.Text)
		if signer == nil || !pki.IssuedBy(cert, signer) {
			continue
		}
		if v, err := issue(cert, e.Days, e.Key, &certificate{Cert: ca.Text, Key: ca.Key}, s.now); err == nil {
			e.value = v
			s.note("renewed", e)
			return
		}
	}
	s.warn("the certificate for %q expires on %s and cannot be renewed: the chart reuses it through lookup, and its CA was not generated",
		cert.Subject.CommonName, cert.NotAfter.Format(time.DateOnly))
}
