package olm

import (
	"reflect"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/config"
	"github.com/evenkeel-dev/evenkeel/internal/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/object"
)

// FuzzRender checks that any CSV and any object beside it are either refused, or
// give the same distinct, printable objects every time, with Services that lead somewhere.
func FuzzRender(f *testing.F) {
	f.Add(baseCSV, baseCRD, "")
	f.Add(merged(baseCSV, "spec:"+webhooks("", "type: MutatingAdmissionWebhook, targetPort: https, sideEffects: Some",
		"type: ConversionWebhook, conversionCRDs: [pots.example.com]")),
		baseCRD+"---\n{apiVersion: v1, kind: Service, metadata: {name: kiln-service}, spec: {ports: [{port: 443}]}}", "shop")
	f.Add(merged(baseCSV, "spec: {apiservicedefinitions: {owned: [{name: as, group: a.b, version: v1, deploymentName: kiln}]}}"), `
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: pots.k8s.io}
spec:
  group: k8s.io
  version: v1
  names: {kind: Pot, plural: pots}
  validation:
    openAPIV3Schema: {type: object, properties: {metadata: {type: object}, spec: {type: array, items: {type: object, additionalProperties: true}}}}
`, "home")
	f.Fuzz(func(t *testing.T, csv, beside, watch string) {
		fsys := mapFS(map[string]string{"csv.yaml": csv, "beside.yaml": beside})
		spec := config.Bundle{WatchNamespaces: []string{watch}}
		Detect(fsys, ".")
		first, err := Render(fsys, ".", spec)
		second, again := Render(fsys, ".", spec)
		if (err == nil) != (again == nil) || !reflect.DeepEqual(first, second) {
			t.Fatalf("two renders differ (errors: %v, %v)", err, again)
		}
		if err != nil {
			return
		}
		byID := map[object.ID]bundle.Object{}
		for _, o := range first.Objects {
			if _, twice := byID[o.ID()]; twice || o.GetName() == "" || o.Origin.File == "" {
				t.Fatalf("%s from %q is repeated or incomplete", o.ID(), o.Origin)
			}
			byID[o.ID()] = o
			if _, err := manifest.Parse("out.yaml", manifest.Marshal(o.DeepCopy().Object), manifest.Options{}); err != nil {
				t.Fatalf("%s cannot be read back: %v", o.ID(), err)
			}
		}
		for id, o := range byID {
			if !id.IsWebhooks() || o.Origin.File != "csv.yaml" || o.GetLabels()[generateNameLabel] == "" {
				continue
			}
			name := object.StringAt(object.MapsAt(o.Object, "webhooks")[0], "clientConfig", "service", "name")
			if _, ok := byID[object.NewID(object.Service, first.Spec.Namespace, name)]; !ok {
				t.Fatalf("%s calls the missing Service %q", id, name)
			}
		}
	})
}
