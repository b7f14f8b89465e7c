package render

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// allot does what takes all the bundles of a config: it gives the objects of the
// fresh ones their namespace, and each object one bundle. It leaves the others alone.
func allot(fresh, others []*bundle.Bundle, policy policy) {
	scope := scopesOf(slices.Concat(others, fresh))
	type claim struct {
		bundle *bundle.Bundle
		bundle.Object
	}
	claims := map[object.ID]claim{}
	for _, b := range others {
		for _, o := range b.Objects {
			claims[scope.id(o)] = claim{b, o}
		}
	}
	faults := map[*bundle.Bundle][]error{}
	for _, b := range fresh {
		var kept []bundle.Object
		for _, o := range b.Objects {
			o = scope.place(o, b.Spec.Namespace)
			id := scope.id(o)
			first, taken := claims[id]
			switch {
			case !taken:
				claims[id] = claim{b, o}
				kept = append(kept, o)
			case (first.bundle == b || id.Is(object.Namespace)) && reflect.DeepEqual(first.Object.Object, o.Object):
			case policy.mayRepeat(id):
				b.Warnings = append(b.Warnings, fmt.Sprintf("skipped %s: %s is also in %s", o.Origin, id, first.Origin))
			case first.bundle == b:
				faults[b] = append(faults[b], problem.Hint(
					fmt.Errorf("%s: %s is also in %s, with different content", o.Origin, id, first.Origin), "keep one, or make the other a patch"))
			default:
				err := problem.Hint(fmt.Errorf("%s is in two bundles: %s (%s) and %s (%s)", id, first.bundle.Spec.Name, first.Origin, b.Spec.Name, o.Origin),
					"keep it in one of them, and have the other depend on that one")
				faults[b] = append(faults[b], err)
				faults[first.bundle] = append(faults[first.bundle], err)
			}
		}
		b.Objects = kept
	}
	for _, b := range fresh {
		if errs := faults[b]; len(errs) > 0 {
			b.Objects = nil
			b.Release = nil
			b.Err = manifest.Join(errs)
		}
	}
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
