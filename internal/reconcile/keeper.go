package reconcile

import (
	"context"
	"sync"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
)

// Keeper enforces the latest revision that it was given. Its methods are for one goroutine.
type Keeper struct {
	*engine
	ctx     context.Context
	workers map[string]kept
	running sync.WaitGroup
}

type kept struct {
	*worker
	stop context.CancelFunc
	done chan struct{}
}

// NewKeeper returns a Keeper that works until ctx ends.
func NewKeeper(ctx context.Context, c *cluster.Cluster, opts Options) *Keeper {
	opts.Continuous = true
	return &Keeper{engine: newEngine(ctx, c, opts), ctx: ctx, workers: map[string]kept{}}
}

// Enforce makes r the revision in force, and returns warnings about bundles that
// have left it. Those are let be, and never pruned.
func (k *Keeper) Enforce(r Revision) []string {
	rev := index(r)
	for name, w := range k.workers {
		if rev.byName[name] == nil {
			w.stop()
			<-w.done
			delete(k.workers, name)
		}
	}
	for _, b := range k.selected(rev) {
		if w, ok := k.workers[b.Spec.Name]; ok {
			w.next.Store(rev)
			w.wake()
		} else {
			k.start(k.newWorker(b.Spec.Name, rev))
		}
	}
	return k.markOrphans(k.ctx, rev)
}

func (k *Keeper) start(w *worker) {
	ctx, stop := context.WithCancel(k.ctx)
	done := make(chan struct{})
	k.workers[w.name] = kept{w, stop, done}
	k.running.Go(func() {
		defer close(done)
		defer w.finish(false)
		for r := w.step(ctx); ctx.Err() == nil && (r.Wrote || w.rest(ctx, r.Took)); {
			r = w.step(ctx)
		}
	})
}

// Verify starts a full pass, which takes nothing on trust and compares every object.
func (k *Keeper) Verify() {
	k.cluster.Rediscover()
	k.mu.Lock()
	for _, id := range k.caches {
		id.cache.Sweep()
	}
	k.mu.Unlock()
	for _, w := range k.workers {
		w.verify.Store(true)
		w.wake()
	}
}

// Wait returns once the context has ended and every Lease is released.
func (k *Keeper) Wait() {
	<-k.ctx.Done()
	k.running.Wait()
	k.end()
}
