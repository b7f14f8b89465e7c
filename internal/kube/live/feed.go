package live

import (
	"context"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// feedKey says what a feed lists. Empty fields select everything.
type feedKey struct {
	resource        cluster.Resource
	namespace, name string
	// ours narrows the feed to objects that carry the bundle label.
	ours bool
	// state narrows it to one sort of evenkeel's state, which is read with evenkeel's own rights.
	state string
	// fields is a field selector, for a feed that has no name.
	fields string
	depth  depth
}

// feed is one list and the watch that follows it.
type feed struct {
	feedKey
	cache *Cache
	// selector is the cache's, as it was when the feed was made.
	selector string
	// listing is held during a list, so that views that need it at once share one.
	listing sync.Mutex

	// The rest is guarded by cache.mu.

	// items is nil before the first list.
	items map[types.NamespacedName]*item
	// version is the resourceVersion up to which items is complete, or "" if that
	// is unknown. Single items may be newer: see put.
	version string
	// current is false before the first list, and when another is due.
	current bool
	// forbidden is the server's refusal to list. It stands until the feed is dropped.
	forbidden error
	// views are woken when the feed changes.
	views map[*View]bool
	// stop ends the watch. It is nil until that starts.
	stop context.CancelFunc

	// lapse is why the watch is not following, from when that is known until a round proves otherwise.
	lapse error
	// failingSince is when the rounds began to end in errors.
	failingSince time.Time
	// behind is set until a list has shown whether a watch that gave no proof missed anything.
	behind bool
}

func (f *feed) options() metav1.ListOptions {
	opts := metav1.ListOptions{FieldSelector: f.fields}
	if f.ours {
		opts.LabelSelector = f.selector
	}
	if f.state != "" {
		opts.LabelSelector = object.StateLabel + "=" + f.state
	}
	if f.name != "" {
		opts.FieldSelector = "metadata.name=" + f.name
	}
	return opts
}

// cluster returns the connection that the feed is read through.
func (f *feed) cluster() *cluster.Cluster {
	if f.state != "" {
		return f.cache.cluster.State
	}
	return f.cache.cluster
}

// load lists the feed, unless it is current or forbidden.
func (f *feed) load(ctx context.Context) error {
	f.listing.Lock()
	defer f.listing.Unlock()
	c := f.cache
	c.mu.Lock()
	current := f.current
	forbidden := f.forbidden
	c.mu.Unlock()
	if current || forbidden != nil {
		return forbidden
	}
	items := map[types.NamespacedName]*item{}
	version, err := list(ctx, f.cluster(), f.feedKey, f.options(), func(it *item) { items[it.key()] = it })

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case unlistable(err):
		f.forbidden = err
	case err == nil:
		f.replace(items, version)
		if c.watching {
			f.startWatch()
		}
	}
	return err
}

// replace takes in a list that was made at version. The caller holds cache.mu.
func (f *feed) replace(items map[types.NamespacedName]*item, version string) {
	f.current = true
	first := f.items == nil
	if !first && newer(f.version, version) {
		return // The watch is already past this list.
	}
	// Keep what we wrote while the list was under way. After a broken watch, though,
	// a higher resourceVersion proves nothing: etcd may have been restored.
	if f.version != "" {
		for key, old := range f.items {
			if newer(old.ResourceVersion, version) {
				items[key] = old
			}
		}
	}
	changed := len(items) != len(f.items)
	for key, it := range items {
		if old := f.items[key]; old != nil && old.ResourceVersion == it.ResourceVersion {
			continue
		}
		changed = true
		// A first list has nothing to compare with, so there only a young object is news.
		if !first || time.Since(it.CreationTimestamp.Time) < time.Minute {
			f.cache.noteRedefinition(f.resource, it.ObjectMeta)
		}
	}
	if first && f.followsDefinitions() {
		// Nobody has seen what became of them since discovery was read, which may be long ago.
		f.cache.discovered = time.Time{}
	}
	f.items = items
	f.version = version
	if changed && !first {
		f.wakeAll()
	}
	if f.behind && changed {
		f.setLapse(errBehind)
	}
	f.behind = false
}

// put takes in an object that a view read or wrote outside the watch. The caller
// holds cache.mu.
func (f *feed) put(it *item, by *View) {
	// An object that the watch has passed may have been deleted in between.
	if f.items == nil || newer(f.version, it.ResourceVersion) {
		return
	}
	old := f.items[it.key()]
	if old != nil && newer(old.ResourceVersion, it.ResourceVersion) {
		return
	}
	f.items[it.key()] = it
	// The watch's event for it will show no difference, so other views must be woken now.
	if f.depth.differs(old, it) {
		f.wakeConcerned(old, it, by)
	}
}

// handle takes in one event of the watch.
func (f *feed) handle(event watch.EventType, o runtime.Object) {
	it := f.itemOf(o)
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if it == nil || newer(f.version, it.ResourceVersion) {
		return // A later list has overtaken the watch.
	}
	f.version = it.ResourceVersion
	if event == watch.Bookmark {
		return
	}
	old := f.items[it.key()]
	if old != nil && newer(old.ResourceVersion, it.ResourceVersion) {
		return // We have since written the object ourselves.
	}
	c.noteRedefinition(f.resource, it.ObjectMeta)
	switch {
	case event != watch.Deleted:
		f.items[it.key()] = it
		if !f.depth.differs(old, it) {
			return
		}
	case f.depth == statusDepth && f.resource.GroupKind() == object.Job:
		// A Job can end and remove itself between two passes. How it ended still matters.
		it.gone = true
		f.items[it.key()] = it
	default:
		delete(f.items, it.key())
	}
	f.wakeConcerned(old, it, nil)
}

// drop takes the feed out of the cache, so that its next user starts afresh. The
// caller holds cache.mu.
func (f *feed) drop() {
	if f.stop != nil {
		f.stop()
	}
	if f.cache.feeds[f.feedKey] == f {
		delete(f.cache.feeds, f.feedKey)
	}
	f.wakeAll()
}

func (f *feed) wakeAll() {
	for v := range f.views {
		v.Wake()
	}
}

// wakeConcerned wakes the views that a change from old, which may be nil, to now
// concerns, other than the one that made it. A change to a bundle's object
// concerns only the bundles that had it or have it.
func (f *feed) wakeConcerned(old, now *item, by *View) {
	for v := range f.views {
		switch {
		case v == by || f.ours && !now.labelledFor(v.bundle) && !old.labelledFor(v.bundle):
		case f.ours && f.depth == metadataDepth && v.onEdit != nil:
			v.onEdit(object.NewID(f.resource.GroupKind(), now.Namespace, now.Name))
		default:
			v.Wake()
		}
	}
}

// newer reports whether resourceVersion a is known to come after b. An aggregated
// API server need not use numbers, and then neither is newer: the last word wins.
func newer(a, b string) bool {
	x, errA := strconv.ParseUint(a, 10, 64)
	y, errB := strconv.ParseUint(b, 10, 64)
	return errA == nil && errB == nil && x > y
}
