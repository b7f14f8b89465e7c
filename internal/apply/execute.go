// Package apply carries out the part of a plan that can be done now.
package apply

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Executor writes for one bundle. It leaves each step's outcome in the step's Err.
type Executor struct {
	Planner   *plan.Planner
	Inventory *inventory.Inventory
	// Done is called for each step that has succeeded, from one goroutine at a time.
	Done func(*plan.Step)
	// Progress is called as a long task goes on.
	Progress func(s *plan.Step, text string)
}

// outcome is how one step ended.
type outcome struct {
	step  *plan.Step
	meta  *metav1.ObjectMeta
	entry inventory.Entry
	err   error
}

// Apply runs a plan's work, and reports whether any of it got done. It returns
// task.ErrStale if the bundle must be rendered again.
func (x Executor) Apply(ctx context.Context, p *plan.Plan) (progressed bool, err error) {
	if err := x.announce(ctx, p.Work); err != nil {
		return false, err
	}
	run(ctx, p.Work, x.perform, func(o outcome) {
		s := o.step
		if s.Task != nil {
			x.Planner.View.Refresh()
		}
		if errors.Is(o.err, task.ErrStale) {
			s.Err, err = problem.Waitf("waits for the bundle to be rendered again"), o.err
			return
		}
		if x.Planner.Settle(s, o.err); o.err != nil {
			if len(p.Tasks) > 0 && !problem.Waiting(s.Err) {
				x.Planner.View.Wake() // What a task holds has yet to learn that waiting will not help.
			}
			if s.Task == nil && s.Action != plan.Update || cluster.IgnoreAbsent(o.err) == nil {
				x.Planner.View.Observe(s.Ref(), nil)
			}
			return
		}
		if o.meta != nil {
			x.Planner.View.Observe(s.Ref(), o.meta)
		}
		if o.entry.UID != "" {
			x.Inventory.Set(o.entry)
		}
		progressed = true
		x.Done(s)
	})
	return progressed, err
}

// announce records objects before they are created, so that a crash leaks none.
func (x Executor) announce(ctx context.Context, work []*plan.Step) error {
	needed := false
	for _, s := range work {
		// A hook may be deleted only once its result is stored, and a render reads what is stored.
		needed = needed || s.Task != nil && (s.Task.Kind == task.Hook || s.Task.Kind == task.Generated)
		if s.Action.Writes() && !s.Implicit {
			if e, ok := s.Announced(x.Inventory); ok {
				x.Inventory.Set(e)
				needed = true
			}
		}
	}
	if !needed {
		return nil
	}
	return x.Inventory.Save(ctx, x.Planner.Cluster)
}

func (x Executor) perform(ctx context.Context, s *plan.Step) outcome {
	c, o := x.Planner.Cluster, outcome{step: s}
	var stored *unstructured.Unstructured
	switch {
	case s.Task != nil:
		_, o.err = s.Task.Run(ctx, func(text string) { x.Progress(s, text) })
		return o
	case s.Implicit:
		stored, o.err = c.Client(s.Resource, "").Apply(ctx, s.ID.Name, s.Object.Unstructured, metav1.ApplyOptions{FieldManager: object.StateManager})
	case s.Action == plan.Replace:
		if o.err = x.clear(ctx, s); o.err != nil {
			return o
		}
		fallthrough
	default:
		stored, o.err = s.Write.Apply(ctx, c)
	}
	if o.err == nil {
		if o.meta = write.Metadata(stored); !s.Implicit {
			o.entry = s.Recorded(stored, o.meta)
		}
	}
	return o
}

// clear deletes an object that is being replaced.
func (x Executor) clear(ctx context.Context, s *plan.Step) error {
	if err := x.delete(ctx, s); err != nil {
		return err
	}
	_, err := x.Planner.Cluster.Client(s.Resource, s.ID.Namespace).Get(ctx, s.ID.Name, metav1.GetOptions{})
	if err == nil {
		return problem.Waitf("waits for its deletion to finish")
	}
	return cluster.IgnoreAbsent(err)
}
