package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Survivor is a value that an apply no longer sets, and yet has not removed.
type Survivor struct {
	Spot
	Value any
	// Owners are the others who own it.
	Owners []metav1.ManagedFieldsEntry
	// Within is set for a part of a list or map that was owned as one piece, and now
	// is by its parts. It is the path of that list or map.
	Within Pattern
}

// Survivors lists what manager's last apply owned, by the managedFields of that
// time, and what its next has left in the object without owning it.
func Survivors(before []metav1.ManagedFieldsEntry, after *unstructured.Unstructured, manager string) []Survivor {
	entries := after.GetManagedFields()
	others := slices.DeleteFunc(slices.Clone(entries), func(e metav1.ManagedFieldsEntry) bool { return AppliedBy(e, manager) })
	var found []Survivor
	add := func(s Spot, v any, within Pattern) {
		owners := slices.DeleteFunc(slices.Clone(others), func(e metav1.ManagedFieldsEntry) bool { return !entryCursor(e).along(s).owned() })
		found = append(found, Survivor{s, v, owners, within})
	}

	var parts func(s Spot, v any, is, theirs cursor, whole Pattern)
	parts = func(s Spot, v any, is, theirs cursor, whole Pattern) {
		s.below(v, func(child Spot, v any) {
			switch e := child.last(); {
			case is.at(e).children != nil:
				parts(child, v, is.at(e), theirs.at(e), whole)
			case !is.at(e).owned() && !theirs.at(e).owned():
				add(child, v, whole)
			}
		}, is, theirs)
	}
	var walk func(s Spot, v any, was, is, theirs cursor)
	walk = func(s Spot, v any, was, is, theirs cursor) {
		switch {
		case !was.owned() || is.leaf() && was.leaf():
		case was.leaf() && is.owned():
			parts(s, v, is, theirs, s.Path)
		case was.leaf() && theirs.children != nil:
			// Git had an empty map here, which others have filled.
		case was.leaf() || was.member && !is.owned() && s.last().FieldName == nil:
			add(s, v, nil)
		case !is.leaf() || theirs.children != nil:
			s.below(v, func(child Spot, v any) {
				e := child.last()
				walk(child, v, was.at(e), is.at(e), theirs.at(e))
			}, was)
		}
	}
	version := after.GetAPIVersion()
	walk(Spot{}, content(after.Object), applied(before, manager, version), applied(entries, manager, version), cursor{children: OwnersOf(others).union()})
	return found
}

// applied returns the set that manager has applied. One of another version of the
// kind is no guide to this one, and counts as empty.
func applied(entries []metav1.ManagedFieldsEntry, manager, apiVersion string) cursor {
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return AppliedBy(e, manager) && e.APIVersion == apiVersion })
	if i < 0 {
		return cursor{}
	}
	return entryCursor(entries[i])
}

func entryCursor(e metav1.ManagedFieldsEntry) cursor {
	set, _ := setOf(e)
	return cursor{children: set}
}

func (c cursor) along(s Spot) cursor {
	for _, e := range s.managed {
		c = c.at(e)
	}
	return c
}

// Rivals lists the fields that may be alternatives to what manager's apply has set:
// those that it does not set, beside a field that it has added or a scalar that it has changed.
func Rivals(before object.Map, after *unstructured.Unstructured, manager string) []Spot {
	var found []Spot
	var walk func(s Spot, v any, ours cursor)
	walk = func(s Spot, v any, ours cursor) {
		var foreign []Spot
		changed := false
		s.below(v, func(child Spot, v any) {
			at := ours.at(child.last())
			old := child.Path.Value(before)
			switch {
			case slices.Contains([]string{"apiVersion", "kind", "metadata"}, child.Path.Root()):
			case !at.owned():
				foreign = append(foreign, child)
			case old == nil || at.leaf():
				changed = changed || !Equal(old, v)
			default:
				walk(child, v, at)
			}
		}, ours)
		if _, isMap := v.(object.Map); isMap && changed {
			found = append(found, foreign...)
		}
	}
	walk(Spot{}, content(after.Object), applied(after.GetManagedFields(), manager, after.GetAPIVersion()))
	return found
}

// Filled lists the maps that were sent empty, and that the server has stored with content.
func Filled(sent, stored object.Map) []Change {
	var found []Change
	for _, c := range Changes(sent, stored) {
		for end := len(c.Path) - 1; end > 0; end-- {
			parent := c.Path[:end]
			if m, isMap := parent.Value(sent).(object.Map); isMap && len(m) == 0 {
				found = append(found, Change{parent, m, parent.Value(stored)})
			}
		}
	}
	return found
}
