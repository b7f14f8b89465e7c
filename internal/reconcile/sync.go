package reconcile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// DefaultTimeout bounds the waits of a sync unless the user says otherwise.
const DefaultTimeout = 5 * time.Minute

// patience is how long a pass may go without advancing once the timeout is over.
const patience = 10 * time.Second

// Sync converges a revision's bundles once, and returns a report for each.
func Sync(ctx context.Context, c *cluster.Cluster, r Revision, opts Options) []*Report {
	e := newEngine(ctx, c, opts, r.alone(opts.Only))
	defer e.end()
	rev := index(r, opts.Only)
	deadline := time.Now().Add(opts.Timeout)
	reports := make([]*Report, len(rev.selected))
	var all sync.WaitGroup
	for i, b := range rev.selected {
		all.Go(func() {
			w := e.newWorker(b.Spec.Name, rev, oneRunPaces)
			w.mode = &syncing{worker: w}
			defer w.finish()
			reports[i] = converge(ctx, w, deadline)
		})
	}
	all.Wait()
	if i := slices.IndexFunc(reports, func(r *Report) bool { return r.Inventory.UID != "" }); i >= 0 {
		reports[i].Warnings = append(reports[i].Warnings, e.markOrphans(ctx, rev)...)
	}
	return reports
}

// syncing is the mode of Sync.
type syncing struct {
	*worker
	oneRun
	planned bool
}

func (m *syncing) makePlan(ctx context.Context, in plan.Input) (*plan.Plan, error) {
	in.NewRun = !m.planned
	p, err := m.planner.Plan(ctx, m.opts.planMode(), in)
	if err != nil {
		return nil, err
	}
	m.planned = true
	if in.NewRun && m.opts.Vet != nil && p.Refusal == nil {
		if err := m.opts.Vet(p); err != nil {
			return &plan.Plan{Bundle: p.Bundle, Refusal: err}, nil
		}
	}
	return p, nil
}

func (m *syncing) accept(p *plan.Plan) { m.claim(p.Bundle) }

// converge makes passes until waiting can change nothing, or time is up.
func converge(ctx context.Context, w *worker, deadline time.Time) *Report {
	waits, stopWaiting := context.WithDeadline(ctx, deadline)
	defer stopWaiting()
	work, stopWork := context.WithCancel(ctx)
	defer stopWork()
	go func() {
		<-waits.Done()
		wait.UntilWithContext(work, func(context.Context) {
			if w.pulse.stalled(patience) {
				stopWork()
			}
		}, time.Second)
	}()

	var passes collector
	last := w.step(work)
	passes.add(last)
	for work.Err() == nil && (last.report.Wrote || last.report.hopeful && w.rest(waits, last.report)) {
		next := w.step(work)
		passes.add(next)
		// What a pass was waiting for says more than that the next was cut short.
		if work.Err() == nil || last.report.Wrote || next.report.Wrote {
			last = next
		}
	}

	r := last.report
	if r.Wrote {
		r.add(fmt.Errorf("bundle %s %w", w.name, plan.ErrInterrupted))
		r.State = r.state()
	}
	last.explain(ctx)
	passes.complete(r)
	return r
}
