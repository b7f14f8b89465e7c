// Package notify posts changes in how bundles stand to a webhook.
//
// What is news is decided against a record in the cluster, so replicas, restarts and
// cron each say it once. A notice is stored there before it is posted, and taken out
// after, all in a goroutine of its own that no sync waits for.
package notify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	"github.com/evenkeel-dev/evenkeel/internal/state/notices"
)

// DefaultPatience is how long a loop lets a bundle be unhealthy, and get no further, before it says so.
const DefaultPatience = 2 * time.Minute

const (
	// mostUnsent is how many notices of one bundle wait for the receiver. docs/limits.md states it.
	mostUnsent = 20
	// lastCall is how long the receiver can hold up the end of a process.
	lastCall = 2 * time.Second
	// storeTimeout bounds each write of a record.
	storeTimeout = 10 * time.Second
)

// retryBackoff spaces the tries after a notice could not be stored or posted.
var retryBackoff = wait.Backoff{Duration: 2 * time.Second, Factor: 2, Cap: 5 * time.Minute, Steps: math.MaxInt}

// Options say where notices go.
type Options struct {
	// URLFile holds the URL, and is read for each notice. Without it, nothing is sent.
	URLFile string
	// Patience is zero for one run, whose end is the verdict.
	Patience time.Duration
}

// Notifier is safe for concurrent use, and only Close blocks. A nil Notifier does nothing.
type Notifier struct {
	Options
	cluster *cluster.Cluster
	warn    func(error)

	wake parallel.Signal
	// closing ends the goroutine after one more round, and giveUp cuts that round's posts short.
	closing chan struct{}
	giveUp  context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	bundles map[string]*followed

	// These belong to the goroutine. posted has been sent, and is still in its record.
	posted notices.Notice
	// damage is what was last said of records that cannot be written.
	damage string
}

// followed is one bundle that this process works on.
type followed struct {
	// These are guarded by Notifier.mu.
	latest observation
	// once are the notices of things that have happened, and are not stored yet.
	once []notices.Notice
	// since is when it last got any further, and most how far that was.
	since    time.Time
	revision string
	most     int

	// record belongs to the goroutine. It is nil until it has been read.
	record *notices.Record
}

// Start returns a Notifier that works until Close. It calls warn once for each way in which it fails.
func Start(ctx context.Context, c *cluster.Cluster, opts Options, warn func(error)) *Notifier {
	if opts.URLFile == "" {
		return nil
	}
	n := &Notifier{
		Options: opts, cluster: c, warn: warn, bundles: map[string]*followed{},
		wake: parallel.NewSignal(), closing: make(chan struct{}), done: make(chan struct{}),
	}
	life := context.WithoutCancel(ctx)
	posts, giveUp := context.WithCancel(life)
	n.giveUp = giveUp
	go n.run(life, posts)
	return n
}

// Did takes note of something that was done.
func (n *Notifier) Did(e result.Event) {
	if n == nil || e.Task != task.Migration || e.Verb != result.Performed {
		return
	}
	n.change(e.Bundle, func(f *followed) { f.once = latest(append(f.once, migrated(e))) })
}

// Observe takes note of how a bundle stands.
func (n *Notifier) Observe(r *reconcile.Report) {
	switch {
	case n == nil:
	case r.Elsewhere, r.NotOurs:
		n.Forget(r.Bundle)
	default:
		n.change(r.Bundle, func(f *followed) {
			if f.since.IsZero() || r.Revision != f.revision || r.Done > f.most {
				f.since = time.Now()
				f.revision = r.Revision
				f.most = r.Done
			}
			if r.Converged() {
				f.since = time.Time{}
			}
			f.latest = observe(r, f.since.Add(n.Patience))
		})
	}
}

// Forget drops a bundle, whose record someone else may now write.
func (n *Notifier) Forget(bundle string) {
	if n == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.bundles, bundle)
}

func (n *Notifier) change(name string, change func(*followed)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.bundles[name] == nil {
		n.bundles[name] = &followed{}
	}
	change(n.bundles[name])
	n.wake.Send()
}

// Close stores what is news, and gives the receiver a moment. The next process sends the rest.
func (n *Notifier) Close() {
	if n == nil {
		return
	}
	close(n.closing)
	defer time.AfterFunc(lastCall, n.giveUp).Stop()
	<-n.done
	n.giveUp()
}

func latest(all []notices.Notice) []notices.Notice { return all[max(0, len(all)-mostUnsent):] }

func (n *Notifier) run(life, posts context.Context) {
	defer close(n.done)
	var lastFault string
	var retryAt time.Time
	retryDelay := retryBackoff.DelayFunc()
	timer := time.NewTimer(time.Hour)
	for closing := false; !closing; {
		select {
		case <-n.wake:
		case <-timer.C:
		case <-n.closing:
			closing = true
		}
		n.mu.Lock()
		bundles := maps.Clone(n.bundles)
		n.mu.Unlock()
		next, err := n.storeAll(life, bundles)
		waiting := time.Now().Before(retryAt)
		if err == nil && !waiting {
			err = n.postAll(life, posts, bundles)
		}
		switch {
		case waiting:
		case err == nil:
			lastFault = ""
			retryDelay = retryBackoff.DelayFunc()
		default:
			if err.Error() != lastFault {
				n.warn(fmt.Errorf("a notification has not been sent yet: %w", err))
			}
			lastFault = err.Error()
			retryAt = time.Now().Add(retryDelay())
		}
		if time.Now().Before(retryAt) || waiting {
			next = parallel.Earliest(next, retryAt)
		}
		timer.Stop()
		if !next.IsZero() {
			timer.Reset(time.Until(next))
		}
	}
}

// storeAll adds what is news to the records, and returns when there may be more.
func (n *Notifier) storeAll(ctx context.Context, bundles map[string]*followed) (next time.Time, _ error) {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		at, err := n.store(ctx, name, bundles[name])
		if cluster.Transient(err) {
			return next, err // The others would each wait as long.
		}
		next = parallel.Earliest(next, at)
		errs = append(errs, err)
	}
	// One damaged record must not silence the other bundles.
	if err := errors.Join(errs...); err != nil && err.Error() != n.damage {
		n.damage = err.Error()
		n.warn(fmt.Errorf("notifications cannot be sent: %w", err))
	}
	return next, nil
}

func (n *Notifier) store(ctx context.Context, name string, f *followed) (next time.Time, _ error) {
	n.mu.Lock()
	o := f.latest
	once := f.once
	f.once = nil
	n.mu.Unlock()
	now := time.Now()
	if f.record != nil && len(once) == 0 {
		_, after, due := o.decide(f.record.Standing, now)
		if slices.Equal(after, f.record.Standing) {
			return due, nil
		}
	}
	err := n.update(ctx, name, f, func(record *notices.Record) {
		var news []notices.Notice
		news, record.Standing, next = o.decide(record.Standing, now)
		for _, notice := range slices.Concat(once, news) {
			notice.Time = now.UTC().Truncate(time.Second)
			record.Unsent = append(record.Unsent, notice)
		}
		record.Unsent = latest(record.Unsent)
	})
	if err != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		f.once = latest(slices.Concat(once, f.once))
	}
	return next, err
}

func (n *Notifier) update(ctx context.Context, name string, f *followed, change func(*notices.Record)) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var changed notices.Record
	err := notices.Stored.Update(ctx, n.cluster, name, func(record *notices.Record) error {
		change(record)
		if len(record.Standing)+len(record.Unsent) == 0 {
			*record = notices.Record{}
		}
		changed = *record
		return nil
	})
	if err == nil {
		f.record = &changed
	}
	return err
}

// postAll stops at the first failure, since all go to one receiver.
func (n *Notifier) postAll(life, posts context.Context, bundles map[string]*followed) error {
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		for f := bundles[name]; f.record != nil && len(f.record.Unsent) > 0; {
			notice := f.record.Unsent[0]
			if notice != n.posted {
				if err := post(posts, n.URLFile, notice); errors.Is(err, errUnanswered) {
					n.warn(fmt.Errorf("a notification may not have arrived: %w", err))
				} else if err != nil {
					return err
				}
			}
			n.posted = notice
			err := n.update(life, name, f, func(record *notices.Record) {
				if i := slices.Index(record.Unsent, notice); i >= 0 {
					record.Unsent = slices.Delete(record.Unsent, i, i+1)
				}
			})
			if err != nil {
				return err
			}
			n.posted = notices.Notice{}
		}
	}
	return nil
}
