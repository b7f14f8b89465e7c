package migrate

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// drainTime is how long a server gives requests in flight to finish on the
// storage it has replaced. Its discovery can also run a moment ahead of that.
var drainTime = time.Second

const (
	// maxPasses and maxConflicts bound a contest with other writers.
	maxPasses    = 10
	maxConflicts = 100
	// maxConversions is how often one object is tried again after its conversion webhook has failed.
	maxConversions = 3
	// maxFailures is how many objects may fail before a pass is given up.
	maxFailures = 20
)

var (
	// conflictBackoff is short and random, to fit a write between another writer's.
	conflictBackoff   = wait.Backoff{Duration: 250 * time.Microsecond, Factor: 1.25, Jitter: 1, Cap: 25 * time.Millisecond, Steps: maxConflicts}
	conversionBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 300 * time.Millisecond, Steps: maxConversions}
)

// rewriter has the server store each object again, at its storage version.
type rewriter struct {
	pool    connections
	live    *definition
	version string // of the requests, and the new label of stale managedFields
	// keeps reports whether managedFields may go on naming a version.
	keeps    func(version string) bool
	fitting  map[string]bool // see fits
	progress func(string)
	options  metav1.PatchOptions
	// terms tell what git would correct in an object that the schema rejects.
	terms Terms
	// mover is set if there are values to carry.
	mover *mover
	// checkpoints is set once objects are really written. saved is the size of the last.
	checkpoints *checkpoints
	saved       int

	mu       sync.Mutex
	current  rewritten
	changed  tally // in this pass
	failures []failure
}

// objectWork is what a pass does to one object. It must be safe to repeat.
type objectWork func(*connection, *metav1.PartialObjectMetadata) error

func newRewriter(pool connections, version string, keeps func(string) bool, progress func(string)) *rewriter {
	live := pool[0].expect.definition
	w := &rewriter{pool: pool, live: live, version: version, keeps: keeps, fitting: map[string]bool{}, progress: progress}
	w.options.FieldManager = manager
	for name, s := range live.schemas {
		w.fitting[name] = live.hasWebhook() || len(removedFields(live.schemas[version].Structural, s.Structural)) == 0
	}
	return w
}

// untilQuiet repeats passes until one changes nothing, and returns the number
// of objects. Others may write through a server that still stores the old version.
// It goes on from the last of the checkpoints, and adds to them.
func (w *rewriter) untilQuiet(ctx context.Context, points checkpoints) (int, error) {
	if err := parallel.Sleep(ctx, drainTime); err != nil {
		return 0, err
	}
	w.checkpoints = &points
	w.current = points.load(ctx)
	w.saved = len(w.current)
	for pass := range maxPasses {
		w.changed = tally{}
		verb := "has verified "
		if pass == 0 {
			verb = "has rewritten "
		}
		objects, err := w.pass(ctx, verb, func(conn *connection, o *metav1.PartialObjectMetadata) error {
			return w.rewrite(ctx, conn, o, pass == 0)
		})
		if err != nil || (pass > 0 && w.changed.count == 0) {
			return objects, err
		}
	}
	return 0, problem.Waitf("waits for others to stop storing objects the old way: %s", &w.changed)
}

// saveProgress saves a checkpoint if one is due.
func (w *rewriter) saveProgress(ctx context.Context) {
	w.mu.Lock()
	if w.checkpoints == nil || !checkpointDue(w.saved, len(w.current)) {
		w.mu.Unlock()
		return
	}
	done := maps.Clone(w.current)
	w.mu.Unlock()
	w.checkpoints.save(ctx, done)
	w.saved = len(done)
}

// isCurrent reports whether o is as the rewrite left it.
func (w *rewriter) isCurrent(o *metav1.PartialObjectMetadata) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, current := w.current[o.ResourceVersion]
	return current
}

// relabelAll lists every object, and writes only those with stale managedFields.
func (w *rewriter) relabelAll(ctx context.Context) error {
	_, err := w.pass(ctx, "has listed ", func(conn *connection, o *metav1.PartialObjectMetadata) error {
		if !namesOther(o.ManagedFields, w.keeps) {
			return nil
		}
		return w.relabel(ctx, conn, o)
	})
	return err
}

// pass does work on every object, on all connections at once, and returns how
// many there were. verb begins its reports of progress.
func (w *rewriter) pass(ctx context.Context, verb string, work objectWork) (int, error) {
	idle := make(chan *connection, len(w.pool))
	for _, conn := range w.pool {
		idle <- conn
	}
	var workers sync.WaitGroup
	var done atomic.Int64
	objects := 0
	err := w.pool[0].eachMetadata(ctx, w.version, func(o *metav1.PartialObjectMetadata) error {
		conn := <-idle
		w.saveProgress(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		if w.failed() >= maxFailures {
			return errTooManyFailures
		}
		workers.Go(func() {
			defer func() { idle <- conn }()
			if err := w.retry(ctx, conn, o, work); err != nil {
				w.fail(nameOf(o), err)
				return
			}
			done.Add(1)
		})
		objects++
		if objects%pageSize == 0 {
			w.progress(verb + count(int(done.Load())))
		}
		return nil
	})
	workers.Wait()
	w.saveProgress(ctx)
	switch {
	case ctx.Err() != nil:
		return objects, ctx.Err()
	case errors.Is(err, errTooManyFailures):
	case err != nil:
		return objects, err
	default:
		w.progress(verb + count(int(done.Load())))
	}
	return objects, w.failure()
}

// errTooManyFailures ends the list of a pass, which reports the failures instead.
var errTooManyFailures = errors.New("too many objects failed")

func (w *rewriter) fail(name string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, failure{name, err})
}

func (w *rewriter) failed() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.failures)
}

// retry does work on one object, and again on a fresh copy after a conflict or
// a failed conversion. An object that has been deleted needs no work.
func (w *rewriter) retry(ctx context.Context, conn *connection, o *metav1.PartialObjectMetadata, work objectWork) error {
	afterConflict := conflictBackoff.DelayFunc()
	afterConversion := conversionBackoff.DelayFunc()
	conversions := 0
	err := work(conn, o)
	for tries := 1; err != nil; tries++ {
		var delay time.Duration
		switch {
		case w.deleted(err, o):
			return nil
		case refused(err) || errors.Is(err, errNotKept):
			return err
		case apierrors.IsConflict(err) && tries >= maxConflicts:
			return problem.Waitf("waits for a pause between others' writes")
		case apierrors.IsConflict(err):
			// The other write may have gone through a server that lags, so it cannot stand for ours.
			delay = afterConflict()
		case conversionFailed(err) && conversions < maxConversions:
			conversions++
			delay = afterConversion()
		default:
			return err
		}
		if err := parallel.Sleep(ctx, delay); err != nil {
			return err
		}
		err = w.refresh(ctx, conn, o)
		if err == nil {
			err = work(conn, o)
		}
	}
	return nil
}

// refresh reads o again.
func (w *rewriter) refresh(ctx context.Context, conn *connection, o *metav1.PartialObjectMetadata) error {
	return conn.do(ctx, func() error {
		fresh, err := w.client(conn, o).Get(ctx, o.Name, metav1.GetOptions{})
		if err == nil {
			*o = *fresh
		}
		return err
	})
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
