package reconcile

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// judge fills in the bundle's health.
func (w *worker) judge(ctx context.Context, b *bundle.Bundle, p *plan.Plan, r *Report, applied bool) {
	waits := !w.opts.NoWait && !w.opts.Assist && !w.deleting
	final := false
	for _, s := range p.Steps {
		if r.Total++; s.Err != nil || waits && s.Pending() {
			continue
		}
		if waits {
			if verdict := w.planner.Health(ctx, b, w.inventory, s); !verdict.Ready {
				r.Unready, final = append(r.Unready, Unready{s.ID, verdict.Reason, s.Ref()}), final || verdict.Final
				continue
			}
		}
		r.Done++
	}
	if len(r.Unready) > 0 {
		r.Health = Unhealthy
		r.hopeful = r.hopeful || applied && !final
	}
	if !waits || !applied || len(r.Unready) > 0 {
		w.healthySince = time.Time{}
		return
	}
	if w.healthySince.IsZero() {
		w.healthySince = time.Now()
	}
	r.Health = Healthy
	if settled := w.healthySince.Add(w.opts.Settle); time.Now().Before(settled) {
		w.planner.View.WakeAt(settled)
		r.Health, r.hopeful, r.Settling = Unhealthy, true, w.opts.Settle
	}
}

// explain adds to each unready workload the cause that its pods show.
func (w *worker) explain(ctx context.Context, r *Report) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var g errgroup.Group
	g.SetLimit(plan.Concurrency)
	for i := range r.Unready {
		g.Go(func() error {
			u := &r.Unready[i]
			if live, _, _ := w.planner.View.Status(ctx, u.ref); live != nil {
				u.Reason = health.Explain(ctx, w.planner.Cluster, live, u.Reason)
			}
			return nil
		})
	}
	_ = g.Wait() // A cause that cannot be found is left out.
}
