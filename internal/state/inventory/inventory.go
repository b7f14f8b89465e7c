// Package inventory records what a bundle has applied: enough to prune by UID,
// and to tell from metadata alone that an object needs no attention.
package inventory

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/fight"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Inventory is one bundle's record. It is not safe for concurrent use.
type Inventory struct {
	Bundle string `json:"-"`
	// Config identifies the evenkeel.yaml that lists the bundle, if one does.
	Config string `json:"-"`
	// Orphaned is set once the bundle has left that file.
	Orphaned bool `json:"-"`
	// Damaged says why the entries could not be read. They then count as lost.
	Damaged error `json:"-"`

	Repository string             `json:"repository,omitempty"`
	Status     Status             `json:"status"`
	Ready      []config.ReadyRule `json:"ready,omitempty"`
	Release    *chart.State       `json:"release,omitempty"`
	TaskFights []TaskFight        `json:"taskFights,omitempty"`
	// Scanned has, by name, the UID and generation at which a CRD's objects were
	// found to name no version that it lacks.
	Scanned map[string]string `json:"scanned,omitempty"`
	// Assisted has, by name, the CRDs that were migrated under --assist.
	Assisted map[string]Assisted `json:"assisted,omitempty"`
	// Parent is the bundle that this one was expanded from, and Root its entry point.
	Parent string `json:"parent,omitempty"`
	Root   string `json:"root,omitempty"`
	// ChartGeneration is as in bundle.Unit.
	ChartGeneration int64 `json:"chartGeneration,omitempty"`
	// NoSettle is set if the last sync had --settle 0, so that status judges as it did.
	NoSettle bool `json:"noSettle,omitempty"`
	// Subject is that of the commit of Status.Revision.
	Subject string `json:"subject,omitempty"`
	// DependsOn is the bundle's, for those who have no source to read it from.
	DependsOn []string `json:"dependsOn,omitempty"`
	// Incomplete is set while the history's last sync has yet to be found synced and healthy.
	Incomplete bool `json:"incomplete,omitempty"`

	entries map[object.ID]*Entry
	changed bool
	stored  stored
}

// State is how far a revision has been applied. It says nothing of health.
type State string

// The states.
const (
	Synced  State = "synced"
	Waiting State = "waiting"
	Failed  State = "failed"
)

// Status is the outcome of the latest pass.
type Status struct {
	Revision string `json:"revision,omitempty"`
	State    State  `json:"state"`
	// InForce is the revision that was last applied, if Revision is a later one that cannot be.
	InForce string `json:"inForce,omitempty"`
	// Sources are what was fetched from elsewhere for the revision in force.
	Sources []bundle.Source `json:"sources,omitempty"`
	// OnlyPrunesLeft is set while Revision is applied and healthy, but for what it prunes. A bundle that
	// depends on this one may go on then, and must, since its own prunes come first.
	OnlyPrunesLeft bool `json:"onlyPrunesLeft,omitempty"`
	// Completed is the latest revision that was both synced and healthy.
	Completed *string   `json:"completed,omitempty"`
	Time      time.Time `json:"time,omitzero"`
	Waiting   []string  `json:"waiting,omitempty"`
	Errors    []string  `json:"errors,omitempty"`
	Warnings  []string  `json:"warnings,omitempty"`
	// Units are those of Flux and Argo CD that the bundle follows.
	Units []Unit `json:"units,omitempty"`
	// LaterFailure is set if a later sync ended before it had a plan. The rest then
	// describes the revision that is still in force.
	LaterFailure *Failure `json:"failure,omitempty"`
}

// Unit is a Kustomization, HelmRelease or Application that a sidecar follows.
type Unit struct {
	object.ID
	Revision string `json:"revision,omitempty"`
	// State is what its own tool is doing with it, in words.
	State string `json:"state"`
	// Covered is set if it renders exactly. Only then are the counts known.
	Covered      bool `json:"covered"`
	CRDs         int  `json:"crds"`
	Certificates int  `json:"certificates"`
}

// Assisted is what has been done to a CRD that another tool applies.
type Assisted struct {
	// For is a digest of the revision, and Runs counts the migrations for it.
	For  string `json:"for"`
	Runs int    `json:"runs,omitempty"`
	// Retry is set until that tool has been asked to try again, or needs no asking.
	Retry bool `json:"retry,omitempty"`
}

// Failure is why a sync had nothing to apply.
type Failure struct {
	// Revision is empty if the source could not be read.
	Revision string `json:"revision,omitempty"`
	bundle.Commit
	Errors []string  `json:"errors"`
	Time   time.Time `json:"time"`
}

// Repeats reports whether two failures, either of which may be nil, differ only in their time.
func (f *Failure) Repeats(old *Failure) bool {
	if f == nil || old == nil {
		return f == old
	}
	return f.Revision == old.Revision && slices.Equal(f.Errors, old.Errors)
}

// Applied returns the revision that is in force.
func (s Status) Applied() string { return cmp.Or(s.InForce, s.Revision) }

// LastGood returns the last revision that was applied, given one that cannot be.
func (s Status) LastGood(unusable string) string {
	switch {
	case s.InForce != "":
		return s.InForce
	// With sources of its own, a bundle can become unusable without a new revision.
	case s.Revision != unusable, len(s.Sources) > 0:
		return s.Revision
	}
	return ptr.Deref(s.Completed, "")
}

// Outcome returns the state of the latest sync, whether or not it had a plan.
func (s Status) Outcome() State {
	if s.LaterFailure != nil {
		return Failed
	}
	return s.State
}

// AllErrors returns the errors of LaterFailure, and then those of the revision in force.
func (s Status) AllErrors() []string {
	if s.LaterFailure == nil {
		return s.Errors
	}
	return slices.Concat(s.LaterFailure.Errors, s.Errors)
}

// Entry is the record of one object.
type Entry struct {
	object.ID
	Version string `json:"version"`
	// Rank orders pruning: higher goes first.
	Rank int `json:"rank,omitempty"`
	// UID is empty while the object is about to be written for the first time.
	UID types.UID `json:"uid,omitempty"`

	// Digest is of what git said when the object was last in sync, and Rules of
	// which fields were left to others. The next three describe the live object
	// at that moment.
	Digest          string `json:"digest,omitempty"`
	Rules           string `json:"rules,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
	Generation      int64  `json:"generation,omitempty"`
	Owned           string `json:"owned,omitempty"`
	// Rewritten maps each field that the server stored differently from how it
	// was sent to a digest of the stored value.
	Rewritten map[string]string `json:"rewritten,omitempty"`
	// Atomic has the paths of the maps that we owned as one piece after our last write.
	Atomic []string `json:"atomic,omitempty"`
	// Keep is git's mark against pruning an object that we do not write it to.
	Keep string `json:"keep,omitempty"`
	// Scaled is set if spec.replicas is not git's, but was carried over from a predecessor.
	Scaled bool `json:"scaled,omitempty"`
	// Dropped has the paths of values that have left git, and not the object.
	Dropped []string `json:"dropped,omitempty"`
	// Replacement is set from before the object is deleted until its successor has taken over.
	Replacement *Replacement `json:"replacement,omitempty"`

	Fights []fight.Fight `json:"fights,omitempty"`
	// Masked is set if the live object may hold a chart's secret values.
	Masked bool `json:"masked,omitempty"`
	// Copies are the places, as redact.Places has them, where it holds a copy of a secret.
	Copies []string `json:"copies,omitempty"`
	// Unfinished is set on a Job that had not completed when it was last seen.
	Unfinished bool `json:"unfinished,omitempty"`
	// Failure is why a Job failed, kept for when the Job itself is gone.
	Failure string `json:"failure,omitempty"`
	// Expires is set on a Job that removes itself.
	Expires bool `json:"expires,omitempty"`
}

// Replacement is what must be known of an object that has been deleted to be created again.
type Replacement struct {
	// Replicas is the old object's count, and KeepsReplicas is set if the new one is to have it too.
	Replicas      int64 `json:"replicas,omitempty"`
	KeepsReplicas bool  `json:"keepsReplicas,omitempty"`
	// Selector finds the pods or ReplicaSets that a workload has left. Relabel is set
	// if its successor selects others.
	Selector string `json:"selector,omitempty"`
	Relabel  bool   `json:"relabel,omitempty"`
	// Restart is set if the successor cannot bring those pods up to date by itself.
	Restart bool `json:"restart,omitempty"`
	// Note is what to tell the user once it is replaced.
	Note string `json:"note,omitempty"`
}

// HoldsSecret reports whether what is said of the live object may quote a secret
// that a process without the source does not know.
func (e Entry) HoldsSecret() bool { return e.Masked || len(e.Copies) > 0 }

// Ran reports whether the entry is of a Job that need not be created again. One
// that did not complete, and that only a person can have deleted, is meant to run again.
func (e Entry) Ran() bool { return e.Is(object.Job) && e.UID != "" && (!e.Unfinished || e.Expires) }

// TaskFight is the history of a field that a task has written. Its object need
// not be one of the bundle's, so it has no Entry to be kept in.
type TaskFight struct {
	object.ID
	fight.Fight
}

// New returns an empty inventory that has not been stored.
func New(bundle string) *Inventory {
	return &Inventory{Bundle: bundle, Status: Status{State: Waiting}, entries: map[object.ID]*Entry{}}
}

// Len returns the number of entries.
func (inv *Inventory) Len() int { return len(inv.entries) }

// Applied reports whether any object has been written.
func (inv *Inventory) Applied() bool {
	for _, e := range inv.entries {
		if e.UID != "" {
			return true
		}
	}
	return false
}

// Get returns an object's entry.
func (inv *Inventory) Get(id object.ID) (Entry, bool) {
	if e, ok := inv.entries[id]; ok {
		return *e, true
	}
	return Entry{}, false
}

// Shared is Get without the copy, for an entry that is kept and never changed. It may return nil.
func (inv *Inventory) Shared(id object.ID) *Entry { return inv.entries[id] }

// Has reports whether the inventory has that very entry.
func (inv *Inventory) Has(e *Entry) bool { return reflect.DeepEqual(inv.entries[e.ID], e) }

// Set adds or replaces an entry, which must not be changed afterwards.
func (inv *Inventory) Set(e *Entry) {
	if !inv.Has(e) {
		inv.entries[e.ID] = e
		inv.changed = true
	}
}

// Delete removes an entry.
func (inv *Inventory) Delete(id object.ID) {
	if _, ok := inv.entries[id]; ok {
		delete(inv.entries, id)
		inv.changed = true
	}
}

// Entries returns the entries that keep accepts, or all for nil, sorted by identity.
func (inv *Inventory) Entries(keep func(object.ID) bool) []Entry {
	var list []Entry
	for _, e := range inv.sorted(keep) {
		list = append(list, *e)
	}
	return list
}

// sorted is Entries without the copies.
func (inv *Inventory) sorted(keep func(object.ID) bool) []*Entry {
	var list []*Entry
	for id, e := range inv.entries {
		if keep == nil || keep(id) {
			list = append(list, e)
		}
	}
	slices.SortFunc(list, func(a, b *Entry) int { return object.Compare(a.ID, b.ID) })
	return list
}

// SetStatus replaces the status, and stamps it with now if it differs.
func (inv *Inventory) SetStatus(s Status, now time.Time) {
	s.Time = inv.Status.Time
	if !reflect.DeepEqual(s, inv.Status) {
		s.Time = now.UTC().Truncate(time.Second)
		inv.Status = s
	}
}
