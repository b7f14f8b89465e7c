// Package lease keeps two processes from working on one bundle at once.
//
// client-go's leader election does not fit: it cannot try without blocking, does
// not say who is in the way, and goes on leading for its whole renew deadline
// after it has seen another holder.
package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// DefaultDuration is how long a dead holder blocks a bundle.
const DefaultDuration = 15 * time.Second

// releaseTimeout bounds Release, which may be holding up the exit of the process.
const releaseTimeout = 3 * time.Second

// ErrLost is the cause of a holder's context ending before Release.
var ErrLost = errors.New("lost the bundle's Lease")

// ErrLoop is part of a wait that is unlikely to end.
var ErrLoop = errors.New("a loop keeps its Lease, and applies each commit itself: push yours and see evenkeel status, or stop the loop first")

var (
	errUnrenewed = problem.Hint(fmt.Errorf("%w: it could not be renewed in time", ErrLost), "if the API server is often slow, raise --lease-duration")
	errRewound   = fmt.Errorf("%w: the cluster has gone back to an earlier state, as after a restore of etcd", ErrLost)
)

// roundTrips is how many requests must fit into a Lease's duration: a renewal may
// have to wait for the one before it, and be made twice.
const roundTrips = 4

// Lock is one process's claim on a bundle's Lease.
type Lock struct {
	cluster *cluster.Cluster
	leases  coordinationclient.LeaseInterface
	// meta is that of a Lease that has yet to be created.
	meta     metav1.ObjectMeta
	observer *observer
	identity string
	duration time.Duration
	// revision, if set, is noted on the Lease for Listing.TakenFor.
	revision string

	deadline deadline
	// stop ends the context that Acquire last returned.
	stop context.CancelCauseFunc

	// mu guards what follows, and is held during each write of the Lease.
	mu sync.Mutex
	// listed, if set, stands in for the next reading of the Lease.
	listed *Listing
	// lease is the Lease as we last wrote it.
	lease *coordinationv1.Lease
	// latency is how long the last answer about it took.
	latency time.Duration
}

// format is the version of what a Lease holds.
const format = 1

// ofLoop ends the identity of a loop, and tells a rival that it would wait for ever. Any other holder ends by itself.
const ofLoop = " (evenkeel run)"

// New returns a Lock that is not held, for a process that is no loop. revision may be empty, and listed nil.
func New(c *cluster.Cluster, bundle, revision string, duration time.Duration, listed *Listing) (*Lock, error) {
	l, err := newLock(c, bundleMeta(c, bundle), newIdentity(), duration, new(observer))
	if err == nil {
		l.revision = revision
		l.listed = listed
	}
	return l, err
}

func newLock(c *cluster.Cluster, meta metav1.ObjectMeta, identity string, duration time.Duration, o *observer) (*Lock, error) {
	client, err := clientOf(c)
	if err != nil {
		return nil, err
	}
	return &Lock{cluster: c, leases: client, meta: meta, observer: o, identity: identity, duration: max(duration, time.Second).Round(time.Second)}, nil
}

func bundleMeta(c *cluster.Cluster, bundle string) metav1.ObjectMeta {
	return cluster.StateMeta(c.StateNamespace, nameOf(bundle), "lease", format)
}

func newIdentity() string {
	host, _ := os.Hostname() // It only makes the identity easier to trace.
	return fmt.Sprintf("%s_%d_%.6s", host, os.Getpid(), rand.Text())
}

// Acquire tries once to take the Lease, and returns a waiting error if another
// process has it. The returned context ends with life or when the Lease is lost,
// and no write is sent under it after the Lease may have expired.
func (l *Lock) Acquire(ctx, life context.Context) (context.Context, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.take(ctx)
	switch {
	case problem.Waiting(err):
		return nil, err
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return nil, problem.Waitf("waits for Lease %s/%s, which another process took first", l.cluster.StateNamespace, l.meta.Name)
	case err != nil:
		return nil, fmt.Errorf("taking Lease %s/%s: %w", l.cluster.StateNamespace, l.meta.Name, err)
	}
	held, stop := context.WithCancelCause(life)
	l.stop = stop
	go keepRenewing(held, l.duration, l.latency, l.Renew)
	return cluster.WithFence(held, l.deadline.fence(held, stop)), nil
}

// take reads the Lease, and writes it as ours unless a rival holds it.
func (l *Lock) take(ctx context.Context) error {
	if listed := l.listed; listed != nil {
		l.listed = nil
		l.latency = listed.took
		// The server refuses the write if the listing is out of date.
		err := l.claim(ctx, listed.byName[l.meta.Name])
		if !problem.Waiting(err) && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	sent := time.Now()
	lease, err := l.leases.Get(ctx, l.meta.Name, metav1.GetOptions{})
	l.latency = time.Since(sent)
	switch {
	case apierrors.IsNotFound(err):
		return l.claim(ctx, nil)
	case err != nil:
		return err
	}
	return l.claim(ctx, lease)
}

// claim is take for a Lease that has been read, or is nil if there is none.
func (l *Lock) claim(ctx context.Context, lease *coordinationv1.Lease) error {
	lease = cmp.Or(lease, &coordinationv1.Lease{ObjectMeta: l.meta}).DeepCopy()
	if holder := l.observer.rival(lease, l.identity); holder != "" {
		return l.waitFor(holder)
	}
	if l.revision != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, revisionAnnotation, l.revision)
	}
	lease.Spec.AcquireTime = ptr.To(metav1.NowMicro())
	return l.write(ctx, lease)
}

func (l *Lock) waitFor(holder string) error {
	wait := problem.Waitf("waits for Lease %s/%s, which %s holds", l.cluster.StateNamespace, l.meta.Name, holder)
	if isLoop(holder) && !isLoop(l.identity) {
		return problem.Waitf("%s; %w", wait.Error(), ErrLoop)
	}
	return wait
}

func isLoop(identity string) bool { return strings.HasSuffix(identity, ofLoop) }

// write stores lease with us as its holder, and extends the deadline. The server
// refuses if the Lease has changed since it was read, so only one contender wins.
func (l *Lock) write(ctx context.Context, lease *coordinationv1.Lease) error {
	if lease.ResourceVersion != "" {
		return l.send(lease, func(ours *coordinationv1.Lease) (*coordinationv1.Lease, error) {
			return l.leases.Update(ctx, ours, metav1.UpdateOptions{FieldManager: object.StateManager})
		})
	}
	return l.cluster.CreateState(ctx, func() error {
		return l.send(lease, func(ours *coordinationv1.Lease) (*coordinationv1.Lease, error) {
			return l.leases.Create(ctx, ours, metav1.CreateOptions{FieldManager: object.StateManager})
		})
	})
}

// send is the one request of a write. On a slow server it asks for a longer Lease.
func (l *Lock) send(lease *coordinationv1.Lease, request func(*coordinationv1.Lease) (*coordinationv1.Lease, error)) error {
	sent := time.Now()
	duration := max(l.duration, (roundTrips * l.latency).Round(time.Second))
	lease = lease.DeepCopy()
	lease.Spec.HolderIdentity = &l.identity
	lease.Spec.LeaseDurationSeconds = ptr.To(int32(duration / time.Second))
	lease.Spec.RenewTime = ptr.To(metav1.NewMicroTime(sent))
	l.deadline.shorten(sent, duration)
	written, err := request(lease)
	if err != nil {
		return err
	}
	l.lease = written
	l.latency = time.Since(sent)
	l.deadline.extend(sent, duration)
	return nil
}

// Renew writes the Lease, which proves that it is still ours. If it is not, Renew
// returns ErrLost and the holder's context ends. Acquire must have succeeded.
func (l *Lock) Renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, l.deadline.get())
	defer cancel()
	err := l.update(ctx, l.write)
	if !errors.Is(err, ErrLost) && l.deadline.passed() {
		err = errUnrenewed
	}
	if errors.Is(err, ErrLost) {
		l.stop(err)
	}
	return err
}

// Confirm is Renew, unless the Lease was written a moment ago: too briefly for
// the API servers to have been restarted on a restored etcd since.
func (l *Lock) Confirm(ctx context.Context) error {
	l.mu.Lock()
	age := time.Since(l.lease.Spec.RenewTime.Time)
	l.mu.Unlock()
	if age < time.Second {
		return nil
	}
	return l.Renew(ctx)
}

// update calls write with our Lease, and returns ErrLost if it is no longer ours.
// A conflict alone does not prove that: an earlier write of ours may have taken
// effect although its answer was lost. So the Lease is read again to tell.
func (l *Lock) update(ctx context.Context, write func(context.Context, *coordinationv1.Lease) error) error {
	err := write(ctx, l.lease)
	if apierrors.IsConflict(err) {
		var current *coordinationv1.Lease
		current, err = l.leases.Get(ctx, l.meta.Name, metav1.GetOptions{})
		if err == nil {
			if holderOf(current) != l.identity {
				return ErrLost
			}
			if current.Spec.RenewTime.Before(l.lease.Spec.RenewTime) {
				return errRewound // Then so has the inventory.
			}
			err = write(ctx, current)
		}
	}
	if apierrors.IsNotFound(err) {
		return ErrLost
	}
	return err
}

// Release gives the Lease up, and with remove deletes it. It makes a short
// attempt even after ctx has ended; if that fails, the Lease expires by itself.
// ctx must not come from Acquire, whose fence would refuse the write.
func (l *Lock) Release(ctx context.Context, remove bool) {
	l.stop(context.Canceled)
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_ = cluster.Retry(ctx, func() error {
		return l.update(ctx, func(ctx context.Context, lease *coordinationv1.Lease) error {
			if remove {
				return l.leases.Delete(ctx, l.meta.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
			}
			lease.Spec.HolderIdentity = nil
			_, err := l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: object.StateManager})
			return err
		})
	})
}
