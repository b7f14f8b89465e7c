package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// hold takes the bundle's Lease unless we have it.
func (w *worker) hold(ctx context.Context) (err error) {
	if w.held != nil && w.held.Err() == nil {
		return nil
	}
	// Whoever has had the bundle meanwhile may have changed what we knew.
	waited := w.held != nil || w.mishaps > 0
	w.held, w.inventory, w.vouched = nil, nil, false
	w.planner.View.Close()
	if w.lock == nil {
		if w.lock, err = lease.New(w.cluster, w.name, w.opts.LeaseDuration); err != nil {
			return err
		}
	}
	attempt, cancel := context.WithTimeout(ctx, w.opts.LeaseDuration)
	defer cancel()
	if w.held, err = w.lock.Acquire(attempt, w.life); err == nil {
		context.AfterFunc(w.held, w.wake)
		if b := w.bundle; waited && b.Release != nil && w.rev.Render != nil {
			w.bundle = w.rev.Render(ctx, b)
		}
	}
	return err
}

// finish saves what is unsaved, and lets go of the bundle.
func (w *worker) finish(removed bool) {
	if w.planner != nil {
		w.planner.View.Close()
	}
	if w.held == nil || w.held.Err() != nil {
		return
	}
	if w.inventory != nil && !removed && w.inventory.Stored().UID != "" {
		ctx, cancel := context.WithTimeout(w.held, 5*time.Second)
		defer cancel()
		// What was announced is stored, so a failure here loses only time at the next sync.
		_ = w.inventory.Save(ctx, w.cluster)
	}
	w.lock.Release(w.life, removed)
}

// confirmLease makes sure of the Lease before a loop's first write in a while,
// which may come between two renewals.
func (w *worker) confirmLease(ctx context.Context) error {
	if !w.opts.Continuous {
		return nil
	}
	return w.lock.Renew(ctx)
}

// ErrSuperseded means that another process may have applied a newer revision. The
// source must be fetched again.
var ErrSuperseded = errors.New("the source has a newer revision")

// clockSkew is how far another process's clock may be behind ours.
const clockSkew = 5 * time.Minute

// vouch makes sure, once after taking a Lease, that our revision is not older than
// what its last holder applied. Applying it would then be a rollback.
func (w *worker) vouch(ctx context.Context) error {
	if w.vouched {
		return nil
	}
	if err := w.loadInventory(ctx, false); err != nil {
		return err
	}
	last := w.inventory.Status
	if w.good != nil && last.Revision != w.good.Revision && (last.Completed == nil || *last.Completed != w.good.Revision) {
		w.good = nil
	}
	if last.Revision != w.bundle.Revision && last.Time.After(w.rev.Fetched.Add(-clockSkew)) && w.rev.Superseded != nil {
		switch moved, err := w.rev.Superseded(ctx); {
		case err != nil:
			return problem.Waitf("waits for the source, to be sure that %s is its latest revision: %w", w.bundle.Revision, err)
		case moved:
			return problem.Waitf("waits to be fetched again: %w", ErrSuperseded)
		}
	}
	w.vouched = true
	return nil
}
