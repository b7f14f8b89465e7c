package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// settle is the time that a server gives requests in flight to finish on the
// storage it has replaced. Its discovery can also run a moment ahead of that.
var settle = time.Second

const (
	// maxPasses and maxConflicts bound a contest with other writers.
	maxPasses    = 10
	maxConflicts = 100
	// maxFailures is how many objects may fail before a pass is given up.
	maxFailures = 20
)

// rewriter has the server store each object again, at its storage version.
type rewriter struct {
	lanes    lanes
	live     *definition
	version  string // of the requests, and the new label of stale managedFields
	keeps    func(version string) bool
	fitting  map[string]bool
	progress func(string)

	mu sync.Mutex
	// current holds the resourceVersions that a server which had caught up
	// answered a write with. An object that still has one needs no other write.
	current  map[string]struct{}
	changed  tally // in this pass
	failures []failure
}

func newRewriter(all lanes, version string, keeps func(string) bool, progress func(string)) *rewriter {
	live := all[0].expect.definition
	w := &rewriter{lanes: all, live: live, version: version, keeps: keeps, fitting: map[string]bool{}, progress: progress}
	for name, s := range live.schemas {
		w.fitting[name] = live.hasWebhook() || len(removedFields(live.schemas[version].Structural, s.Structural)) == 0
	}
	return w
}

// untilQuiet repeats passes until one changes nothing, and returns the number
// of objects. Others may write through a server that still stores the old version.
func (w *rewriter) untilQuiet(ctx context.Context) (int, error) {
	if err := sleep(ctx, settle); err != nil {
		return 0, err
	}
	w.current = map[string]struct{}{}
	for pass := range maxPasses {
		w.changed = tally{}
		verb := "has verified "
		if pass == 0 {
			verb = "has rewritten "
		}
		objects, err := w.pass(ctx, verb, func(l *lane, o *metav1.PartialObjectMetadata) error {
			return w.rewrite(ctx, l, o, pass == 0)
		})
		if err != nil || (pass > 0 && w.changed.count == 0) {
			return objects, err
		}
	}
	return 0, problem.Waitf("waits for others to stop storing objects the old way: %s", &w.changed)
}

// mend lists every object, and writes only those with stale managedFields.
func (w *rewriter) mend(ctx context.Context) error {
	_, err := w.pass(ctx, "has listed ", func(l *lane, o *metav1.PartialObjectMetadata) error {
		if !namesOther(o.ManagedFields, w.keeps) {
			return nil
		}
		return w.relabel(ctx, l, o)
	})
	return err
}

func (w *rewriter) pass(ctx context.Context, verb string, work func(*lane, *metav1.PartialObjectMetadata) error) (int, error) {
	objects := 0
	err := w.lanes[0].metadata(ctx, w.version, func(page []metav1.PartialObjectMetadata) error {
		var taken atomic.Int64
		var workers sync.WaitGroup
		for _, l := range w.lanes {
			workers.Go(func() {
				for at := int(taken.Add(1)) - 1; at < len(page) && ctx.Err() == nil; at = int(taken.Add(1)) - 1 {
					err := w.persist(ctx, l, &page[at], work)
					if err != nil && w.fail(nameOf(&page[at]), err) {
						return
					}
				}
			})
		}
		workers.Wait()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if len(w.failures) >= maxFailures {
			return w.failure()
		}
		objects += len(page)
		w.progress(verb + count(objects-len(w.failures)))
		return nil
	})
	if err == nil {
		err = w.failure()
	}
	return objects, err
}

// fail records a failure, and reports whether there have been enough.
func (w *rewriter) fail(name string, err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, failure{name, err})
	return len(w.failures) >= maxFailures
}

// persist does work on one object, through conflicts and passing faults.
func (w *rewriter) persist(ctx context.Context, l *lane, o *metav1.PartialObjectMetadata, work func(*lane, *metav1.PartialObjectMetadata) error) error {
	err := work(l, o)
	for tries, faults := 1, 0; err != nil; tries++ {
		switch {
		case w.deleted(err, o):
			return nil
		case apierrors.IsConflict(err) && !refused(err) && tries == maxConflicts:
			return problem.Waitf("waits for a pause between others' writes")
		case apierrors.IsConflict(err) && !refused(err) && tries < maxConflicts:
			// The other write may have gone through a server that lags, so it does not count.
		case cluster.Transient(err) && !refused(err) && !problem.Waiting(err) && faults < 3:
			faults++
		default:
			return err
		}
		if err := sleep(ctx, rand.N(time.Duration(tries)*time.Millisecond)+time.Duration(faults)*100*time.Millisecond); err != nil {
			return err
		}
		err = l.do(ctx, func() error {
			fresh, err := w.client(l, o).Get(ctx, o.Name, metav1.GetOptions{})
			if err == nil {
				*o = *fresh
			}
			return err
		})
		if err == nil {
			err = work(l, o)
		}
	}
	return nil
}

// deleted tells the object's absence from that of its namespace or its version.
func (w *rewriter) deleted(err error, o *metav1.PartialObjectMetadata) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == o.Name && details.Group == w.live.Spec.Group
}

// rewrite stores one object again. The first pass relabels in the same write.
// Later ones do that apart where they can: a client of the old version keeps
// making stale entries, and only an empty patch shows whether storage had changed.
func (w *rewriter) rewrite(ctx context.Context, l *lane, o *metav1.PartialObjectMetadata, first bool) error {
	w.mu.Lock()
	_, current := w.current[o.ResourceVersion]
	w.mu.Unlock()
	if current {
		return nil
	}
	var entries []metav1.ManagedFieldsEntry
	var err error
	if first || namesOther(o.ManagedFields, w.fits) {
		if entries, err = w.relabelled(o); err != nil {
			return err
		}
	}
	before := o.ObjectMeta
	err = w.patch(ctx, l, o, entries)
	if w.hasStatus() && (rejected(err) || (refused(err) && entries == nil)) {
		// A write to status stores the whole object, and admission seldom covers it.
		// It cannot change managedFields. But the schema forgives what an update
		// leaves unchanged, so they can follow once the new defaults are stored.
		if second := w.patch(ctx, l, o, nil, "status"); !refused(second) && !apierrors.IsForbidden(second) {
			err = second
		}
	}
	if err != nil {
		return err
	}
	if entries == nil && o.ResourceVersion != before.ResourceVersion {
		w.mu.Lock()
		w.changed.add(nameOf(o))
		w.mu.Unlock()
	}
	if len(o.ManagedFields) == 0 {
		// If there were any, the server could not follow them, and wiped them.
		o.ManagedFields = before.ManagedFields
	}
	// This also lets go of any new default, which the server credits to the writer.
	if err := w.relabel(ctx, l, o); err != nil && (!refused(err) || namesOther(o.ManagedFields, w.keeps)) {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current[o.ResourceVersion] = struct{}{}
	return nil
}

// fits reports whether the server can follow an entry at a version through a
// write. Without a webhook it reads the whole object by that version's schema,
// and one undeclared field makes it wipe every entry, or on later releases
// ignore the new ones.
func (w *rewriter) fits(version string) bool { return w.fitting[version] }

func (w *rewriter) relabel(ctx context.Context, l *lane, o *metav1.PartialObjectMetadata) error {
	entries, err := w.relabelled(o)
	if entries == nil {
		return err
	}
	return w.patch(ctx, l, o, entries)
}

func (w *rewriter) relabelled(o *metav1.PartialObjectMetadata) ([]metav1.ManagedFieldsEntry, error) {
	keeps := func(version string) bool { return w.keeps(version) && w.fits(version) }
	return relabel(o.ManagedFields, keeps, w.live.Spec.Group+"/"+w.version)
}

func (w *rewriter) hasStatus() bool {
	s := versionOf(w.live.crd, w.version).Subresources
	return s != nil && s.Status != nil
}

func (w *rewriter) client(l *lane, o *metav1.PartialObjectMetadata) metadata.ResourceInterface {
	return l.Metadata.Resource(w.live.resource(w.version)).Namespace(o.Namespace)
}

// patch writes o unless it has changed, and updates it from the answer.
func (w *rewriter) patch(ctx context.Context, l *lane, o *metav1.PartialObjectMetadata, entries []metav1.ManagedFieldsEntry, subresources ...string) error {
	body, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: o.ResourceVersion, ManagedFields: entries}})
	if err != nil {
		return err
	}
	return l.do(ctx, func() error {
		written, err := w.client(l, o).Patch(ctx, o.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager}, subresources...)
		if err == nil {
			*o = *written
		}
		return err
	})
}
