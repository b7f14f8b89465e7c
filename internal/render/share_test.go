package render

import (
	"reflect"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
)

// A program may edit what the Go API gives it, and an edit to one object must not show in another.
func TestObjectsShareMemoryOnlyIfAsked(t *testing.T) {
	twins := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: value}}\n"
	twins += "---\n" + strings.Replace(twins, "name: a", "name: b", 1)
	for format, tree := range map[string]files{
		"plain":     {"twins.yaml": twins},
		"kustomize": {"twins.yaml": twins, "kustomization.yaml": "resources: [twins.yaml]"},
		"chart":     {"templates/twins.yaml": twins, "Chart.yaml": "{apiVersion: v2, name: twins, version: 1.0.0}"},
	} {
		for _, asked := range []bool{false, true} {
			b := mustLoad(t, tree.tree("."), Options{Bundle: config.Bundle{Name: "twins"}, ShareMemory: asked})[0]
			if len(b.Objects) != 2 {
				t.Fatalf("%s: got %d objects: %v", format, len(b.Objects), b.Err)
			}
			memory := func(i int) uintptr { return reflect.ValueOf(b.Objects[i].Object["data"]).Pointer() }
			if shared := memory(0) == memory(1); shared != asked {
				t.Errorf("%s, asked %t: shared is %t", format, asked, shared)
			}
		}
	}
}
