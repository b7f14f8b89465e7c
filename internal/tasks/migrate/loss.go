package migrate

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Fields are written as spec.rules[*].port: one name for all items of a list,
// and spec.labels.* for all keys of a map.

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func inStatus(field string) bool {
	rest, ok := strings.CutPrefix(field, "status")
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".[ "))
}

// gap is a value that one form of an object has and another lacks.
type gap struct {
	// path leads to the value, and pattern to that field in any object.
	path, pattern fields.Pattern
	value         any
	schema        *structural.Structural
	// defaulted says that the value equals its default, so nobody need have set it.
	defaulted bool
}

// field is how messages name the gap.
func (g gap) field() string { return g.pattern.String() }

func (g gap) child(key string, value any) gap {
	name := key
	if g.schema != nil && g.schema.AdditionalProperties != nil {
		name = "*"
	}
	return gap{path: g.path.Child(key), pattern: g.pattern.Child(name), value: value, schema: fieldOf(g.schema, key)}
}

func (g gap) item(index int, value any) gap {
	return gap{path: g.path.Item(index), pattern: g.pattern.Items(), value: value, schema: itemsOf(g.schema)}
}

// leaves returns a gap for each scalar, and each empty map or list, in g.
func (g gap) leaves() []gap {
	var all []gap
	switch v := g.value.(type) {
	case object.Map:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			all = append(all, g.child(key, v[key]).leaves()...)
		}
	case []any:
		for at, item := range v {
			all = append(all, g.item(at, item).leaves()...)
		}
	}
	if len(all) == 0 {
		g.defaulted = isDefault(g.value, g.schema)
		return []gap{g}
	}
	return all
}

// gaps returns what before has and after lacks, outside metadata and status.
// s is before's schema. With changed set, a scalar that differs counts too.
func gaps(before, after object.Map, s *structural.Structural, changed bool) []gap {
	var found []gap
	var walk func(g gap, after any)
	walk = func(g gap, after any) {
		entries, isMap := g.value.(object.Map)
		items, isList := g.value.([]any)
		keptEntries, stillMap := after.(object.Map)
		keptItems, stillList := after.([]any)
		switch {
		case reflect.DeepEqual(g.value, after):
		case isMap && stillMap:
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				if len(g.path) > 0 || !implicit(key) && key != "status" {
					walk(g.child(key, entries[key]), keptEntries[key])
				}
			}
		case isList && stillList:
			for at, item := range items {
				var kept any
				if at < len(keptItems) {
					kept = keptItems[at]
				}
				walk(g.item(at, item), kept)
			}
		case after == nil || (changed && !sameJSON(g.value, after)):
			g.defaulted = isDefault(g.value, g.schema)
			found = append(found, g)
		}
	}
	walk(gap{value: before, schema: s}, after)
	return found
}

// sameJSON compares values whose numbers may have been decoded in different ways.
func sameJSON(a, b any) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && string(x) == string(y)
}

func isDefault(value any, s *structural.Structural) bool {
	if s == nil {
		return false
	}
	if s.Default.Object != nil && sameJSON(value, s.Default.Object) {
		return true
	}
	// An empty object can be a setting in itself, as in `selfSigned: {}`.
	entries, _ := value.(object.Map)
	for key, field := range entries {
		if !isDefault(field, fieldOf(s, key)) {
			return false
		}
	}
	return len(entries) > 0
}

// scalars returns the text of every scalar in value.
func scalars(value any) []string {
	var all []string
	switch v := value.(type) {
	case nil:
	case object.Map:
		for _, field := range v {
			all = append(all, scalars(field)...)
		}
	case []any:
		for _, item := range v {
			all = append(all, scalars(item)...)
		}
	default:
		all = append(all, fmt.Sprint(v))
	}
	return all
}
