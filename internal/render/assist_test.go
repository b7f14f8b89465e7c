package render

import (
	"strings"
	"testing"
)

func TestAssistReadsAFluxRepository(t *testing.T) {
	secret := doc("v1", "Secret", "s") + "stringData: {k: 'ENC[AES256_GCM,data:x]'}\nsops: {mac: m}\n"
	service := func(name string) string { return doc("v1", "Service", name) }
	f := files{
		".sops.yaml":               "creation_rules: []\n",
		"crd.yaml":                 clusterCRD + configMap("${CLUSTER}") + "---\nkind: Deployment\nspec: {replicas: ${COUNT}}\n",
		".sourceignore":            "old/\n",
		"old/a.yaml":               service("ignored"),
		"secret.yaml":              secret,
		"values.yaml":              "replicas: 2\n",
		"plain-service.yaml":       service("${APP}"),
		"twice.yaml":               configMap("${CLUSTER}") + "data: {}\n",
		"chart/Chart.yaml":         chartFile,
		"part/kustomization.yaml":  "kind: Component\nnamespace: x\n",
		"other/kustomization.yaml": "patches: [{path: p.yaml}]\n",
		"other/p.yaml":             configMap("absent"),
		"app/kustomization.yaml":   "namespace: shop\nresources: [a.yaml, s.yaml]\npatches: [{path: p.yaml}]\n",
		"app/a.yaml":               service("hook") + "---\nbroken: [\n",
		"app/s.yaml":               secret,
		"app/p.yaml":               doc("v1", "Secret", "s") + "type: Opaque\n",
		"app/unlisted.yaml":        service("unlisted"),
	}
	opts := Options{Assist: true, CacheDir: t.TempDir()}
	for range 2 { // The second time from the cache.
		bundles := mustLoad(t, f.tree("."), opts)
		expect(t, bundles, "shop/Service/hook CustomResourceDefinition/globals.x.example ConfigMap/${CLUSTER}")
		warnings := strings.Join(bundles[0].Warnings, "\n")
		for _, skipped := range strings.Fields("app/a.yaml:7 app/s.yaml:2 chart other/p.yaml:2 part/ crd.yaml:14 secret.yaml:2 values.yaml:1 plain-service.yaml:2 twice.yaml:2") {
			if !strings.Contains(warnings, "skipped "+skipped) {
				t.Errorf("no warning about %s in\n%s", skipped, warnings)
			}
		}
	}
}

func TestAssistRefusesWhatItNeeds(t *testing.T) {
	webhooks := doc("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "w")
	certified := doc("v1", "Service", "s") + "  annotations: {evenkeel.dev/serving-cert: tls}\n"
	for want, f := range map[string]files{
		`a.yaml:2: ValidatingWebhookConfiguration/w: webhooks[1].clientConfig.service.namespace is "${NS}"`: {
			"a.yaml": webhooks + "webhooks: [{}, {clientConfig: {service: {name: s, namespace: '${NS}'}}}]\n"},
		`spec.service.name is "a-${X:=b}"`: {"a.yaml": doc("apiregistration.k8s.io/v1", "APIService", "v1.x") + "spec: {service: {name: 'a-${X:=b}'}}\n"},
		`spec.conversion.webhook.clientConfig.service.name is "${S}"`: {
			"a.yaml": doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "c") + "spec: {conversion: {webhook: {clientConfig: {service: {name: '${S}'}}}}}\n"},
		`metadata.namespace is "${NS}"`:           {"k/kustomization.yaml": "namespace: ${NS}\nresources: [a.yaml]\n", "k/a.yaml": certified},
		`evenkeel.dev/serving-cert is "${T}"`:     {"a.yaml": strings.Replace(certified, "tls", "'${T}'", 1)},
		"a.yaml:6: invalid YAML":                  {"a.yaml": webhooks + "webhooks: [\n"},
		"k/p.yaml:2: the patch matches no single": {"k/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: p.yaml}]\n", "k/a.yaml": webhooks, "k/p.yaml": configMap("x")},
		"with different content":                  {"a.yaml": webhooks + webhooks + "webhooks: []\n"},
	} {
		expect(t, mustLoad(t, f.tree("."), Options{Assist: true}), want)
	}
}
