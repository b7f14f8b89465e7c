package reconcile

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// worker makes the passes over one bundle. Only next, verify, working, advanced
// and wake may be used from another goroutine.
type worker struct {
	*engine
	name     string
	deleting bool

	next     atomic.Pointer[revision]
	verify   atomic.Bool
	working  atomic.Bool
	advanced atomic.Pointer[time.Time]
	woken    chan struct{}

	rev *revision
	// bundle is rev's, or a later render of it. good is the latest that was not refused.
	bundle, good *bundle.Bundle
	stale        bool
	// settledFor is the revision whose chart has been rendered with its dependencies in place.
	settledFor *revision
	// leavesData is set if a delete leaves something that may need a generated value.
	leavesData bool

	lock *lease.Lock
	// held is the context of the Lease, or nil.
	held      context.Context
	vouched   bool
	inventory *inventory.Inventory
	savedAt   time.Time
	planner   *plan.Planner

	// plan, history and released are for a sync's last report. A loop keeps none.
	plan         *plan.Plan
	history      []Event
	released     []string
	healthySince time.Time
	mishaps      int
	due          time.Time
}

func (e *engine) newWorker(name string, rev *revision) *worker {
	w := &worker{engine: e, name: name, savedAt: time.Now(), woken: make(chan struct{}, 1)}
	w.next.Store(rev)
	w.verify.Store(e.opts.Verify)
	w.advance()
	return w
}

func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *worker) advance() {
	now := time.Now()
	w.advanced.Store(&now)
}

// step makes one pass, and reports on it.
func (w *worker) step(ctx context.Context) *Report {
	select {
	case w.slots <- struct{}{}:
		defer func() { <-w.slots }()
	case <-ctx.Done():
	}
	select {
	case <-w.woken:
	default:
	}
	start := time.Now()
	w.advance()
	w.working.Store(true)
	defer w.working.Store(false)
	w.due = time.Time{}
	w.refresh(ctx)
	r := &Report{Bundle: w.name, Revision: w.bundle.Revision, Health: Unjudged}
	s := standing{rev: w.rev}
	if err := w.attempt(ctx, r, &s); err != nil {
		w.mishap(r, err)
	} else {
		w.mishaps = 0
	}
	if w.inventory != nil {
		r.Inventory = w.inventory.Stored()
	}
	r.State, r.Took, s.elsewhere = r.state(), time.Since(start), r.Elsewhere
	s.stuck = !r.Wrote && !r.hopeful && !r.Converged()
	w.board.post(w.name, s)
	if ctx.Err() == nil {
		w.opts.OnReport(r)
	}
	return r
}

// refresh moves to the newest revision, and renders again what has gone stale.
func (w *worker) refresh(ctx context.Context) {
	if rev := w.next.Load(); rev != w.rev {
		w.rev, w.bundle, w.stale, w.healthySince = rev, rev.byName[w.name], false, time.Time{}
	}
	expired := !w.bundle.Stale.IsZero() && time.Now().After(w.bundle.Stale)
	// A chart's look-ups are taken on trust no longer than anything else.
	expired = expired || w.opts.Continuous && w.verify.Load() && w.bundle.Release != nil
	if (w.stale || expired) && w.rev.Render != nil {
		w.bundle, w.stale = w.rev.Render(ctx, w.bundle), false
	}
}

// mishap reports an error that concerns the whole bundle, and arranges another try.
func (w *worker) mishap(r *Report, err error) {
	pause := min(100*time.Millisecond<<min(w.mishaps, 10), 5*time.Second)
	switch {
	case r.Elsewhere && w.opts.Continuous:
		pause = w.opts.LeaseDuration / 5
	case r.Elsewhere:
		pause = min(pause, time.Second)
	case errors.Is(err, inventory.ErrChanged):
		w.inventory, w.stale, r.hopeful, r.Retrying = nil, true, true, true
	case problem.Waiting(err):
	case cluster.Transient(err) || errors.Is(err, lease.ErrLost):
		r.hopeful, r.Retrying = true, true
	default:
		pause = min(time.Second<<min(w.mishaps, 10), 5*time.Minute)
	}
	if problem.Waiting(err) {
		err = fmt.Errorf("bundle %s %w", w.name, err)
	}
	r.add(err)
	w.mishaps++
	w.due = time.Now().Add(pause)
}

// attempt gets hold of the bundle, and makes a pass over it.
func (w *worker) attempt(ctx context.Context, r *Report, s *standing) error {
	if waits, err := w.awaitDependencies(ctx, r); waits || err != nil {
		return err
	}
	// A render that failed writes nothing, not even a Lease.
	b := w.inForce()
	if b == nil {
		r.add(w.bundle.Err)
		return nil
	}
	if err := w.connect(b); err != nil {
		return err
	}
	if err := w.hold(ctx); err != nil {
		r.Elsewhere = problem.Waiting(err)
		return err
	}
	work, cancel := context.WithCancel(w.held)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	if err := w.vouch(work); err != nil {
		return err
	}
	if r.add(w.bundle.Err); w.inForce() == nil {
		return nil
	}
	w.planner.View.Begin()
	err := w.pass(work, w.inForce(), r, s)
	w.due = w.planner.View.End()
	if lost := context.Cause(w.held); lost != nil {
		return fmt.Errorf("bundle %s: %w", w.name, lost)
	}
	if err != nil && ctx.Err() != nil {
		return plan.ErrInterrupted
	}
	return err
}

// inForce returns the newest bundle that rendered, or nil.
func (w *worker) inForce() *bundle.Bundle {
	if w.bundle.Err != nil {
		return w.good
	}
	return w.bundle
}

func (w *worker) connect(b *bundle.Bundle) error {
	id, err := w.identity(w.rev, b)
	if err != nil || w.planner != nil && w.planner.Cluster == id.cluster {
		return err
	}
	if w.planner != nil {
		w.planner.View.Close()
	}
	w.planner = w.newPlanner(id, w.name, w.wake)
	return nil
}

// rest waits until there is a reason for another pass, and reports whether there is one.
func (w *worker) rest(ctx context.Context, took time.Duration) bool {
	if w.planner != nil {
		w.planner.View.Cache().Watch()
	}
	var due <-chan time.Time
	if stale := w.bundle.Stale; !stale.IsZero() && w.rev.Render != nil && (w.due.IsZero() || stale.Before(w.due)) {
		w.due = stale
	}
	if !w.due.IsZero() {
		due = time.After(time.Until(w.due))
	}
	// Pausing for as long as the pass took keeps a storm of events to half a core.
	return await(ctx, nil, time.After(min(took, 100*time.Millisecond))) && await(ctx, w.woken, due)
}

func await(ctx context.Context, woken <-chan struct{}, due <-chan time.Time) bool {
	select {
	case <-woken:
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
