// Package pki reads, judges and issues X.509 certificates. It knows nothing of
// Kubernetes, and none of its errors holds key material.
package pki

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"
)

// Pool is a list of certificates in a stable order.
type Pool []*x509.Certificate

// ParsePool returns the distinct certificates in PEM texts. Like a TLS client,
// it passes over whatever else they hold.
func ParsePool(texts ...[]byte) Pool {
	var pool Pool
	for _, text := range texts {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if cert, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
				pool = pool.With(cert)
			}
		}
	}
	return pool
}

// ParseFirst returns the certificate in the first PEM block of text, or nil.
// Unlike ParsePool it looks no further, and does not mind the block's label.
func ParseFirst(text []byte) *x509.Certificate {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil
	}
	cert, _ := x509.ParseCertificate(block.Bytes) // It is nil after an error.
	return cert
}

// Has reports whether cert is in the pool.
func (p Pool) Has(cert *x509.Certificate) bool { return slices.ContainsFunc(p, cert.Equal) }

// With returns the pool with those of certs that it lacks, and that are not nil, at its end.
func (p Pool) With(certs ...*x509.Certificate) Pool {
	for _, cert := range certs {
		if cert != nil && !p.Has(cert) {
			p = append(slices.Clip(p), cert)
		}
	}
	return p
}

// Without returns the pool less cert.
func (p Pool) Without(cert *x509.Certificate) Pool {
	return slices.DeleteFunc(slices.Clone(p), cert.Equal)
}

// Unexpired returns the certificates that have life left.
func (p Pool) Unexpired(now time.Time) Pool {
	return slices.DeleteFunc(slices.Clone(p), func(c *x509.Certificate) bool { return !now.Before(c.NotAfter) })
}

// PEM encodes the pool.
func (p Pool) PEM() []byte {
	var text []byte
	for _, cert := range p {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}

// Anchor returns the member of the pool by which a client would trust chain,
// or nil. It prefers the one nearest the root, and ignores dates.
func (p Pool) Anchor(chain Pool) *x509.Certificate {
	var anchor *x509.Certificate
	for i, cert := range chain {
		if i > 0 && !signed(chain[i-1], cert) {
			break
		}
		if at := slices.IndexFunc(p, func(ca *x509.Certificate) bool { return signed(cert, ca) }); at >= 0 {
			anchor = p[at]
		} else if p.Has(cert) {
			anchor = cert
		}
	}
	return anchor
}

// signed is IssuedBy for an issuer that a client would accept as a CA.
func signed(cert, by *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, by.RawSubject) && cert.CheckSignatureFrom(by) == nil
}

// SelfSigned reports whether cert was signed with its own key.
func SelfSigned(cert *x509.Certificate) bool { return IssuedBy(cert, cert) }

// IssuedBy reports whether cert names issuer and was signed with its key,
// whether or not issuer had the right to sign.
func IssuedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// SameIdentity reports whether two certificates have the same subject, key and
// issuer, as a certificate and its renewal by Sign do.
func SameIdentity(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo) &&
		bytes.Equal(a.RawSubject, b.RawSubject) && bytes.Equal(a.RawIssuer, b.RawIssuer)
}

// Pair is a certificate, the intermediates above it, and its key.
type Pair struct {
	Chain Pool
	PrivateKey
}

// Cert returns the certificate that the key belongs to.
func (p *Pair) Cert() *x509.Certificate { return p.Chain[0] }

// Serial returns the certificate's serial number in hexadecimal.
func (p *Pair) Serial() string { return p.Cert().SerialNumber.Text(16) }

// Expires returns when the first certificate of the chain expires.
func (p *Pair) Expires() time.Time {
	return slices.MinFunc(p.Chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

// ParsePair reads a certificate chain and the key of its first certificate.
func ParsePair(certPEM, keyPEM []byte) (*Pair, error) {
	chain := ParsePool(certPEM)
	if len(chain) == 0 {
		return nil, errors.New("the certificate cannot be read")
	}
	// The library's own error quotes labels from the key's text.
	loaded, err := tls.X509KeyPair(certPEM, keyPEM)
	key, ok := loaded.PrivateKey.(crypto.Signer)
	if err != nil || !ok {
		return nil, errors.New("the key cannot be read, or is not the certificate's")
	}
	return &Pair{Chain: chain, PrivateKey: PrivateKey{keyPEM, key}}, nil
}

// ParseCA is ParsePair for a certificate that must be able to sign others.
func ParseCA(certPEM, keyPEM []byte) (*Pair, error) {
	pair, err := ParsePair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	if cert := pair.Cert(); !cert.IsCA || cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return nil, errors.New("the certificate is not a CA's")
	}
	return pair, nil
}
