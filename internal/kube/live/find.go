package live

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	// Up to this many objects are read one by one, and up to this many namespaces
	// listed one by one, before a wider list is the cheaper way to find them.
	fewObjects    = 10
	fewNamespaces = 20
	// sightingLife is how long we trust what we saw of an object outside any feed.
	sightingLife = 10 * time.Second
)

// Ref is an object, and the resource through which to reach it.
type Ref struct {
	ID       object.ID
	Resource cluster.Resource
	// OnlyOurs asks not to look for the object if it lacks the bundle label.
	OnlyOurs bool
}

// Found is the metadata of an object, which is nil if it does not exist.
type Found struct {
	Meta *metav1.ObjectMeta
	Err  error
}

type sighting struct {
	meta  *metav1.ObjectMeta
	until time.Time
}

// Find reads the metadata of a bundle's objects. Those that carry the bundle
// label cost one list a kind. The rest may belong to anyone or not exist, and
// are looked for with as few further requests as will do.
func (v *View) Find(ctx context.Context, refs []Ref) []Found {
	found := make([]Found, len(refs))
	byResource := map[cluster.Resource][]int{}
	for i, ref := range refs {
		byResource[ref.Resource] = append(byResource[ref.Resource], i)
	}
	var g errgroup.Group
	g.SetLimit(8)
	for _, indexes := range byResource {
		g.Go(func() error {
			s := search{v, refs, found}
			s.look(ctx, s.inFeeds(ctx, indexes))
			return nil
		})
	}
	_ = g.Wait() // Errors are in found.
	return found
}

// search finds objects of one resource.
type search struct {
	*View
	refs  []Ref
	found []Found
}

// inFeeds settles what it can without a request of its own, and returns the rest.
func (s search) inFeeds(ctx context.Context, indexes []int) (unknown []int) {
	for _, i := range indexes {
		ref := s.refs[i]
		f, err := s.openWide(ctx, feedKey{resource: ref.Resource, namespace: ref.ID.Namespace, ours: true})
		if unlistable(err) {
			unknown = append(unknown, i)
			continue
		}
		if it := f.get(ref.ID); err == nil && it != nil {
			s.found[i].Meta = it.ObjectMeta
			continue
		}
		if err != nil || ref.OnlyOurs {
			s.found[i].Err = err
			continue
		}
		s.mu.Lock()
		seen, ok := s.sightings[ref.ID]
		s.mu.Unlock()
		if s.found[i].Meta = seen.meta; !ok && !s.namespaceMissing(ctx, ref.ID.Namespace) {
			unknown = append(unknown, i)
		}
	}
	return unknown
}

func (s search) namespaceMissing(ctx context.Context, namespace string) bool {
	if namespace == "" {
		return false
	}
	missing, err := s.Missing(ctx, object.NewID(object.Namespace, "", namespace))
	return missing && err == nil
}

func (s search) look(ctx context.Context, indexes []int) {
	byNamespace := map[string][]int{}
	for _, i := range indexes {
		namespace := s.refs[i].ID.Namespace
		byNamespace[namespace] = append(byNamespace[namespace], i)
	}
	if len(byNamespace) > fewNamespaces && s.byList(ctx, "", indexes) {
		return
	}
	var g errgroup.Group
	g.SetLimit(4)
	for namespace, group := range byNamespace {
		if len(indexes) > fewObjects && len(group) > 1 && s.byList(ctx, namespace, group) {
			continue
		}
		for _, i := range group {
			g.Go(func() error { s.byName(ctx, i); return nil })
		}
	}
	_ = g.Wait() // Errors are in found.
}

// byList reports false if it may not list.
func (s search) byList(ctx context.Context, namespace string, indexes []int) bool {
	resource := s.refs[indexes[0]].Resource
	metas := make(map[object.ID]*metav1.ObjectMeta, len(indexes))
	for _, i := range indexes {
		metas[s.refs[i].ID] = nil
	}
	_, err := list(ctx, s.cache.cluster, feedKey{resource: resource, namespace: namespace}, metav1.ListOptions{}, func(it *item) {
		id := object.NewID(resource.GroupKind(), it.Namespace, it.Name)
		if _, wanted := metas[id]; wanted {
			metas[id] = it.ObjectMeta
		}
	})
	if unlistable(err) {
		return false
	}
	for _, i := range indexes {
		s.settle(i, metas[s.refs[i].ID], err)
	}
	return true
}

func (s search) byName(ctx context.Context, i int) {
	ref := s.refs[i]
	got, err := s.cache.cluster.Metadata.Resource(ref.Resource.GroupVersionResource).Namespace(ref.ID.Namespace).
		Get(ctx, ref.ID.Name, metav1.GetOptions{})
	if err != nil {
		s.settle(i, nil, cluster.IgnoreAbsent(err))
		return
	}
	s.settle(i, slim(got.ObjectMeta), nil)
}

func (s search) settle(i int, meta *metav1.ObjectMeta, err error) {
	if s.found[i] = (Found{meta, err}); err != nil {
		return
	}
	if meta != nil && meta.Labels[object.BundleLabel] == s.bundle {
		s.Observe(s.refs[i], meta)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sightings[s.refs[i].ID] = sighting{meta, time.Now().Add(sightingLife)}
}

// Observe tells the cache of an object that was just read or written, so that
// the next pass does not depend on how fast the watch is. With nil metadata it
// has the object looked for afresh.
func (v *View) Observe(ref Ref, meta *metav1.ObjectMeta) {
	if meta != nil {
		meta = slim(*meta)
	}
	v.mu.Lock()
	delete(v.sightings, ref.ID)
	v.mu.Unlock()
	c := v.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, namespace := range []string{"", ref.ID.Namespace} {
		if f := c.feeds[feedKey{resource: ref.Resource, namespace: namespace, ours: true}]; f != nil {
			if meta == nil {
				delete(f.items, keyOf(ref.ID))
			} else if meta.Labels[object.BundleLabel] != "" {
				f.put(&item{ObjectMeta: meta}, v)
			}
		}
		if f := c.feeds[feedKey{resource: ref.Resource, namespace: namespace, depth: presenceDepth}]; f != nil && meta != nil {
			f.put(&item{ObjectMeta: meta}, v)
		}
	}
	if meta == nil {
		return
	}
	c.stir(ref.Resource, meta)
	if f := c.feeds[feedKey{resource: ref.Resource, namespace: ref.ID.Namespace, name: ref.ID.Name, depth: wholeDepth}]; f != nil {
		f.current = f.current && !newer(meta.ResourceVersion, f.version)
	}
}
