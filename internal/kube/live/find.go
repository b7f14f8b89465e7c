package live

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	// Up to this many objects are read one by one, and up to this many namespaces
	// listed one by one, before a wider list is the cheaper way to find them.
	fewObjects    = 10
	fewNamespaces = 20
	// lookupTTL is how long a lookup is reused. No watch says when it is out of date.
	lookupTTL = 10 * time.Second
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

// lookup is the cached result of reading an object that is in no feed, because it
// lacks the bundle's label or, with nil meta, does not exist.
type lookup struct {
	meta    *metav1.ObjectMeta
	expires time.Time
}

// Find reads the metadata of a bundle's objects. Those that carry the bundle
// label cost one list a kind. The rest may belong to anyone or not exist, and
// are looked for with as few further requests as will do.
func (v *View) Find(ctx context.Context, refs []*Ref) []Found {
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
			unknown := s.fromCache(ctx, indexes)
			s.fromServer(ctx, unknown)
			return nil
		})
	}
	_ = g.Wait() // Errors are in found.
	return found
}

// search finds objects of one resource. Its methods take indexes into refs, and
// put each answer at the same index of found.
type search struct {
	*View
	refs  []*Ref
	found []Found
}

// fromCache answers what feeds and earlier lookups can, and returns the rest.
func (s search) fromCache(ctx context.Context, indexes []int) (unknown []int) {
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
		earlier, ok := s.lookups[ref.ID]
		s.mu.Unlock()
		if ok {
			s.found[i].Meta = earlier.meta
		} else if !s.namespaceMissing(ctx, ref.ID.Namespace) {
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

// fromServer reads objects by the cheapest requests that we may make: one list of
// all namespaces, a list of each, or a get of each object.
func (s search) fromServer(ctx context.Context, indexes []int) {
	if len(indexes) == 0 {
		return
	}
	var g errgroup.Group
	g.SetLimit(4)
	for _, i := range s.fromLists(ctx, indexes) {
		g.Go(func() error {
			s.byName(ctx, i)
			return nil
		})
	}
	_ = g.Wait() // Errors are in found.
}

// fromLists finds the objects that are worth a list, and returns the rest.
func (s search) fromLists(ctx context.Context, indexes []int) (rest []int) {
	n := s.cache.censusOf(s.refs[indexes[0]].Resource)
	n.listing.Lock()
	defer n.listing.Unlock()
	indexes, manyObjects, manyNamespaces := s.fromCensus(n, indexes)
	byNamespace := map[string][]int{}
	for _, i := range indexes {
		namespace := s.refs[i].ID.Namespace
		byNamespace[namespace] = append(byNamespace[namespace], i)
	}
	if (manyNamespaces || len(byNamespace) > fewNamespaces) && s.byList(ctx, n, "", indexes) {
		return nil
	}
	worthList := manyObjects || len(indexes) > fewObjects
	for namespace, group := range byNamespace {
		if !worthList || len(group) == 1 || !s.byList(ctx, n, namespace, group) {
			rest = append(rest, group...)
		}
	}
	return rest
}

// byList finds objects by listing a namespace, or all for "". It reports false if
// we may not list there.
func (s search) byList(ctx context.Context, n *census, namespace string, indexes []int) bool {
	resource := s.refs[indexes[0]].Resource
	metas := make(map[object.ID]*metav1.ObjectMeta, len(indexes))
	for _, i := range indexes {
		metas[s.refs[i].ID] = nil
	}
	var names []types.NamespacedName
	sent := time.Now()
	_, err := list(ctx, s.cache.cluster, feedKey{resource: resource, namespace: namespace}, metav1.ListOptions{}, func(it *item) {
		names = append(names, it.key())
		id := object.NewID(resource.GroupKind(), it.Namespace, it.Name)
		if _, wanted := metas[id]; wanted {
			metas[id] = it.ObjectMeta
		}
	})
	if unlistable(err) {
		return false
	}
	if err == nil {
		s.cache.recordList(n, namespace, sent, names)
	}
	for _, i := range indexes {
		s.record(i, metas[s.refs[i].ID], err)
	}
	return true
}

func (s search) byName(ctx context.Context, i int) {
	ref := s.refs[i]
	got, err := s.cache.cluster.Metadata.Resource(ref.Resource.GroupVersionResource).Namespace(ref.ID.Namespace).
		Get(ctx, ref.ID.Name, metav1.GetOptions{})
	if err != nil {
		s.record(i, nil, cluster.IgnoreAbsent(err))
		return
	}
	s.record(i, slim(got.ObjectMeta), nil)
}

// record stores the server's answer about one object, for this search and for the next.
func (s search) record(i int, meta *metav1.ObjectMeta, err error) {
	s.found[i] = Found{meta, err}
	if err != nil {
		return
	}
	if meta != nil && meta.Labels[object.BundleLabel] == s.bundle {
		s.Observe(*s.refs[i], meta)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookups[s.refs[i].ID] = lookup{meta, time.Now().Add(lookupTTL)}
}

// Observe tells the cache of an object that was just read or written, so that
// the next pass does not depend on how fast the watch is. With nil metadata it
// has the object looked for afresh.
func (v *View) Observe(ref Ref, meta *metav1.ObjectMeta) {
	if meta != nil {
		meta = slim(*meta)
	}
	v.mu.Lock()
	delete(v.lookups, ref.ID)
	v.mu.Unlock()
	c := v.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.censuses[ref.Resource]; n != nil {
		n.present[keyOf(ref.ID)] = true
	}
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
	c.noteRedefinition(ref.Resource, meta)
	if f := c.feeds[feedKey{resource: ref.Resource, namespace: ref.ID.Namespace, name: ref.ID.Name, depth: wholeDepth}]; f != nil {
		// Metadata cannot update a whole object, so that is read again unless the watch has it.
		if newer(meta.ResourceVersion, f.version) {
			f.current = false
		}
	}
}
