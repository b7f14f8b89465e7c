package olm

import (
	"encoding/json"
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// richCSV and richBeside reach most of the conversion between them.
var richCSV = merged(baseCSV, `spec:
  apiservicedefinitions: {owned: [{name: as, group: a.b, version: v1, deploymentName: kiln}]}`+webhooks(
	"type: MutatingAdmissionWebhook, targetPort: https, sideEffects: Some, webhookPath: /a, rules: [{apiGroups: [a]}]",
	"type: ConversionWebhook, conversionCRDs: [pots.example.com]"))

const richBeside = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: kiln-service}, spec: {ports: [{port: 443}]}}
- {apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {selector: {}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, subjects: [{kind: ServiceAccount, name: kiln}]}
- apiVersion: apiextensions.k8s.io/v1beta1
  kind: CustomResourceDefinition
  metadata: {name: pots.example.com}
  spec:
    group: k8s.io
    versions: [{name: v1, served: true}]
    names: {kind: Pot}
    conversion: {strategy: Webhook, webhookClientConfig: {service: {name: a}}}
    validation:
      openAPIV3Schema: {type: object, properties: {metadata: {type: object}, spec: {type: array, items: {type: object, additionalProperties: true}}}}
`

func FuzzRender(f *testing.F) {
	f.Add(baseCSV, baseCRD, "")
	f.Add(richCSV, richBeside, "shop")
	f.Fuzz(func(t *testing.T, csv, beside, watch string) { checkRender(t, csv, beside, watch) })
}

// Changing bytes seldom leaves valid YAML, so this changes each value in turn.
func TestAnyValueOfTheWrongShapeIsRefusedOrHarmless(t *testing.T) {
	var csv, beside any
	if yaml.Unmarshal([]byte(richCSV), &csv) != nil || yaml.Unmarshal([]byte(richBeside), &beside) != nil {
		t.Fatal("bad fixture")
	}
	outcomes := map[bool]int{}
	damage([]any{csv, beside}, func() {
		a, _ := json.Marshal(csv)
		b, _ := json.Marshal(beside)
		outcomes[checkRender(t, string(a), string(b), "shop")]++
	})
	if outcomes[true] < 100 || outcomes[false] < 100 {
		t.Errorf("%d rendered and %d refused: the fixture no longer tests both", outcomes[true], outcomes[false])
	}
}

// damage calls try with each value below node replaced by each odd one.
func damage(node any, try func()) {
	each := func(old any, set func(any)) {
		for _, odd := range []any{nil, "", []any{nil}, object.Map{}} {
			set(odd)
			try()
		}
		set(old)
		damage(old, try)
	}
	switch node := node.(type) {
	case object.Map:
		for key, old := range node {
			each(old, func(v any) { node[key] = v })
		}
	case []any:
		for i, old := range node {
			each(old, func(v any) { node[i] = v })
		}
	}
}

// checkRender checks that the files are either refused, or give the same distinct,
// printable objects every time, with a Service for each webhook. It reports which.
func checkRender(t *testing.T, csv, beside, watch string) (accepted bool) {
	t.Helper()
	fsys := mapFS(map[string]string{"csv.yaml": csv, "beside.yaml": beside})
	spec := config.Bundle{WatchNamespaces: []string{watch}}
	first, err := Render(fsys, ".", spec)
	if err != nil {
		return false
	}
	if second, _ := Render(fsys, ".", spec); !reflect.DeepEqual(first, second) {
		t.Fatalf("two renders differ:\n%s\n%s", csv, beside)
	}
	byID := map[object.ID]bundle.Object{}
	for _, o := range first.Objects {
		if _, twice := byID[o.ID()]; twice || o.GetName() == "" || o.Origin.File == "" {
			t.Fatalf("%s from %q is repeated or incomplete", o.ID(), o.Origin)
		}
		byID[o.ID()] = o
		data, _ := json.Marshal(o.DeepCopy().Object)
		if _, err := manifest.Parse("out.json", data, manifest.Options{}); err != nil {
			t.Fatalf("%s cannot be read back: %v", o.ID(), err)
		}
	}
	for id, o := range byID {
		for _, hook := range object.MapsAt(o.Object, "webhooks") {
			name := object.StringAt(hook, "clientConfig", "service", "name")
			if _, ok := byID[object.NewID(object.Service, first.Spec.Namespace, name)]; !ok && o.GetLabels()[generateNameLabel] != "" {
				t.Fatalf("%s calls the missing Service %q", id, name)
			}
		}
	}
	return true
}
