package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
)

// provisional reports whether the bundle is a chart that was rendered before
// those that it depends on were in place.
func (w *worker) provisional() bool {
	spec := w.bundle.Spec
	return w.settledFor != w.rev && spec.Format == config.Helm && len(spec.DependsOn) > 0 && w.rev.Render != nil
}

// chartGate is gate, but stays shut for a provisional render.
func (w *worker) chartGate(ctx context.Context, b *bundle.Bundle) error {
	err := w.gate(ctx, b)
	if err == nil && w.provisional() {
		w.wake()
		return problem.Waitf("waits for the bundle to be rendered again")
	}
	return err
}

// awaitDependencies renders a chart again once the bundles that it depends on are
// in place, since it may ask for their kinds or look up their objects. Until
// then, a render that failed is no verdict, and the bundle waits.
func (w *worker) awaitDependencies(ctx context.Context, r *Report) (waits bool, err error) {
	b := w.bundle
	if !w.provisional() {
		return false, nil
	}
	if err := w.connect(b); err != nil {
		return false, err
	}
	if wait := w.gate(ctx, b); wait != nil {
		if waits = b.Err != nil && w.good == nil; waits {
			r.add(fmt.Errorf("bundle %s %w", w.name, wait))
			w.due = time.Now().Add(2 * time.Second)
		}
		return waits, nil
	}
	w.cluster.Rediscover()
	w.bundle, w.settledFor = w.rev.Render(ctx, b), w.rev
	return false, nil
}

// noteData notes whether a delete leaves something behind, such as the volumes
// of a StatefulSet, that a later install would need the same password for.
func (w *worker) noteData(p *plan.Plan) {
	w.leavesData = w.deleting && (w.leavesData || slices.ContainsFunc(p.Prunes, func(s *plan.Step) bool {
		return s.Action == plan.Keep || s.Note != "" || s.ID.Is(object.StatefulSet)
	}))
}

// forgetValues removes the generated values of a chart that has been deleted.
func (w *worker) forgetValues(ctx context.Context, r *Report) error {
	switch release := w.inventory.Release; {
	case release == nil:
	case !w.leavesData:
		return generated.Delete(ctx, w.cluster, w.name)
	case release.Generated:
		r.Warnings = append(r.Warnings, generated.SecretID(w.cluster, w.name).String()+
			" is kept: it holds the chart's generated values, which the objects or volumes that remain may need")
	}
	return nil
}
