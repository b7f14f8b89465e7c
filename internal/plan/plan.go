// Package plan decides what one pass over a bundle must do. It is the one decision
// path behind diff, sync and run.
//
// A Plan is a value. Making one writes neither to the cluster nor to the
// inventory, and carrying it out does not change it.
package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// Plan is what a pass over one bundle would do.
type Plan struct {
	Bundle *bundle.Bundle
	// SourcesBefore are those of the revision that the bundle is compared with.
	SourcesBefore []bundle.Source
	// ChartsBefore are its charts, if those are known.
	ChartsBefore []bundle.Chart
	// Refusal is why nothing at all may be written. The steps are then only for show.
	Refusal error

	// Steps has one step for each object, Tasks one for each task, and Prunes one
	// for each inventory entry that has left git, in the order of deletion.
	Steps, Tasks, Prunes []*Step
	// Work is the steps and tasks that can run now.
	Work []*Job
	// PruneHold is why nothing may be pruned, apart from unfinished steps.
	PruneHold error
	// LetGo are the objects that a deleted bundle leaves behind, once nothing is left to prune.
	LetGo []*Step

	// Changes must be made to the inventory before the Work, and stored by then
	// if SaveFirst is set.
	Changes   inventory.Changes
	SaveFirst bool

	// Judged is set if health was looked at. Unready then has the objects that
	// need no write, and have not rolled out.
	Judged  bool
	Unready []Unready

	Warnings, Notes []string
	// OneOff are those of the Warnings that no later plan will repeat.
	OneOff       []string
	Contested    []result.Contest
	Certificates []certs.Status
	// ReadOnly is set if changes were worked out locally rather than by dry run.
	ReadOnly bool
}

// Action is what happens to an object.
type Action string

// The actions.
const (
	Unchanged Action = "unchanged"
	Create    Action = "create"
	Update    Action = "update"
	Replace   Action = "replace"
	// Skip leaves alone an object that is paused or optional.
	Skip Action = "skip"
	// Report leaves alone an object that has drifted, because the user asked for that.
	Report Action = "report"
	// Observe is for an object that another tool applies.
	Observe Action = "observe"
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
	// Implied is for the namespace that is created for a bundle that lacks it.
	// It belongs to no bundle.
	Implied Cause = "implied"
)

// Step is the decision about one object or task.
type Step struct {
	live.Ref
	// Object is git's, normalised. Plans share it, so it must not be changed.
	// For a prune or a task it has no content, but is not nil.
	Object *bundle.Object
	// Live is the metadata that the decision rests on, if the object exists.
	Live *metav1.ObjectMeta
	// Masked is set if either side may hold a chart's secret values.
	Masked bool
	// Rank orders pruning: higher goes first.
	Rank int

	Action Action
	Cause  Cause
	Drift  []result.Drift
	// Note follows the object's name, and says why it is skipped, kept or adopted.
	Note string
	// Err is why the step will not run in this pass. It is only for now if
	// problem.Waiting says so. It does not name the object, except for a task's.
	Err error
	// Hold is why this prune waits, although others may go on.
	Hold error

	// Write is set if the Action writes, and Task if it is Perform.
	Write *Write
	Task  *Task
	// Preview is filled in a plan that is made to be read.
	Preview Preview

	// version tells what the step would write now from what it would in another pass.
	version string
}

// Deletes reports whether the step is a prune that is not held.
func (s *Step) Deletes() bool { return s.Action == Prune && s.Hold == nil }

// Pending reports whether the step has work left, or could not tell.
func (s *Step) Pending() bool {
	return s.Err != nil || s.Action.Writes() || s.Action == Perform || s.Action == Prune
}

// Write is the request that applies an object.
type Write struct {
	*write.Request
	// Removal and Replacement are for a step that replaces its object.
	Removal     Removal
	Replacement *inventory.Replacement
	record      *record
}

// Removal is how an object makes room for its replacement.
type Removal int

// The removals.
const (
	// WithDependents is for a kind whose dependents its replacement cannot use.
	WithDependents Removal = iota
	// LeaveDependents keeps what the object owns, for its replacement to adopt.
	LeaveDependents
	// RetainClaims is all that can be done for now for a StatefulSet whose claims would go with it.
	RetainClaims
)

// Task is work other than an apply.
type Task struct {
	task.Task
	// Fight, if set, is to be recorded once the task has succeeded.
	Fight *inventory.TaskFight
	// Assisted is recorded once the task has succeeded.
	Assisted map[string]inventory.Assisted
}

// Preview is what a reader needs to know of a step.
type Preview struct {
	// Before and After are the live object and its predicted successor. Where
	// Unchecked says why the server could not predict it, After is the object as
	// it would be sent.
	Before, After *unstructured.Unstructured
	Unchecked     string
	// Copies are the places where Before held a copy of a secret at the last sync.
	Copies []string
	// Restarts is set if running pods are replaced.
	Restarts bool
	// Missing names the prerequisites that nothing in the config will supply.
	Missing []string
}

// NoDryRun is the Unchecked of a step that lacks nothing but the right to ask.
const NoDryRun = "there was no dry run"

// Job is a step's place in the order of work.
type Job struct {
	// Step is nil for the end of a sync wave, which only joins other jobs.
	Step *Step
	// Stage is set for a job that is not the last of its task.
	Stage task.Stage
	// Follows must have succeeded before the job runs, and Trails must have ended.
	Follows, Trails []*Job
}

// Unready is an object that has not rolled out.
type Unready struct {
	live.Ref
	health.Verdict
	// Masked is as in Step.
	Masked bool
}
