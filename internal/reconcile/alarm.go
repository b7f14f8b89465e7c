package reconcile

import (
	"context"
	"time"
)

// alarm starts a bundle's next pass. Only ring may be called from another goroutine.
type alarm struct {
	rung chan struct{}
	due  time.Time
}

func newAlarm() *alarm { return &alarm{rung: make(chan struct{}, 1)} }

// ring asks for a pass now. It does not block.
func (a *alarm) ring() {
	select {
	case a.rung <- struct{}{}:
	default:
	}
}

// set asks for a pass no later than t, unless t is zero.
func (a *alarm) set(t time.Time) {
	if !t.IsZero() && (a.due.IsZero() || t.Before(a.due)) {
		a.due = t
	}
}

// clear forgets what was asked for, since a pass is about to begin.
func (a *alarm) clear() {
	a.due = time.Time{}
	select {
	case <-a.rung:
	default:
	}
}

// wait returns true when a pass is due, but no sooner than pause, or false once ctx ends.
func (a *alarm) wait(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	var due <-chan time.Time
	if !a.due.IsZero() {
		due = time.After(time.Until(a.due))
	}
	select {
	case <-a.rung:
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
