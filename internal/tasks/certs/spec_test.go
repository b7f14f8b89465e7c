package certs

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
)

const ecdsaKey = "privateKey: {algorithm: ECDSA}"

// asking returns the self-signed bundle, with fields in place of its Certificate's privateKey.
func asking(fields string) string { return selfSigned + with(kubebuilder, ecdsaKey, fields) }

func (w *world) root() *pki.Pair {
	w.t.Helper()
	s := w.secret("root")
	pair, err := pki.ParseCA(s.Data["tls.crt"], s.Data["tls.key"])
	w.check(err)
	return pair
}

// sameKey reports whether two certificates are for one key.
func sameKey(a, b *pki.Pair) bool {
	return bytes.Equal(a.Cert().RawSubjectPublicKeyInfo, b.Cert().RawSubjectPublicKeyInfo)
}

func TestFieldsAreRefusedByName(t *testing.T) {
	w := newWorld(t, "")
	issuing := func(spec string) string { return kubebuilder + with(selfSigned, "selfSigned: {}", spec) }
	for want, git := range map[string]string{
		"for spec.literalSubject":            asking("literalSubject: CN=a"),
		"for spec.otherNames":                asking("otherNames: [{oid: 1.2.3, utf8Value: a}]"),
		"for spec.nameConstraints":           asking("nameConstraints: {critical: true}"),
		"for spec.additionalOutputFormats":   asking("additionalOutputFormats: [{type: DER}]"),
		"for spec.keystores":                 asking("keystores: {jks: {create: true, password: hunter2}}"),
		"for spec.renewal.windows":           asking("renewal: {policy: RenewBefore, windows: [{cron: '0 1 * * *'}]}"),
		`for spec.renewal.policy "Disabled"`: asking("renewal: {policy: Disabled}"),
		"for spec.dnsnames, spec.keySize":    asking("dnsnames: [a], keySize: 4096"),
		"for spec.privateKey.rotationpolicy": asking("privateKey: {rotationpolicy: Never}"),
		"for spec.subject.organisations":     asking("subject: {organisations: [a]}"),
		"for spec.secretTemplate.label":      asking("secretTemplate: {label: {a: b}}"),
		"for spec.issuerRef.namespace":       selfSigned + with(kubebuilder, "{name: issuer}", "{name: issuer, namespace: other}"),
		"for usages":                         selfSigned + kubebuilder + "\nusages: [client auth]",
		"for olm.owner in spec.secretTempl":  asking("secretTemplate: {labels: {olm.owner: a}}"),
		`Always or Never, not "never"`:       asking("privateKey: {rotationPolicy: never}"),
		`PKCS1 or PKCS8, not "PKCS12"`:       asking("privateKey: {encoding: PKCS12}"),
		`usages has "serverAuth"`:            asking("usages: [serverAuth]"),
		`SHA512WithRSA, not "SHA1WithRSA"`:   asking("signatureAlgorithm: SHA1WithRSA"),
		`SHA512WithRSA, not "PureEd25519"`:   asking("signatureAlgorithm: PureEd25519"),
		"both renewBefore and":               asking("renewBefore: 1h, renewBeforePercentage: 10"),
		"from 1 to 99":                       asking("renewBeforePercentage: 100"),
		"less than duration":                 asking("duration: 1h, renewBefore: 2h"),
		"for spec.selfSigned.ocspServers":    issuing("selfSigned: {ocspServers: [a]}"),
		"for spec.ca.secretname":             issuing("ca: {secretname: root}"),
		"ca.secretName must name":            issuing("ca: {}"),
		"not for acme with selfSigned":       issuing("selfSigned: {}, acme: {}"),
	} {
		w.commit(git)
		if err := w.refuses(want).refused; strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a password is printed: %v", err)
		}
	}
	if w.Exists(webhookRef) || w.Exists("Deployment/hook") || w.Exists("Secret/tls") {
		t.Error("a dependant was written")
	}
	w.commit(asking(ecdsaKey + ", keystores: {}, otherNames: [], literalSubject: '', subject: null, " +
		"revisionHistoryLimit: 3, encodeUsagesInRequest: false, renewal: {policy: RenewBefore}"))
	w.does("certificate issued")
}

func TestEveryUsageIsInTheCertificateAlone(t *testing.T) {
	basic := []string{
		"digital signature", "content commitment", "key encipherment", "data encipherment", "key agreement",
		"cert sign", "crl sign", "encipher only", "decipher only",
	}
	extended := []string{
		"any", "server auth", "client auth", "code signing", "email protection", "ipsec end system", "ipsec tunnel",
		"ipsec user", "timestamping", "ocsp signing", "microsoft sgc", "netscape sgc",
	}
	check := func(usage string, bits x509.KeyUsage, want ...x509.ExtKeyUsage) {
		spec := certificateSpec{CommonName: "a", Usages: []string{usage}}
		spec.PrivateKey.Algorithm = "ECDSA"
		profile, err := spec.profile(time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		pair, err := pki.Issue(profile, nil, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		if cert := pair.Cert(); cert.KeyUsage != bits || !slices.Equal(cert.ExtKeyUsage, want) || profile.Differs(pair) != "" {
			t.Errorf("%s gives %v and %v", usage, cert.KeyUsage, cert.ExtKeyUsage)
		}
	}
	// Both lists are in the order of crypto/x509's constants.
	for i, usage := range basic {
		check(usage, 1<<i)
	}
	for i, usage := range extended {
		check(usage, 0, x509.ExtKeyUsage(i))
	}
	check("signing", x509.KeyUsageDigitalSignature)
	check("s/mime", 0, x509.ExtKeyUsageEmailProtection)
}

func TestAChangeInGitReissuesOnce(t *testing.T) {
	git := asking(ecdsaKey + ", ipAddresses: [10.0.0.1]")
	w := newWorld(t, git)
	w.does("certificate issued")
	for i, c := range []struct {
		old, replacement string
		holds            func(*x509.Certificate) bool
	}{
		{", ipAddresses: [10.0.0.1]", "", func(c *x509.Certificate) bool { return len(c.IPAddresses) == 0 }},
		{"dnsNames", "subject: {countries: [NZ]}, dnsNames", func(c *x509.Certificate) bool { return c.Subject.String() == "C=NZ" }},
		{"dnsNames", "usages: [key agreement], dnsNames", func(c *x509.Certificate) bool { return c.KeyUsage == x509.KeyUsageKeyAgreement }},
		{"dnsNames", "duration: 240h, dnsNames", func(c *x509.Certificate) bool { return c.NotAfter.Sub(c.NotBefore) == 241*time.Hour }},
		{"ECDSA", "ECDSA, size: 384", func(*x509.Certificate) bool { return w.leaf().Kind().Size == 384 }},
		{"ECDSA", "ECDSA, encoding: PKCS8", func(*x509.Certificate) bool { return bytes.Contains(w.leaf().KeyPEM, []byte("BEGIN PRIVATE")) }},
		{"dnsNames", "signatureAlgorithm: ECDSAWithSHA512, dnsNames", func(c *x509.Certificate) bool { return c.SignatureAlgorithm == x509.ECDSAWithSHA512 }},
		{"selfSigned: {}", "selfSigned: {crlDistributionPoints: ['http://crl.test']}", func(c *x509.Certificate) bool { return len(c.CRLDistributionPoints) == 1 }},
	} {
		git = with(git, c.old, c.replacement)
		w.commit(git)
		w.does("certificate reissued")
		w.rolled(int64(i + 1))
		if !c.holds(w.leaf().Cert()) {
			t.Errorf("%q is not honoured", c.replacement)
		}
	}
	w.accepts(webhookRef, 1, w.leaf())
	// These leave the certificate as it is.
	w.commit(with(with(git, "ECDSA,", "ECDSA, rotationPolicy: Never,"), "dnsNames: [", "renewBefore: 1h, dnsNames: [hook.$NS.svc, "))
	w.does()
}

func TestSecretTemplateLosesWhatGitDrops(t *testing.T) {
	w := newWorld(t, asking(ecdsaKey+", secretTemplate: {labels: {a: b}, annotations: {c: d, e: f}}"))
	w.does("certificate issued")
	w.Patch("kubectl", "Secret/tls", "{metadata: {labels: {other: kept}}}")
	w.commit(asking(ecdsaKey + ", secretTemplate: {annotations: {e: f}}"))
	w.does("records updated")
	if s := w.secret("tls"); s.Labels["a"]+s.Annotations["c"] != "" || s.Labels["other"]+s.Annotations["e"] != "keptf" {
		t.Errorf("labels %v, annotations %v", s.Labels, s.Annotations)
	}
	w.rolled(0)
}

func TestSignatureOfAnotherKindRotatesTheCA(t *testing.T) {
	w := newWorld(t, asking(ecdsaKey))
	w.does("certificate issued")
	old := w.leaf()
	w.commit(asking("signatureAlgorithm: SHA384WithRSA"))
	w.does("CA rotation begun", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	w.accepts(webhookRef, 2, old, w.leaf())
	w.rolled(1)
	if got := w.leaf().Cert().SignatureAlgorithm; got != x509.SHA384WithRSA {
		t.Errorf("signed with %s", got)
	}
}

func TestCAIssuerGivesItsURLsAndCanBeLeft(t *testing.T) {
	issuer := with(caIssuer, "secretName: root", "secretName: root, ocspServers: ['http://o.test'], issuingCertificateURLs: ['http://i.test']")
	w := newWorld(t, kubebuilder+issuer+rootCertificate)
	w.does("CA issued", "certificate issued")
	if cert := w.leaf().Cert(); fmt.Sprint(cert.OCSPServer, cert.IssuingCertificateURL) != "[http://o.test] [http://i.test]" {
		t.Errorf("URLs %v %v", cert.OCSPServer, cert.IssuingCertificateURL)
	}
	w.commit(with(kubebuilder, ecdsaKey, ecdsaKey+", signatureAlgorithm: ECDSAWithSHA384") + issuer + rootCertificate)
	w.refuses("which the Ed25519 key of the CA in $NS/Secret/root cannot make")
	w.commit(kubebuilder + issuer + with(rootCertificate, "commonName: root", "commonName: other"))
	w.does("CA issued", "CA rotation begun", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	w.commit(kubebuilder + selfSigned)
	w.does("CA rotation begun", "both CAs trusted")
}

func TestNeverKeepsTheKey(t *testing.T) {
	never := asking("privateKey: {algorithm: ECDSA, rotationPolicy: Never}")
	w := newWorld(t, never)
	w.does("certificate issued")
	first := w.leaf()
	kept := func() {
		t.Helper()
		if leaf := w.leaf(); !sameKey(leaf, first) || leaf.Serial() == first.Serial() {
			t.Fatal("want a new certificate for the first key")
		}
	}
	w.wait(aYear - aDay)
	w.does("certificate renewed")
	kept()
	w.setKey("tls", "tls.crt", []byte("garbage"))
	w.does("certificate reissued")
	kept()
	w.commit(with(never, "Never", "Never, encoding: PKCS8"))
	w.does("certificate reissued")
	kept()
	w.rotate()
	w.does("CA rotation begun", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	kept()

	w.commit(with(never, "Never", "Never, size: 384"))
	w.refuses("its key is ECDSA 256, but $NS/Certificate/serving asks for ECDSA 384")
	kept()
	w.setKey("tls", "tls.key", []byte("garbage"))
	w.does("certificate reissued")
	if sameKey(w.leaf(), first) {
		t.Error("the key is the first")
	}
}

func TestRootWithNeverIsRenewedAndRestartsNothing(t *testing.T) {
	w := newWorld(t, kubebuilder+caIssuer+with(rootCertificate, "Ed25519", "Ed25519, rotationPolicy: Never"))
	w.does("CA issued", "certificate issued")
	old := w.root()
	w.wait(aDay)
	w.rotate()
	w.does("CA renewed with the same key", "records updated")
	if root := w.root(); !sameKey(root, old) || !root.Expires().After(old.Expires()) || !w.trusted(webhookRef).Has(root.Cert()) {
		t.Error("want callers to trust a later certificate for the same key")
	}
	w.accepts(webhookRef, 1, w.leaf())
	w.status(Stable, "")
	w.rolled(0)
}

// Without a digest of the spec, a certificate has the default usages of pki.Profile.
func TestCertificateWithNoDigestStaysUnlessItDiffers(t *testing.T) {
	w := newWorld(t, asking(ecdsaKey+", usages: [digital signature, server auth], secretTemplate: {labels: {a: b}}"))
	w.does("certificate issued")
	w.Patch("test", "Secret/tls", fmt.Sprintf("{metadata: {annotations: {%s: null, %s: null}}}", specAnnotation, templateLabels))
	w.commit(asking(ecdsaKey + ", usages: [server auth], secretTemplate: {labels: {a: b}}"))
	w.does()
	w.commit(asking(ecdsaKey + ", usages: [server auth, key agreement], secretTemplate: {labels: {a: b}}"))
	w.does("certificate reissued")
}

func TestAdoptedCertificateStaysUntilGitChanges(t *testing.T) {
	w := newWorld(t, asking("commonName: a"))
	ca, leaf := w.foreignPair(aYear)
	w.createSecret(metav1.ObjectMeta{Name: "tls"}, map[string][]byte{"tls.crt": leaf.Chain.PEM(), "tls.key": leaf.KeyPEM, "ca.crt": ca.Chain.PEM()})
	w.noted(w.does("certificate adopted").Result, "although that differs from $NS/Certificate/serving in its subject")
	w.commit(asking(ecdsaKey + ", commonName: b"))
	w.does("CA rotation begun", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	w.accepts(webhookRef, 2, leaf, w.leaf())
}
