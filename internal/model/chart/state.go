// Package chart holds what rendering a Helm chart and releasing it have in
// common: what a cluster tells the templates, and what is stored between syncs.
package chart

import (
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// The revisions of a chart's first install and first upgrade.
var (
	FirstInstall = Revision{Number: 1}
	FirstUpgrade = Revision{Number: 2, Upgrade: true}
)

// Revision is what a chart's templates see as .Release.
type Revision struct {
	Number  int  `json:"number"`
	Upgrade bool `json:"upgrade,omitempty"`
	// Shape is a digest of the chart rendered with no look-up and no generated
	// value. A new one starts a new revision.
	Shape string `json:"shape"`
}

// State is what the inventory remembers of a chart, or of any bundle's hooks. It reveals no secret.
type State struct {
	Revision Revision `json:"revision"`
	// Installed is set once an earlier release was installed.
	Installed bool `json:"installed,omitempty"`
	// Generated is set once generated values have been stored.
	Generated bool `json:"generated,omitempty"`
	// ValuesFrom is the bundle whose generated values this one has taken over.
	ValuesFrom string `json:"valuesFrom,omitempty"`
	// Saved is the nonce of the render whose values were stored last. It means
	// nothing to another process, so it is not stored.
	Saved string `json:"-"`

	// Digest is the Release.Digest that Pre and Post are about, and Event is
	// "install" or "upgrade".
	Digest string `json:"digest,omitempty"`
	Event  string `json:"event,omitempty"`
	Pre    Phase  `json:"pre,omitzero"`
	Post   Phase  `json:"post,omitzero"`
	// Sync and PostSync are the phases that only Argo CD has. Its PreSync is part of Pre.
	Sync     Phase `json:"sync,omitzero"`
	PostSync Phase `json:"postSync,omitzero"`
	// SyncHooks is set once the phases account for Argo CD's hooks. Until then
	// the inventory may hold those as ordinary objects.
	SyncHooks bool `json:"syncHooks,omitempty"`
	// Secrets is the Release.Secrets that goes with Digest.
	Secrets KeyedDigest `json:"secrets,omitzero"`
	// UIDs is a digest of the UIDs of the objects that Post ran for.
	UIDs string `json:"uids,omitempty"`
	// Runs counts the phases begun, so that each has its own number.
	Runs int `json:"runs,omitempty"`
	// Created are the hook objects that are about to be created, or were and are not yet deleted.
	Created []object.ID `json:"created,omitempty"`
}

// KeyedDigest is a digest of secret content. Key tells which key made it.
type KeyedDigest struct {
	Key    string `json:"key"`
	Digest string `json:"digest"`
}

// Differs reports whether the content is known to differ. That takes the same key,
// which a reader may lack and a cluster may have lost.
func (d KeyedDigest) Differs(other KeyedDigest) bool {
	return d.Key == other.Key && d.Digest != other.Digest
}

// Phase is how far the hooks of one phase have come.
type Phase struct {
	// Run marks the objects that this attempt created.
	Run int `json:"run,omitempty"`
	// Hooks is a digest of the pre-install hooks. Began is the State.Digest that
	// they were started for, if the rest of the release has changed since.
	Hooks string `json:"hooks,omitempty"`
	Began string `json:"began,omitempty"`
	// Succeeded are the hooks that need not run again.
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
func (s *State) Upgrades(applied bool) bool {
	return s.Installed || s.Pre.Done && s.Post.Done && applied
}

// Clone returns a copy that shares nothing that changes. A nil state has an empty copy.
func (s *State) Clone() *State {
	if s == nil {
		return &State{}
	}
	c := *s
	c.Created = slices.Clone(s.Created)
	c.Pre.Succeeded = slices.Clone(s.Pre.Succeeded)
	c.Post.Succeeded = slices.Clone(s.Post.Succeeded)
	c.Sync.Succeeded = slices.Clone(s.Sync.Succeeded)
	c.PostSync.Succeeded = slices.Clone(s.PostSync.Succeeded)
	return &c
}
