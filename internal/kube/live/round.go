package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// A watch that says nothing looks the same whether nothing happens or it has stopped
// following. So each lasts one short round, which must end in proof: the watch has
// moved on, by an event or by the bookmark that precedes its end, or the store has not.
const (
	roundTime = 10 * time.Second
	// catchUpTime leaves room for the last bookmark, which comes 2 s before the end.
	catchUpTime = 4 * time.Second
	// lateEnd is how long past its time a watch may stay open.
	lateEnd = 8 * time.Second
	// failingTime is how long watches may fail, as in a restart, before that is a lapse.
	failingTime = 5 * time.Second
)

var (
	errStalled = errors.New("it has stalled")
	errRewound = errors.New("the cluster has gone back to an earlier state, as after a restore of etcd")
	errBehind  = errors.New("it has missed changes")
)

// round watches for a while, and returns nil if the feed is then known to be following.
func (f *feed) round(ctx context.Context) error {
	from := f.position()
	if err := f.watch(ctx, roundTime); err != nil || f.position() != from {
		return err
	}
	latest, err := f.storePosition(ctx)
	switch {
	case err != nil:
		return err
	case latest == from:
		return nil
	case newer(from, latest):
		return errRewound
	}
	if err := f.watch(ctx, catchUpTime); err != nil {
		return err
	}
	if now := f.position(); now != latest && !newer(now, latest) {
		return errBehind
	}
	return nil
}

func (f *feed) position() string {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	return f.version
}

// storePosition asks how far the store has come. That also brings the server's watch
// cache up to date, so that it has a bookmark to send.
//
// A streamed list of nothing is the cheapest way to ask. Before Kubernetes 1.34, and
// in an aggregated API, there may be none, and then it takes a list of one object.
func (f *feed) storePosition(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime+lateEnd)
	defer cancel()
	client := f.cluster().Metadata.Resource(f.resource.GroupVersionResource).Namespace(f.namespace)
	w, err := client.Watch(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + cmp.Or(f.name, "evenkeel-none"), TimeoutSeconds: new(int64(catchUpTime / time.Second)),
		SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
	})
	if err == nil {
		defer w.Stop()
		for event := range w.ResultChan() {
			if event.Type == watch.Error {
				// Its etcd reports no progress, so it has no bookmarks either. That this
				// answer has come down a watch is all the proof there is.
				return f.position(), nil
			}
			if o, ok := event.Object.(metav1.Object); ok && o.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
				return o.GetResourceVersion(), nil
			}
		}
	}
	page, err := client.List(ctx, metav1.ListOptions{Limit: 1, FieldSelector: f.options().FieldSelector})
	if err != nil {
		return "", err
	}
	return page.ResourceVersion, nil
}

// watch passes events to handle for the given time.
func (f *feed) watch(ctx context.Context, d time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, d+lateEnd, errStalled)
	defer cancel()
	opts := f.options()
	opts.AllowWatchBookmarks = true
	opts.ResourceVersion = f.position()
	opts.TimeoutSeconds = new(int64(d / time.Second))
	open := f.cluster().Client(f.resource, f.namespace).Watch
	if f.depth.metadataOnly() {
		open = f.cluster().Metadata.Resource(f.resource.GroupVersionResource).Namespace(f.namespace).Watch
	}
	w, err := open(ctx, opts)
	if err == nil {
		err = f.drain(w)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (f *feed) drain(w watch.Interface) error {
	defer w.Stop()
	for event := range w.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		f.handle(event.Type, event.Object)
	}
	return nil
}

// judgeRound notes whether the feed is following, and returns how the round is to
// count. The caller holds cache.mu.
func (f *feed) judgeRound(err error) error {
	switch {
	case err == nil || unlistable(err):
		// Where we may not watch, listing again and again is what the user has chosen.
		f.failingSince = time.Time{}
		f.setLapse(nil)
	case errors.Is(err, errBehind):
		// Some servers send no bookmarks, so the next list decides.
	case errors.Is(err, errStalled) || errors.Is(err, errRewound):
		f.setLapse(err)
	case f.failingSince.IsZero():
		f.failingSince = time.Now()
	case time.Since(f.failingSince) > failingTime:
		f.setLapse(err)
		return errBehind // Whatever fails for a watch may work for a list.
	}
	return err
}

// setLapse keeps the first cause for as long as a lapse lasts.
func (f *feed) setLapse(err error) {
	if (err == nil) != (f.lapse == nil) {
		f.lapse = err
		f.wakeAll()
	}
}

// Lapse returns why something that the view reads is not being followed by a watch,
// or nil. Such a feed is listed at each round instead.
func (v *View) Lapse() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	var first *feed
	for _, s := range v.thisPass {
		if s.feed.lapse != nil && (first == nil || s.feed.resource.Resource < first.resource.Resource) {
			first = s.feed
		}
	}
	if first == nil {
		return nil
	}
	return fmt.Errorf("the watch on %s is not following the cluster, so changes are seen late: %w", first.resource.GroupResource(), first.lapse)
}
