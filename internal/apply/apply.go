// Package apply carries out the part of a plan that can be done now, and returns
// what came of it. It changes neither the plan nor the inventory.
package apply

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Executor writes for one bundle.
type Executor struct {
	Cluster *cluster.Cluster
	// View is told of each write, so that the next pass need not wait for a watch.
	View *live.View
	// Ended is told how each step that was tried has ended, and returns the error
	// to report. It is called from one goroutine at a time.
	Ended func(*plan.Step, error) error
	// Progress is called as a long task goes on, from any goroutine.
	Progress func(s *plan.Step, text string)
}

// Result is what came of carrying out some steps.
type Result struct {
	// Errs has the error of each step that was due, and did not succeed.
	Errs map[*plan.Step]error
	// Wrote is set if any succeeded.
	Wrote bool
	// Stale is set if a task found that the bundle must be rendered again.
	Stale bool
	// Changes are for the inventory.
	Changes inventory.Changes
}

// outcome is how one step ended.
type outcome struct {
	err error
	// meta is that of the object as it was written, and entry its record, if it gets one.
	meta  *metav1.ObjectMeta
	entry *inventory.Entry
	task  task.Result
}

// Apply runs a plan's Work.
func (x Executor) Apply(ctx context.Context, p *plan.Plan) Result {
	var r Result
	r.Errs = run(ctx, p.Work, x.perform, func(s *plan.Step, o outcome) error {
		if s.Task != nil {
			x.noteTask(s, &o, &r)
		} else {
			x.noteWrite(s, o, &r)
		}
		err := x.Ended(s, o.err)
		r.Wrote = r.Wrote || err == nil
		if err != nil && !problem.Waiting(err) && len(p.Tasks) > 0 {
			x.View.Wake() // What a task holds has yet to learn that waiting will not help.
		}
		return err
	})
	return r
}

func (x Executor) noteTask(s *plan.Step, o *outcome, r *Result) {
	x.View.Refresh()
	r.Changes.Release = cmp.Or(o.task.Release, r.Changes.Release)
	if errors.Is(o.err, task.ErrStale) {
		r.Stale = true
		o.err = problem.Waitf("waits for the bundle to be rendered again")
	}
	if o.err != nil {
		return
	}
	if s.Task.Fight != nil {
		r.Changes.TaskFights = append(r.Changes.TaskFights, *s.Task.Fight)
	}
	for crd, record := range s.Task.Assisted {
		r.Changes.Assist(crd, record)
	}
}

func (x Executor) noteWrite(s *plan.Step, o outcome, r *Result) {
	// After any failure but that of an update, it is not known whether the object exists.
	if o.err == nil || s.Action != plan.Update || cluster.IgnoreAbsent(o.err) == nil {
		x.View.Observe(s.Ref, o.meta)
	}
	if o.entry != nil {
		r.Changes.Set = append(r.Changes.Set, o.entry)
	}
}

func (x Executor) perform(ctx context.Context, job *plan.Job) outcome {
	s := job.Step
	progress := func(text string) { x.Progress(s, text) }
	switch {
	case job.Stage != nil:
		return outcome{err: job.Stage(ctx, progress)}
	case s.Task != nil:
		result, err := s.Task.Run(ctx, progress)
		return outcome{task: result, err: err}
	case s.Cause == plan.Implied:
		return x.createUnowned(ctx, s)
	case s.Action == plan.Prune:
		return outcome{err: x.delete(ctx, s)}
	case s.Action == plan.Replace:
		if err := x.makeRoom(ctx, s); err != nil {
			return outcome{err: err}
		}
	}
	stored, err := s.Write.Apply(ctx, x.Cluster)
	if err != nil {
		return outcome{err: err}
	}
	if rest, needed := s.Write.Remainder(stored); needed {
		// No later pass could tell what is left from someone else's, so a conflict is retried here.
		if stored, err = rest.ApplyWithRetry(ctx, x.Cluster); err != nil {
			return outcome{err: err}
		}
	}
	meta := write.Metadata(stored)
	return outcome{meta: meta, entry: s.Write.Entry(stored, meta)}
}

// createUnowned applies an object that is to belong to no bundle.
func (x Executor) createUnowned(ctx context.Context, s *plan.Step) outcome {
	stored, err := x.client(s).Apply(ctx, s.ID.Name, s.Object.Unstructured, metav1.ApplyOptions{FieldManager: object.StateManager})
	if err != nil {
		return outcome{err: err}
	}
	return outcome{meta: write.Metadata(stored)}
}

func (x Executor) client(s *plan.Step) dynamic.ResourceInterface {
	return x.Cluster.Client(s.Resource, s.ID.Namespace)
}
