// Package reconcile drives passes over a config's bundles: until they have
// converged for a sync, and for ever for a loop.
//
// A pass never waits. It does what can be done now, and says what the rest is
// waiting for; a watch, a timer or a new revision then starts another. So a wait
// never delays a repair, and a new commit has nothing to cancel.
package reconcile

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// Options are the user's choices, and the ears of whoever reports to the user.
type Options struct {
	plan.Options
	// Only names the one bundle to work on; empty means all.
	Only string
	// Verify compares every object with a dry run.
	Verify bool
	// Settle is how long a bundle must stay healthy to count as healthy.
	Settle time.Duration
	// Timeout bounds the waits of Sync and Delete. Work that advances is not cut short.
	Timeout       time.Duration
	LeaseDuration time.Duration
	Access        Access
	// Vet, if set, may refuse a bundle's first plan before any of it is carried out.
	Vet func(*plan.Plan) error

	// OnEvent and OnReport, if set, are called from several goroutines.
	OnEvent  func(Event)
	OnReport func(*Report)
}

// Revision is one version of a config's bundles.
type Revision struct {
	// Bundles come each after those it depends on.
	Bundles []*bundle.Bundle
	// Config is the directory of the evenkeel.yaml that lists them, or "" if none does.
	Config string
	// Render, if set, renders a bundle again from the same files.
	Render func(context.Context, *bundle.Bundle) *bundle.Bundle
	// Fetched is when the files were read, and Superseded, if set, asks the source
	// whether it has moved on since.
	Fetched    time.Time
	Superseded func(context.Context) (bool, error)
}

// revision is a Revision, indexed.
type revision struct {
	Revision
	byName   map[string]*bundle.Bundle
	siblings *plan.Siblings
	configID string
}

func index(r Revision) *revision {
	rev := &revision{Revision: r, byName: map[string]*bundle.Bundle{}, siblings: plan.NewSiblings(r.Bundles)}
	for _, b := range r.Bundles {
		if rev.byName[b.Spec.Name] = b; r.Config != "" {
			rev.configID = inventory.ConfigID(b.Repository, r.Config)
		}
	}
	return rev
}

// parallelPasses is how many bundles are worked on at once.
const parallelPasses = 8

// engine is what the bundles of one config share.
type engine struct {
	cluster *cluster.Cluster
	opts    Options
	// life outlasts a cancelled run, so that state is saved and Leases are released.
	life  context.Context
	end   context.CancelFunc
	slots chan struct{}
	board board
	// local is shared by a preview's bundles, which all see one cluster at one moment.
	local *predict.Local

	mu     sync.Mutex
	caches map[string]identity

	keyMu sync.Mutex
	key   inventory.Key
}

// identity is a connection and what has been read through it.
type identity struct {
	cluster *cluster.Cluster
	cache   *live.Cache
}

func newEngine(ctx context.Context, c *cluster.Cluster, opts Options) *engine {
	opts.LeaseDuration = cmp.Or(opts.LeaseDuration, lease.DefaultDuration)
	if opts.OnEvent == nil {
		opts.OnEvent = func(Event) {}
	}
	if opts.OnReport == nil {
		opts.OnReport = func(*Report) {}
	}
	e := &engine{cluster: c, opts: opts, slots: make(chan struct{}, parallelPasses), caches: map[string]identity{}, local: predict.NewLocal(c)}
	e.life, e.end = context.WithCancel(context.WithoutCancel(ctx))
	return e
}

func (e *engine) selected(rev *revision) []*bundle.Bundle {
	if b := rev.byName[e.opts.Only]; b != nil {
		return []*bundle.Bundle{b}
	}
	if e.opts.Only != "" {
		return nil
	}
	return rev.Bundles
}

// identity returns the connection that a bundle acts through.
func (e *engine) identity(rev *revision, b *bundle.Bundle) (identity, error) {
	user, err := e.opts.Access.user(b.Spec)
	if err != nil {
		return identity{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	id, ok := e.caches[user]
	if !ok {
		if id.cluster, err = as(e.cluster, user); err != nil {
			return identity{}, err
		}
		only := e.opts.Only
		if rev.Config == "" && len(rev.Bundles) == 1 && only == "" && !e.opts.Continuous {
			only = b.Spec.Name
		}
		id.cache = live.NewCache(e.life, id.cluster, only)
		e.caches[user] = id
	}
	return id, nil
}

func (e *engine) digestKey(ctx context.Context) (inventory.Key, error) {
	e.keyMu.Lock()
	defer e.keyMu.Unlock()
	var err error
	if e.key == nil {
		e.key, err = inventory.LoadKey(ctx, e.cluster, e.opts.Preview)
	}
	return e.key, err
}

func (e *engine) newPlanner(id identity, name string, wake func()) *plan.Planner {
	return &plan.Planner{Cluster: id.cluster, View: id.cache.View(name, wake), Options: e.opts.Options, Local: e.local, Key: e.digestKey}
}
