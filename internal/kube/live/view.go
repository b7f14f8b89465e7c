package live

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// pollInterval is how often we look at what we have no right to watch.
const pollInterval = 2 * time.Second

// View is how one bundle reads a Cache. Whatever a pass reads through it wakes
// the bundle when it changes. It is safe for concurrent use within a pass.
type View struct {
	cache  *Cache
	bundle string
	wake   func()
	onEdit func(object.ID)

	mu sync.Mutex
	// thisPass has the feeds that the pass under way has read. lastPass has those of
	// the pass before, until End.
	thisPass, lastPass map[feedKey]*subscription
	// due is the earliest time that this pass has given to WakeAt.
	due time.Time
	// lookups has what Find learnt of objects that are in no feed.
	lookups map[object.ID]lookup
}

// subscription is a pass's use of a feed. It loads the feed at most once, so that
// a list that fails is not repeated for each object.
type subscription struct {
	feed *feed
	once sync.Once
	err  error
}

// View returns a view that calls wake, which must not block, after a change.
func (c *Cache) View(bundle string, wake func()) *View {
	return &View{cache: c, bundle: bundle, wake: wake, thisPass: map[feedKey]*subscription{}, lookups: map[object.ID]lookup{}}
}

// OnEdit has a change to one of the bundle's own objects call edited, which must not
// block, in place of waking the bundle. Call it before the view is used.
func (v *View) OnEdit(edited func(object.ID)) { v.onEdit = edited }

// Cache returns the cache behind the view.
func (v *View) Cache() *Cache { return v.cache }

// Wake asks for another pass.
func (v *View) Wake() { v.wake() }

// WakeAt asks for another pass at t, unless t is zero.
func (v *View) WakeAt(t time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.due = parallel.Earliest(v.due, t)
}

// Begin starts a pass. Lookups expire only here, so that a pass sees each object one way.
func (v *View) Begin() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastPass = v.thisPass
	v.thisPass = map[feedKey]*subscription{}
	v.due = time.Time{}
	now := time.Now()
	maps.DeleteFunc(v.lookups, func(_ object.ID, l lookup) bool { return now.After(l.expires) })
}

// End finishes a pass: the view stops following what the pass did not read.
// It returns the earliest time given to WakeAt, or zero.
func (v *View) End() time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	for key, s := range v.lastPass {
		if v.thisPass[key] == nil {
			delete(s.feed.views, v)
		}
	}
	v.lastPass = nil
	return v.due
}

// Close stops following everything.
func (v *View) Close() {
	v.Begin()
	v.End()
}

// Refresh invalidates the CRDs, the state, the whole objects and the lookups that this
// pass has read, so that the next pass reads them again. Call it after a write that
// Observe was not told of, such as a task's.
func (v *View) Refresh() {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.lookups)
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	clear(v.cache.censuses)
	for key, s := range v.thisPass {
		if key.depth == wholeDepth || key.state != "" || key.resource.GroupKind() == object.CRD && key.depth != outlineDepth {
			s.feed.current = false
		}
	}
}

// subscribe has changes to a feed wake the view, until a pass ends without using it.
func (v *View) subscribe(key feedKey) *subscription {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.thisPass[key]
	if s == nil {
		s = &subscription{feed: v.cache.feed(key, v)}
		v.thisPass[key] = s
	}
	return s
}

// open subscribes to a feed and loads it. The feed is never nil, even with an error.
func (v *View) open(ctx context.Context, key feedKey) (*feed, error) {
	if !key.resource.Namespaced {
		key.namespace = ""
	}
	s := v.subscribe(key)
	s.once.Do(func() {
		s.err = s.feed.load(ctx)
		if apierrors.IsNotFound(s.err) {
			v.cache.cluster.Rediscover()
		}
	})
	return s.feed, s.err
}

// openWide opens one feed for all namespaces if we may list them, and otherwise
// the one for key's namespace.
func (v *View) openWide(ctx context.Context, key feedKey) (*feed, error) {
	wide := key
	wide.namespace = ""
	f, err := v.open(ctx, wide)
	if unlistable(err) && key.namespace != "" {
		return v.open(ctx, key)
	}
	return f, err
}

// unlistable reports whether err says that a list will never work, though a get may.
func unlistable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

// poll asks for another pass soon, after a read that no watch follows.
func (v *View) poll() { v.WakeAt(time.Now().Add(pollInterval)) }
