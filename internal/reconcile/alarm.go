package reconcile

import (
	"context"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// alarm starts a bundle's next pass. Only ring may be called from another goroutine.
type alarm struct {
	rung parallel.Signal
	due  time.Time
}

func newAlarm() *alarm { return &alarm{rung: parallel.NewSignal()} }

// ring asks for a pass now. It does not block.
func (a *alarm) ring() { a.rung.Send() }

// set asks for a pass no later than t, unless t is zero.
func (a *alarm) set(t time.Time) { a.due = parallel.Earliest(a.due, t) }

// clear forgets what was asked for, since a pass is about to begin.
func (a *alarm) clear() {
	a.due = time.Time{}
	a.rung.Clear()
}

// wait returns true when a pass is due, but no sooner than pause. It returns false once ctx
// ends, or something comes from interrupt, which may be nil.
func (a *alarm) wait(ctx context.Context, pause time.Duration, interrupt parallel.Signal) bool {
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-interrupt:
			return false
		case <-ctx.Done():
		}
	}
	var due <-chan time.Time
	if !a.due.IsZero() {
		due = time.After(time.Until(a.due))
	}
	select {
	case <-a.rung:
	case <-due:
	case <-interrupt:
		return false
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
