package apply

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// Release drops the entries of objects that are gone, or that are someone else's now.
func (x Executor) Release(p *plan.Plan) {
	for _, s := range p.Prunes {
		if s.Action == plan.Release {
			x.Inventory.Delete(s.ID)
		}
	}
}

// Prune deletes the objects of the highest rank, and reports whether it deleted
// any. The next rank is a later pass's, once these are really gone: until then
// they stay in the inventory, and their finalizers may need the rest.
func (x Executor) Prune(ctx context.Context, p *plan.Plan) (progressed bool) {
	doomed := slices.DeleteFunc(slices.Clone(p.Prunes), func(s *plan.Step) bool { return s.Action != plan.Prune })
	var now []*plan.Step
	for _, s := range doomed {
		if s.Entry.Rank == doomed[0].Entry.Rank {
			now = append(now, s)
		}
	}
	run(ctx, now, func(ctx context.Context, s *plan.Step) outcome { return outcome{step: s, err: x.delete(ctx, s)} }, func(o outcome) {
		x.Planner.View.Observe(o.step.Ref(), nil)
		if x.Planner.Settle(o.step, o.err); o.err == nil {
			progressed = true
			x.Done(o.step)
		}
	})
	if len(now) == len(doomed) {
		return progressed
	}
	first := now[max(0, slices.IndexFunc(now, func(s *plan.Step) bool { return s.Err != nil }))]
	for _, s := range doomed[len(now):] {
		if s.Err == nil {
			s.Err = plan.Behind(first, first.ID.String()+" to be pruned first")
		}
	}
	return progressed
}

// delete removes the very object that was planned for, unless it has changed since:
// the change may have been someone's taking it over. Finalizers are left to run.
func (x Executor) delete(ctx context.Context, s *plan.Step) error {
	return cluster.IgnoreAbsent(x.Planner.Cluster.Client(s.Resource, s.ID.Namespace).Delete(ctx, s.ID.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &s.Live.UID, ResourceVersion: &s.Live.ResourceVersion},
		PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
	}))
}

// LetGo takes the bundle's label off the objects that it keeps, and drops their entries.
func (x Executor) LetGo(ctx context.Context, p *plan.Plan) (progressed bool) {
	kept := slices.DeleteFunc(slices.Clone(p.Prunes), func(s *plan.Step) bool { return s.Action != plan.Keep || s.Live == nil })
	run(ctx, kept, func(ctx context.Context, s *plan.Step) outcome {
		return outcome{step: s, err: cluster.Retry(ctx, func() error {
			_, err := x.Planner.Cluster.Client(s.Resource, s.ID.Namespace).
				Patch(ctx, s.ID.Name, types.MergePatchType, owner.LetGo(), metav1.PatchOptions{FieldManager: object.StateManager})
			return cluster.IgnoreAbsent(err)
		})}
	}, func(o outcome) {
		if x.Planner.Settle(o.step, o.err); o.err == nil {
			progressed = true
			x.Inventory.Delete(o.step.ID)
			x.Done(o.step)
		}
	})
	return progressed
}
