// Package plan decides what one pass over a bundle must do. It writes nothing to
// the cluster, and is the one decision path behind diff, sync and run.
package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// PruneMode says when objects that have left git are deleted.
type PruneMode int

// The prune modes.
const (
	PruneAfter PruneMode = iota
	PruneFirst
	PruneNever
)

// Options are the user's choices.
type Options struct {
	Adopt          bool
	AllowMassPrune bool
	AllowDataLoss  []string
	Assist         bool
	Certs          certs.Options
	// NoWait lets a custom resource go in before its webhook's backend is ready.
	NoWait      bool
	Prune       PruneMode
	ReportDrift bool

	// Preview plans for a reader: new objects are validated too, and steps keep
	// Before and After. ReadOnly then forgoes dry runs.
	Preview, ReadOnly bool
	// Continuous retries what has failed, with backoff.
	Continuous bool
	// Polled, if set, reports whether the source has been found unchanged since a
	// given time. If not, it has the source polled.
	Polled func(since time.Time) bool
}

// Plan is what a pass over one bundle would do.
type Plan struct {
	Bundle *bundle.Bundle
	// Refusal is why nothing at all may be written. The steps are then only for show.
	Refusal error
	// Steps has one step for each object, Tasks one for each task, and Prunes one
	// for each inventory entry that has left git, in the order of deletion.
	Steps, Tasks, Prunes []*Step
	// Work is the steps and tasks that can run now, each after those it Follows.
	Work []*Step
	// PruneHold is why nothing may be pruned, apart from unfinished steps.
	PruneHold error

	Warnings, Notes []string
	Contested       []Contest
	Certificates    []certs.Status
	// ReadOnly is set if changes were worked out locally rather than by dry run.
	ReadOnly bool
	// Inventory is the metadata of the stored inventory that the plan rests on.
	Inventory metav1.ObjectMeta
	// Release replaces the inventory's once the plan is accepted. Tasks update it.
	Release *chart.State
}

// Action is what happens to an object.
type Action string

// The actions.
const (
	Unchanged Action = "unchanged"
	Create    Action = "create"
	Update    Action = "update"
	Replace   Action = "replace"
	// Skip leaves alone an object that is paused, optional, or whose drift is only reported.
	Skip Action = "skip"
	// Unknown is an object that could not be compared: Err or Note says why.
	Unknown Action = "unknown"
	// Perform runs the step's Task.
	Perform Action = "perform"

	Prune Action = "prune"
	// Keep leaves an object that has left git in the cluster and in the inventory.
	Keep Action = "keep"
	// Move is Keep for an object that another bundle of the config will take.
	Move Action = "move"
	// Release drops an object from the inventory without touching it. Note says
	// why, unless the object is gone.
	Release Action = "release"
)

// Writes reports whether the action applies the object.
func (a Action) Writes() bool { return a == Create || a == Update || a == Replace }

// Cause is why an object is written.
type Cause string

// The causes.
const (
	FromGit  Cause = "git"
	Repair   Cause = "drift"
	Adoption Cause = "adoption"
)

// Drift is a field that git sets and someone changed. Manager is empty if no one
// is known, as after a removal.
type Drift struct {
	Path    string `json:"path"`
	Manager string `json:"manager,omitempty"`
}

// Step is the plan for one object or task. One with no Action only joins the
// steps of a sync wave.
type Step struct {
	ID object.ID
	// Object is git's, normalised. It is empty for a prune and for a task.
	Object bundle.Object
	Action Action
	Cause  Cause
	Drift  []Drift
	// Note follows the object's name, and says why it is skipped, kept or adopted.
	Note string
	// Err is why the step will not run in this pass. It is only for now if
	// problem.Waiting says so. It does not name the object, except for a task's.
	Err error
	// Missing names the prerequisites that nothing in the config will supply.
	Missing []string

	// Before and After are the live object and its predicted successor, in a
	// Preview. Where Unchecked says why the server could not predict it, After is
	// the object as it would be sent.
	Before, After *unstructured.Unstructured
	Unchecked     string
	Restarts      bool
	// Masked is set if either side may hold a chart's secret values.
	Masked bool
	// Implicit marks the namespace that is created for a bundle that lacks it. It
	// belongs to no bundle.
	Implicit bool

	Task      *task.Task
	Migration *migrate.Result

	Resource cluster.Resource
	Live     *metav1.ObjectMeta
	Write    write.Request
	// Follows must have succeeded before the step runs, and Trails must have ended.
	Follows, Trails []*Step
	// Entry is the object's record, less what the server will answer.
	Entry inventory.Entry

	wanted    *wanted
	key       inventory.Key
	predicted *unstructured.Unstructured
	notBefore time.Time
	// unrepaired is set on an object whose drift is only reported.
	unrepaired bool
	// behind keeps a task from running for as long as plans have that step.
	behind *Step
}

// NoDryRun is the Unchecked of a step that lacks nothing but the right to ask.
const NoDryRun = "there was no dry run"

// Ref returns how to reach the step's object.
func (s *Step) Ref() live.Ref { return live.Ref{ID: s.ID, Resource: s.Resource} }

// Pending reports whether the step has work left, or could not tell.
func (s *Step) Pending() bool {
	return s.Err != nil || s.Action.Writes() || s.Action == Perform || s.Action == Prune
}

// Secret reports whether the object's values must never be shown.
func (s *Step) Secret() bool { return s.Masked || s.ID.Is(object.Secret) }
