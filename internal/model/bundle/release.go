package bundle

import (
	"context"
	"sync/atomic"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Release is what a chart that was rendered for a cluster adds to its bundle.
type Release struct {
	// Revision is the one that the templates saw, and Basis is the one that the
	// inventory held when they were rendered.
	Revision, Basis chart.Revision
	// Nonce tells this render from any other of the same files.
	Nonce string
	// Key keys digests of content that may hold a looked-up or generated value.
	Key []byte

	// Blind is set in a preview that may not read the values that the chart
	// generates or looks up. The objects then hold placeholders.
	Blind bool

	// Generated lists, for each object, the fields that hold a generated value.
	// Its keys, and Keep, have the release's namespace where a template gave none.
	// Untraced is set if the fields could not be found.
	Generated map[object.ID][]string
	Untraced  bool
	// Store is the Secret that keeps those values, and Stored whether it exists.
	Store  object.ID
	Stored bool
	// Unsaved is set if the render made values that Store does not have yet.
	Unsaved *Unsaved

	// Hooks are those that are not among the bundle's objects. hooks.Split adds
	// the others, and sorts them.
	Hooks []Hook
	// CRDs are those from crds/, which go in before any hook.
	CRDs []object.ID
	// Keep are hook objects that the chart renders at install only. They stay.
	Keep []object.ID
	// Digest covers the objects and hooks, patched. Hooks run once for each.
	Digest string
}

// Unsaved is a pending write of generated values.
type Unsaved struct {
	// Details describe the values, and hold none.
	Details []string
	// Save returns task.ErrStale if someone else saved first.
	Save func(context.Context) error
	// Saved is set once Save has succeeded.
	Saved atomic.Bool
}

// Hook is an object with a helm.sh/hook annotation.
type Hook struct {
	Object
	// Events and Policies are spelt as in the annotations.
	Events, Policies []string
	Weight           int
	// Stays is set if the hook is also one of the bundle's ordinary objects.
	Stays bool
}
