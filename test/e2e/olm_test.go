package e2e

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/test/kube"
)

const (
	olmCSV        = "manifests/lighthouse.clusterserviceversion.yaml"
	olmCRD        = "manifests/beacons.crd.yaml"
	olmDeployment = "Deployment/lighthouse-operator"
	olmBeacon     = "{apiVersion: $GROUP/v1, kind: Beacon, metadata: {name: harbour}, spec: {colour: green}}"
)

// olmCommitBundle commits the example's bundle under the env's own API group,
// with a webhook that fails closed and no need of a PriorityClass.
func olmCommitBundle(e *env) *olmOperator {
	e.T.Helper()
	own := strings.NewReplacer("lighthouse.example.com", "$GROUP", "priorityClassName: lighthouse-critical", "",
		"failurePolicy: Ignore", "failurePolicy: Fail", "timeoutSeconds: 2", "timeoutSeconds: 30")
	bundle := files{}
	for _, name := range []string{olmCSV, olmCRD, "metadata/annotations.yaml"} {
		bundle[name] = own.Replace(readFile(e.T, checkout, "examples/olm/bundle", name))
	}
	e.Repo.Commit(bundle)
	return olmOperatorIn(e, e.Namespace)
}

// olmAddConversion makes v2 the storage version of Beacons, converted by the operator.
func olmAddConversion(e *env, keepV1 bool) {
	e.T.Helper()
	e.Repo.Edit(olmCSV, "  webhookdefinitions:\n", e.Expand(`  webhookdefinitions:
    - {type: ConversionWebhook, generateName: convert.$GROUP, deploymentName: lighthouse-operator, containerPort: 9443,
       webhookPath: /convert, admissionReviewVersions: [v1], sideEffects: None, conversionCRDs: [beacons.$GROUP]}
`))
	head, v1, _ := strings.Cut(e.Repo.Read(olmCRD), "  versions:\n")
	versions := strings.NewReplacer("name: v1", "name: v2", "colour", "light").Replace(v1)
	if keepV1 {
		versions += strings.Replace(v1, "storage: true", "storage: false", 1)
	}
	e.Repo.Commit(files{olmCRD: head + "  versions:\n" + versions + `
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: authors-laptop, name: webhook-service, path: /convert}}
`})
}

func TestOLMExample(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.CommitDir(filepath.Join(checkout, "examples/olm"), ".")
	first := e.Evenkeel(e.Args("render")...).Exit(0).Prints("evenkeel.dev/serving-cert: lighthouse-operator-service-cert").Omits("PRIVATE KEY", "caBundle")
	if second := e.Evenkeel(e.Args("render")...).Exit(0); first.Stdout() != second.Stdout() {
		t.Error("two renders differ")
	}

	o := olmOperatorIn(e, "lighthouse")
	o.During(e.Start(e.Args("sync")...)).Exit(0)
	o.WantReplicaSets(1, 1)
	o.WantField("Beacon.lighthouse.example.com/harbour", ".spec.colour", "green")
	o.WantField(olmDeployment, `.spec.template.spec.containers[0].env[?(@.name=="LOG_LEVEL")].value`, "debug")
	o.WantField(olmDeployment, ".spec.template.spec.containers[0].resources.limits.memory", "128Mi")

	e.Repo.Edit("bundle/"+olmCSV, "Keeps beacons lit.", "Keeps ships safe.")
	e.Repo.Edit("bundle/"+olmCSV, "lighthouse.v1.0.0", "community-lighthouse.v1.0.1")
	e.Diff().Exit(0)
	e.Sync().Exit(0).Wrote(0)

	e.Repo.Edit("evenkeel.yaml", "path: bundle", "path: bundle\n    watchNamespaces: [lighthouse]")
	e.Diff().Exit(1).Prints("operator:lighthouse:lighthouse-operator:all-namespaces", "namespaceSelector")
	e.Repo.Edit("evenkeel.yaml", "[lighthouse]", "[north, south]")
	modes := []string{"MultiNamespace", "OwnNamespace, SingleNamespace, AllNamespaces"}
	e.Diff().Exit(2).Prints(modes...).Says(modes...)
}

func TestOLMWatchedNamespacesBoundTheOperatorsRights(t *testing.T) {
	e := newEnv(t)
	o := olmCommitBundle(e)
	e.CreateNamespace(e.Expand("$NS-shop"))
	mayList := func(namespace string, want bool) {
		t.Helper()
		operator := kube.New(t, e.CP.ServiceAccount(t, e.Namespace, "lighthouse-operator").Config, "")
		beacons := operator.Dynamic.Resource(schema.GroupVersionResource{Group: e.Group, Version: "v1", Resource: "beacons"})
		e.Eventually("the operator's rights in "+namespace+" follow", func() bool {
			_, err := beacons.Namespace(e.Expand(namespace)).List(t.Context(), metav1.ListOptions{})
			return want && err == nil || !want && apierrors.IsForbidden(err)
		})
	}
	const targets = `.spec.template.metadata.annotations.olm\.targetNamespaces`

	o.During(e.Start(e.Args("sync")...)).Exit(0)
	mayList("default", true)

	e.Sync("--watch-namespace=$NS-shop").Exit(0)
	e.WantField(olmDeployment, targets, "$NS-shop")
	mayList("default", false)
	mayList("$NS-shop", true)
	mayList("$NS", true)

	e.Sync("--watch-namespace=$NS").Exit(0)
	mayList("$NS-shop", false)
	e.Sync("--watch-namespace=$NS,$NS-shop").Exit(2).Says("supports only OwnNamespace, SingleNamespace, AllNamespaces").Wrote(0)
}

func TestOLMPrerequisites(t *testing.T) {
	e := newEnv(t)
	o := olmCommitBundle(e)
	e.Repo.Edit(olmCSV, "minKubeVersion: 1.28.0", "minKubeVersion: 1.999.0")
	e.Sync().Exit(2).Says("1.999.0").Wrote(0)

	e.Repo.Edit(olmCSV, "minKubeVersion: 1.999.0", "minKubeVersion: 1.28.0")
	e.Repo.Edit(olmCSV, "    owned:\n", e.Expand("    required: [{name: lamps.parts.$GROUP, version: v1, kind: Lamp}]\n    owned:\n"))
	// OLM writes with an update, which takes an env name twice; an apply does not.
	e.Repo.Edit(olmCSV, "env:\n", "env:\n                      - {name: A, value: one}\n                      - {name: A, value: two}\n")
	e.Repo.Commit(files{"manifests/plugin.yaml": "{apiVersion: console.openshift.io/v1, kind: ConsolePlugin, metadata: {name: $NS}}"})
	sync := e.Start(e.Args("sync")...).AwaitSays("lamps.parts.$GROUP")
	e.Await("CustomResourceDefinition/beacons.$GROUP")
	e.Await("ServiceAccount/lighthouse-operator")
	if e.Exists(olmDeployment) {
		t.Fatal("the operator did not wait")
	}

	e.Apply("other", strings.NewReplacer("beacon", "lamp", "Beacon", "Lamp", e.Group, "parts.$GROUP").Replace(e.Repo.Read(olmCRD)))
	o.During(sync).Exit(0).Says("ConsolePlugin/$NS", "skipped")
	o.WantReplicaSets(1, 1)
	e.WantField(olmDeployment, `.spec.template.spec.containers[0].env[?(@.name=="A")].value`, "two")
	e.Sync().Exit(0).Wrote(0)
}

// The new operator waits for its CRD, and that CRD's migration needs the new operator.
func TestOLMUpgradeThatOnlyTheNewOperatorCanConvert(t *testing.T) {
	e := newEnv(t)
	o := olmCommitBundle(e)
	o.During(e.Start(e.Args("sync")...)).Exit(0)
	e.Apply("user", "---\n"+olmBeacon)

	olmAddConversion(e, false)
	e.Repo.Edit(olmCSV, "pause:3.10", "pause:3.11")
	e.Sync().Exit(0)
	e.WantField("Beacon.v2.$GROUP/harbour", ".spec", `{"light":"green"}`)
	if stored := e.CP.StoredVersions(t, e.Group, "beacons"); !maps.Equal(stored, map[string]int{e.Group + "/v2": 1}) {
		t.Errorf("etcd holds %v", stored)
	}
	o.WantReplicaSets(1, 2)
	e.Sync().Exit(0).Wrote(0)
}
