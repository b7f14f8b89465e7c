package plan

import (
	"context"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// setback is a step's last error, which stands until it is time to try again.
type setback struct {
	digest string
	err    error
	tries  int
	until  time.Time
}

type setbackKey struct {
	id   object.ID
	task task.Kind
}

func (s *Step) setbackKey() (key setbackKey, digest string) {
	if key.id = s.ID; s.Task != nil {
		key.task = s.Task.Kind
	}
	if s.wanted != nil {
		digest = s.wanted.digest
	}
	return key, digest
}

// setbackOf returns the error that stands for a step, if any.
func (p *pass) setbackOf(s *Step) error {
	key, digest := s.setbackKey()
	b, ok := p.setbacks[key]
	if !ok || b.digest != digest || !p.now.Before(b.until) {
		return nil
	}
	p.View.WakeAt(b.until)
	if s.Task != nil && s.Task.Kind != task.Migration && problem.Waiting(b.err) {
		return nil // It is cheap to ask again, and what woke this pass may be the answer.
	}
	return standing{b.err}
}

// ErrInterrupted is the error of a step that was cut short, or never started.
var ErrInterrupted = problem.Waitf("waits for the next sync: this one ended first")

// standing marks an error that has been through Settle.
type standing struct{ error }

func (s standing) Unwrap() error { return s.error }

// Settle takes note of how a step ended, and sets its Err. An error that may pass
// becomes a waiting one. Either kind stands for a while, so as not to hammer the server.
func (pl *Planner) Settle(s *Step, err error) {
	key, digest := s.setbackKey()
	if s.Task != nil {
		delete(pl.migrations, s.ID)
	}
	if s.Err = err; errors.As(err, new(standing)) {
		return
	}
	if errors.Is(err, context.Canceled) && !problem.Waiting(err) {
		s.Err = ErrInterrupted
		return
	}
	if err == nil {
		delete(pl.doubts, s.ID)
		if delete(pl.setbacks, key); s.ID.IsRBAC() {
			pl.grantedAt = time.Now()
		}
		return
	}
	b := pl.setbacks[key]
	if b.digest != digest {
		b = setback{digest: digest}
	}
	first, longest := 50*time.Millisecond, 3*time.Second
	if pl.Options.Continuous {
		longest = 30 * time.Second
	}
	switch {
	case problem.Waiting(err):
	case pl.mayPass(s, err):
		err = problem.Waitf("waits to be tried again: %w", s.presentable(err))
	case pl.Options.Continuous:
		err, first, longest = s.presentable(err), 2*time.Second, 5*time.Minute
	default:
		err, first, longest = s.presentable(err), 24*time.Hour, 24*time.Hour
	}
	b.err, b.until = err, time.Now().Add(min(first<<min(b.tries, 12), longest))
	b.tries++
	if pl.setbacks == nil {
		pl.setbacks = map[setbackKey]setback{}
	}
	pl.setbacks[key], s.Err = b, standing{err}
	pl.View.WakeAt(b.until)
}

func (pl *Planner) mayPass(s *Step, err error) bool {
	switch {
	case apierrors.IsNotFound(err):
		pl.Cluster.Rediscover() // The kind may be what is gone.
		return true
	case cluster.Transient(err) || apierrors.IsConflict(err) || errors.Is(err, context.DeadlineExceeded):
		return true
	case apierrors.IsForbidden(err):
		// Admission and authorisation read caches, which lag behind our own writes.
		for _, phrase := range []string{"is being terminated", "status unknown for quota", "error looking up service account", "no PriorityClass with name"} {
			if strings.Contains(err.Error(), phrase) {
				return true
			}
		}
		return !pl.Options.Preview && time.Since(pl.grantedAt) < 2*time.Second
	}
	return statusOf(err).Code != 0 && !pl.Options.Preview && !object.Builtin(s.ID.Group) && pl.View.RecentlyRedefined(s.ID.Group)
}
