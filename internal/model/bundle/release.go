package bundle

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Release is what a chart that was rendered for a cluster adds to its bundle.
type Release struct {
	// Revision is the one that the templates saw, and Basis is the one that the
	// inventory held when they were rendered.
	Revision, Basis Revision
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

// Revision is what a chart's templates see as .Release.
type Revision struct {
	Number  int  `json:"number"`
	Upgrade bool `json:"upgrade,omitempty"`
	// Shape is a digest of the chart rendered with no look-up and no generated
	// value. A new one starts a new revision.
	Shape string `json:"shape"`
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

// ReleaseState is what the inventory remembers of a chart. It reveals no secret.
type ReleaseState struct {
	Revision Revision `json:"revision"`
	// Installed is set once an earlier release was installed.
	Installed bool `json:"installed,omitempty"`
	// Generated is set once generated values have been stored.
	Generated bool `json:"generated,omitempty"`
	// Digest is the Release.Digest that Pre and Post are about, and Event is
	// "install" or "upgrade".
	Digest string `json:"digest,omitempty"`
	Event  string `json:"event,omitempty"`
	Pre    Phase  `json:"pre,omitzero"`
	Post   Phase  `json:"post,omitzero"`
	// UIDs is a digest of the UIDs of the objects that Post ran for.
	UIDs string `json:"uids,omitempty"`
	// Runs counts the phases begun, so that each has its own number.
	Runs int `json:"runs,omitempty"`
	// Created are the hook objects that were created and not yet deleted.
	Created []object.ID `json:"created,omitempty"`
}

// Phase is how far the pre or post hooks have come.
type Phase struct {
	// Run marks the objects that this attempt created.
	Run int `json:"run,omitempty"`
	// Succeeded are the Jobs and Pods that need not run again.
	Succeeded []object.ID `json:"succeeded,omitempty"`
	// Failure is set from the failure of a hook until the next attempt.
	Failure *HookFailure `json:"failure,omitempty"`
	// Done is set once every hook has succeeded and been cleared away.
	Done bool `json:"done,omitempty"`
}

// HookFailure is a Job or Pod that failed.
type HookFailure struct {
	Object object.ID `json:"object"`
	Reason string    `json:"reason"`
	// Nonce is that of the Release that failed. Only a later render tries again.
	Nonce string `json:"nonce"`
}

// Upgrades reports whether the next change of the release is an upgrade. Until
// the install's hooks have run and something is applied, it is the install again.
func (s *ReleaseState) Upgrades(applied bool) bool {
	return s.Installed || s.Pre.Done && s.Post.Done && applied
}

// Clone returns a copy that shares nothing that changes. A nil state has an empty copy.
func (s *ReleaseState) Clone() *ReleaseState {
	if s == nil {
		return &ReleaseState{}
	}
	c := *s
	c.Created = slices.Clone(s.Created)
	c.Pre.Succeeded = slices.Clone(s.Pre.Succeeded)
	c.Post.Succeeded = slices.Clone(s.Post.Succeeded)
	return &c
}
