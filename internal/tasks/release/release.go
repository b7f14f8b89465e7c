// Package release runs a bundle's hooks, Helm's and Argo CD's, once for each change.
// It is also the side of a Helm chart that touches a cluster: it tells the templates
// about the cluster, counts the revisions, and stores the values that they generate.
//
// A hook that is no Job or Pod, and that its policy does not delete, is an
// ordinary object of the bundle: it is updated in place, repaired and pruned.
// Here it only takes its turn. All other hooks are created and deleted here.
package release

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Input is a bundle as Split left it, and what is known of the cluster.
type Input struct {
	Bundle  string
	Release *bundle.Release
	// Namespace is the release's.
	Namespace string
	// State is the inventory's, or nil. It is not changed.
	State *chart.State

	// Objects are the ordinary objects, and Before returns those of them that
	// must be written before the given ones.
	Objects []bundle.Object
	Before  func([]object.ID) map[object.ID]bool
	// CRDs are the objects that go in before any hook.
	CRDs []object.ID
	// Lacks returns the objects that a hook's pod names, and that are yet to be created.
	Lacks func(hook object.ID) []object.ID
	// Changes reports whether git has a change for an ordinary object, and Exists
	// whether any object is there.
	Changes, Exists func(object.ID) bool
	// Recorded returns a hook's entry if it was applied as an ordinary object, and
	// neither it nor any object has changed in git since.
	Recorded func(bundle.Hook) (inventory.Entry, bool)

	// Applied is set if the bundle has ever applied an object, and Ours reports
	// whether it has applied a given one.
	Applied bool
	Ours    func(object.ID) bool
	// UIDs is a digest of the objects' UIDs, or empty while one is to be created.
	// Recreates is set if that one has existed before.
	UIDs      string
	Recreates bool
	// MayTakeOver reports whether the hooks of another bundle may be replaced.
	MayTakeOver func(ctx context.Context, bundle string) (bool, error)
	// Prune allows deleting hook objects that the chart no longer has.
	Prune bool

	Cluster *cluster.Cluster
	Reader  task.Reader
}

// Result is what a release adds to a plan.
type Result struct {
	// State is to replace the inventory's before any of the tasks runs.
	State *chart.State
	// Tasks are in order. Only the first may run: each starts from State, and
	// returns the state that it leads to.
	Tasks []task.Task
	// PruneHold is set while a hook is at work that may need what has left git.
	PruneHold error
}

// Plan returns the saving of new generated values, and the next step of each
// phase of hooks.
func Plan(ctx context.Context, in Input) (Result, error) {
	in.State = in.State.Clone()
	save, err := in.planValues(ctx)
	if err != nil {
		return Result{}, err
	}
	waits, steps, err := in.planHooks(ctx)
	if err != nil {
		return Result{}, err
	}
	return Result{State: in.State, Tasks: slices.Concat(save, waits, steps), PruneHold: pruneHold(waits)}, nil
}

// Uninstall returns the deletion of what the hooks of a release have left. It
// needs only in.Bundle, in.State, in.Cluster and in.Reader.
func Uninstall(ctx context.Context, in Input) (Result, error) {
	in.State = in.State.Clone()
	in.Release = &bundle.Release{}
	in.Prune = true
	running, err := in.stillRunning(ctx, false, nil)
	if err != nil {
		return Result{}, err
	}
	if len(running) > 0 {
		waits := []task.Task{in.awaitTask(running[0])}
		return Result{State: in.State, Tasks: waits, PruneHold: pruneHold(waits)}, nil
	}
	tasks, err := in.planLeftovers(ctx)
	return Result{State: in.State, Tasks: tasks}, err
}

func pruneHold(waits []task.Task) error {
	if len(waits) == 0 {
		return nil
	}
	return problem.Waitf("waits to be pruned until the hook %s has finished", waits[0].Object)
}

// newTask returns a task whose work gets in with a copy of the state to change.
func (in Input) newTask(kind task.Kind, work func(ctx context.Context, in Input, progress func(string)) error) task.Task {
	return task.Task{
		Kind: kind,
		// A hook may be deleted only once its result is stored.
		Traits: task.Traits{NeedsSavedState: true},
		Run: func(ctx context.Context, progress func(string)) (task.Result, error) {
			own := in
			own.State = in.State.Clone()
			err := work(ctx, own, progress)
			return task.Result{Release: own.State}, err
		},
	}
}
