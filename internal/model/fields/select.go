package fields

import (
	"iter"
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Child returns the path of a field under p. The name "*" is every key of a map.
func (p Pattern) Child(name string) Pattern { return p.with(segment{name: name}) }

// Item returns the path of the item at a position in the list at p.
func (p Pattern) Item(index int) Pattern { return p.with(segment{item: true, index: index}) }

// Items returns the pattern of every item in the list at p.
func (p Pattern) Items() Pattern { return p.Item(-1) }

// Steps yields the name of each field on the way, and "" with true for a list item.
func (p Pattern) Steps() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for _, s := range p {
			if !yield(s.name, s.item) {
				return
			}
		}
	}
}

// InList reports whether p leads through a list.
func (p Pattern) InList() bool { return slices.ContainsFunc(p, func(s segment) bool { return s.item }) }

// Each calls visit with every value in m that p selects, and its path. A null is no value.
func (p Pattern) Each(m object.Map, visit func(at Pattern, value any)) {
	var walk func(at Pattern, v any)
	walk = func(at Pattern, v any) {
		if v == nil {
			return
		}
		if len(at) == len(p) {
			visit(at, v)
			return
		}
		switch s := p[len(at)]; v := v.(type) {
		case object.Map:
			for _, name := range slices.Sorted(maps.Keys(v)) {
				if s.matchesField(name) {
					walk(at.Child(name), v[name])
				}
			}
		case []any:
			for i, item := range v {
				if s.matchesItem(i, item) {
					walk(at.Item(i), item)
				}
			}
		}
	}
	walk(nil, m)
}

// Selects reports whether p selects any value in m.
func (p Pattern) Selects(m object.Map) bool {
	found := false
	p.Each(m, func(Pattern, any) { found = true })
	return found
}

// Covers reports whether p selects the field at path in m, or something that it lies under.
func (p Pattern) Covers(m object.Map, path Pattern) bool {
	if len(p) > len(path) {
		return false
	}
	var v any = m
	for i, s := range p {
		step := path[i]
		v = step.pick(v)
		if step.item && !s.matchesItem(step.index, v) || !step.item && !s.matchesField(step.name) {
			return false
		}
	}
	return true
}

// Overlaps reports whether two patterns may select the same field, or one a field
// under the other's. It takes any two list items to be the same.
func (p Pattern) Overlaps(other Pattern) bool {
	for i := range min(len(p), len(other)) {
		a := p[i]
		b := other[i]
		if a.item != b.item || !Glob(a.name, b.name) && !Glob(b.name, a.name) {
			return false
		}
	}
	return true
}
