package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Survivor is a value that an apply no longer sets, and yet has not removed.
type Survivor struct {
	Location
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
	add := func(s Location, v any, within Pattern) {
		owners := slices.DeleteFunc(slices.Clone(others), func(e metav1.ManagedFieldsEntry) bool { return !entryCursor(e).along(s).owned() })
		found = append(found, Survivor{s, v, owners, within})
	}

	var parts func(s Location, v any, is, theirs cursor, whole Pattern)
	parts = func(s Location, v any, is, theirs cursor, whole Pattern) {
		s.below(v, func(child Location, v any) {
			switch e := child.last(); {
			case is.at(e).children != nil:
				parts(child, v, is.at(e), theirs.at(e), whole)
			case !is.at(e).owned() && !theirs.at(e).owned():
				add(child, v, whole)
			}
		}, is, theirs)
	}
	var walk func(s Location, v any, was, is, theirs cursor)
	walk = func(s Location, v any, was, is, theirs cursor) {
		switch {
		case !was.owned() || is.leaf() && was.leaf():
		case was.leaf() && is.owned():
			parts(s, v, is, theirs, s.Path)
		case was.leaf() && theirs.children != nil:
			// Git had an empty map here, which others have filled.
		case was.leaf() || was.member && !is.owned() && s.last().FieldName == nil:
			add(s, v, nil)
		case !is.leaf() || theirs.children != nil:
			s.below(v, func(child Location, v any) {
				e := child.last()
				walk(child, v, was.at(e), is.at(e), theirs.at(e))
			}, was)
		}
	}
	walk(Location{}, content(after.Object), applied(before, manager), applied(entries, manager), cursor{children: OwnersOf(others).union()})
	return found
}

// applied returns the set that manager has applied.
func applied(entries []metav1.ManagedFieldsEntry, manager string) cursor {
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return AppliedBy(e, manager) })
	if i < 0 {
		return cursor{}
	}
	return entryCursor(entries[i])
}

func entryCursor(e metav1.ManagedFieldsEntry) cursor {
	set, _ := setOf(e)
	return cursor{children: set}
}

func (c cursor) along(s Location) cursor {
	for _, e := range s.managed {
		c = c.at(e)
	}
	return c
}

// Rivals lists the fields that may be alternatives to what manager's apply has set:
// those that it does not set, beside a field that it has added or a scalar that it has changed.
func Rivals(before object.Map, after *unstructured.Unstructured, manager string) []Location {
	var found []Location
	var walk func(s Location, v any, ours cursor)
	walk = func(s Location, v any, ours cursor) {
		var foreign []Location
		changed := false
		s.below(v, func(child Location, v any) {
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
	walk(Location{}, content(after.Object), applied(after.GetManagedFields(), manager))
	return found
}

// AtomicMaps lists the maps with content that manager has sent, and owns as one piece.
// Later, only this tells them from empty maps that the server has filled.
func AtomicMaps(sent object.Map, entries []metav1.ManagedFieldsEntry, manager string) []Pattern {
	var found []Pattern
	var walk func(s Location, v any, ours cursor)
	walk = func(s Location, v any, ours cursor) {
		if m, _ := v.(object.Map); ours.leaf() && len(m) > 0 {
			found = append(found, s.Path)
		} else if ours.children != nil {
			s.below(v, func(child Location, v any) { walk(child, v, ours.at(child.last())) }, ours)
		}
	}
	walk(Location{}, sent, applied(entries, manager))
	return found
}
