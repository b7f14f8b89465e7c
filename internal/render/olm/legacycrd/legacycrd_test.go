package legacycrd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

func convert(t *testing.T, group, spec string) (*unstructured.Unstructured, []string) {
	t.Helper()
	var old unstructured.Unstructured
	err := yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition,
		metadata: {name: pots.%[1]s, labels: {a: b}}, spec: {group: %[1]s, names: {kind: Pot, plural: pots}, %[2]s}}`, group, spec), &old)
	if err != nil || !Is(&old) {
		t.Fatalf("not a v1beta1 CRD: %v", err)
	}
	before := old.DeepCopy()
	crd, warnings, err := Convert(&old)
	if err != nil || Is(crd) || !reflect.DeepEqual(before, &old) {
		t.Fatalf("Convert failed, converted nothing or changed its argument: %v", err)
	}
	return crd, warnings
}

func TestTheServerKeepsWhatV1beta1Kept(t *testing.T) {
	const pot = `{"extra":{"a":1},"spec":{"bare":{"a":{"b":1}},"free":{"a":{"b":1}},"list":[{"a":"x","b":{"c":1}}],"map":{"k":{"a":"x","b":1}},"port":80,"size":2}}`
	const structural = `validation: {openAPIV3Schema: {type: object, properties: {
		metadata: {type: object, properties: {name: {type: string, maxLength: 9}}},
		spec: {type: object, properties: {
			size: {type: integer, minimum: 1},
			port: {x-kubernetes-int-or-string: true},
			bare: {type: object},
			free: {type: object, additionalProperties: true},
			list: {type: array, items: {type: object, properties: {a: {type: string}}}},
			map: {type: object, additionalProperties: {type: object, properties: {a: {type: string}}}}}}}}}`
	schema := func(text string) string { return "version: v1, validation: {openAPIV3Schema: " + text + "}" }
	client := kube.New(t, controlplane.Shared(t).Config, "default")

	tests := []struct {
		group, spec, warning string
		stored               string // The default is the whole pot.
	}{
		{group: "structural.example.com", spec: "version: v1, subresources: {status: {}}, " + structural},
		{group: "protected.k8s.io", spec: "version: v1, preserveUnknownFields: true, " + structural},
		{
			group: "prunes.example.com", spec: "version: v1, preserveUnknownFields: false, " + structural,
			stored: `{"spec":{"bare":{},"free":{"a":{}},"list":[{"a":"x"}],"map":{"k":{"a":"x"}},"port":80,"size":2}}`,
		},
		{group: "missing.example.com", spec: "version: v1, subresources: {status: {}}", warning: "for v1: the v1beta1 CRD has none"},
		{group: "untyped.example.com", spec: schema("{properties: {spec: {properties: {a: {}}}}}"), warning: "not structural (openAPIV3Schema.type: must not be empty at the root)"},
		{group: "no-items.example.com", spec: schema("{type: object, properties: {a: {type: array}}}"), warning: "properties[a].items"},
		{group: "bad-type.example.com", spec: schema("{type: object, properties: {a: {type: int}}}"), warning: "properties[a].type"},
		{group: "metadata.example.com", spec: schema("{type: object, properties: {metadata: {type: object, properties: {namespace: {type: string}}}}}"), warning: "properties[metadata]"},
		{
			group: "versions.example.com", warning: "for v2, v3: the v1beta1 CRD has none",
			spec: "versions: [{name: v1, served: true, storage: true, " + strings.Replace(structural, "validation", "schema", 1) + "}, {name: v2}, {name: v3}]",
		},
	}
	// The server holds back a create for two seconds after a new CRD, so all go in first.
	for _, test := range tests {
		crd, warnings := convert(t, test.group, test.spec)
		if len(warnings) != min(len(test.warning), 1) || !strings.Contains(strings.Join(warnings, ""), test.warning) {
			t.Errorf("%s: warnings %q, want %q", test.group, warnings, test.warning)
		}
		client.Apply("test", string(manifest.Marshal(crd.Object)))
	}
	for _, test := range tests {
		t.Run(test.group, func(t *testing.T) {
			head := "{apiVersion: " + test.group + "/v1, kind: Pot, metadata: {name: p}, "
			// An apply would refuse what a create prunes.
			u := client.Parse("---\n" + head + pot[1:])[0]
			stored, err := client.Dynamic.Resource(u.GroupVersionKind().GroupVersion().WithResource("pots")).Namespace("default").Create(t.Context(), u, metav1.CreateOptions{})
			if err != nil {
				t.Fatal(err)
			}
			for _, key := range []string{"apiVersion", "kind", "metadata"} {
				delete(stored.Object, key)
			}
			if got, _ := json.Marshal(stored.Object); string(got) != cmp.Or(test.stored, pot) {
				t.Errorf("stored %s", got)
			}
			if test.stored == "" {
				if err := client.TryApply("test", "---\n"+head+pot[1:]); err != nil {
					t.Errorf("applying the same object: %v", err)
				}
			}
			err = client.TryApply("test", "---\n"+head+"spec: {size: 0}}")
			if validates := strings.Contains(test.spec, "minimum"); validates != (err != nil) {
				t.Errorf("a size under the minimum gives %v", err)
			}
		})
	}
}

func TestSharedFieldsMoveIntoEachVersion(t *testing.T) {
	crd, _ := convert(t, "example.com", `
		versions: [{name: v1, served: true, storage: true}, {name: v2, served: true}],
		subresources: {status: {}}, additionalPrinterColumns: [{name: Size, type: integer, JSONPath: .spec.size}],
		preserveUnknownFields: false, conversion: {strategy: Webhook, webhookClientConfig: {service: {namespace: a, name: b}}}`)
	for _, version := range object.MapsAt(crd.Object, "spec", "versions") {
		if object.MapAt(version, "subresources", "status") == nil || object.MapsAt(version, "additionalPrinterColumns")[0]["jsonPath"] != ".spec.size" {
			t.Errorf("version is %v", version)
		}
	}
	got, _ := json.Marshal(object.At(crd.Object, "spec", "conversion"))
	if want := `{"strategy":"Webhook","webhook":{"clientConfig":{"service":{"name":"b","namespace":"a","port":443}},"conversionReviewVersions":["v1beta1"]}}`; string(got) != want {
		t.Errorf("conversion is %s", got)
	}
	if crd, _ = convert(t, "example.com", "version: v1"); object.At(crd.Object, "spec", "conversion") != nil || crd.GetLabels()["a"] != "b" {
		t.Errorf("a conversion was made up, or the labels were lost: %v", crd)
	}
}
