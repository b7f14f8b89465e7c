package certs

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

const (
	selfSigned = `
---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: issuer, namespace: $NS}, spec: {selfSigned: {}}}`
	certificate = `
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving, namespace: $NS}
spec: {secretName: tls, issuerRef: {name: issuer}, dnsNames: [hook.$NS.svc], privateKey: {algorithm: ECDSA}}`
	rootCertificate = `
---
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: boot}, spec: {selfSigned: {}}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: root, namespace: $NS}
spec: {secretName: root, isCA: true, commonName: root, issuerRef: {name: boot, kind: ClusterIssuer}, privateKey: {algorithm: Ed25519}}`
)

var (
	caIssuer    = with(selfSigned, "selfSigned: {}", "ca: {secretName: root}")
	injected    = with(webhook, "{name: $NS}", "{name: $NS, annotations: {cert-manager.io/inject-ca-from: $NS/serving}}")
	kubebuilder = plainService + deployment + injected + certificate
)

func TestSelfSignedIssuerGetsAStableCA(t *testing.T) {
	w := newWorld(t, selfSigned+with(kubebuilder, "privateKey: {algorithm: ECDSA}",
		"duration: 240h, renewBefore: 24h, ipAddresses: [10.0.0.1], usages: [server auth, client auth], secretTemplate: {labels: {a: b}}"))
	out := w.does("certificate issued")
	w.noted(out.Result, "stands in")
	old := w.leaf()
	if cert := old.Cert(); len(out.Objects) != 3 || cert.PublicKeyAlgorithm != x509.RSA || len(cert.ExtKeyUsage) != 2 || len(cert.IPAddresses) != 1 {
		t.Errorf("%d objects; certificate %v %v %v", len(out.Objects), cert.PublicKeyAlgorithm, cert.ExtKeyUsage, cert.IPAddresses)
	}
	w.WantField("Secret/tls", ".metadata.labels.a", "b")
	w.wait(215 * time.Hour)
	w.does()
	w.wait(2 * time.Hour)
	w.does("certificate renewed")
	w.accepts(webhookRef, 1, old, w.leaf())
	w.rolled(1)

	// Another bundle's caller finds the Certificate's CA too.
	w.in.Bundle = "other"
	w.commit(with(injected, "{name: $NS,", "{name: $NS-other,"))
	w.does()
	w.accepts(webhookRef+"-other", 1, w.leaf())
}

func TestCAIssuerRotatesThroughItsRoot(t *testing.T) {
	byRoot := with(with(injected, "{name: $NS,", "{name: $NS-root,"), "$NS/serving", "$NS/root")
	w := newWorld(t, kubebuilder+caIssuer+rootCertificate+byRoot)
	w.does("CA issued", "certificate issued")
	old := w.leaf()
	if !w.trusted(webhookRef).Has(pki.ParsePool(w.secret("root").Data["tls.crt"])[0]) {
		t.Fatal("the caller does not trust the Issuer's CA")
	}
	w.rotate()
	w.status(Requested, "")
	w.does("CA issued", "CA rotation begun", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	w.accepts(webhookRef, 2, old, w.leaf())
	w.accepts(webhookRef+"-root", 2, old, w.leaf())
	w.finishRollout()
	w.wait(2 * aDay)
	w.does("old CA dropped")
	w.accepts(webhookRef+"-root", 1, w.leaf())
	w.rolled(1)

	w.setKey("root", "tls.key", []byte("garbage"))
	if out := w.refuses("the CA is damaged"); len(out.Tasks) != 1 || len(out.Tasks[0].Holds) != 3 {
		t.Errorf("want one refusal that holds the leaf's dependants: %+v", out.Tasks)
	}
}

func TestCAIssuerWithItsSecretInGit(t *testing.T) {
	w := newWorld(t, kubebuilder+caIssuer)
	if tasks := w.plan().Tasks; len(tasks) != 1 || len(tasks[0].Needs) != 1 || tasks[0].Needs[0].Object.Name != "root" {
		t.Fatalf("want a task that waits for the Secret by name: %+v", tasks)
	}
	commit := func(ca *pki.Pair, root pki.Pool) {
		w.commit(kubebuilder + caIssuer + fmt.Sprintf(`
---
{apiVersion: v1, kind: Secret, metadata: {name: root, namespace: $NS}, stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}}`,
			ca.Chain.PEM(), ca.KeyPEM, root.PEM()))
	}
	first, notCA := w.foreignPair(5 * aYear)
	commit(notCA, nil)
	w.refuses("not a CA's")
	commit(first, nil)
	w.does("certificate issued")
	old := w.leaf()
	if _, err := Rotate(t.Context(), w.in.Cluster, w.Namespace, "tls"); err == nil || !strings.Contains(err.Error(), "does not replace") {
		t.Errorf("rotating git's CA: %v", err)
	}

	root, _ := w.foreignPair(5 * aYear)
	profile := pki.Profile{IsCA: true, Validity: aYear}
	profile.Subject.CommonName = "intermediate"
	intermediate, err := pki.Issue(profile, root, w.in.Now)
	w.check(err)
	commit(intermediate, root.Chain)
	w.does("CA rotation begun", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA")
	w.accepts(webhookRef, 2, old, w.leaf())
	w.WantField("Secret/root", ".metadata.labels", "")
}

func TestWhatCannotBeStoodInForIsRefused(t *testing.T) {
	acme := with(selfSigned, "selfSigned: {}", "acme: {email: a@example.com}")
	for want, git := range map[string]string{
		"not for acme":              kubebuilder + acme,
		"not for vault":             with(selfSigned, "selfSigned", "vault"),
		"is not in the bundle":      kubebuilder,
		"the same Secret":           selfSigned + kubebuilder + with(certificate, "name: serving", "name: twin"),
		"cannot be a CA":            kubebuilder + caIssuer + with(rootCertificate, "isCA: true", "isCA: false"),
		"spec.keystores":            asking("keystores: {jks: {create: true}}"),
		"2048 to 8192":              asking("privateKey: {size: 512}"),
		`not "DSA"`:                 asking("privateKey: {algorithm: DSA}"),
		"not an IP address":         asking("ipAddresses: [nope]"),
		`unknown unit "d"`:          asking("duration: 90d"),
		"cannot be a name in a cer": asking("emailAddresses: [ü@example.com]"),
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, git)
			w.refuses(want)
			if w.Exists(webhookRef) || w.Exists("Deployment/hook") || w.Exists("Secret/tls") {
				t.Error("a dependant was written")
			}
		})
	}
}

func TestMalformedInjectionLeavesGitsCABundle(t *testing.T) {
	w := newWorld(t, "")
	ca, leaf := w.foreignPair(aYear)
	w.commit(trusting(with(injected, "$NS/serving", "none"), ca.Cert()))
	w.in.CertManagerComing = true
	w.does()
	w.accepts(webhookRef, 1, leaf)
}

func TestInjectionFromASecretNeedsItsConsent(t *testing.T) {
	w := newWorld(t, with(injected, "inject-ca-from: $NS/serving", "inject-ca-from-secret: $NS/tls"))
	ca, leaf := w.foreignPair(aYear)
	w.createSecret(metav1.ObjectMeta{Name: "tls"}, map[string][]byte{"tls.crt": nil, "tls.key": nil, "ca.crt": ca.Chain.PEM()})
	w.noted(w.does().Result, "none to inject")
	w.accepts(webhookRef, 0)
	w.Patch("kubectl", "Secret/tls", `{metadata: {annotations: {cert-manager.io/allow-direct-injection: "true"}}}`)
	w.does()
	w.accepts(webhookRef, 1, leaf)
}

// blindReader is a cluster whose discovery cannot be read.
type blindReader struct{ task.Reader }

func (blindReader) Serves(context.Context, schema.GroupKind) (bool, error) {
	return false, cluster.ErrUnreadable
}

func TestUnreadableDiscoveryIsNotAbsence(t *testing.T) {
	w := newWorld(t, kubebuilder+selfSigned)
	w.in.Reader = blindReader{w.in.Reader}
	if _, err := Plan(t.Context(), w.in); !errors.Is(err, cluster.ErrUnreadable) {
		t.Errorf("got %v", err)
	}
}

func TestInjectorsThatComeLaterTakeOver(t *testing.T) {
	w := newWorld(t, kubebuilder+selfSigned)
	w.cp = controlplane.NewWith(t, controlplane.Options{NoControllers: true})
	vars := w.Vars
	w.Client = kube.New(t, w.cp.Config, w.Namespace)
	w.Vars = vars
	w.CreateNamespace(w.Namespace)
	w.as(w.cp.Admin(t, "evenkeel"))
	install := func(group, kind, plural string) {
		w.Apply("helm", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s},
spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]s}, versions: [{name: v1, served: true, storage: true,
schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, plural))
		w.in.Cluster.Rediscover()
	}
	w.does("certificate issued")
	w.wait(aYear - aDay)
	w.does("certificate renewed")

	// Its CRDs come before its controller does.
	install(certManagerGroup, "Certificate", "certificates")
	install(certManagerGroup, "Issuer", "issuers")
	w.noted(w.does().Result, "until cert-manager takes it over")
	ourLeaf := w.leaf()
	w.accepts(webhookRef, 1, ourLeaf)
	w.Get("Certificate/serving")

	ca, leaf := w.foreignPair(aYear)
	w.Patch("cert-manager", "Secret/tls", fmt.Sprintf(`{metadata: {annotations: {%s: serving}}, data: {tls.crt: %s, tls.key: %s, ca.crt: %s}}`,
		certManagerMark, encode(leaf.Chain.PEM()), encode(leaf.KeyPEM), encode(ca.Chain.PEM())))
	w.does()
	w.accepts(webhookRef, 1, ourLeaf)
	w.Apply("cainjector", trusting(webhook, ca.Cert()))
	w.commit(with(kubebuilder, "clientConfig: {", "clientConfig: {caBundle: Cg==, ") + selfSigned)
	if out := w.does(); endpoints(out.Objects[2].Unstructured)[0].config["caBundle"] != nil {
		t.Error("the injector's caBundle is applied")
	}
	w.accepts(webhookRef, 1, leaf)
	w.rolled(1)
	if list, err := List(t.Context(), w.in.Cluster); len(list) != 0 || err != nil {
		t.Errorf("cert-manager's Secret is listed: %v, %v", list, err)
	}

	// A Service annotation beats the name of a Certificate that is nowhere.
	w.commit(with(service, "cert: tls", "cert: own") + with(injected, "$NS/serving", "gone/gone"))
	w.does("certificate issued")
	w.WantField(webhookRef, ".webhooks[0].clientConfig.caBundle", encode(w.secret("own").Data["ca.crt"]))

	w.commit(with(service, "cert: tls", "cert: openshift, service.beta.openshift.io/serving-cert-secret-name: openshift") +
		trusting(with(webhook, "{name: $NS}", `{name: $NS, annotations: {service.beta.openshift.io/inject-cabundle: "true"}}`), ca.Cert()))
	install(serviceCAKind.Group, serviceCAKind.Kind, "servicecas")
	if out := w.plan(); len(out.Tasks) != 0 || len(endpoints(out.Objects[1].Unstructured)[0].caBundle()) != 0 {
		t.Errorf("should stay out of service-ca's way: %+v", out)
	}
}
