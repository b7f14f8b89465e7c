package reconcile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// DefaultTimeout bounds the waits of a sync unless the user says otherwise.
const DefaultTimeout = 5 * time.Minute

// patience is how long a pass may go without advancing once the timeout is over.
const patience = 10 * time.Second

// Sync converges a revision's bundles once, and returns a report for each.
func Sync(ctx context.Context, c *cluster.Cluster, r Revision, opts Options) []*Report {
	e, rev := newEngine(ctx, c, opts), index(r)
	defer e.end()
	deadline := time.Now().Add(opts.Timeout)
	bundles := e.selected(rev)
	reports := make([]*Report, len(bundles))
	var all sync.WaitGroup
	for i, b := range bundles {
		all.Go(func() { reports[i] = e.newWorker(b.Spec.Name, rev).converge(ctx, deadline) })
	}
	all.Wait()
	if i := slices.IndexFunc(reports, func(r *Report) bool { return r.Inventory.UID != "" }); i >= 0 {
		reports[i].Warnings = append(reports[i].Warnings, e.markOrphans(ctx, rev)...)
	}
	return reports
}

// markOrphans returns a warning for each bundle that has left the config.
func (e *engine) markOrphans(ctx context.Context, rev *revision) []string {
	if rev.configID == "" {
		return nil
	}
	orphans, err := inventory.MarkOrphans(ctx, e.cluster, rev.configID, func(name string) bool { return rev.byName[name] != nil })
	if err != nil {
		return []string{err.Error()}
	}
	var warnings []string
	for _, name := range orphans {
		warnings = append(warnings, fmt.Sprintf("bundle %s has left %s, and is orphaned. Its objects stay until: evenkeel delete %s", name, config.FileName, name))
	}
	return warnings
}

// Delete prunes all of a bundle that the guards allow, lets go of the rest, and
// removes its inventory. With Options.Prune set to PruneNever it only lets go.
func Delete(ctx context.Context, c *cluster.Cluster, name string, opts Options) (*Report, error) {
	inv, err := inventory.Load(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if inv == nil {
		return nil, UnknownBundle(c, name)
	}
	e := newEngine(ctx, c, opts)
	defer e.end()
	w := e.newWorker(name, index(Revision{Bundles: []*bundle.Bundle{{Spec: config.Bundle{Name: name}, Revision: inv.Status.Revision}}}))
	w.deleting = true
	return w.converge(ctx, time.Now().Add(opts.Timeout)), nil
}

// UnknownBundle is the error for a name that has no inventory.
func UnknownBundle(c *cluster.Cluster, name string) error {
	return problem.Hint(fmt.Errorf("there is no bundle %q in the state namespace %s", name, c.StateNamespace),
		"evenkeel status lists the bundles; --state-namespace looks in another namespace")
}

// converge makes passes until waiting can change nothing, or time is up.
func (w *worker) converge(ctx context.Context, deadline time.Time) *Report {
	waits, stopWaiting := context.WithDeadline(ctx, deadline)
	defer stopWaiting()
	work, stopWork := context.WithCancel(ctx)
	defer stopWork()
	go func() {
		<-waits.Done()
		for await(work, nil, time.After(time.Second)) {
			if w.working.Load() && time.Since(*w.advanced.Load()) > patience {
				stopWork()
			}
		}
	}()

	r := w.step(work)
	for work.Err() == nil && (r.Wrote || r.hopeful && w.rest(waits, r.Took)) {
		// What a pass was waiting for says more than that the next was cut short.
		if next := w.step(work); work.Err() == nil || r.Wrote || next.Wrote {
			r = next
		}
	}
	if r.Wrote {
		r.add(fmt.Errorf("bundle %s %w", w.name, plan.ErrInterrupted))
		r.State = r.state()
	}
	if !r.Converged() {
		s := w.board.read(w, w.name)
		s.stuck = true
		w.board.post(w.name, s)
	}
	w.explain(ctx, r)
	r.Objects = w.outcomes(r)
	for _, warning := range w.released {
		if !slices.Contains(r.Warnings, warning) {
			r.Warnings = append(r.Warnings, warning)
		}
	}
	w.finish(w.deleting && r.Converged() && w.forget(r))
	return r
}
