package render

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// allot does what takes all the bundles of a config: it gives the objects of the
// fresh ones their namespace, and each object one bundle, or for a CRD one
// definition. It sets aside those that are not for applying. It leaves the others alone.
func allot(fresh, others []*bundle.Bundle, policy policy) {
	a := allotment{policy: policy, scope: scopesOf(slices.Concat(others, fresh)), claims: map[object.ID]claim{}, faults: map[*bundle.Bundle][]error{}}
	for _, b := range others {
		for _, o := range b.Objects {
			a.claims[a.scope.id(o)] = claim{b, o}
		}
	}
	rendered := map[*bundle.Bundle][]bundle.Object{}
	for _, b := range fresh {
		rendered[b] = b.Objects
		// The bundle may be the copy of one that others read.
		b.Warnings = slices.Clip(b.Warnings)
		b.Omitted = slices.Clip(b.Omitted)
		prefixes := map[string]int{}
		b.Objects = bundle.Revise(b.Objects, func(o bundle.Object) (bundle.Object, bool) {
			o = nameHook(a.scope.place(o, b.Spec.Namespace), prefixes)
			return o, !omit(b, o, policy) && a.grant(b, o)
		})
	}
	for _, b := range fresh {
		if errs := a.faults[b]; len(errs) > 0 {
			b.Vocabulary = bundle.NewVocabulary([][]byte{slices.Concat(namesOf(rendered[b]), []byte(b.Spec.Namespace))})
			b.Objects = nil
			b.Release = nil
			b.Err = manifest.Join(errs)
		}
	}
}

// allotment is the state of allot.
type allotment struct {
	policy policy
	scope  scopes
	claims map[object.ID]claim
	faults map[*bundle.Bundle][]error
}

// grant reports whether a bundle keeps an object.
func (a allotment) grant(b *bundle.Bundle, o bundle.Object) bool {
	id := a.scope.id(o)
	first, taken := a.claims[id]
	sameCRD := taken && id.Is(object.CRD) && bundle.Definition(first.Object.Object) == bundle.Definition(o.Object)
	switch {
	case !taken:
		a.claims[id] = claim{b, o}
		return true
	// Its tool applies each unit's own copy.
	case first.bundle != b && b.Unit.IsForeign():
		return true
	case (first.bundle == b || id.Is(object.Namespace)) && reflect.DeepEqual(first.Object.Object, o.Object):
	case sameCRD && first.bundle != b && a.policy.shares():
		a.claims[id] = claim{b, o}
		return true
	// Subcharts each put their own labels on a CRD, and a user cannot edit them.
	case sameCRD && (first.bundle != b || b.Spec.Format == config.Helm):
	case first.bundle != b && b.Unit != nil && first.bundle.Unit != nil:
		if !reflect.DeepEqual(first.Object.Object, o.Object) {
			b.Warnings = append(b.Warnings, fmt.Sprintf("%s: %s is left to bundle %s, whose definition at %s differs", o.Origin, id, first.bundle.Spec.Name, first.Origin))
		}
	case b.Unit == nil && a.policy.mayRepeat(id):
		b.Warnings = append(b.Warnings, fmt.Sprintf("skipped %s: %s is also in %s", o.Origin, id, first.Origin))
	case first.bundle == b:
		a.faults[b] = append(a.faults[b], repeated(id, first, claim{b, o}))
	default:
		err := contested(id, first, claim{b, o})
		a.faults[b] = append(a.faults[b], err)
		a.faults[first.bundle] = append(a.faults[first.bundle], err)
	}
	return false
}

// allotted returns the set after allot, and leaves its bundles as they are.
func (s Set) allotted() Set {
	set := slices.Clone(s)
	for i := range set {
		b := *set[i].Bundle
		set[i].Bundle = &b
		redact.Learn(&b) // It may outlast the original.
	}
	if len(set) > 0 {
		allot(set.Bundles(), nil, set[0].policy)
	}
	return set
}

// sameAllotment reports whether allot has made the same of one render twice.
func sameAllotment(a, b *bundle.Bundle) bool {
	sameID := func(x, y bundle.Object) bool { return x.Unstructured == y.Unstructured || x.ID() == y.ID() }
	return fmt.Sprint(a.Err) == fmt.Sprint(b.Err) && slices.Equal(a.Warnings, b.Warnings) && slices.EqualFunc(a.Objects, b.Objects, sameID)
}

// claim is one bundle's definition of an object.
type claim struct {
	bundle *bundle.Bundle
	bundle.Object
}

// repeated is the error for an object that one bundle defines in two ways.
func repeated(id object.ID, first, second claim) error {
	err := fmt.Errorf("%s: %s is also in %s, with different content", second.Origin, id, first.Origin)
	if id.Is(object.CRD) && first.bundle.Spec.Format == config.Helm {
		return problem.Hint(err, "use versions of the charts that ship the same definition, or list one of the two files in .helmignore")
	}
	return problem.Hint(err, "keep one, or make the other a patch")
}

// contested is the error for an object that two bundles cannot both have.
func contested(id object.ID, first, second claim) error {
	err := fmt.Errorf("%s is in two bundles: %s (%s) and %s (%s)", id, first.bundle.Spec.Name, first.Origin, second.bundle.Spec.Name, second.Origin)
	if id.Is(object.CRD) {
		return problem.Hint(fmt.Errorf("%w, and their definitions differ", err),
			"upgrade both in one commit, or remove it from one of them with a patch that says $patch: delete")
	}
	if first.Prefix != "" && second.Prefix != "" {
		return problem.Hint(err, "both are hooks with the generateName %s, from which that name is made: give one of them another", first.Prefix)
	}
	return problem.Hint(err, "keep it in one of them, and have the other depend on that one")
}

// scopes remembers which kinds are known to have no namespace.
type scopes map[schema.GroupKind]bool

func scopesOf(bundles []*bundle.Bundle) scopes {
	s := scopes{}
	for _, b := range bundles {
		for _, o := range b.Objects {
			if spec := object.MapAt(o.Object, "spec"); spec["scope"] == "Cluster" && o.ID().Is(object.CRD) {
				s[schema.GroupKind{Group: object.StringAt(spec, "group"), Kind: object.StringAt(spec, "names", "kind")}] = true
			}
		}
	}
	return s
}

func (s scopes) clusterWide(kind schema.GroupKind) bool {
	if _, known := s[kind]; !known {
		s[kind] = object.ClusterScoped(kind)
	}
	return s[kind]
}

// id is the object's identity to the API server, which disregards a namespace
// on a kind that has none.
func (s scopes) id(o bundle.Object) object.ID {
	id := o.ID()
	if s.clusterWide(id.GroupKind()) {
		id.Namespace = ""
	}
	return id
}

func (s scopes) place(o bundle.Object, namespace string) bundle.Object {
	if id := o.ID(); namespace != "" && id.Namespace == "" && !s.clusterWide(id.GroupKind()) {
		return o.InNamespace(namespace)
	}
	return o
}
