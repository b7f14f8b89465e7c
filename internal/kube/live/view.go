package live

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	// pollInterval is how often we look at what we have no right to watch.
	pollInterval = 2 * time.Second
	// discoveryLag is how long discovery may take to show a new definition.
	discoveryLag = 5 * time.Second
)

// View is one bundle's window on a Cache. Whatever a pass reads through it wakes
// the bundle when it changes. It is safe for concurrent use within a pass.
type View struct {
	cache  *Cache
	bundle string
	wake   func()

	mu sync.Mutex
	// used are the feeds of this pass, and before those of the last.
	used, before map[feedKey]*use
	due          time.Time
	sightings    map[object.ID]sighting
}

// use loads a feed at most once a pass, so that a list that fails does so once.
type use struct {
	feed *feed
	once sync.Once
	err  error
}

// View returns a view that calls wake, which must not block, after a change.
func (c *Cache) View(bundle string, wake func()) *View {
	return &View{cache: c, bundle: bundle, wake: wake, used: map[feedKey]*use{}, sightings: map[object.ID]sighting{}}
}

// Cache returns the cache behind the view.
func (v *View) Cache() *Cache { return v.cache }

// Wake asks for another pass.
func (v *View) Wake() { v.wake() }

// WakeAt asks for another pass at t, unless t is zero.
func (v *View) WakeAt(t time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !t.IsZero() && (v.due.IsZero() || t.Before(v.due)) {
		v.due = t
	}
}

// Begin starts a pass.
func (v *View) Begin() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.before, v.used, v.due = v.used, map[feedKey]*use{}, time.Time{}
	for id, s := range v.sightings {
		if time.Now().After(s.until) {
			delete(v.sightings, id)
		}
	}
}

// End finishes a pass: the view stops following what the pass did not read.
// It returns the earliest time given to WakeAt, or zero.
func (v *View) End() time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	for key, u := range v.before {
		if v.used[key] == nil {
			delete(u.feed.views, v)
		}
	}
	v.before = nil
	return v.due
}

// Close stops following everything.
func (v *View) Close() {
	v.Begin()
	v.End()
}

// Refresh has what this pass read whole be read again, after a task has written to it.
func (v *View) Refresh() {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.sightings)
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	for key, u := range v.used {
		if key.depth == wholeDepth || key.resource.GroupKind() == object.CRD {
			u.feed.current = false
		}
	}
}

func (v *View) open(ctx context.Context, key feedKey) (*feed, error) {
	if !key.resource.Namespaced {
		key.namespace = ""
	}
	v.mu.Lock()
	u := v.used[key]
	if u == nil {
		u = &use{feed: v.cache.feed(key, v)}
		v.used[key] = u
	}
	v.mu.Unlock()
	u.once.Do(func() {
		if u.err = u.feed.load(ctx); apierrors.IsNotFound(u.err) {
			v.cache.cluster.Rediscover()
		}
	})
	return u.feed, u.err
}

// openWide prefers one feed for all namespaces to one for each, if it may.
func (v *View) openWide(ctx context.Context, key feedKey) (*feed, error) {
	wide := key
	wide.namespace = ""
	f, err := v.open(ctx, wide)
	if unlistable(err) && key.namespace != "" {
		return v.open(ctx, key)
	}
	return f, err
}

func unlistable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

func (v *View) poll() { v.WakeAt(time.Now().Add(pollInterval)) }

// Resource finds a kind as cluster.Resource does. If it is not served, the
// bundle is woken once it may be.
func (v *View) Resource(ctx context.Context, kind schema.GroupKind, version string) (cluster.Resource, error) {
	c := v.cache
	r, err := c.cluster.Resource(ctx, kind, version)
	if object.Builtin(kind.Group) || !errors.Is(err, cluster.ErrNotServed) && !errors.Is(err, cluster.ErrUnreadable) {
		return r, err
	}
	blind := false
	for _, definition := range []schema.GroupKind{object.CRD, object.APIService} {
		d, err := c.cluster.Resource(ctx, definition, "")
		if err == nil {
			_, err = v.open(ctx, feedKey{resource: d})
		}
		blind = blind || err != nil
	}

	c.mu.Lock()
	stirred := c.stirred[kind.Group]
	pause := min(max(time.Since(stirred)/4, 50*time.Millisecond), pollInterval)
	unsettled := blind || c.discovered.Before(stirred.Add(discoveryLag))
	again := unsettled && time.Since(c.discovered) >= pause
	if again {
		c.discovered = time.Now()
	}
	c.mu.Unlock()
	if again {
		c.cluster.Rediscover()
		r, err = c.cluster.Resource(ctx, kind, version)
	}
	if err != nil && unsettled {
		v.WakeAt(time.Now().Add(pause))
	}
	return r, err
}

// RecentlyRedefined reports whether a group's CRDs changed so recently that an API server
// may still judge its objects by the old ones.
func (v *View) RecentlyRedefined(group string) bool {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	return time.Since(v.cache.stirred[group]) < discoveryLag/2
}
