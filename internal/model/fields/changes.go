package fields

import (
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Change is a field whose value differs. Before or After is nil if it is absent there.
type Change struct {
	Path          Pattern
	Before, After any
}

// bookkeeping is the metadata that the server maintains.
var bookkeeping = []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "selfLink"}

// Changes lists the differences between two versions of an object, other than
// in status and the server's bookkeeping.
func Changes(before, after object.Map) []Change {
	var c changes
	c.compare(nil, content(before), content(after))
	return c.found
}

// Rewritten lists the fields of sent that the server stored with another value
// or not at all: canonical spellings, and the work of mutating webhooks.
func Rewritten(sent, stored object.Map) []Change {
	c := changes{removalsOnly: true}
	c.compare(nil, content(sent), content(stored))
	return c.found
}

func content(m object.Map) object.Map {
	m = maps.Clone(m)
	delete(m, "status")
	if meta := maps.Clone(object.MapAt(m, "metadata")); meta != nil {
		for _, name := range bookkeeping {
			delete(meta, name)
		}
		m["metadata"] = meta
	}
	return m
}

type changes struct {
	// removalsOnly leaves out what After adds, and empty values that it drops.
	removalsOnly bool
	found        []Change
}

func (c *changes) compare(path Pattern, before, after any) {
	if Equal(before, after) || c.removalsOnly && after == nil && empty(before) {
		return
	}
	beforeMap, wasMap := before.(object.Map)
	afterMap, isMap := after.(object.Map)
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	found := len(c.found)
	switch {
	case c.removalsOnly && before == nil:
	case wasMap && isMap:
		c.compareMaps(path, beforeMap, afterMap)
	case wasMap && after == nil || isMap && before == nil:
		if path[len(path)-1].item {
			c.add(path, before, after) // A list item comes and goes as one piece.
			return
		}
		// Any other map comes and goes with its entries, so those are the change.
		c.compareMaps(path, beforeMap, afterMap)
		if len(c.found) == found && !c.removalsOnly {
			c.add(path, before, after)
		}
	case (wasList || before == nil) && (isList || after == nil):
		byItem := c.compareLists(path, beforeList, afterList)
		if !byItem {
			c.add(path, before, after)
		}
	default:
		c.add(path, before, after)
	}
}

func (c *changes) add(path Pattern, before, after any) {
	c.found = append(c.found, Change{path, before, after})
}

func (c *changes) compareMaps(path Pattern, before, after object.Map) {
	for _, name := range names(before, after) {
		c.compare(path.with(segment{name: name}), before[name], after[name])
	}
}

// compareLists reports false if the lists can only be compared as a whole.
func (c *changes) compareLists(path Pattern, before, after []any) bool {
	found := len(c.found)
	for _, name := range listKeys {
		beforeKeys := keysOf(before, name)
		afterKeys := keysOf(after, name)
		if len(beforeKeys) != len(before) || len(afterKeys) != len(after) {
			continue
		}
		for _, k := range names(beforeKeys, afterKeys) {
			c.compare(path.with(segment{item: true, index: -1, keys: []key{{name, k}}}), beforeKeys[k], afterKeys[k])
		}
		// With every item equal, it is their order that differs.
		return len(c.found) > found || c.removalsOnly
	}
	if len(before) != len(after) {
		return false
	}
	for i := range before {
		c.compare(path.with(segment{item: true, index: i}), before[i], after[i])
	}
	return true
}

// listKeys are tried in turn to pair the items of two lists. The choice only
// affects how a change is named, never whether it is found.
var listKeys = []string{"name", "mountPath", "containerPort", "port"}

func keysOf(list []any, name string) object.Map {
	byKey := object.Map{}
	for _, item := range list {
		if m, _ := item.(object.Map); m[name] != nil {
			byKey[fmt.Sprint(m[name])] = item
		}
	}
	return byKey
}

// names returns the keys that either map has, sorted.
func names(a, b object.Map) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

// Equal compares two JSON values, taking 1 and 1.0 as the same.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case object.Map:
		b, ok := b.(object.Map)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case string, bool, nil:
		return a == b
	}
	return value.Equals(value.NewValueInterface(a), value.NewValueInterface(b))
}

func empty(v any) bool {
	switch v := v.(type) {
	case object.Map:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return v == nil || v == "" || v == false || v == int64(0)
}
