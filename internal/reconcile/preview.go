package reconcile

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// Preview returns the first plan that Sync would make for each bundle. It writes
// nothing. What stops one bundle, a failed render included, is its plan's Refusal.
func Preview(ctx context.Context, c *cluster.Cluster, bundles []*bundle.Bundle, opts Options) ([]*plan.Plan, error) {
	opts.Preview = true
	e, rev := newEngine(ctx, c, opts), index(Revision{Bundles: bundles})
	defer e.end()
	selected := e.selected(rev)
	plans := make([]*plan.Plan, len(selected))
	var g errgroup.Group
	g.SetLimit(parallelPasses)
	for i, b := range selected {
		g.Go(func() error {
			w := e.newWorker(b.Spec.Name, rev)
			w.rev = rev
			err := b.Err
			if err == nil {
				err = w.connect(b)
			}
			if err == nil {
				plans[i], err = w.makePlan(ctx, b, func() error { return nil })
			}
			if err != nil {
				plans[i] = &plan.Plan{Bundle: b, Refusal: err}
			}
			return nil
		})
	}
	_ = g.Wait() // Errors are in the plans.
	return plans, ctx.Err()
}
