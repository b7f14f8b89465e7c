package reconcile

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// A pass takes longer the more objects a bundle has. So between passes a loop undoes the
// edit of an object by looking at that object alone. A whole pass follows, to judge
// health and to record what was done, but one serves for all the repairs of a moment.

const (
	// mostEdits is how many objects are repaired that way at once.
	mostEdits = 100
	// stormEdits is how many objects must be edited during one pass for that to count as a storm.
	stormEdits = 5
	// repairsUnrecorded is how long the whole pass is put off.
	repairsUnrecorded = time.Second
)

// edits are the objects of a bundle that have changed since they were last taken. It is safe for concurrent use.
type edits struct {
	news parallel.Signal

	mu  sync.Mutex
	ids map[object.ID]bool
}

func (e *edits) add(id object.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ids == nil {
		e.ids = map[object.ID]bool{}
	}
	e.ids[id] = true
	e.news.Send()
}

func (e *edits) count() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.ids)
}

func (e *edits) take() []object.ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := slices.SortedFunc(maps.Keys(e.ids), object.Compare)
	e.ids = nil
	e.news.Clear()
	return ids
}

// restAndRepair is rest, but repairs edits meanwhile if the last pass has left a bundle in order.
func (l *looping) restAndRepair(ctx context.Context, last *Report, inOrder *bundle.Bundle) bool {
	l.watch()
	earliest := time.Now().Add(pauseAfter(last.Took))
	for !l.alarm.wait(ctx, time.Until(earliest), l.edits.news) && ctx.Err() == nil {
		began := time.Now()
		if inOrder == nil || !l.repair(ctx, inOrder, l.edits.take()) {
			l.alarm.ring()
			return l.alarm.wait(ctx, time.Until(earliest), nil)
		}
		l.alarm.set(began.Add(repairsUnrecorded))
		// Edits that come faster than this are repaired together.
		_ = parallel.Sleep(ctx, pauseAfter(time.Since(began)))
	}
	return ctx.Err() == nil
}

// pauseInStorm puts off the pass that follows a repair if that would only find more to repair.
// Otherwise passes would follow each other with no rest for as long as the edits go on.
func (l *looping) pauseInStorm(ctx context.Context, last *pass) {
	onlyRepairs := !slices.ContainsFunc(last.events, func(e result.Event) bool { return !e.Repair })
	if last.report.Wrote && onlyRepairs && l.edits.count() >= stormEdits {
		_ = parallel.Sleep(ctx, pauseAfter(last.report.Took))
	}
}

// leftInOrder returns the bundle if the pass has found all of it applied, and would repair it.
func (p *pass) leftInOrder() *bundle.Bundle {
	if p.plan == nil || p.opts.Assist || p.plan.Bundle.Sidecar != nil || p.frozen().Suspended != nil {
		return nil
	}
	if p.report.State != inventory.Synced || len(p.plan.Tasks) > 0 {
		return nil
	}
	return p.plan.Bundle
}

// repair reports whether it has dealt with the edits. If not, a whole pass must.
func (l *looping) repair(ctx context.Context, b *bundle.Bundle, edited []object.ID) bool {
	if len(edited) > mostEdits || !l.tenure.held() || l.next.Load() != l.rendering.rev || l.fullPassDue.Load() {
		return false
	}
	l.takeSlot(ctx)
	defer l.releaseSlot()
	ctx, cancel := l.tenure.fenced(ctx)
	defer cancel()
	p := l.newPass()
	p.plan = l.planner.Repairs(ctx, p.input(ctx, b, func() error { return nil }), edited)
	if p.plan == nil {
		return false
	}
	l.tenure.inventory.Apply(p.plan.Changes)
	return p.apply(ctx, false) == nil && len(p.errs) == 0
}
