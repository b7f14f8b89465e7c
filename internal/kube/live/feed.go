package live

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// feedKey says what a feed lists. Empty fields select everything.
type feedKey struct {
	resource        cluster.Resource
	namespace, name string
	// ours narrows the feed to objects that carry the bundle label.
	ours  bool
	depth depth
}

// feed is one list and the watch that follows it. Its state is guarded by cache.mu.
type feed struct {
	feedKey
	cache   *Cache
	listing sync.Mutex

	items     map[types.NamespacedName]*item
	version   string // the resourceVersion that items is complete up to
	current   bool   // false before the first list, and when another is due
	forbidden error
	views     map[*View]bool
	stop      context.CancelFunc
}

func (f *feed) options() metav1.ListOptions {
	var opts metav1.ListOptions
	if f.ours {
		opts.LabelSelector = f.cache.selector
	}
	if f.name != "" {
		opts.FieldSelector = "metadata.name=" + f.name
	}
	return opts
}

// load lists the feed, unless that has been done.
func (f *feed) load(ctx context.Context) error {
	f.listing.Lock()
	defer f.listing.Unlock()
	c := f.cache
	c.mu.Lock()
	current, forbidden := f.current, f.forbidden
	c.mu.Unlock()
	if current || forbidden != nil {
		return forbidden
	}
	items := map[types.NamespacedName]*item{}
	version, err := list(ctx, c.cluster, f.feedKey, f.options(), func(it *item) { items[it.key()] = it })

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		f.forbidden = err
	case err == nil:
		f.replace(items, version)
		if c.watching {
			f.start()
		}
	}
	return err
}

func (f *feed) replace(items map[types.NamespacedName]*item, version string) {
	f.current = true
	if f.items != nil && newer(f.version, version) {
		return // The watch is already past this list.
	}
	for key, old := range f.items {
		// After a broken watch nothing is taken on trust: etcd may have been restored.
		if f.version != "" && newer(old.ResourceVersion, version) {
			items[key] = old
		}
	}
	changed := len(items) != len(f.items)
	for key, it := range items {
		old := f.items[key]
		if old != nil && old.ResourceVersion == it.ResourceVersion {
			continue
		}
		if changed = true; f.items != nil || time.Since(it.CreationTimestamp.Time) < time.Minute {
			f.cache.stir(f.resource, it.ObjectMeta)
		}
	}
	if changed && f.items != nil {
		for v := range f.views {
			v.Wake()
		}
	}
	f.items, f.version = items, version
}

// list pages through a list, and returns its resourceVersion.
func list(ctx context.Context, c *cluster.Cluster, key feedKey, opts metav1.ListOptions, each func(*item)) (string, error) {
	for opts.Limit = 5000; ; {
		var page metav1.ListInterface
		var err error
		if key.depth.metadataOnly() {
			var l *metav1.PartialObjectMetadataList
			if l, err = c.Metadata.Resource(key.resource.GroupVersionResource).Namespace(key.namespace).List(ctx, opts); err == nil {
				for i := range l.Items {
					each(key.itemOf(&l.Items[i]))
				}
				page = l
			}
		} else {
			opts.Limit = 500
			l, listErr := c.Client(key.resource, key.namespace).List(ctx, opts)
			if err = listErr; err == nil {
				for i := range l.Items {
					each(key.itemOf(&l.Items[i]))
				}
				page = l
			}
		}
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", key.resource.GroupResource(), err)
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

// newer reports whether resourceVersion a is known to come after b.
func newer(a, b string) bool {
	x, errA := strconv.ParseUint(a, 10, 64)
	y, errB := strconv.ParseUint(b, 10, 64)
	return errA == nil && errB == nil && x > y
}

// put records an object that was read or written outside the watch. One that the
// watch has passed is left out, since it may have been deleted in between.
func (f *feed) put(it *item, by *View) {
	old := f.items[it.key()]
	if f.items != nil && !newer(f.version, it.ResourceVersion) && (old == nil || !newer(old.ResourceVersion, it.ResourceVersion)) {
		// Its event will be no news, so others hear of it now.
		if f.items[it.key()] = it; old == nil || f.depth.differs(old, it) {
			f.announce(old, it, by)
		}
	}
}

func (f *feed) start() {
	if f.stop == nil && f.items != nil {
		var ctx context.Context
		ctx, f.stop = context.WithCancel(f.cache.life)
		go f.follow(ctx)
	}
}

// drop takes the feed out of the cache, so that its next user starts afresh.
func (f *feed) drop() {
	if f.stop != nil {
		f.stop()
	}
	if f.cache.feeds[f.feedKey] == f {
		delete(f.cache.feeds, f.feedKey)
	}
	for v := range f.views {
		v.Wake()
	}
}

// follow keeps the feed fresh. Where it may not watch, that means listing again and again.
func (f *feed) follow(ctx context.Context) {
	c := f.cache
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, 0.2)):
		}
		start := time.Now()
		err := f.load(ctx)
		if err == nil {
			err = f.watch(ctx)
		}
		if pause = min(2*pause+50*time.Millisecond, 5*time.Second); time.Since(start) > 5*time.Second {
			pause = 0
		}
		if cluster.Unreachable(err) {
			pause = min(pause, time.Second) // Trying costs a server that is down nothing.
		}
		if apierrors.IsNotFound(err) {
			c.cluster.Rediscover()
		}
		c.mu.Lock()
		switch {
		case apierrors.IsNotFound(err) || f.forbidden != nil:
			f.drop()
		case err != nil && !cluster.Unreachable(err) && !apierrors.IsTooManyRequests(err):
			f.current, f.version = false, ""
		}
		c.mu.Unlock()
	}
}

func (f *feed) watch(ctx context.Context) error {
	c := f.cache
	opts := f.options()
	c.mu.Lock()
	opts.ResourceVersion, opts.AllowWatchBookmarks = f.version, true
	c.mu.Unlock()
	open := c.cluster.Client(f.resource, f.namespace).Watch
	if f.depth.metadataOnly() {
		open = c.cluster.Metadata.Resource(f.resource.GroupVersionResource).Namespace(f.namespace).Watch
	}
	w, err := open(ctx, opts)
	if err != nil {
		return err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		f.handle(event.Type, event.Object)
	}
	return nil
}

func (f *feed) handle(what watch.EventType, o runtime.Object) {
	it := f.itemOf(o)
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if it == nil || newer(f.version, it.ResourceVersion) {
		return
	}
	f.version = it.ResourceVersion
	old := f.items[it.key()]
	if what == watch.Bookmark || old != nil && newer(old.ResourceVersion, it.ResourceVersion) {
		return
	}
	c.stir(f.resource, it.ObjectMeta)
	switch {
	case what != watch.Deleted:
		if f.items[it.key()] = it; old != nil && !f.depth.differs(old, it) {
			return
		}
	case f.depth == statusDepth && f.resource.GroupKind() == object.Job:
		// A Job can end and remove itself between two passes. How it ended still matters.
		it.gone = true
		f.items[it.key()] = it
	default:
		delete(f.items, it.key())
	}
	f.announce(old, it, nil)
}

// announce wakes the views that a change concerns, other than the one that made it.
func (f *feed) announce(old, it *item, by *View) {
	for v := range f.views {
		if v != by && (!f.ours || v.bundle == it.Labels[object.BundleLabel] || old != nil && v.bundle == old.Labels[object.BundleLabel]) {
			v.Wake()
		}
	}
}
