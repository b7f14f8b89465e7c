package olm

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	validating = "ValidatingWebhookConfiguration/pots.kiln.example.com.home"
	service    = "home/Service/kiln-service"
	pots       = "CustomResourceDefinition/pots.example.com"
)

func TestAdmissionWebhooks(t *testing.T) {
	r := fixture{csv: "spec:" + webhooks(
		"webhookPath: /check, failurePolicy: Ignore, timeoutSeconds: 3, reinvocationPolicy: IfNeeded, objectSelector: {matchLabels: {a: b}}",
		"type: MutatingAdmissionWebhook, reinvocationPolicy: IfNeeded, targetPort: https",
	)}.must(t)
	r.warns()
	r.want(validating, ".webhooks[0]", `{"admissionReviewVersions":["v1"],`+
		`"clientConfig":{"service":{"name":"kiln-service","namespace":"home","path":"/check","port":443}},"failurePolicy":"Ignore",`+
		`"name":"pots.kiln.example.com","objectSelector":{"matchLabels":{"a":"b"}},"sideEffects":"None","timeoutSeconds":3}`)
	r.want(validating, ".metadata.labels", `{"olm.webhook-description-generate-name":"pots.kiln.example.com"}`)

	const mutating = "MutatingWebhookConfiguration/pots.kiln.example.com.home"
	r.want(mutating, ".webhooks[0].reinvocationPolicy", "IfNeeded")
	r.want(mutating, ".webhooks[0].clientConfig.service.port", "444")
	r.want(service, ".spec", `{"ports":[{"name":"443","port":443,"protocol":"TCP","targetPort":443},`+
		`{"name":"444","port":444,"protocol":"TCP","targetPort":"https"}],"selector":{"app":"kiln"}}`)
	r.want(service, ".metadata.annotations", `{"evenkeel.dev/serving-cert":"kiln-service-cert"}`)
	wantList(t, r.ids(":kiln-service:"), "ClusterRoleBinding/operator:home:kiln-service:auth-delegator", "home/Role/operator:home:kiln-service:cert",
		"home/RoleBinding/operator:home:kiln-service:cert", "kube-system/RoleBinding/operator:home:kiln-service:auth-reader")
}

func TestOldWebhookDefinitionsBecomeValid(t *testing.T) {
	r := fixture{csv: "spec:" + webhooks("generateName: vpot-, sideEffects: null, admissionReviewVersions: null, webhookPath: check")}.must(t)
	r.want("ValidatingWebhookConfiguration/vpot.home", ".webhooks[0]", `{"admissionReviewVersions":["v1beta1"],`+
		`"clientConfig":{"service":{"name":"kiln-service","namespace":"home","path":"/check","port":443}},"name":"vpot.home.svc","sideEffects":"NoneOnDryRun"}`)
	r.warns("no longer accepts sideEffects Unknown")
}

func TestConversion(t *testing.T) {
	const shipped = `
metadata: {annotations: {cert-manager.io/inject-ca-from: kiln-system/cert}}
spec:
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: kiln-system, name: theirs}}}`
	const reference = ".spec.conversion.webhook.clientConfig"

	defined := fixture{crd: shipped, csv: "spec:" + webhooks("type: ConversionWebhook, conversionCRDs: [pots.example.com], containerPort: 9443")}
	r := defined.must(t)
	r.want(pots, reference, `{"service":{"name":"kiln-service","namespace":"home","path":"/","port":9443}}`)
	r.want(pots, ".metadata", `{"name":"pots.example.com"}`)
	r.warns()

	defined.watch = []string{"home"}
	defined.must(t).warns("converted for the whole cluster")

	r = fixture{crd: strings.Replace(shipped, "theirs", "kiln-service", 1), csv: "spec:" + webhooks("")}.must(t)
	r.want(pots, reference, `{"service":{"name":"kiln-service","namespace":"home"}}`)
	r.warns()

	r = fixture{crd: shipped, extra: []string{"{apiVersion: v1, kind: Service, metadata: {name: theirs}}"}}.must(t)
	r.want(pots, reference+".service.namespace", "home")
	r.warns("no certificate is issued")

	r = fixture{crd: shipped}.must(t)
	r.want(pots, reference+".service.namespace", "kiln-system")
	r.warns("kiln-system/Service/theirs, which is not in the bundle")
}

func TestOneAPIServiceForEachGroupVersion(t *testing.T) {
	r := fixture{csv: `spec: {apiservicedefinitions: {owned: [
		{name: flames, group: heat.example.com, version: v1, kind: Flame, deploymentName: kiln, containerPort: 8443},
		{name: sparks, group: heat.example.com, version: v1, kind: Spark, deploymentName: kiln, containerPort: 8443}]}}`}.must(t)
	wantList(t, r.ids("APIService/"), "APIService/v1.heat.example.com")
	r.want("APIService/v1.heat.example.com", ".spec", `{"group":"heat.example.com","groupPriorityMinimum":2000,`+
		`"service":{"name":"kiln-service","namespace":"home","port":8443},"version":"v1","versionPriority":15}`)
	r.want(service, ".spec.ports[*].targetPort", "8443")
	r.want("ClusterRole/operator:home:sparks.heat.example.com:edit", ".rules[*].resources[*]", "sparks")
}

func TestCertificateMounts(t *testing.T) {
	r := fixture{csv: "spec:" + webhooks("") + pod(`{spec: {
    initContainers: [{name: i, volumeMounts: [{name: shared, mountPath: /i}]}],
    containers: [
      {name: a, volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs/}, {name: apiservice-cert, mountPath: /own}]},
      {name: b, volumeMounts: [{name: shared, mountPath: /apiserver.local.config/certificates}]}],
    volumes: [{name: cert, secret: {secretName: never-made}}, {name: webhook-cert, emptyDir: {}}, {name: shared, emptyDir: {}}]}}`)}.must(t)
	r.want(kiln, podSpec+".volumes[*].name", "webhook-cert shared apiservice-cert")
	r.want(kiln, podSpec+".volumes[*].secret.secretName", "kiln-service-cert kiln-service-cert")
	r.want(kiln, podSpec+".volumes[*].secret.items[*].path", "tls.crt tls.key apiserver.crt apiserver.key")
	r.want(kiln, podSpec+".containers[0].volumeMounts[*].name", "webhook-cert apiservice-cert apiservice-cert")
	r.want(kiln, podSpec+".containers[0].volumeMounts[*].mountPath", "/tmp/k8s-webhook-server/serving-certs /own /apiserver.local.config/certificates")
	r.want(kiln, podSpec+".containers[1].volumeMounts[*].name", "apiservice-cert webhook-cert")
	r.want(kiln, podSpec+".initContainers[0].volumeMounts[*].name", "shared")
}

func TestShippedServiceAndSecretOfTheSameName(t *testing.T) {
	r := fixture{csv: "spec:" + webhooks("targetPort: 9443"), extra: []string{
		`{apiVersion: v1, kind: Service, spec: {ports: [{port: 8080}, {name: hook, port: 443, targetPort: 1}]},
			metadata: {name: kiln-service, labels: {a: b}, annotations: {service.beta.openshift.io/serving-cert-secret-name: x}}}`,
		"{apiVersion: v1, kind: Secret, metadata: {name: kiln-service-cert}}",
	}}.must(t)
	r.want(service, ".spec.ports", `[{"name":"8080","port":8080,"targetPort":8080},{"name":"hook","port":443,"targetPort":9443}]`)
	r.want(service, ".metadata.labels.a", "b")
	r.want(service, ".metadata.annotations", `{"evenkeel.dev/serving-cert":"kiln-service-cert"}`)
	wantList(t, r.ids("Secret/"))
	r.warns("Secret/kiln-service-cert from the bundle is left out")
}

func TestServiceName(t *testing.T) {
	fits := strings.Repeat("a", 55)
	wantList(t, []string{serviceName("a.b"), serviceName(fits)}, "a-b-service", fits+"-service")
	one := serviceName(fits + "b")
	other := serviceName(fits + "c")
	if faults := validation.IsDNS1035Label(one); len(faults) > 0 || one == other {
		t.Errorf("long names give %s and %s: %v", one, other, faults)
	}
}
