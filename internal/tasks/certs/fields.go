package certs

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// The types in this file are the list of cert-manager's fields that we stand in
// for. decodeSpec refuses all others, so a field is added here only together
// with the code that honours it.

type certificateSpec struct {
	SecretName string `json:"secretName"`
	IssuerRef  struct {
		Name  string `json:"name"`
		Kind  string `json:"kind"`
		Group string `json:"group"`
	} `json:"issuerRef"`
	SecretTemplate struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"secretTemplate"`

	CommonName string `json:"commonName"`
	Subject    struct {
		Organizations       []string `json:"organizations"`
		OrganizationalUnits []string `json:"organizationalUnits"`
		Countries           []string `json:"countries"`
		Localities          []string `json:"localities"`
		Provinces           []string `json:"provinces"`
		StreetAddresses     []string `json:"streetAddresses"`
		PostalCodes         []string `json:"postalCodes"`
		SerialNumber        string   `json:"serialNumber"`
	} `json:"subject"`
	DNSNames       []string `json:"dnsNames"`
	IPAddresses    []string `json:"ipAddresses"`
	URIs           []string `json:"uris"`
	EmailAddresses []string `json:"emailAddresses"`

	IsCA               bool     `json:"isCA"`
	Usages             []string `json:"usages"`
	SignatureAlgorithm string   `json:"signatureAlgorithm"`
	PrivateKey         struct {
		Algorithm      string `json:"algorithm"`
		Size           int    `json:"size"`
		Encoding       string `json:"encoding"`
		RotationPolicy string `json:"rotationPolicy"`
	} `json:"privateKey"`

	Duration              metav1.Duration `json:"duration"`
	RenewBefore           metav1.Duration `json:"renewBefore"`
	RenewBeforePercentage int             `json:"renewBeforePercentage"`
	Renewal               struct {
		Policy string `json:"policy"`
	} `json:"renewal"`

	// These two shape cert-manager's CertificateRequests, and never the Secret.
	EncodeUsagesInRequest bool `json:"encodeUsagesInRequest"`
	RevisionHistoryLimit  int  `json:"revisionHistoryLimit"`
}

type issuerSpec struct {
	SelfSigned struct {
		CRLDistributionPoints []string `json:"crlDistributionPoints"`
	} `json:"selfSigned"`
	CA struct {
		SecretName             string   `json:"secretName"`
		CRLDistributionPoints  []string `json:"crlDistributionPoints"`
		OCSPServers            []string `json:"ocspServers"`
		IssuingCertificateURLs []string `json:"issuingCertificateURLs"`
	} `json:"ca"`
}

// unhonoured are the rest of a Certificate's fields. They are listed only to tell them from misspellings.
var unhonoured = []string{"additionalOutputFormats", "keystores", "literalSubject", "nameConstraints", "otherNames", "renewal.windows"}

var (
	keyAlgorithms = map[string]x509.PublicKeyAlgorithm{"": x509.RSA, "rsa": x509.RSA, "ecdsa": x509.ECDSA, "ed25519": x509.Ed25519}

	signatureAlgorithms = map[string]x509.SignatureAlgorithm{
		"SHA256WithRSA": x509.SHA256WithRSA, "SHA384WithRSA": x509.SHA384WithRSA, "SHA512WithRSA": x509.SHA512WithRSA,
		"ECDSAWithSHA256": x509.ECDSAWithSHA256, "ECDSAWithSHA384": x509.ECDSAWithSHA384, "ECDSAWithSHA512": x509.ECDSAWithSHA512,
		"PureEd25519": x509.PureEd25519,
	}

	keyUsages = map[string]x509.KeyUsage{
		"signing":            x509.KeyUsageDigitalSignature,
		"digital signature":  x509.KeyUsageDigitalSignature,
		"content commitment": x509.KeyUsageContentCommitment,
		"key encipherment":   x509.KeyUsageKeyEncipherment,
		"key agreement":      x509.KeyUsageKeyAgreement,
		"data encipherment":  x509.KeyUsageDataEncipherment,
		"cert sign":          x509.KeyUsageCertSign,
		"crl sign":           x509.KeyUsageCRLSign,
		"encipher only":      x509.KeyUsageEncipherOnly,
		"decipher only":      x509.KeyUsageDecipherOnly,
	}

	extendedUsages = map[string]x509.ExtKeyUsage{
		"any":              x509.ExtKeyUsageAny,
		"server auth":      x509.ExtKeyUsageServerAuth,
		"client auth":      x509.ExtKeyUsageClientAuth,
		"code signing":     x509.ExtKeyUsageCodeSigning,
		"email protection": x509.ExtKeyUsageEmailProtection,
		"s/mime":           x509.ExtKeyUsageEmailProtection,
		"ipsec end system": x509.ExtKeyUsageIPSECEndSystem,
		"ipsec tunnel":     x509.ExtKeyUsageIPSECTunnel,
		"ipsec user":       x509.ExtKeyUsageIPSECUser,
		"timestamping":     x509.ExtKeyUsageTimeStamping,
		"ocsp signing":     x509.ExtKeyUsageOCSPSigning,
		"microsoft sgc":    x509.ExtKeyUsageMicrosoftServerGatedCrypto,
		"netscape sgc":     x509.ExtKeyUsageNetscapeServerGatedCrypto,
	}
)

// decodeSpec reads an object's spec, and refuses by name each field that into lacks.
// No server will check the object, so nothing else would catch a misspelling.
func decodeSpec(o bundle.Object, into any) error {
	text, err := json.Marshal(withoutBlanks(o.Object["spec"], ""))
	var strict []error
	if err == nil {
		strict, err = kjson.UnmarshalStrict(text, into, kjson.DisallowUnknownFields)
	}
	if err != nil {
		return fmt.Errorf("%s: invalid spec: %w", describe(o), err)
	}
	var names []string
	hint := installCertManager
	for _, err := range strict {
		var field kjson.FieldError
		if !errors.As(err, &field) {
			return fmt.Errorf("%s: invalid spec: %w", describe(o), err)
		}
		names = append(names, "spec."+field.FieldPath())
		if !slices.Contains(unhonoured, field.FieldPath()) {
			hint = checkSpelling
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Object)) {
		if o.Object[name] != nil && !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, name) {
			names = append(names, name)
			hint = checkSpelling
		}
	}
	if len(names) == 0 {
		return nil
	}
	return problem.Hint(cannotStandIn(o, strings.Join(names, ", ")), "%s", hint)
}

const checkSpelling = "check the spelling and indentation against cert-manager.io/v1; if they are right, " + installCertManager

func cannotStandIn(o bundle.Object, what string) error {
	return fmt.Errorf("%s: cert-manager is not installed, and evenkeel cannot stand in for %s", describe(o), what)
}

// withoutBlanks returns a copy of a value less the fields that ask for nothing,
// which templates leave: nulls, and unhonoured fields that are empty.
func withoutBlanks(value any, prefix string) any {
	fields, ok := value.(object.Map)
	if !ok {
		return value
	}
	kept := object.Map{}
	for name, field := range fields {
		field = withoutBlanks(field, prefix+name+".")
		if field != nil && (!slices.Contains(unhonoured, prefix+name) || !empty(field)) {
			kept[name] = field
		}
	}
	return kept
}

func empty(value any) bool {
	switch v := value.(type) {
	case object.Map:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == ""
}
