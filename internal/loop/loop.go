// Package loop follows a source, and has each new revision enforced.
package loop

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/loop/metrics"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// Options say what to enforce, and how often to look.
type Options struct {
	Load      render.Options
	Reconcile reconcile.Options
	// Interval is the time between polls of the source, and VerifyInterval between full passes.
	Interval, VerifyInterval time.Duration
	// Listen is the address for probes and metrics, if there is to be one.
	Listen string
	Log    *logrus.Logger
}

const (
	// fetchTimeout keeps a server that stalls from ending all polling.
	fetchTimeout = 5 * time.Minute
	// longestBackoff caps the time between tries after a failure.
	longestBackoff = 5 * time.Minute
)

type loop struct {
	Options
	cluster *cluster.Cluster
	source  *source.Source
	keeper  *reconcile.Keeper
	journal *journal
	// due asks for a poll before its time.
	due chan struct{}
	// tidy returns memory once passes have stopped. Left to itself, the runtime
	// keeps the peak of the last sync for minutes.
	tidy *time.Timer
	// unchanged and failed are when the last poll began that found nothing new, or that failed.
	unchanged, failed atomic.Pointer[time.Time]

	// version is that of the last tree that was rendered, and again when to
	// render it once more if that failed, since the cause may have been outside it.
	version  string
	again    time.Time
	failures int
	enforced bool
}

// Run works until ctx ends. It returns an error only if it cannot start.
func Run(ctx context.Context, c *cluster.Cluster, src *source.Source, opts Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	m := metrics.New()
	if opts.Listen != "" {
		shutDown, err := serve(opts.Listen, m)
		if err != nil {
			return err
		}
		defer shutDown()
	}
	events := startRecorder(ctx, c, opts.Log)
	defer events.close()
	l := &loop{Options: opts, cluster: c, source: src, due: make(chan struct{}, 1), journal: newJournal(opts.Log, m, events)}
	l.tidy = time.AfterFunc(time.Second, debug.FreeOSMemory)
	defer l.tidy.Stop()
	l.Reconcile.OnEvent, l.Reconcile.OnReport = l.journal.event, l.report
	l.Reconcile.Polled = l.polled
	l.keeper = reconcile.NewKeeper(ctx, c, l.Reconcile)
	opts.Log.WithField("source", src.String()).Info("started")
	err := l.follow(ctx)
	stop()
	l.keeper.Wait()
	if err == nil {
		opts.Log.Info("stopped")
	}
	return err
}

func (l *loop) report(r *reconcile.Report) {
	if !r.Elsewhere {
		l.tidy.Reset(time.Second)
	}
	if l.journal.report(r); r.Superseded() {
		l.pollNow()
	}
}

func (l *loop) pollNow() {
	select {
	case l.due <- struct{}{}:
	default:
	}
}

// polled is plan.Options.Polled. A source that is down is left to its backoff.
func (l *loop) polled(since time.Time) bool {
	if at := l.unchanged.Load(); at != nil && at.After(since) {
		return true
	}
	if at := l.failed.Load(); at == nil || at.Before(since) {
		l.pollNow()
	}
	return false
}

func (l *loop) follow(ctx context.Context) error {
	changed := l.source.Watch(ctx)
	poll, verify := time.NewTimer(0), time.NewTimer(wait.Jitter(l.VerifyInterval, 0.1))
	for outages := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-verify.C:
			l.keeper.Verify()
			verify.Reset(wait.Jitter(l.VerifyInterval, 0.1))
			continue
		case <-changed:
		case <-l.due:
		case <-poll.C:
		}
		began := time.Now()
		fetch, cancel := context.WithTimeout(ctx, fetchTimeout)
		tree, err := l.source.Fetch(fetch)
		cancel()
		pause := l.Interval
		if ctx.Err() != nil {
			return nil
		}
		if l.journal.fetched(err); err != nil {
			pause = backoff(min(l.Interval, 5*time.Second), outages, min(8*l.Interval, max(l.Interval, longestBackoff)))
			outages++
			l.failed.Store(&began)
		} else if outages = 0; tree.Version != l.version || !l.again.IsZero() && time.Now().After(l.again) {
			if err := l.enforce(ctx, tree); err != nil {
				return err
			}
		} else if l.again.IsZero() {
			l.unchanged.Store(&began)
		} else {
			l.failed.Store(&began) // What is in force is older than the source.
		}
		poll.Reset(wait.Jitter(pause, 0.1))
	}
}

func backoff(first time.Duration, failures int, longest time.Duration) time.Duration {
	return min(first<<min(failures, 16), longest)
}

// enforce renders a tree and hands it to the keeper.
func (l *loop) enforce(ctx context.Context, tree *source.Tree) error {
	if tree.Version != l.version {
		l.version, l.failures = tree.Version, 0
	}
	rev, err := reconcile.Render(ctx, l.cluster, l.source, tree, l.Load, l.Reconcile)
	if errors.Is(err, reconcile.ErrNoName) && !l.enforced {
		return err
	}
	if l.again = (time.Time{}); err != nil || slices.ContainsFunc(rev.Bundles, func(b *bundle.Bundle) bool { return b.Err != nil }) {
		l.again = time.Now().Add(backoff(5*time.Second, l.failures, longestBackoff))
		l.failures++
	}
	if ctx.Err() != nil {
		return nil
	}
	if l.journal.rendered(tree.Revision, err); err == nil {
		l.enforced = true
		l.tidy.Reset(time.Second)
		l.journal.enforced(rev, l.keeper.Enforce(rev))
	}
	return nil
}
