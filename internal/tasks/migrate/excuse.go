package migrate

import (
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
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
	IntentFor func(object.ID, *metav1.ObjectMeta) (Intent, bool)
}

func (t Terms) intentFor(id object.ID, meta *metav1.ObjectMeta) (Intent, bool) {
	if t.IntentFor == nil {
		return Intent{}, false
	}
	return t.IntentFor(id, meta)
}

// nextContent returns git's next version of an object of a CRD, if git owns the
// object and has it at that version.
func (t Terms) nextContent(d *definition, version string, meta *metav1.ObjectMeta) object.Map {
	id := object.ID{Group: d.Spec.Group, Kind: d.Spec.Names.Kind, Namespace: meta.Namespace, Name: meta.Name}
	intent, ours := t.intentFor(id, meta)
	if !ours || intent.Content["apiVersion"] != d.Spec.Group+"/"+version {
		return nil
	}
	return intent.Content
}

// corrections returns git's values for the fields that a schema has complained of, as
// a merge patch. The commit that makes a field required may be the one that sets it.
func corrections(git object.Map, complaints []string) object.Map {
	patch := object.Map{}
	for _, complaint := range complaints {
		// A list is patched as a whole.
		name, _, _ := strings.Cut(complaint, "[")
		path, err := fields.ParsePattern(name)
		if err == nil && len(path) > 1 && !implicit(path.Root()) && path.Root() != "status" && path.Value(git) != nil {
			path.Set(patch, runtime.DeepCopyJSONValue(path.Value(git)))
		}
	}
	return patch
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
	intent, ours := t.intentFor(object.IDOf(u), write.Metadata(u))
	owners := fields.OwnersOf(u.GetManagedFields())
	leaves := g.leaves()
	someSet := slices.ContainsFunc(leaves, func(leaf gap) bool { return !leaf.defaulted })
	worst := intended
	for _, leaf := range leaves {
		switch {
		case someSet && leaf.defaulted && len(owners.Of(u.Object, leaf.path)) == 0: // It came with the others.
		case ours && intent.removes(leaf, u.Object, owners, s):
		case slices.ContainsFunc(t.Allowed, func(field fields.Pattern) bool { return field.Covers(u.Object, leaf.path) }):
			worst = allowed
		default:
			return forbidden
		}
	}
	return worst
}

// removes reports whether git's next apply would remove a value: git alone owns it,
// and no longer has it.
func (intent Intent) removes(leaf gap, content object.Map, owners fields.Owners, s *structural.Structural) bool {
	notGits := func(manager string) bool {
		// Whoever applies an empty map is listed just as the owner of an atomic one is.
		whole := owners.Whole(manager, content, leaf.path)
		return !slices.Contains(intent.Managers, manager) || len(whole) < len(leaf.path) && !isAtomic(schemaAt(s, whole), whole.Value(content))
	}
	managers := owners.Of(content, leaf.path)
	return len(managers) > 0 && !slices.ContainsFunc(managers, notGits) && !leaf.pattern.Selects(intent.Content)
}

func isAtomic(s *structural.Structural, value any) bool {
	_, isList := value.([]any)
	return isList || s != nil && ptr.Deref(s.XMapType, "") == "atomic"
}
