package live

import (
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
)

const (
	// healthyWatch is how long a watch must last for its end to count as no failure.
	healthyWatch = 5 * time.Second
	// unreachablePause caps the backoff while the server cannot be reached. Trying
	// costs such a server nothing, and we want to notice its return.
	unreachablePause = time.Second
)

// watchBackoff spaces out the watches of one feed while they keep ending early.
type watchBackoff struct{ wait.Backoff }

func newWatchBackoff() watchBackoff {
	return watchBackoff{wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2.5, Jitter: 0.2, Cap: 5 * time.Second, Steps: math.MaxInt}}
}

// after returns the pause after a watch that ended with err, which may be nil.
func (b *watchBackoff) after(lasted time.Duration, err error) time.Duration {
	if lasted > healthyWatch {
		*b = newWatchBackoff()
		return 0
	}
	if cluster.Unreachable(err) && b.Duration > unreachablePause {
		*b = newWatchBackoff()
		b.Duration = unreachablePause
	}
	return b.Step()
}

// startWatch has a feed that has been listed follow its changes. The caller holds cache.mu.
func (f *feed) startWatch() {
	if f.stop != nil || f.items == nil {
		return
	}
	ctx, stop := context.WithCancel(f.cache.life)
	f.stop = stop
	go f.follow(ctx)
}

// follow keeps the feed fresh until ctx ends. Where it may list but not watch,
// that means listing again and again.
func (f *feed) follow(ctx context.Context) {
	const immediate, sliding = false, true
	backoff := newWatchBackoff()
	var pause time.Duration
	delay := wait.DelayFunc(func() time.Duration { return pause })
	// Until returns only when ctx ends.
	_ = delay.Until(ctx, immediate, sliding, func(ctx context.Context) (bool, error) {
		start := time.Now()
		err := f.load(ctx)
		if err == nil {
			err = f.round(ctx)
		}
		pause = backoff.after(time.Since(start), err)
		if apierrors.IsNotFound(err) {
			f.cache.cluster.Rediscover()
		}
		if ctx.Err() == nil {
			f.watchEnded(err)
		}
		return false, nil
	})
}

// watchEnded decides how the feed goes on after a list or watch has ended with err.
func (f *feed) watchEnded(err error) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	err = f.judgeRound(err)
	switch {
	case apierrors.IsNotFound(err) || f.forbidden != nil:
		// The resource is gone, or our right to list it is.
		f.drop()
	case err == nil || cluster.Unreachable(err) || apierrors.IsTooManyRequests(err):
		// The next watch resumes at f.version, and misses nothing.
	default:
		// The server would not resume there, so only a new list can catch up.
		f.current = false
		f.behind = errors.Is(err, errBehind)
		f.version = ""
	}
}
