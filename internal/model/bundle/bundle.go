// Package bundle holds what rendering produces and planning consumes.
package bundle

import (
	"fmt"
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

	Objects  []Object
	Warnings []string
	// MinKubeVersion is the oldest Kubernetes that the bundle runs on, if it says.
	MinKubeVersion string
	// Stale is when the same files must be rendered again; zero means never.
	Stale time.Time
	// Release is set for a chart that was rendered for a cluster.
	Release *Release
	// Err is why rendering failed. Objects is then empty.
	Err error
}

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
	// Masked is set where the content may hold a looked-up or generated value.
	// It is the same object rendered without those, and the only one to print.
	Masked *unstructured.Unstructured
}

// ID returns the object's identity.
func (o Object) ID() object.ID { return object.IDOf(o.Unstructured) }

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
