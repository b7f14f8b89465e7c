package generated

import (
	"cmp"
	"slices"
	"strings"
)

// Trace is where one call of the placeholder render ends up.
type Trace struct {
	Call   Call
	Places []Place
	// Loops is set if the call's file has a range action.
	Loops bool
}

// Probe is what rendering with placeholders showed.
type Probe struct {
	Traces []Trace
	// Exists reports whether the render has a field, given as a Place.Key.
	Exists func(field string) bool
	// LookedUp is set if a lookup found something.
	LookedUp bool
}

// slot is a call that ends up somewhere, and the entry that answers it.
type slot struct {
	Trace
	fields, contexts []string
	entry            *entry
}

// Match decides which stored value answers which call. No value goes to two
// calls, and none goes to a call that merely took its position.
func (s *Store) Match(p Probe) {
	var slots []*slot
	for _, t := range p.Traces {
		if len(t.Places) > 0 {
			sl := &slot{Trace: t}
			sl.fields, sl.contexts = marks(t.Places)
			slots = append(slots, sl)
			s.slots[t.Call] = sl
		}
	}
	type pair struct {
		slot  *slot
		entry *entry
		score []int
	}
	var pairs []pair
	for _, sl := range slots {
		for _, e := range s.entries {
			if e.Func != sl.Call.Func {
				continue
			}
			if shared := overlap(sl.fields, e.Fields); shared > 0 || renamed(sl, e, p) {
				pairs = append(pairs, pair{sl, e, []int{shared, overlap(sl.contexts, e.Contexts), -len(e.Fields), count(e.Call == sl.Call)}})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return slices.Compare(b.score, a.score) })
	for _, m := range pairs {
		if m.slot.entry == nil && !m.entry.claimed {
			m.slot.entry = m.entry
			m.entry.claimed = true
			s.move(m.entry, m.slot, p.LookedUp)
		}
	}
}

// renamed reports whether the same call now fills a field of another name. In a
// loop that is more likely another user, who must not inherit a password.
func renamed(sl *slot, e *entry, p Probe) bool {
	return e.Call == sl.Call && (len(e.Fields) == 0 || !sl.Loops && !slices.ContainsFunc(e.Fields, p.Exists))
}

// move records where an entry's value now goes. What lookup finds changes with
// the first sync itself, so then only a new field is worth a write.
func (s *Store) move(e *entry, sl *slot, lookedUp bool) {
	grew := overlap(sl.fields, e.Fields) < len(sl.fields)
	if lookedUp && !grew {
		return
	}
	s.dirty = s.dirty || !slices.Equal(sl.fields, e.Fields) || !slices.Equal(sl.contexts, e.Contexts)
	e.Call = sl.Call
	e.Fields = sl.fields
	e.Contexts = sl.contexts
}

// entryFor returns the entry for a call, which is empty if the value is new.
func (s *Store) entryFor(call Call, inputs string) *entry {
	sl := s.slots[call]
	if sl == nil {
		sl = &slot{entry: s.borrow(call, inputs)}
		s.slots[call] = sl
	}
	if sl.entry == nil {
		sl.entry = &entry{Call: call, Fields: sl.fields, Contexts: sl.contexts, claimed: true}
		s.entries = append(s.entries, sl.entry)
	}
	return sl.entry
}

// borrow finds an entry for a call that was not seen to end up anywhere: mostly
// a default that lost to a setting or a lookup. Only its position is known.
func (s *Store) borrow(call Call, inputs string) *entry {
	var candidates []*entry
	for _, e := range s.entries {
		// The value of an entry that has fields is never replaced from here.
		if !e.claimed && e.File == call.File && e.Func == call.Func && (len(e.Fields) == 0 || e.Inputs == inputs) {
			candidates = append(candidates, e)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	e := slices.MaxFunc(candidates, func(a, b *entry) int { return cmp.Compare(count(a.Call == call), count(b.Call == call)) })
	e.claimed = true
	return e
}

func overlap(a, sorted []string) int {
	n := 0
	for _, s := range a {
		_, found := slices.BinarySearch(sorted, s)
		n += count(found)
	}
	return n
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (e *entry) describe() string {
	function, _, _ := strings.Cut(e.Func, " ")
	return function + " in " + e.File
}
