package hunk

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestApplied(t *testing.T) {
	parse := func(text string) object.Map {
		var m object.Map
		if err := yaml.Unmarshal([]byte(text), &m); err != nil {
			t.Fatal(err)
		}
		return m
	}
	const (
		ours  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: ns}, data: {ours: a}}"
		whole = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: ns, labels: {theirs: b}}, data: {ours: a, theirs: b}}"
	)
	for name, tc := range map[string]struct{ manager, operation, want string }{
		"our apply":       {object.Manager("app"), "Apply", ours},
		"our patch":       {object.Manager("app"), "Update", whole},
		"another's apply": {"kubectl", "Apply", whole},
	} {
		live := parse(whole)
		object.MapAt(live, "metadata")["managedFields"] = []any{
			object.Map{"manager": tc.manager, "operation": tc.operation, "fieldsV1": parse("{f:data: {f:ours: {}}}")},
		}
		if got := Applied(&unstructured.Unstructured{Object: live}); !fields.Equal(got, parse(tc.want)) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
