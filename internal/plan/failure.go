package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// ErrInterrupted is the error of a step that was cut short, or never started.
var ErrInterrupted = problem.Waitf("waits for the next sync: this one ended first")

// Attempt identifies a step from one pass to the next, for as long as it would
// write the same.
type Attempt struct {
	ID      object.ID
	Task    task.Kind
	Version string
}

// Attempt returns the step's identity.
func (s *Step) Attempt() Attempt {
	a := Attempt{ID: s.ID, Version: s.version}
	if s.Task != nil {
		a.Task = s.Task.Kind
	}
	return a
}

// attempted marks the error of a step that was tried.
type attempted struct {
	error
	// denial is kept apart, since the error of a secret object no longer says so.
	denial *denial
}

func (a attempted) Unwrap() error { return a.error }

// Attempted reports whether err is that of a step that was tried and did not
// succeed, as opposed to one that waits its turn. Nothing tells us when such a
// step would succeed, so it is for the bundle's backoff to have it tried again.
func Attempted(err error) bool { return errors.As(err, new(attempted)) }

// earlierError returns the error of an earlier attempt that still stands for a step, if any.
func (p *pass) earlierError(d *draft) error {
	err := p.Failed[d.Attempt()]
	if d.Task != nil && !d.Task.Costly && problem.Waiting(err) {
		return nil // It is cheap to ask again, and what woke this pass may be the answer.
	}
	if refused := denialOf(err); d.Task == nil && refused != nil && hopeless(err) && refused.at.Before(p.changedAt) {
		return nil
	}
	return err
}

// Ended takes note of how the carrying out of a step ended, and returns the error to report.
func (pl *Planner) Ended(s *Step, err error) error {
	if s.Task != nil {
		maps.DeleteFunc(pl.migrations, func(key migrationKey, _ migration) bool { return key.crd == s.ID })
		delete(pl.mends, s.ID)
	}
	if err != nil {
		return pl.classify(s, err, pl.mayLag)
	}
	delete(pl.doubts, s.ID)
	if s.Task == nil && s.Cause != Repair {
		pl.changedAt = time.Now()
	}
	if s.ID.IsRBAC() {
		pl.grantedAt = time.Now()
	}
	return nil
}

// classify returns the error of an attempt as it is reported: fit to print, and
// as a wait if it may pass.
func (pl *Planner) classify(s *Step, err error, mayLag func(*Step, error) bool) error {
	if Attempted(err) {
		return err
	}
	if apierrors.IsNotFound(err) {
		pl.cluster.Rediscover() // The kind may be what is gone.
	}
	switch {
	case problem.Waiting(err):
		return attempted{error: err}
	// A request that is cancelled fails with the cause of that.
	case errors.Is(err, context.Canceled), errors.Is(err, lease.ErrLost):
		return ErrInterrupted
	case mayPass(err) || mayLag(s, err):
		return attempted{problem.Waitf("waits to be tried again: %w", presentable(s, err)), denialOf(err)}
	}
	return attempted{presentable(s, err), denialOf(err)}
}

// laggingAdmission is how admission refuses while its caches are behind, or a namespace is going.
var laggingAdmission = []string{"is being terminated", "status unknown for quota", "error looking up service account", "no PriorityClass with name"}

// mayPass reports whether the same request may succeed later, with nothing changed by anyone.
func mayPass(err error) bool {
	if apierrors.IsForbidden(err) {
		return slices.ContainsFunc(laggingAdmission, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
	return apierrors.IsNotFound(err) || apierrors.IsConflict(err) || cluster.Transient(err) || errors.Is(err, context.DeadlineExceeded)
}

// grantLag is how long the authoriser's cache may take to see a new role or binding.
const grantLag = 2 * time.Second

func (pl *Planner) mayLag(s *Step, err error) bool {
	if s.Task == nil && denialOf(err) != nil && time.Since(pl.changedAt) < admissionLag {
		return true
	}
	if apierrors.IsForbidden(err) {
		return time.Since(pl.grantedAt) < grantLag
	}
	return fromServer(err) && !cluster.TooLarge(err) && !object.Builtin(s.ID.Group) && pl.view.RecentlyRedefined(s.ID.Group)
}

// ErrBehindFailure is in the error of a step that waits, directly or not, for
// something that has failed. Waiting longer will not help it.
var ErrBehindFailure = errors.New("which is held by an error")

// Behind returns the error of a step that waits for what, whose own error is cause.
func Behind(cause error, what string) error {
	if hopeless(cause) {
		return problem.Waitf("waits for %s, %w", what, ErrBehindFailure)
	}
	return problem.Waitf("waits for %s", what)
}

// hopeless reports whether err is a failure, or a wait for one.
func hopeless(err error) bool {
	return err != nil && (!problem.Waiting(err) || errors.Is(err, ErrBehindFailure))
}
