package migrate

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

type fataler interface{ Fatal(...any) }

func parse(t fataler, text string) object.Map {
	var m object.Map
	if err := yaml.Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

// schemaWith compiles a schema whose spec is the given one.
func schemaWith(t fataler, spec object.Map) *validate.Schema {
	root := object.Map{"type": "object", "properties": object.Map{"spec": spec}}
	s, err := validate.Compile(&unstructured.Unstructured{Object: object.Map{"spec": object.Map{
		"versions": []any{object.Map{"name": "v1", "schema": object.Map{"openAPIV3Schema": root}}},
	}}}, "v1")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRemovedFields(t *testing.T) {
	const open = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	for _, c := range []struct{ from, to, want string }{
		{"{properties: {a: {}, b: {}}}", "{properties: {b: {}, c: {}}}", "[spec.a]"},
		{"{properties: {a: {properties: {b: {}}}}}", open, "[]"},
		{open, "{properties: {a: {type: string}}}", "[spec.* spec.a.*]"},
		{"{items: {properties: {a: {}}}}", "{items: {type: object}}", "[spec[*].a]"},
		{"{properties: {a: {type: string}}}", "{additionalProperties: {type: string}}", "[]"},
		{"{additionalProperties: {type: string}}", "{properties: {a: {type: string}}}", "[spec.*]"},
	} {
		got := removedFields(schemaWith(t, parse(t, c.from)).Structural, schemaWith(t, parse(t, c.to)).Structural)
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s to %s: got %v, want %s", c.from, c.to, got, c.want)
		}
	}
}

func drawSchema(t *rapid.T, depth int) object.Map {
	s := object.Map{"type": "object"}
	switch rapid.IntRange(0, min(4, 2*depth)).Draw(t, "shape") {
	case 0:
		return object.Map{"type": "string"}
	case 1:
		s = object.Map{"type": "array", "items": drawSchema(t, depth-1)}
	case 2:
		s["additionalProperties"] = drawSchema(t, depth-1)
	default:
		properties := object.Map{}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 3).Draw(t, "keys") {
			properties[key] = drawSchema(t, depth-1)
		}
		s["properties"] = properties
	}
	if rapid.IntRange(0, 3).Draw(t, "open") == 3 {
		s["x-kubernetes-preserve-unknown-fields"] = true
	}
	return s
}

// drawValue returns a value that has the types of s, and anything where s is silent.
func drawValue(t *rapid.T, s object.Map) any {
	if s == nil {
		s = drawSchema(t, rapid.IntRange(0, 2).Draw(t, "depth"))
	}
	switch s["type"] {
	case "string":
		return "x"
	case "array":
		return []any{drawValue(t, object.MapAt(s, "items"))}
	}
	value := object.Map{}
	for _, key := range []string{"a", "b", "c"} {
		if field := object.MapAt(s, "properties", key); field != nil {
			value[key] = drawValue(t, field)
		} else if rapid.Bool().Draw(t, "extra") {
			value[key] = drawValue(t, object.MapAt(s, "additionalProperties"))
		}
	}
	return value
}

// Objects are not read when the schemas show that nothing can be lost, so the
// comparison of schemas must never miss what the server's pruning drops.
func TestWhateverIsPrunedIsForeseenAndNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawSchema(t, 3)
		from := schemaWith(t, spec)
		to := schemaWith(t, drawSchema(t, 3))
		before := object.Map{"spec": drawValue(t, spec)}
		from.Prune(before)
		after := runtime.DeepCopyJSON(before)
		pruned := to.Prune(after)
		if found := gaps(before, after, from.Structural, false); len(found) != len(pruned) {
			t.Fatalf("found %v, but the server prunes %v", found, pruned)
		}
		if len(pruned) > 0 && len(removedFields(from.Structural, to.Structural)) == 0 {
			t.Fatalf("no removed field, but the server prunes %v of %v", pruned, before)
		}
		if same := removedFields(from.Structural, from.Structural); len(same) > 0 {
			t.Fatalf("an unchanged schema removes %v", same)
		}
	})
}

func TestDefaultsAreToldFromValues(t *testing.T) {
	s := schemaWith(t, parse(t, `{type: object, properties: {
		count: {type: integer, default: 1},
		tls: {type: object, default: {}, properties: {mode: {type: string, default: plain}}},
		selfSigned: {type: object}}}`))
	for spec, want := range map[string]bool{
		"{count: 1}": true, "{count: 2}": false,
		"{tls: {mode: plain}}": true, "{tls: {mode: strict}}": false,
		"{selfSigned: {}}": false,
	} {
		found := gaps(object.Map{"spec": parse(t, spec), "status": "ignored"}, object.Map{"spec": object.Map{}}, s.Structural, false)
		if len(found) != 1 || found[0].defaulted != want {
			t.Errorf("%s: got %+v, want defaulted %t", spec, found, want)
		}
	}
}

func TestTraceThroughAWebhook(t *testing.T) {
	from := schemaWith(t, parse(t, `{type: object, properties: {purge: {type: boolean, default: false}, wipe: {type: boolean}}}`))
	for _, c := range []struct{ name, before, after, newFields, want string }{
		{"renamed", "{colour: red}", "spec: {color: red}", "", "[] []"},
		{"moved and retyped", "{port: 80}", "spec: {ports: [{number: '80'}]}", "", "[] []"},
		{"dropped", "{colour: red, old: x}", "spec: {color: red}", "", "[spec.old] []"},
		{"dropped, and equal to another", "{a: x, b: x}", "spec: {a: x}", "", "[spec.b] []"},
		{"a zero dropped", "{old: false}", "spec: {}", "", "[] []"},
		{"an item dropped", "{hosts: [a, b]}", "spec: {hosts: [a]}", "", "[spec.hosts[*]] []"},
		{"items sorted", "{hosts: [b, a]}", "spec: {hosts: [a, b]}", "", "[] []"},
		{"kept in an annotation", "{old: xyz}", `{metadata: {annotations: {rest: '{"old": "xyz"}'}}, spec: {}}`, "", "[] []"},
		{"reshaped", "{timeout: 2m}", "spec: {seconds: 120}", "", "[] [spec.timeout]"},
		{"reshaped in place", "{timeout: 2m}", "spec: {timeout: 120}", "", "[] [spec.timeout]"},
		{"respelt", "{timeout: 2m, cpu: '0.5'}", "spec: {timeout: 2m0s, cpu: 500m}", "", "[] []"},
		{"a constant renamed", "{mode: fast}", "spec: {mode: Fast}", "mode: {type: string, enum: [Fast]}", "[] [spec.mode]"},
		{"changed", "{replicas: 5}", "spec: {replicas: 3}", "", "[spec.replicas] []"},
		{"a zero changed", "{purge: false}", "spec: {purge: true}", "", "[spec.purge] []"},
		{
			"zeros defaulted", "{purge: false, replicas: 0, name: ''}", "spec: {}",
			"purge: {type: boolean, default: true}, replicas: {type: integer, default: 3}, name: {type: string, default: x}",
			"[spec.name spec.purge spec.replicas] []",
		},
		{"a zero defaulted to itself", "{replicas: 0}", "spec: {}", "replicas: {type: integer, default: 0}", "[] []"},
		{
			"a zero in a map that is left out", "{tls: {verify: false}}", "spec: {}",
			"tls: {type: object, default: {}, properties: {verify: {type: boolean, default: true}}}", "[spec.tls.verify] []",
		},
		{"a zero renamed and defaulted", "{wipe: false}", "spec: {}", "deleteData: {type: boolean, default: true}", "[spec.wipe] []"},
	} {
		to := schemaWith(t, parse(t, "{type: object, properties: {"+c.newFields+"}}"))
		stored := parse(t, c.after)
		to.Default(stored)
		lost, untraced := trace(parse(t, "spec: "+c.before), parse(t, c.after), stored, from.Structural, to.Structural)
		names := func(gaps []gap) (fields []string) {
			for _, g := range gaps {
				if !g.defaulted {
					fields = append(fields, g.field())
				}
			}
			return fields
		}
		if got := fmt.Sprint(names(lost), names(untraced)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestRelabelMergesAManagersEntries(t *testing.T) {
	entry := func(manager, version, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: "Update", APIVersion: "g/" + version, FieldsV1: metav1.NewFieldsV1(fields)}
	}
	keeps := func(version string) bool { return version != "v0" }
	got, err := relabel([]metav1.ManagedFieldsEntry{
		entry("a", "v0", `{"f:x":{}}`), entry("a", "v1", `{"f:y":{}}`), entry("b", "v2", `{"f:z":{}}`), entry(manager, "v1", `{"f:w":{}}`),
	}, keeps, "g/v1")
	want := []metav1.ManagedFieldsEntry{entry("a", "v1", `{"f:x":{},"f:y":{}}`), entry("b", "v2", `{"f:z":{}}`)}
	if err != nil || !sameJSON(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	if again, _ := relabel(got, keeps, "g/v1"); again != nil {
		t.Errorf("relabelled twice: %v", again)
	}
}

func TestFindingsStayBounded(t *testing.T) {
	lost := tallies{}
	for i := range 1000 {
		lost.add(fmt.Sprint("spec.f", i%100), fmt.Sprint("o", i))
	}
	if got := lost["spec.f0"].String(); len(lost) != maxFields+1 || got != "o0, o100, o200, o300, o400 and 5 more" {
		t.Errorf("got %q in %v", got, slices.Sorted(maps.Keys(lost)))
	}
}
