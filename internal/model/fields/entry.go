package fields

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// setOf parses the fields of one managedFields entry. It reports false if the
// entry has none, or they cannot be read.
func setOf(e metav1.ManagedFieldsEntry) (*fieldpath.Set, bool) {
	if e.FieldsV1 == nil {
		return nil, false
	}
	set := &fieldpath.Set{}
	if err := set.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes())); err != nil {
		return nil, false
	}
	return set, true
}

// EntryOwns reports whether a managedFields entry lists the field that names lead
// to, or something under it. Each call parses the entry, so make cheaper checks first.
func EntryOwns(e metav1.ManagedFieldsEntry, names ...string) bool {
	return entryCursor(e).along(LocationOf(names...)).owned()
}

// EntryPart returns the part of m that a managedFields entry lists, which shares
// values with m. It reports false if the entry cannot be read.
func EntryPart(e metav1.ManagedFieldsEntry, m object.Map) (object.Map, bool) {
	set, ok := setOf(e)
	if !ok {
		return nil, false
	}
	part, _ := cursor{children: set}.part(m).(object.Map)
	return part, true
}

// part returns what the set at c covers of v, explicit nulls included.
func (c cursor) part(v any) any {
	if c.leaf() {
		return v
	}
	switch v := v.(type) {
	case object.Map:
		out := object.Map{}
		for name, child := range v {
			if at := c.field(name); at.owned() {
				out[name] = at.part(child)
			}
		}
		return out
	case []any:
		out := []any{}
		for _, item := range v {
			if at := c.item(item); at.owned() {
				out = append(out, at.part(item))
			}
		}
		return out
	}
	return v
}
