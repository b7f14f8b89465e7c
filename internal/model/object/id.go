// Package object names Kubernetes objects and knows the few facts about
// built-in kinds that every other package needs.
package object

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ID identifies an object across API versions.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// IDOf returns the identity of u.
func IDOf(u *unstructured.Unstructured) ID {
	return NewID(u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName())
}

// NewID returns the identity of an object of the given kind.
func NewID(kind schema.GroupKind, namespace, name string) ID {
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// GroupKind returns the object's kind.
func (id ID) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

// Is reports whether the object is of the given kind.
func (id ID) Is(kind schema.GroupKind) bool {
	return id.Kind == kind.Kind && id.Group == kind.Group
}

// String is how messages name an object: Kind/name, behind its namespace if it has one.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Namespace + "/" + id.Kind + "/" + id.Name
}

// Compare orders identities by group, kind, namespace and name.
func Compare(a, b ID) int {
	return cmp.Or(
		cmp.Compare(a.Group, b.Group),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}
