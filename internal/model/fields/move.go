package fields

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// Move carries a value from one path to another. The two share a parent, which
// may select many maps; below it they are plain field names.
type Move struct {
	From, To Pattern
	// shared is the length of the parent.
	shared int
}

// ParseMove reads the two paths of a move.
func ParseMove(from, to string) (Move, error) {
	fromPath, fromErr := ParsePattern(from)
	toPath, toErr := ParsePattern(to)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return Move{}, err
	}
	return NewMove(fromPath, toPath)
}

// NewMove returns the move between two paths, or why there can be none.
func NewMove(from, to Pattern) (Move, error) {
	m := Move{From: from, To: to}
	for m.shared < min(len(from), len(to)) && reflect.DeepEqual(from[m.shared], to[m.shared]) {
		m.shared++
	}
	selectsMany := func(s segment) bool { return s.item || strings.Contains(s.name, "*") }
	outOfReach := []string{"apiVersion", "kind", "metadata", "status"}
	switch {
	case slices.Contains(outOfReach, from.Root()) || slices.Contains(outOfReach, to.Root()):
		return m, problem.Hint(fmt.Errorf("cannot move %s to %s: %s are not moved", from, to, strings.Join(outOfReach, ", ")),
			"name fields that the object's author sets, such as those under spec")
	case m.shared == min(len(from), len(to)):
		return m, problem.Hint(fmt.Errorf("cannot move %s to %s: one is, or lies inside, the other", from, to),
			"a value is at both paths while it moves, so go through a release that has it at a third")
	case slices.ContainsFunc(from[m.shared:], selectsMany) || slices.ContainsFunc(to[m.shared:], selectsMany):
		return m, problem.Hint(fmt.Errorf("cannot move %s to %s: a list item or * comes after the point where they part", from, to),
			"move the whole list or map first, and then the field inside it, with a second entry")
	}
	return m, nil
}

// Site is one place in an object at which a Move has a value to carry.
type Site struct {
	// From and To have no wildcards.
	From, To Pattern
	shared   int
}

// Sites returns where an object has values at From.
func (m Move) Sites(content object.Map) []Site {
	var sites []Site
	m.From.Each(content, func(at Pattern, _ any) {
		sites = append(sites, Site{From: at, To: slices.Concat(at[:m.shared], m.To[m.shared:]), shared: m.shared})
	})
	return sites
}

// Reversed returns the site of the move back.
func (s Site) Reversed() Site { return Site{From: s.To, To: s.From, shared: s.shared} }

// Clear removes the value at From, and the maps around it that held nothing else.
func (s Site) Clear(content object.Map) {
	for end := len(s.From); end > s.shared; end-- {
		parent, _ := s.From[:end-1].Value(content).(object.Map)
		delete(parent, s.From[end-1].name)
		if len(parent) > 0 {
			return
		}
	}
}

// Set puts a value at a path that ends in a field name, and makes the maps that
// lead to it. It reports false if a list item is missing, or a value is in the way.
func (p Pattern) Set(content object.Map, value any) bool {
	parentPath := p[:len(p)-1]
	if parentPath.Value(content) == nil && (parentPath[len(parentPath)-1].item || !parentPath.Set(content, object.Map{})) {
		return false
	}
	parent, ok := parentPath.Value(content).(object.Map)
	if ok {
		parent[p[len(p)-1].name] = value
	}
	return ok
}
