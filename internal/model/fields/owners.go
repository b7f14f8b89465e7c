package fields

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Owners is an object's managedFields: the set of fields that each manager owns.
type Owners map[string]*fieldpath.Set

// OwnersOf reads managedFields, leaving out status. An entry that cannot be
// read owns nothing, which is how the server treats it too.
func OwnersOf(entries []metav1.ManagedFieldsEntry) Owners {
	owners := Owners{}
	for _, e := range entries {
		if e.Subresource == "status" {
			continue
		}
		set, ok := setOf(e)
		if !ok {
			continue
		}
		if earlier, ok := owners[e.Manager]; ok {
			set = set.Union(earlier)
		}
		owners[e.Manager] = set
	}
	return owners
}

// AppliedSet returns the fields that manager owns through server-side apply, in
// a canonical spelling, or "" if it has never applied the object.
func AppliedSet(entries []metav1.ManagedFieldsEntry, manager string) string {
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return AppliedBy(e, manager) })
	if i < 0 {
		return ""
	}
	set, ok := setOf(entries[i])
	if !ok {
		return ""
	}
	text, _ := set.ToJSON() // It was just read from JSON.
	return string(text)
}

// AppliedBy reports whether e records manager's server-side applies.
func AppliedBy(e metav1.ManagedFieldsEntry, manager string) bool {
	return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// Of returns the managers that own the field at path in m, or something under it.
func (o Owners) Of(m object.Map, path Pattern) []string {
	var managers []string
	for _, manager := range slices.Sorted(maps.Keys(o)) {
		if at, _ := (cursor{children: o[manager]}).follow(m, path); at.owned() {
			managers = append(managers, manager)
		}
	}
	return managers
}

// Whole shortens path to the field that manager owns as one piece: a path into
// an atomic list or struct ends at that list or struct.
func (o Owners) Whole(manager string, m object.Map, path Pattern) Pattern {
	if at, depth := (cursor{children: o[manager]}).follow(m, path); at.leaf() {
		return path[:depth]
	}
	return path
}

// Leaves lists the fields that manager owns.
func (o Owners) Leaves(manager string) []Pattern {
	var paths []Pattern
	o[manager].Leaves().Iterate(func(p fieldpath.Path) {
		var path Pattern
		for _, e := range p {
			switch {
			case e.FieldName != nil:
				path = append(path, segment{name: *e.FieldName})
			case e.Key != nil:
				path = append(path, keyed(*e.Key))
			}
		}
		paths = append(paths, path)
	})
	return paths
}

// keyed returns the segment of the list item that has a key.
func keyed(fields value.FieldList) segment {
	s := segment{item: true, index: -1}
	for _, f := range fields {
		s.keys = append(s.keys, key{f.Name, strings.Trim(value.ToString(f.Value), `"`)})
	}
	return s
}

func (o Owners) union() *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, set := range o {
		all = all.Union(set)
	}
	return all
}

// cursor is a position in a field set, moved in step with a walk over values.
type cursor struct {
	// member says that the set lists this position itself.
	member bool
	// children is what the set lists below it, or nil.
	children *fieldpath.Set
}

func (c cursor) owned() bool { return c.member || c.children != nil }

// leaf reports whether the value here is owned as one piece.
func (c cursor) leaf() bool { return c.member && c.children == nil }

func (c cursor) at(e fieldpath.PathElement) cursor {
	if c.children == nil {
		return cursor{}
	}
	children, _ := c.children.Children.Get(e)
	return cursor{c.children.Members.Has(e), children}
}

func (c cursor) field(name string) cursor { return c.at(fieldpath.PathElement{FieldName: &name}) }

func (c cursor) item(item any) cursor {
	for _, e := range c.elements() {
		if identifies(e, item) {
			return c.at(e)
		}
	}
	return cursor{}
}

func (c cursor) elements() []fieldpath.PathElement {
	var all []fieldpath.PathElement
	if c.children != nil {
		add := func(e fieldpath.PathElement) { all = append(all, e) }
		c.children.Members.Iterate(add)
		c.children.Children.Iterate(add)
	}
	return all
}

// follow moves along path until it ends or reaches a leaf, and says how far it came.
func (c cursor) follow(m object.Map, path Pattern) (cursor, int) {
	var v any = m
	for depth, s := range path {
		if c.leaf() {
			return c, depth
		}
		v = s.pick(v)
		if s.item {
			c = c.item(v)
		} else {
			c = c.field(s.name)
		}
	}
	return c, len(path)
}

// identifies reports whether e names the list item. A key that the item leaves
// out, such as a port's protocol, is one that the server defaults.
func identifies(e fieldpath.PathElement, item any) bool {
	if e.Value != nil {
		return value.Equals(*e.Value, value.NewValueInterface(item))
	}
	m, ok := item.(object.Map)
	if e.Key == nil || !ok {
		return false
	}
	given := false
	for _, f := range *e.Key {
		v, ok := m[f.Name]
		if !ok {
			continue
		}
		if !value.Equals(f.Value, value.NewValueInterface(v)) {
			return false
		}
		given = true
	}
	return given
}
