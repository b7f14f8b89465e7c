package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/olm/legacycrd"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const (
	olmPriorityClass = `
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: kubevirt-cluster-critical}
value: 1000000000`

	hcoNamespace  = "kubevirt-hyperconverged"
	hcoObject     = "HyperConverged/kubevirt-hyperconverged"
	hcoCRD        = "CustomResourceDefinition/hyperconvergeds.hco.kubevirt.io"
	hcoSecret     = "Secret/hco-webhook-service-cert"
	hcoWebhook    = "ValidatingWebhookConfiguration/validate-hco.kubevirt.io." + hcoNamespace
	hcoValidation = "/validate-hco-kubevirt-io-v1beta1-hyperconverged"
)

// hco is KubeVirt's operator, which gives itself its namespace, on a cluster of its own.
type hco struct {
	*olmOperator
	releases string
	uid      string
}

func newHCO(t *testing.T) *hco {
	t.Helper()
	releases := corpus(t, "hco")
	return &hco{olmOperator: olmOperatorIn(newPrivateEnv(t, controlplane.Options{}), hcoNamespace), releases: releases}
}

func (h *hco) start(release string, flags ...string) *command {
	return h.e.Start(append([]string{"sync", h.releases + "/" + release, "--name=hco"}, flags...)...)
}

func (h *hco) sync(release string) *command {
	h.e.T.Helper()
	return h.During(h.start(release))
}

func (h *hco) createObject() {
	h.e.T.Helper()
	h.Apply("owner", `
apiVersion: hco.kubevirt.io/v1alpha1
kind: HyperConverged
metadata: {name: kubevirt-hyperconverged, labels: {team: virt}}
spec: {version: 1.1.0}`)
	h.uid = h.Field(hcoObject, ".metadata.uid")
}

func (h *hco) wantObjectIntact() {
	h.e.T.Helper()
	h.WantField(hcoObject, ".metadata.uid", h.uid)
	h.WantField(hcoObject, ".metadata.labels.team", "virt")
	h.WantField(hcoObject, ".spec.version", "1.1.0")
}

func (h *hco) wantMigrated() {
	h.e.T.Helper()
	h.WantField(hcoCRD, ".status.storedVersions", `["v1beta1"]`)
	if stored := h.e.CP.StoredVersions(h.e.T, "hco.kubevirt.io", "hyperconvergeds"); !maps.Equal(stored, map[string]int{"hco.kubevirt.io/v1beta1": 1}) {
		h.e.T.Fatalf("etcd holds %v", stored)
	}
}

// applyObject is a later apply by the object's owner, which the webhook must see.
func (h *hco) applyObject(note, spec string) {
	h.e.T.Helper()
	before := h.Calls(hcoValidation)
	for attempt := 0; h.Calls(hcoValidation) == before; attempt++ { // The API server takes a moment to load a new webhook.
		if attempt == 1000 {
			h.e.T.Fatal("the webhook is never called")
		}
		h.Apply("owner", fmt.Sprintf(`
apiVersion: hco.kubevirt.io/v1beta1
kind: HyperConverged
metadata: {name: kubevirt-hyperconverged, labels: {team: virt}, annotations: {note: %q}}
spec: %s`, note, spec))
	}
}

func TestOLMIncidents(t *testing.T) {
	h := newHCO(t)

	// A missing PriorityClass holds one Deployment, and is named.
	const wait = "virt-operator waits for PriorityClass/kubevirt-cluster-critical"
	h.start("1.1.0", "--timeout=1s").Exit(1).Says(wait, "gets an open schema")
	waiting := h.start("1.1.0").AwaitSays(wait)
	h.e.Eventually("the other Deployments go in", func() bool { return len(h.List("Deployment")) == 7 })
	h.createObject()
	if h.Exists("Deployment/virt-operator") || !waiting.Running() {
		t.Fatal("virt-operator did not wait for its PriorityClass")
	}
	h.Apply("operator", olmPriorityClass)
	waiting.Exit(0)
	h.WantReplicaSets(8, 1)
	h.sync("1.1.0").Exit(0).Wrote(0)

	h.sync("1.2.0").Exit(0)
	h.wantObjectIntact()
	const bundlePath, leafPath = ".webhooks[0].clientConfig.caBundle", `.data.tls\.crt`
	ca := h.Field(hcoWebhook, bundlePath)
	leaf := h.Field(hcoSecret, leafPath)
	wantOneCA := func() {
		t.Helper()
		h.WantField(hcoWebhook, bundlePath, ca)
		h.WantField(hcoSecret, `.data.ca\.crt`, ca)
		h.WantField(hcoSecret, leafPath, leaf)
	}
	wantOneCA()

	// The operator goes unready, which causes no write, and edits its own webhook, which causes one.
	h.e.Kubelet.SetPods(hcoNamespace, "hco-operator", kubelet.Unready)
	h.AwaitField("Deployment/hco-operator", ".status.unavailableReplicas", "1")
	h.start("1.2.0", "--timeout=3s").Exit(1).Wrote(0)
	h.e.Kubelet.SetPods(hcoNamespace, "hco-operator", kubelet.Ready)
	h.Patch("hco-operator", hcoWebhook, `[{op: replace, path: /webhooks/0/namespaceSelector, value: {}}]`)
	h.sync("1.2.0").Exit(0).Wrote(1)
	if n := h.ReplicaSets("hco-webhook"); n != 1 {
		t.Fatalf("hco-webhook has %d ReplicaSets", n)
	}

	h.e.Eventually("the webhook is called", func() bool {
		h.Patch("probe", "HyperConverged.v1alpha1.hco.kubevirt.io/kubevirt-hyperconverged", `{}`)
		return h.Calls(hcoValidation) > 0
	})

	for _, release := range []string{"1.3.0", "1.4.0"} {
		h.sync(release).Exit(0)
		h.sync(release).Exit(0).Wrote(0)
		h.wantObjectIntact()
		wantOneCA()
	}
	h.wantMigrated()
	h.applyObject("migrated", "{version: 1.1.0}")

	// The refusal leaves the old operators their pods, rights and CRDs.
	old := map[string]string{}
	for _, ref := range []string{hcoCRD, "CustomResourceDefinition/cdis.cdi.kubevirt.io", "Deployment/hco-operator", "Deployment/cdi-operator",
		"ClusterRole/operator:" + hcoNamespace + ":cdi-operator"} {
		old[ref] = h.Field(ref, ".metadata.resourceVersion")
	}
	h.sync("1.18.1").Exit(2).Says("spec.version", hcoNamespace+"/kubevirt-hyperconverged")
	h.wantObjectIntact()
	for ref, version := range old {
		h.WantField(ref, ".metadata.resourceVersion", version)
	}

	h.Patch("owner", hcoObject, `{spec: {version: null}}`)
	h.sync("1.18.1").Exit(0)
	h.sync("1.18.1").Exit(0).Wrote(0)
	h.WantField(hcoObject, ".metadata.uid", h.uid)
	h.applyObject("upgraded", "{}")
	wantOneCA()
}

// TestOLMOnAnEmptyCluster empties one cluster again and again, which is cheaper than a cluster for each bundle.
func TestOLMOnAnEmptyCluster(t *testing.T) {
	cluster := newHCO(t)
	cluster.Apply("admin", olmPriorityClass)

	t.Run("hco from 1.1.0 straight to 1.4.0", func(t *testing.T) {
		h := &hco{olmOperator: olmOperatorIn(cluster.e.Another(t), hcoNamespace), releases: cluster.releases}
		h.sync("1.1.0").Exit(0)
		h.createObject()
		h.sync("1.4.0").Exit(0)
		h.sync("1.4.0").Exit(0).Wrote(0)
		h.wantObjectIntact()
		h.wantMigrated()
		h.applyObject("jumped", "{version: 1.1.0}")
		olmUninstall(h.e, "hco")
	})

	for _, test := range []struct {
		path                  string
		deployments, examples int
	}{
		{"hco/1.1.0", 8, 11}, {"hco/1.2.0", 9, 3}, {"hco/1.3.0", 9, 2}, {"hco/1.4.0", 9, 0}, {"hco/1.18.1", 12, 0},
		{"opentelemetry-operator-bundle/bundle", 1, 0}, {"cryostat-operator-bundle/bundle", 1, 0}, {"enmasse-bundle/0.30.2", 4, 8},
	} {
		t.Run(test.path, func(t *testing.T) {
			e := cluster.e.Another(t)
			dir := corpus(t, test.path)
			o := olmOperatorIn(e, "$NS-operator")
			args := []string{"sync", dir, "--name=operator", "-n", o.Namespace}
			o.During(e.Start(args...)).Exit(0)
			o.WantReplicaSets(test.deployments, 1)
			e.Evenkeel(args...).Exit(0).Wrote(0)

			examples := olmExamplesOfConvertedCRDs(t, dir)
			if len(examples) != test.examples {
				t.Fatalf("%d examples of converted CRDs, want %d", len(examples), test.examples)
			}
			for _, example := range examples {
				example.SetNamespace("")
				o.Apply("user", string(manifest.Marshal(example.Object)))
				gvk := example.GroupVersionKind()
				live := o.Get(gvk.Kind + "." + gvk.Version + "." + gvk.Group + "/" + example.GetName())
				for key, value := range example.Object {
					want, _ := json.Marshal(value)
					if got, _ := json.Marshal(live.Object[key]); key != "metadata" && key != "status" && string(got) != string(want) {
						t.Errorf("%s: %s reads back as %s, want %s", gvk.Kind, key, got, want)
					}
				}
			}
			olmUninstall(e, "operator")
		})
	}
}

// olmUninstall removes a bundle, and then the CRDs that evenkeel keeps.
func olmUninstall(e *env, name string) {
	e.T.Helper()
	e.Evenkeel("delete", name).Exit(0)
	for _, crd := range e.List("CustomResourceDefinition") {
		e.Delete("CustomResourceDefinition/" + crd.GetName())
	}
	e.Eventually("no CRD is left", func() bool { return len(e.List("CustomResourceDefinition")) == 0 })
}

func olmExamplesOfConvertedCRDs(t *testing.T, dir string) []*unstructured.Unstructured {
	t.Helper()
	objects, err := manifest.Read(os.DirFS(dir), ".", manifest.Options{Skip: func(error, []byte) bool { return true }})
	if err != nil {
		t.Fatal(err)
	}
	converted := map[string]bool{}
	var csv bundle.Object
	for _, o := range objects {
		if legacycrd.Is(o.Unstructured) {
			converted[object.StringAt(o.Object, "spec", "names", "kind")] = true
		} else if o.GetKind() == "ClusterServiceVersion" {
			csv = o
		}
	}
	var all, examples []*unstructured.Unstructured
	if err := json.Unmarshal([]byte(csv.GetAnnotations()["alm-examples"]), &all); err != nil {
		t.Fatal(err)
	}
	for _, example := range all {
		if converted[example.GetKind()] {
			examples = append(examples, example)
		}
	}
	return examples
}
