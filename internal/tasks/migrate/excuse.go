package migrate

import (
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Intent is what git means to become of an object that it owns.
type Intent struct {
	// Managers are the field managers through which git is applied to the object.
	Managers []string
	// Content is git's next version of the object, or nil if it will be pruned.
	Content object.Map
}

// Terms are what the user has said about values that a change would drop.
type Terms struct {
	// Allowed are the fields that may be lost, after a backup. An empty one is all of them.
	Allowed []fields.Pattern
	// Moves carry values to new paths.
	Moves []fields.Move
	// IntentFor, if set, reports false for an object that git does not own.
	IntentFor func(*unstructured.Unstructured) (Intent, bool)
}

// verdict is what a gap means for a change.
type verdict int

const (
	// intended is a value that git itself removes.
	intended verdict = iota
	allowed
	forbidden
)

// judge decides on a gap of an object, whose schema is s.
func (t Terms) judge(g gap, u *unstructured.Unstructured, s *structural.Structural) verdict {
	removes := t.removals(u, s)
	worst := intended
	for _, leaf := range g.leaves() {
		switch {
		case leaf.defaulted && !g.defaulted && len(leaf.path) > len(g.path) || removes(leaf):
		case slices.ContainsFunc(t.Allowed, func(field fields.Pattern) bool { return field.Covers(u.Object, leaf.path) }):
			worst = allowed
		default:
			return forbidden
		}
	}
	return worst
}

// removals returns a test for whether git's next apply would remove a value: git
// alone owns it, and no longer has it.
func (t Terms) removals(u *unstructured.Unstructured, s *structural.Structural) func(gap) bool {
	var intent Intent
	ours := false
	if t.IntentFor != nil {
		intent, ours = t.IntentFor(u)
	}
	if !ours {
		return func(gap) bool { return false }
	}
	owners := fields.OwnersOf(u.GetManagedFields())
	return func(leaf gap) bool {
		managers := owners.Of(u.Object, leaf.path)
		notGits := func(manager string) bool {
			// Whoever applies an empty map is listed just as the owner of an atomic one is.
			whole := owners.Whole(manager, u.Object, leaf.path)
			return !slices.Contains(intent.Managers, manager) || len(whole) < len(leaf.path) && !isAtomic(schemaAt(s, whole), whole.Value(u.Object))
		}
		return len(managers) > 0 && !slices.ContainsFunc(managers, notGits) && !leaf.pattern.Selects(intent.Content)
	}
}

func isAtomic(s *structural.Structural, value any) bool {
	_, isList := value.([]any)
	return isList || s != nil && ptr.Deref(s.XMapType, "") == "atomic"
}
