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
	"encoding/pem"
	"errors"
	"fmt"

	"k8s.io/client-go/util/keyutil"
)

// Key is a kind of private key. The zero Key is ECDSA on P-256, and a zero Size
// is the smallest.
type Key struct {
	Algorithm x509.PublicKeyAlgorithm
	Size      int
	// PKCS8 chooses that encoding for an RSA or ECDSA key, over PKCS#1 or SEC 1.
	PKCS8 bool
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

// PrivateKey is a key, with the text that it is stored as.
type PrivateKey struct {
	KeyPEM []byte
	signer crypto.Signer
}

// Generate makes a key of this kind.
func (k Key) Generate() (PrivateKey, error) {
	signer, err := k.generate()
	if err != nil {
		return PrivateKey{}, fmt.Errorf("making a key: %w", err)
	}
	text, err := encodeKey(signer, k.PKCS8)
	if err != nil {
		return PrivateKey{}, fmt.Errorf("encoding a key: %w", err)
	}
	return PrivateKey{text, signer}, nil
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

func encodeKey(key crypto.Signer, pkcs8 bool) ([]byte, error) {
	if _, onlyPKCS8 := key.(ed25519.PrivateKey); !pkcs8 && !onlyPKCS8 {
		return keyutil.MarshalPrivateKeyToPEM(key)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: keyutil.PrivateKeyBlockType, Bytes: der}), nil
}

// ParseKey reads the first private key in text, in any of the usual encodings.
func ParseKey(text []byte) (PrivateKey, error) {
	key, err := keyutil.ParsePrivateKeyPEM(text)
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return PrivateKey{}, errors.New("not an RSA, ECDSA or Ed25519 private key in PEM")
	}
	return PrivateKey{text, signer}, nil
}
