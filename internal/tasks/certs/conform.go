package certs

import (
	"crypto/x509"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// This file decides whether a certificate that works is still what its
// Certificate asks for, and which key its successor gets.

// specAnnotation is a digest of the spec that a certificate was issued or adopted
// under. While it is git's the certificate stays, so neither an adoption
// nor the names that another bundle adds to a shared Secret cause a reissue.
const specAnnotation = "evenkeel.dev/for-spec"

// specDigest covers what a Certificate says of the certificate itself. A field
// that is added to it later only causes a comparison.
func (r *request) specDigest() string {
	p := r.profile
	s := r.spec
	return digest([]any{
		s.CommonName, s.Subject, s.DNSNames, s.IPAddresses, s.URIs, s.EmailAddresses, s.IsCA, s.Usages,
		s.SignatureAlgorithm, s.Duration, p.Key, p.Links,
	})
}

// outdated says how the certificate in stored differs from a Certificate that has
// changed since it was issued, or returns "". cas are those that may have signed it.
func (p *planner) outdated(r *request, stored *corev1.Secret, pair *pki.Pair, cas pki.Pool) string {
	if r.spec == nil {
		return ""
	}
	recorded := stored.Annotations[specAnnotation]
	adopted := !ours(stored) || stored.Annotations[issuedAnnotation] == ""
	what := r.differs(pair, cas, adopted || recorded == "")
	switch {
	case what == "":
	case adopted && (!ours(stored) || recorded == "" || recorded == r.specDigest()):
		p.notef("%s keeps its adopted certificate until it is due, although that differs from %s in its %s", r.secret, r.certificate, what)
	case recorded != r.specDigest():
		return fmt.Sprintf("the certificate differs from %s in its %s", r.certificate, what)
	}
	return ""
}

// differs names the first thing in which pair is not what the Certificate asks for, or
// returns "". lenient accepts any basic usages unless the Certificate names some: an
// issuer's own defaults are no reason to restart pods.
func (r *request) differs(pair *pki.Pair, cas pki.Pool, lenient bool) string {
	p := r.profile
	p.DNSNames = union(p.DNSNames, r.optionalNames...)
	if r.root && p.Subject.SerialNumber == "" {
		p.Subject.SerialNumber = pair.Cert().Subject.SerialNumber // See issueRoot.
	}
	namesBits := slices.ContainsFunc(r.spec.Usages, func(usage string) bool { return keyUsages[usage] != 0 })
	if lenient && !namesBits {
		p.KeyUsage = &pair.Cert().KeyUsage
	}
	what := p.Differs(pair)
	// Without a duration the validity is a flag's, which applies from the next renewal.
	if what == "" && r.spec.Duration.Duration != 0 && !p.LastsAsAsked(pair.Cert(), cas) {
		what = "duration"
	}
	return what
}

// keepsKey reports whether the Certificate says rotationPolicy: Never.
func (r *request) keepsKey() bool {
	return r.spec != nil && r.spec.PrivateKey.RotationPolicy == "Never"
}

// keptKey returns the key that the next certificate must have, or nil for a new one.
// As in cert-manager, one that cannot be read is replaced, and one of the wrong
// kind is for a person to give up.
func (r *request) keptKey(stored *corev1.Secret) (*pki.PrivateKey, error) {
	if !r.keepsKey() || stored == nil {
		return nil, nil
	}
	key, unreadable := pki.ParseKey(stored.Data[corev1.TLSPrivateKeyKey])
	switch {
	case unreadable != nil:
		return nil, nil //nolint:nilerr // There is no key to keep.
	case !r.profile.Key.Fits(key):
		return nil, refusal{problem.Hint(
			fmt.Errorf("%s: its key is %s, but %s asks for %s, and its rotationPolicy Never forbids a new key",
				r.secret, key.Kind(), r.certificate, r.profile.Key),
			"set privateKey.rotationPolicy to Always for one sync, or make privateKey.algorithm and size fit the key")}
	}
	return &key, nil
}

// issue makes a certificate for kept, or for a new key if that is nil, and puts it into secret.
func (p *planner) issue(r *request, secret *corev1.Secret, profile pki.Profile, kept *pki.PrivateKey, ca *pki.Pair) (*pki.Pair, error) {
	// A CA on its way out may have a key of another kind. The rotation then mends the signature.
	conforms := ca == nil || ca.Signs(profile.Signature)
	if !conforms {
		profile.Signature = x509.UnknownSignatureAlgorithm
	}
	pair, err := pki.Reissue(profile, kept, ca, p.Now)
	if err != nil {
		return nil, err
	}
	p.fill(secret, pair)
	recordTemplate(r, secret)
	if r.spec != nil {
		secret.Annotations[specAnnotation] = r.specDigest()
	}
	if !conforms {
		delete(secret.Annotations, specAnnotation)
	}
	return pair, nil
}

// checkSignature refuses a signatureAlgorithm that a CA Issuer's key cannot make.
func (s *step) checkSignature() error {
	r := s.request
	if s.authority == nil || s.authority.signer.Signs(r.profile.Signature) {
		return nil
	}
	return refusal{problem.Hint(
		fmt.Errorf("%s: its spec.signatureAlgorithm is %s, which the %s key of the CA in %s cannot make",
			r.certificate, r.spec.SignatureAlgorithm, s.authority.signer.Kind(), r.issuer),
		"remove signatureAlgorithm, or give the CA an %s key", pki.KeyFor(r.profile.Signature).Algorithm)}
}
