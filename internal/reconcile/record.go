package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// loadInventory reads the inventory unless we have it. With check, it makes sure
// that the one we have is still stored.
func (w *worker) loadInventory(ctx context.Context, check bool) error {
	if w.inventory != nil && !check {
		return nil
	}
	stored, err := inventory.Load(ctx, w.cluster, w.name)
	switch {
	case err != nil:
	case w.inventory == nil:
		w.inventory = cmp.Or(stored, inventory.New(w.name))
	case stored == nil:
		w.inventory.Forget()
	}
	return err
}

// adopt makes the inventory that of a bundle whose plan has been accepted.
func (w *worker) adopt(b *bundle.Bundle) {
	if w.deleting {
		return
	}
	if w.opts.Continuous {
		w.good = b
	}
	inv := w.inventory
	if inv.Stored().UID == "" || !plan.SameRepository(inv.Repository, b) {
		inv.Repository = b.Repository
	}
	inv.Config, inv.Ready = w.rev.configID, b.Spec.Ready
}

// record stores the inventory. After a write it leaves that to the pass that follows at once.
func (w *worker) record(ctx context.Context, r *Report) error {
	if r.Wrote && time.Since(w.savedAt) < 10*time.Second {
		return nil
	}
	if r.State = r.state(); r.Wrote && r.State == inventory.Synced {
		r.State = inventory.Waiting
	}
	w.inventory.SetStatus(r.status(w.inventory.Status.Completed), time.Now())
	if err := w.inventory.Save(ctx, w.cluster); err != nil {
		return err
	}
	w.savedAt = time.Now()
	return nil
}

// forget removes the inventory of a bundle that has been deleted.
func (w *worker) forget(r *Report) bool {
	var err error
	if left := w.inventory.Entries(nil); len(left) > 0 {
		err = problem.Hint(fmt.Errorf("bundle %s still has %s, which cannot be read", w.name, left[0].ID), "run this again once its API answers")
	} else {
		ctx, cancel := context.WithTimeout(w.held, time.Minute)
		defer cancel()
		if err = cluster.Retry(ctx, func() error { return w.forgetValues(ctx, r) }); err == nil {
			err = cluster.Retry(ctx, func() error { return inventory.Remove(ctx, w.cluster, w.name) })
		}
	}
	r.add(err)
	r.State, r.Deleted = r.state(), err == nil
	return r.Deleted
}
