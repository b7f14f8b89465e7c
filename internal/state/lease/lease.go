// Package lease keeps two processes from working on one bundle at once.
//
// client-go's leader election does not fit: it cannot try without blocking, does
// not say who is in the way, and goes on leading for its whole renew deadline
// after it has seen another holder.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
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

// maxSkew is how far we let clocks differ. A Lease that expired longer ago than
// this by its holder's clock is taken without being observed first.
const maxSkew = 5 * time.Minute

// ErrLost is the cause of a holder's context ending before Release.
var ErrLost = errors.New("lost the bundle's Lease")

// Lock is one process's claim on a bundle's Lease.
type Lock struct {
	cluster  *cluster.Cluster
	leases   coordinationclient.LeaseInterface
	name     string
	identity string
	duration time.Duration

	// A rival's Lease expires when it has not changed for its duration, by our clock.
	seenVersion string
	seenAt      time.Time

	mu    sync.Mutex // serialises writes of lease
	lease *coordinationv1.Lease
	until atomic.Pointer[time.Time]
	stop  context.CancelCauseFunc
}

// New returns a Lock that is not held.
func New(c *cluster.Cluster, bundle string, duration time.Duration) (*Lock, error) {
	client, err := coordinationclient.NewForConfigAndClient(c.State.Config, c.State.HTTP)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It only makes the identity easier to trace.
	return &Lock{
		cluster:  c,
		leases:   client.Leases(c.StateNamespace),
		name:     "evenkeel-" + bundle,
		identity: fmt.Sprintf("%s_%d_%.6s", host, os.Getpid(), rand.Text()),
		duration: max(duration, time.Second).Round(time.Second),
	}, nil
}

// Acquire tries once to take the Lease, and returns a waiting error if another
// process has it. The returned context ends with life or when the Lease is lost,
// and no write is sent under it after the Lease may have expired.
func (l *Lock) Acquire(ctx, life context.Context) (context.Context, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lease, err := l.leases.Get(ctx, l.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease, err = &coordinationv1.Lease{ObjectMeta: cluster.StateMeta(l.cluster.StateNamespace, l.name, "lease", 1)}, nil
	}
	if err == nil {
		if holder := l.rival(lease); holder != "" {
			return nil, problem.Waitf("waits for Lease %s/%s, which %s holds", lease.Namespace, l.name, holder)
		}
		lease.Spec.AcquireTime = ptr.To(metav1.NowMicro())
		err = l.write(ctx, lease)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, problem.Waitf("waits for Lease %s/%s, which another process took first", lease.Namespace, l.name)
	}
	if err != nil {
		return nil, fmt.Errorf("taking Lease %s/%s: %w", l.cluster.StateNamespace, l.name, err)
	}
	held, stop := context.WithCancelCause(life)
	l.stop = stop
	go l.keep(held)
	return cluster.WithFence(held, func() error {
		if l.expired() {
			stop(ErrLost)
		}
		return context.Cause(held)
	}), nil
}

func (l *Lock) rival(lease *coordinationv1.Lease) string {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if lease.ResourceVersion != l.seenVersion {
		l.seenVersion, l.seenAt = lease.ResourceVersion, time.Now()
	}
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	longDead := lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) > duration+maxSkew
	if holder == l.identity || longDead || time.Since(l.seenAt) > duration {
		return ""
	}
	return holder
}

func (l *Lock) write(ctx context.Context, lease *coordinationv1.Lease) (err error) {
	start := time.Now()
	lease = lease.DeepCopy()
	lease.Spec.HolderIdentity = &l.identity
	lease.Spec.LeaseDurationSeconds = ptr.To(int32(l.duration / time.Second))
	lease.Spec.RenewTime = ptr.To(metav1.NewMicroTime(start))
	var written *coordinationv1.Lease
	if lease.ResourceVersion == "" {
		err = l.cluster.CreateState(ctx, func() (err error) {
			written, err = l.leases.Create(ctx, lease, metav1.CreateOptions{FieldManager: object.StateManager})
			return err
		})
	} else {
		written, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: object.StateManager})
	}
	if err == nil {
		// Stop a little early, so that writes under way land before a successor starts.
		l.lease = written
		l.until.Store(ptr.To(start.Add(l.duration * 9 / 10)))
	}
	return err
}

// expired also asks the wall clock, since the monotonic one stands still while a machine sleeps.
func (l *Lock) expired() bool {
	until := *l.until.Load()
	return time.Now().After(until) || time.Now().After(until.Round(0))
}

func (l *Lock) keep(ctx context.Context) {
	for pause := l.duration / 3; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if pause = l.duration / 3; l.Renew(ctx) != nil {
			pause = l.duration / 20
		}
	}
}

// Renew proves that the Lease is still ours. If it is not, the holder's context ends.
func (l *Lock) Renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, *l.until.Load())
	defer cancel()
	err := l.update(ctx, l.write)
	if errors.Is(err, ErrLost) || l.expired() {
		l.stop(ErrLost)
		return ErrLost
	}
	return err
}

// update writes our Lease, reading it again if the answer to an earlier write was lost.
func (l *Lock) update(ctx context.Context, write func(context.Context, *coordinationv1.Lease) error) error {
	err := write(ctx, l.lease)
	if apierrors.IsConflict(err) {
		var current *coordinationv1.Lease
		if current, err = l.leases.Get(ctx, l.name, metav1.GetOptions{}); err == nil {
			if ptr.Deref(current.Spec.HolderIdentity, "") != l.identity {
				return ErrLost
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
func (l *Lock) Release(ctx context.Context, remove bool) {
	l.stop(context.Canceled)
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_ = cluster.Retry(ctx, func() error {
		return l.update(ctx, func(ctx context.Context, lease *coordinationv1.Lease) error {
			if remove {
				return l.leases.Delete(ctx, l.name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
			}
			lease.Spec.HolderIdentity = nil
			_, err := l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: object.StateManager})
			return err
		})
	})
}
