package validate

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  versions:
  - {name: v0, served: false}
  - name: v1
    served: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size]
            x-kubernetes-validations: [{rule: "!has(self.max) || self.size <= self.max", message: size is over max}]
            properties:
              size: {type: integer, default: 3}
              max: {type: integer}
              colour: {type: string, enum: [red, blue]}
              tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	objects, err := manifest.Parse("test.yaml", []byte(text), manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return objects[0].Unstructured
}

func TestObject(t *testing.T) {
	crd := parse(t, widgets)
	for _, tc := range []struct{ version, spec, want string }{
		{"v1", "{}", ""},
		{"v1", "{colour: null, free: {any: thing}}", ""},
		{"v1", "{color: red}", "spec.color: Forbidden: field not declared in schema"},
		{"v1", "{colour: green}", "spec.colour: Unsupported value"},
		{"v1", "{size: big}", "must be of type integer"},
		{"v1", "{tags: [a, a]}", "spec.tags[1]: Duplicate value"},
		{"v1", "{max: 2}", "size is over max"},
		{"v0", "{}", "does not serve version v0"},
		{"v2", "{}", "does not serve version v2"},
	} {
		obj := parse(t, "{apiVersion: example.com/"+tc.version+", kind: Widget, metadata: {name: w}, spec: "+tc.spec+"}")
		before := string(manifest.Marshal(obj.Object))
		err := Object(crd, obj)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s %s: got %v, want %q", tc.version, tc.spec, err, tc.want)
		}
		if string(manifest.Marshal(obj.Object)) != before {
			t.Errorf("%s: the object was changed", tc.spec)
		}
	}
}
