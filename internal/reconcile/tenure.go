package reconcile

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/state/freeze"
	"github.com/evenkeel-dev/evenkeel/internal/state/history"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
	"github.com/evenkeel-dev/evenkeel/internal/state/notices"
)

// tenure is one process's hold on a bundle: its Lease, and the inventory, which
// can be trusted only for as long as the Lease has been ours.
type tenure struct {
	cluster  *cluster.Cluster
	name     string
	duration time.Duration
	// roster is set in a loop. Otherwise listed may have the Lease as it was a moment ago.
	roster *lease.Roster
	listed *lease.Listing
	use    leaseUse

	lock *lease.Lock
	// ctx ends when the Lease is lost. It is nil until the Lease has been taken.
	ctx context.Context
	// tries counts the attempts to take the Lease.
	tries int
	// verified is set once it is known that we would undo no work of the last holder's.
	verified bool
	// askedAt is the earliest look at the source that can tell so, or zero.
	askedAt time.Time

	// inventory is nil until it is loaded.
	inventory *inventory.Inventory
	savedAt   time.Time
	// found is its status when it was first loaded.
	found inventory.Status
	// isNew is set from finding no inventory until the history is first written.
	isNew bool
}

func (t *tenure) held() bool { return t.ctx != nil && t.ctx.Err() == nil }

// end forgets a Lease that is no longer held, and returns how it was lost, if it was.
func (t *tenure) end() error {
	if t.ctx == nil {
		return nil
	}
	cause := context.Cause(t.ctx)
	t.ctx = nil
	if !errors.Is(cause, lease.ErrLost) {
		return nil
	}
	return cause
}

// distrust has the next pass make sure again that it would undo no later work.
func (t *tenure) distrust() {
	t.verified = false
	t.askedAt = time.Time{}
}

// overtaken is for when another writer has changed the inventory. That may have been a sync of
// a later revision that needed no Lease, and only a look at the source from now on can tell.
func (t *tenure) overtaken() {
	t.inventory = nil
	t.verified = false
	t.askedAt = time.Now()
}

// acquire tries once to take the Lease for a revision, for as long as life lasts.
func (t *tenure) acquire(ctx, life context.Context, revision string) (err error) {
	t.ctx = nil
	t.inventory = nil
	t.distrust()
	t.tries++
	t.savedAt = time.Now()
	if t.lock == nil {
		if t.lock, err = t.newLock(revision); err != nil {
			return err
		}
	}
	t.ctx, err = t.lock.Acquire(ctx, life)
	return err
}

func (t *tenure) newLock(revision string) (*lease.Lock, error) {
	if t.roster != nil {
		return t.roster.Lock(t.name)
	}
	return lease.New(t.cluster, t.name, revision, t.duration, t.listed)
}

// fenced returns a context that ends with ctx, and under which nothing is written once the Lease is lost.
func (t *tenure) fenced(ctx context.Context) (context.Context, context.CancelFunc) {
	work, cancel := context.WithCancel(t.ctx)
	forget := context.AfterFunc(ctx, cancel)
	return work, func() {
		forget()
		cancel()
	}
}

// load reads the inventory, unless we have it.
func (t *tenure) load(ctx context.Context) (err error) {
	if t.inventory == nil {
		t.inventory, err = loadInventory(ctx, t.cluster, t.name)
	}
	if err == nil && t.found.State == "" {
		t.found = t.inventory.Status
		t.isNew = t.inventory.Stored().UID == ""
	}
	return err
}

// loadInventory returns an empty inventory for a bundle that has none.
func loadInventory(ctx context.Context, c *cluster.Cluster, name string) (*inventory.Inventory, error) {
	stored, err := inventory.Load(ctx, c, name)
	if err != nil {
		return nil, err
	}
	return cmp.Or(stored, inventory.New(name)), nil
}

// restore writes the inventory afresh, if someone has deleted it.
func (t *tenure) restore(ctx context.Context) error {
	if t.inventory.Stored().UID == "" {
		return nil
	}
	stored, err := inventory.Load(ctx, t.cluster, t.name)
	if err != nil || stored != nil {
		return err
	}
	t.inventory.Forget()
	return t.save(ctx)
}

func (t *tenure) save(ctx context.Context) error {
	if t.use == unleased && t.inventory.Amend(ctx, t.cluster) {
		return nil
	}
	if err := t.requireLease(); err != nil {
		return err
	}
	// After a restore of etcd, what we have in memory would tell of hooks and writes that are undone.
	if t.inventory.Unsaved(ctx, t.cluster) {
		if err := t.lock.Confirm(ctx); err != nil {
			return err
		}
	}
	if err := t.inventory.Save(ctx, t.cluster); err != nil {
		return err
	}
	t.savedAt = time.Now()
	return nil
}

// release calls first, saves what is unsaved, and gives up the Lease.
func (t *tenure) release(life context.Context, first func(context.Context)) {
	if !t.held() {
		return
	}
	if t.inventory != nil && t.inventory.Stored().UID != "" {
		ctx, cancel := context.WithTimeout(t.ctx, 5*time.Second)
		defer cancel()
		first(ctx)
		// What was announced is stored, so a failure here loses only time at the next sync.
		_ = t.save(ctx)
	}
	t.lock.Release(life, false)
}

// remove deletes all that is stored about the bundle. The inventory goes last, since
// delete can be run again for as long as that is there.
func (t *tenure) remove(ctx, life context.Context) error {
	err := cluster.Retry(ctx, func() error {
		for _, remove := range []func(context.Context, *cluster.Cluster, string) error{history.Stored.Delete, notices.Stored.Delete, freeze.Stored.Delete, inventory.Remove} {
			if err := remove(ctx, t.cluster, t.name); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		t.lock.Release(life, true)
	}
	return err
}
