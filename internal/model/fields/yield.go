package fields

import (
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Rule names fields to leave as they are in the cluster: those under Path, and
// if Manager is set, only those of them that it owns.
type Rule struct {
	Path    Pattern
	Manager string
}

// Yield returns want, changed so that manager's apply of it leaves the fields
// that rules select as they are in live. It does not modify its arguments.
//
// Leaving such a field out is not enough: if only manager owns it, the server
// would reset it. Sending its live value is too much: that would take it from
// its owner. So the result repeats the live value of what manager owns now, or
// of what lies inside an atomic value that is sent anyway, and omits the rest.
func Yield(want, live object.Map, owners Owners, manager string, rules []Rule) object.Map {
	at := position{ours: cursor{children: owners[manager]}, all: cursor{children: owners.union()}}
	for _, r := range rules {
		if r.Manager == "" {
			at.rules = append(at.rules, match{rest: r.Path})
			continue
		}
		for name, set := range owners {
			if name != manager && Glob(r.Manager, name) {
				at.rules = append(at.rules, match{rest: r.Path, rival: &cursor{children: set}})
			}
		}
	}
	out := at.inMap(want, live)
	// No rule may take away what identifies the object.
	meta := maps.Clone(object.MapAt(out, "metadata"))
	if meta == nil {
		meta = object.Map{}
	}
	for _, name := range []string{"name", "namespace"} {
		if v := object.At(want, "metadata", name); v != nil {
			meta[name] = v
		}
	}
	out["apiVersion"] = want["apiVersion"]
	out["kind"] = want["kind"]
	out["metadata"] = meta
	return out
}

// position is the state of the walk at one value.
type position struct {
	// ours is in the set of the manager that applies, and all in the union of every set.
	ours, all cursor
	atomic    bool // inside a value that is owned as one piece
	rules     []match
}

// match is a Rule whose Path has matched up to here.
type match struct {
	// rest is what is left of the Path. Empty, it selects all below.
	rest Pattern
	// rival is in the set of the Rule's Manager, or nil if it names none.
	rival *cursor
}

// step moves to a child, and keeps the rules that still apply there.
func (at position) step(matches func(segment) bool, move func(cursor) cursor) position {
	next := position{ours: move(at.ours), all: move(at.all), atomic: at.atomic || at.all.leaf()}
	for _, m := range at.rules {
		if len(m.rest) > 0 {
			if !matches(m.rest[0]) {
				continue
			}
			m.rest = m.rest[1:]
		}
		if m.rival != nil && !m.rival.leaf() {
			rival := move(*m.rival)
			if !rival.owned() {
				continue
			}
			m.rival = &rival
		}
		next.rules = append(next.rules, m)
	}
	return next
}

// yield returns what to send here; nil means nothing.
func (at position) yield(want, live any) any {
	if len(at.rules) == 0 {
		return want
	}
	if slices.ContainsFunc(at.rules, func(m match) bool { return len(m.rest) == 0 && (m.rival == nil || m.rival.leaf()) }) {
		if at.atomic {
			return live
		}
		return extract(live, at.ours, at.all)
	}
	liveMap, _ := live.(object.Map)
	liveList, _ := live.([]any)
	switch want := want.(type) {
	case object.Map:
		if out := at.inMap(want, liveMap); len(out) > 0 || len(want) == 0 || at.all.leaf() {
			return out
		}
		return nil
	case []any:
		if out := at.inList(want, liveList); len(out) > 0 || len(want) == 0 {
			return out
		}
		return nil
	}
	return want
}

func (at position) inMap(want, live object.Map) object.Map {
	out := object.Map{}
	for _, name := range names(want, live) {
		next := at.step(func(s segment) bool { return s.matchesField(name) }, func(c cursor) cursor { return c.field(name) })
		if v := next.yield(want[name], live[name]); v != nil {
			out[name] = v
		}
	}
	return out
}

func (at position) inList(want, live []any) []any {
	out := []any{}
	paired := make([]bool, len(live))
	visit := func(index int, want, live any) {
		item := want
		if live != nil {
			item = live
		}
		next := at.step(func(s segment) bool { return s.matchesItem(index, item) }, func(c cursor) cursor { return c.item(item) })
		if live == nil {
			// An item that git adds is being created, so its fields come from git.
			next.rules = slices.DeleteFunc(next.rules, func(m match) bool { return len(m.rest) > 0 })
		}
		if v := next.yield(want, live); v != nil {
			out = append(out, v)
		}
	}
	for i, item := range want {
		if j := at.counterpart(i, item, live, paired); j >= 0 {
			paired[j] = true
			visit(i, item, live[j])
		} else {
			visit(i, item, nil)
		}
	}
	for j, item := range live {
		if !paired[j] {
			visit(j, nil, item)
		}
	}
	return out
}

// counterpart finds the live item that corresponds to want[index], or -1.
func (at position) counterpart(index int, want any, live []any, paired []bool) int {
	find := func(same func(any) bool) int {
		for j, item := range live {
			if !paired[j] && same(item) {
				return j
			}
		}
		return -1
	}
	if elements := at.all.elements(); len(elements) > 0 {
		return find(func(item any) bool {
			for _, e := range elements {
				if identifies(e, want) && identifies(e, item) {
					return true
				}
			}
			return false
		})
	}
	// An atomic list has no keys of its own: go by the rules' keys, a name, or the position.
	m, _ := want.(object.Map)
	by := "name"
	for _, r := range at.rules {
		if len(r.rest) > 0 && len(r.rest[0].keys) > 0 {
			by = r.rest[0].keys[0].name
		}
	}
	if m[by] != nil {
		return find(func(item any) bool { return Equal(m[by], segment{name: by}.pick(item)) })
	}
	if index < len(live) && !paired[index] {
		return index
	}
	return -1
}

// extract returns the part of live that the set at ours covers, or nil.
func extract(live any, ours, all cursor) any {
	if !ours.owned() {
		return nil
	}
	if all.leaf() {
		return live
	}
	switch live := live.(type) {
	case object.Map:
		out := object.Map{}
		for name, v := range live {
			if part := extract(v, ours.field(name), all.field(name)); part != nil {
				out[name] = part
			}
		}
		return out
	case []any:
		out := []any{}
		for _, item := range live {
			if v := extract(item, ours.item(item), all.item(item)); v != nil {
				out = append(out, v)
			}
		}
		return out
	}
	return live
}
