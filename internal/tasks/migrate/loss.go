package migrate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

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
	return field == "status" || strings.HasPrefix(field, "status.") || strings.HasPrefix(field, "status[")
}

// implicit reports whether a field of a resource is outside any schema's reach.
func implicit(name string) bool { return name == "apiVersion" || name == "kind" || name == "metadata" }

// anything stands for the schema of a value that is kept whole.
var anything = &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}

// fieldOf returns the schema that s gives a key, or nil if s prunes the key.
func fieldOf(s *structural.Structural, key string) *structural.Structural {
	if s == nil {
		return nil
	}
	if property, ok := s.Properties[key]; ok {
		return &property
	}
	switch more := s.AdditionalProperties; {
	case more != nil && more.Structural != nil:
		return more.Structural
	case more != nil:
		return &structural.Structural{}
	case s.XPreserveUnknownFields:
		return anything
	}
	return nil
}

func itemsOf(s *structural.Structural) *structural.Structural {
	switch {
	case s == nil:
		return nil
	case s.Items == nil && s.XPreserveUnknownFields:
		return anything
	case s.Items == nil:
		return &structural.Structural{}
	case s.XPreserveUnknownFields:
		// The server hands a list's leniency down to its items.
		items := *s.Items
		items.XPreserveUnknownFields = true
		return &items
	}
	return s.Items
}

// removedFields returns the fields that can hold a value under from, and that
// to would prune.
func removedFields(from, to *structural.Structural) []string {
	var removed []string
	var walk func(from, to *structural.Structural, path string)
	walk = func(from, to *structural.Structural, path string) {
		if to == nil {
			removed = append(removed, path)
			return
		}
		if to == anything {
			return
		}
		keys := map[string]bool{"*": true}
		for _, s := range []*structural.Structural{from, to} {
			for key := range s.Properties {
				keys[key] = true
			}
		}
		for key := range keys {
			if implicit(key) && (path == "" || to.XEmbeddedResource) {
				continue
			}
			if field := fieldOf(from, key); field != nil {
				walk(field, fieldOf(to, key), join(path, key))
			}
		}
		if from.XEmbeddedResource && !to.XEmbeddedResource && fieldOf(to, "metadata") != anything {
			removed = append(removed, join(path, "metadata"))
		}
		if from.Items != nil || (from.Type == "" && from.XPreserveUnknownFields && to.Items != nil) {
			walk(itemsOf(from), itemsOf(to), path+"[*]")
		}
	}
	walk(from, to, "")
	slices.Sort(removed)
	return slices.Compact(removed)
}

// gap is a value that one form of an object has and another lacks.
type gap struct {
	field string
	value any
	// defaulted says that the value equals its default, so nobody need have set it.
	defaulted bool
}

// gaps returns what before has and after lacks, outside metadata and status.
// s is before's schema. With changed set, a scalar that differs counts too.
func gaps(before, after object.Map, s *structural.Structural, changed bool) []gap {
	var found []gap
	var walk func(before, after any, s *structural.Structural, path string)
	walk = func(before, after any, s *structural.Structural, path string) {
		fields, isMap := before.(object.Map)
		items, isList := before.([]any)
		keptFields, stillMap := after.(object.Map)
		keptItems, stillList := after.([]any)
		switch {
		case before == nil:
		case isMap && stillMap:
			for _, key := range slices.Sorted(maps.Keys(fields)) {
				if path == "" && (implicit(key) || key == "status") {
					continue
				}
				walk(fields[key], keptFields[key], fieldOf(s, key), join(path, keyName(s, key)))
			}
		case isList && stillList:
			for at, item := range items {
				var kept any
				if at < len(keptItems) {
					kept = keptItems[at]
				}
				walk(item, kept, itemsOf(s), path+"[*]")
			}
		case after == nil || (changed && !sameJSON(before, after)):
			found = append(found, gap{path, before, isDefault(before, s)})
		}
	}
	walk(before, after, s, "")
	return found
}

func keyName(s *structural.Structural, key string) string {
	if s != nil && s.AdditionalProperties != nil {
		return "*"
	}
	return key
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
	fields, _ := value.(object.Map)
	for key, field := range fields {
		if !isDefault(field, fieldOf(s, key)) {
			return false
		}
	}
	return len(fields) > 0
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

// trace follows the values of an object through a conversion webhook, which may
// move and reshape them. It returns those that it cannot find in the converted
// object. They are certainly lost if that has nothing new which could stand
// for them.
func trace(before, after object.Map, from, to *structural.Structural) (missing []gap, certain bool) {
	var arrivals []string
	accounted := map[string]bool{}
	for _, g := range gaps(after, before, to, true) {
		for _, text := range scalars(g.value) {
			arrivals = append(arrivals, text)
			accounted[text] = accounted[text] || g.defaulted
		}
	}
	// Webhooks keep what a version has no room for in labels and annotations.
	var notes []string
	for _, where := range []string{"labels", "annotations"} {
		for key, value := range object.MapAt(after, "metadata", where) {
			if object.At(before, "metadata", where, key) != value {
				notes = append(notes, fmt.Sprint(value))
			}
		}
	}
	certain = len(notes) == 0
	for _, g := range gaps(before, after, from, true) {
		found := true
		for _, text := range scalars(g.value) {
			accounted[text] = true
			found = found && (isZero(text) || slices.Contains(arrivals, text) ||
				slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, text) }))
		}
		if !found {
			missing = append(missing, g)
		}
	}
	for _, text := range arrivals {
		certain = certain && (accounted[text] || text == "")
	}
	return missing, certain
}

// isZero reports whether a webhook written in Go cannot tell a value from none.
func isZero(text string) bool { return text == "" || text == "0" || text == "false" }
