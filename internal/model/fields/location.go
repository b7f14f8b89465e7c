package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Location is one field or list item of an object, in a form that a manager can own.
type Location struct {
	Path    Pattern
	managed fieldpath.Path
}

// LocationOf returns the location that the given field names lead to.
func LocationOf(names ...string) Location {
	var s Location
	for _, name := range names {
		s = s.field(name)
	}
	return s
}

func (s Location) field(name string) Location {
	return Location{s.Path.Child(name), append(slices.Clip(s.managed), fieldpath.PathElement{FieldName: &name})}
}

func (s Location) item(index int, e fieldpath.PathElement) Location {
	step := segment{item: true, index: index}
	if e.Key != nil {
		step = keyed(*e.Key)
	}
	return Location{s.Path.with(step), append(slices.Clip(s.managed), e)}
}

func (s Location) last() fieldpath.PathElement { return s.managed[len(s.managed)-1] }

// below calls visit for each field or item of v, the value at s. The keys of a list
// are read off the sets that the cursors are in: its items are passed over if none has any.
func (s Location) below(v any, visit func(Location, any), cursors ...cursor) {
	switch v := v.(type) {
	case object.Map:
		for _, name := range names(v, nil) {
			visit(s.field(name), v[name])
		}
	case []any:
		var known []fieldpath.PathElement
		for _, c := range cursors {
			known = append(known, c.elements()...)
		}
		for i, item := range v {
			if e, ok := elementOf(item, known); ok {
				visit(s.item(i, e), item)
			}
		}
	}
}

// elementOf names a list item in the way that the known items of its list are named.
func elementOf(item any, known []fieldpath.PathElement) (fieldpath.PathElement, bool) {
	if i := slices.IndexFunc(known, func(e fieldpath.PathElement) bool { return identifies(e, item) }); i >= 0 {
		return known[i], true
	}
	m, _ := item.(object.Map)
	switch {
	case len(known) > 0 && known[0].Value != nil:
		return fieldpath.PathElement{Value: new(value.NewValueInterface(item))}, true
	case len(known) > 0 && known[0].Key != nil:
		var key value.FieldList
		for _, f := range *known[0].Key {
			key = append(key, value.Field{Name: f.Name, Value: value.NewValueInterface(m[f.Name])})
		}
		return fieldpath.PathElement{Key: &key}, true
	}
	return fieldpath.PathElement{}, false
}

// Own returns managedFields in which manager alone has applied the locations. Its next
// apply then removes those that it leaves out, in the same write as its other changes.
func Own(entries []metav1.ManagedFieldsEntry, manager, apiVersion string, locations []Location) []metav1.ManagedFieldsEntry {
	owned := &fieldpath.Set{}
	for _, s := range locations {
		owned.Insert(s.managed)
	}
	ours := metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: apiVersion, FieldsType: "FieldsV1"}
	oursNow := owned
	var out []metav1.ManagedFieldsEntry
	for _, e := range entries {
		set, ok := setOf(e)
		if !ok {
			continue
		}
		if AppliedBy(e, manager) {
			ours.Time = e.Time
			ours.APIVersion = e.APIVersion
			oursNow = set.Union(owned)
		} else if rest := set.RecursiveDifference(owned); !rest.Empty() {
			out = append(out, withSet(e, rest))
		}
	}
	return append(out, withSet(ours, oursNow))
}

func withSet(e metav1.ManagedFieldsEntry, set *fieldpath.Set) metav1.ManagedFieldsEntry {
	text, _ := set.ToJSON() // Its values came from JSON.
	e.FieldsV1 = metav1.NewFieldsV1(string(text))
	return e
}
