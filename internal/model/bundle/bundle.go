// Package bundle holds what rendering produces and planning consumes.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Bundle is a set of objects that is applied under one name.
type Bundle struct {
	// Spec has Namespace and Format resolved. Any bundle with a chart in it has the format Helm.
	Spec config.Bundle
	// Revision, Commit, Repository and Aliases are those of the source.Tree.
	Revision   string
	Commit     Commit
	Repository string
	Aliases    []string
	// Sources are what was fetched for it from elsewhere.
	Sources []Source
	// Unit is set under --expand, and Charts for a bundle that has any.
	Unit   *Unit
	Charts []Chart
	// Sidecar is set for the bundles of --assist with no SOURCE, which have no Objects.
	Sidecar *Sidecar

	Objects []Object
	// Omitted are not applied. Nor are they pruned, if they once were.
	Omitted  []Omitted
	Warnings []string
	// MinKubeVersion is the oldest Kubernetes that the bundle runs on, if it says.
	MinKubeVersion string
	// Expires is when the same files must be rendered again; zero means never.
	Expires time.Time
	// Release is set for a chart that was rendered for a cluster.
	Release *Release
	// Anchor is set by redact.Learn.
	Anchor *Anchor
	// Err is why rendering failed. Objects is then empty.
	Err error
	// Vocabulary goes with Err, and tells which objects the bundle cannot have.
	Vocabulary *Vocabulary
	// Local goes with Err too. It is a digest of the bundle's settings and of its files in
	// this repository, or empty if those could not all be read. It must not be stored.
	Local string
}

// ErrPending is the Err of a bundle whose render has not ended yet.
var ErrPending = problem.Waitf("is still being rendered")

// ErrLeftOut is ErrPending for a bundle that is another replica's, and is rendered only on demand.
var ErrLeftOut = fmt.Errorf("%w", ErrPending)

// ErrSuperseded means that a bundle may have been rendered from what is no longer the
// latest. Its source must be read again.
var ErrSuperseded = errors.New("the source has a newer revision")

// Pending reports whether the bundle is still being rendered.
func (b *Bundle) Pending() bool { return errors.Is(b.Err, ErrPending) }

// LeftOut reports whether it is pending only because no one has asked for it.
func (b *Bundle) LeftOut() bool { return errors.Is(b.Err, ErrLeftOut) }

// Anchor is shared by all copies of a Bundle. Its secrets stay known to the redactor while that is reachable.
type Anchor struct {
	// Earlier is that of the bundle that this one was made from.
	Earlier *Anchor
}

// From reports whether the bundle comes from the repository with the given name.
// Files outside any repository have the empty name.
func (b *Bundle) From(repository string) bool {
	return repository == b.Repository || slices.Contains(b.Aliases, repository)
}

// DefaultNamespace is where the objects go that name none. It does not depend on
// the kubeconfig, so that a laptop and a pod agree.
func (b *Bundle) DefaultNamespace() string { return cmp.Or(b.Spec.Namespace, "default") }

// Object is a rendered object. Its content is shared: copy it before a change.
type Object struct {
	*unstructured.Unstructured
	Origin Origin
	// Optional objects are skipped, with a warning, where their kind is not served.
	Optional bool
	// Needs are prerequisites that the object's own fields do not show.
	Needs []task.Need
	// Encrypted objects (SOPS) carry their identity only, and can never be applied.
	Encrypted bool
	// Sealed is then a digest of the ciphertext.
	Sealed string
	// FromCRDs is set for an object of a chart's crds/. It goes in before any hook
	// and, as in Helm, is no hook itself whatever its annotations say.
	FromCRDs bool
	// Ordinary is set if the object is no hook, because its tool knows none.
	Ordinary bool
	// Ignore are the rules of its unit that apply to it.
	Ignore []config.Ignore
	// Chart is the index of its chart among the bundle's, until they have all rendered.
	Chart int
	// OutsideWaves is set for a hook whose sync wave counts only within its own phase.
	OutsideWaves bool
	// Prefix is the generateName of a hook that has been given a name in its place.
	Prefix string
	// Masked is set where the content may hold a looked-up or generated value.
	// It is the same object rendered without those, and the only one to print.
	Masked *unstructured.Unstructured
}

// Revise returns the objects that revise keeps. That must return an object as it is, or with new
// content, as InNamespace does. The result may share its memory with objects, so neither may be
// changed in place.
func Revise(objects []Object, revise func(Object) (_ Object, keep bool)) []Object {
	revised := objects[:0:0]
	shared := true
	for i, original := range objects {
		o, keep := revise(original)
		if shared && keep && o.Unstructured == original.Unstructured {
			revised = objects[: i+1 : i+1]
			continue
		}
		if shared {
			revised = slices.Grow(revised, len(objects)-i)
			shared = false
		}
		if keep {
			revised = append(revised, o)
		}
	}
	return revised
}

// ID returns the object's identity.
func (o Object) ID() object.ID { return object.IDOf(o.Unstructured) }

// InNamespace returns the object in another namespace.
func (o Object) InNamespace(namespace string) Object {
	return o.withMetadata(func(u *unstructured.Unstructured) { u.SetNamespace(namespace) })
}

// Marked returns the object with more labels and annotations, which win over its own.
func (o Object) Marked(labels, annotations map[string]string) Object {
	if len(labels)+len(annotations) == 0 {
		return o
	}
	return o.withMetadata(func(u *unstructured.Unstructured) {
		u.SetLabels(union(u.GetLabels(), labels))
		u.SetAnnotations(union(u.GetAnnotations(), annotations))
	})
}

func union(own, more map[string]string) map[string]string {
	if own == nil && len(more) > 0 {
		return more
	}
	maps.Copy(own, more)
	return own
}

// withMetadata lets set replace fields of the metadata. It copies no more than that.
func (o Object) withMetadata(set func(*unstructured.Unstructured)) Object {
	for _, u := range []**unstructured.Unstructured{&o.Unstructured, &o.Masked} {
		if *u == nil {
			continue
		}
		copied := &unstructured.Unstructured{Object: maps.Clone((*u).Object)}
		if metadata := object.MapAt(copied.Object, "metadata"); metadata != nil {
			copied.Object["metadata"] = maps.Clone(metadata)
		}
		set(copied)
		*u = copied
	}
	return o
}

// Origin is where in the repository an object was written. Line is 0 if unknown.
type Origin struct {
	File string
	Line int
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}
