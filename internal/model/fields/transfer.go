package fields

import (
	"bytes"
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// parkedName is a field that no schema has. The server takes whatever a write
// changes away from its owners, whichever managedFields the write brings. So the
// write that moves a value also lists each owner's share under this name, where the
// server leaves it alone, and a later write puts it in place. A process that is
// killed between the two has lost nothing.
const parkedName = "evenkeel.dev/moving"

// Transfer follows an object's ownership through moves.
type Transfer struct {
	entries []metav1.ManagedFieldsEntry
	// owned has each entry's fields, and touched those of them that the write will change.
	owned, touched []*fieldpath.Set
}

// NewTransfer starts from an object's managedFields.
func NewTransfer(entries []metav1.ManagedFieldsEntry) *Transfer {
	t := &Transfer{entries: entries}
	for _, e := range entries {
		set, _ := setOf(e)
		t.owned = append(t.owned, cmp.Or(set, &fieldpath.Set{}))
		t.touched = append(t.touched, &fieldpath.Set{})
	}
	return t
}

// Move gives To to the owners of From. With keep, they go on owning From too.
func (t *Transfer) Move(content object.Map, s Site, keep bool) {
	for i, set := range t.owned {
		from := locate(set, content, s.From)
		to := locate(set, content, s.To)
		owned := &fieldpath.Set{}
		touched := &fieldpath.Set{}
		set.Iterate(func(p fieldpath.Path) {
			if from != nil && hasPrefix(p, from) {
				moved := slices.Concat(to, p[len(from):])
				owned.Insert(moved)
				touched.Insert(moved)
				if !keep {
					return
				}
			}
			owned.Insert(p.Copy())
			if t.touched[i].Has(p) || hasPrefix(to, p) || to != nil && hasPrefix(p, to) {
				touched.Insert(p.Copy())
			}
		})
		// A list that is owned as one piece changes with any of its items.
		if whole, depth := (cursor{children: set}).follow(content, s.To); whole.leaf() {
			touched.Insert(locate(set, content, s.To[:depth]))
		}
		t.owned[i] = owned
		t.touched[i] = touched
	}
}

// locate returns a path as the set spells it, or nil if the set lacks one of its list items.
func locate(set *fieldpath.Set, content object.Map, path Pattern) fieldpath.Path {
	var elements fieldpath.Path
	at := cursor{children: set}
	var v any = content
	for _, s := range path {
		v = s.pick(v)
		e := fieldpath.PathElement{FieldName: &s.name}
		if s.item {
			known := at.elements()
			i := slices.IndexFunc(known, func(e fieldpath.PathElement) bool { return identifies(e, v) })
			if i < 0 {
				return nil
			}
			e = known[i]
		}
		elements = append(elements, e)
		at = at.at(e)
	}
	return elements
}

func hasPrefix(p, prefix fieldpath.Path) bool {
	return len(p) >= len(prefix) && p[:len(prefix)].Equals(prefix)
}

// Entries returns the managedFields for the write that makes the moves. Unpark finishes them.
func (t *Transfer) Entries() []metav1.ManagedFieldsEntry {
	entries := slices.Clone(t.entries)
	for i, touched := range t.touched {
		if touched.Empty() {
			continue
		}
		parked := &fieldpath.Set{}
		*parked.Children.Descend(fieldpath.PathElement{FieldName: new(parkedName)}) = *touched
		entries[i] = withSet(entries[i], t.owned[i].Union(parked))
	}
	return entries
}

// Parked reports whether an entry has fields that Unpark must put in place.
func Parked(e metav1.ManagedFieldsEntry) bool {
	return e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(parkedName)) && EntryOwns(e, parkedName)
}

// Unpark returns an entry with the ownership that a Transfer meant it to have.
func Unpark(e metav1.ManagedFieldsEntry) metav1.ManagedFieldsEntry {
	if !Parked(e) {
		return e
	}
	set, _ := setOf(e)
	lot := fieldpath.PathElement{FieldName: new(parkedName)}
	rest := set.RecursiveDifference(fieldpath.NewSet(fieldpath.Path{lot}))
	return withSet(e, rest.Union(set.WithPrefix(lot)))
}
