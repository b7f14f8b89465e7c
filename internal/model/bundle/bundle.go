// Package bundle holds what rendering produces and planning consumes.
package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Bundle is a set of objects that is applied under one name.
type Bundle struct {
	// Spec has Namespace and Format resolved.
	Spec config.Bundle
	// Revision, Repository and Aliases are those of the source.Tree.
	Revision   string
	Repository string
	Aliases    []string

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
	// Err is why rendering failed. Objects is then empty.
	Err error
}

// ExpireBy brings Expires forward to t, unless t is zero.
func (b *Bundle) ExpireBy(t time.Time) {
	if !t.IsZero() && (b.Expires.IsZero() || t.Before(b.Expires)) {
		b.Expires = t
	}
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
	// FromCRDs is set for an object of a chart's crds/. It goes in before any hook
	// and, as in Helm, is no hook itself whatever its annotations say.
	FromCRDs bool
	// OutsideWaves is set for a hook whose sync wave counts only within its own phase.
	OutsideWaves bool
	// Prefix is the generateName of a hook that has been given a name in its place.
	Prefix string
	// Masked is set where the content may hold a looked-up or generated value.
	// It is the same object rendered without those, and the only one to print.
	Masked *unstructured.Unstructured
}

// ID returns the object's identity.
func (o Object) ID() object.ID { return object.IDOf(o.Unstructured) }

// InNamespace returns the object in another namespace. It copies no more than it changes.
func (o Object) InNamespace(namespace string) Object {
	o.Unstructured = inNamespace(o.Unstructured, namespace)
	o.Masked = inNamespace(o.Masked, namespace)
	return o
}

func inNamespace(u *unstructured.Unstructured, namespace string) *unstructured.Unstructured {
	if u == nil {
		return nil
	}
	moved := &unstructured.Unstructured{Object: maps.Clone(u.Object)}
	if metadata := object.MapAt(u.Object, "metadata"); metadata != nil {
		moved.Object["metadata"] = maps.Clone(metadata)
	}
	moved.SetNamespace(namespace)
	return moved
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
