package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// pass is one go at a bundle: it gets hold of it, plans, applies, judges health,
// prunes and records, as far as each can go now.
type pass struct {
	*worker
	report   *Report
	standing standing

	// stood are the errors of earlier passes that are not tried again in this
	// one, and failures are those that this one ends with.
	stood    map[plan.Attempt]error
	failures map[plan.Attempt]failure
	// deferred is why a render that has expired is still in use.
	deferred error
	// gated is set if it has had to wait for another bundle that may yet get there.
	gated bool
	// superseded is set if our revision is not the last that was applied, and the source's failure is then the pass's own.
	superseded bool

	// plan is nil if none was made. errs are those of carrying it out.
	plan   *plan.Plan
	errs   map[*plan.Step]error
	events []result.Event
	// suspended lists the inventory's objects while the bundle is suspended.
	suspended []object.ID
	// noted counts the events that the chronicle has.
	noted int
}

func (w *worker) newPass() *pass {
	b := w.rendering.latest
	return &pass{
		worker:   w,
		report:   &Report{Bundle: w.name, Revision: b.Revision, Commit: b.Commit, Sources: b.Sources, Freeze: w.frozen(), Health: result.Unjudged},
		standing: standing{rev: w.rendering.rev},
		stood:    w.backoff.begin(),
		failures: map[plan.Attempt]failure{},
		errs:     map[*plan.Step]error{},
	}
}

// run makes the pass, and completes its report and standing.
func (p *pass) run(ctx context.Context) {
	start := time.Now()
	if err := p.attempt(ctx); err != nil {
		p.fail(err)
	}
	r := p.report
	if inv := p.tenure.inventory; inv != nil {
		r.Inventory = inv.Stored()
		r.StatusBefore = p.tenure.found
		r.StatusAfter = inv.Status
	}
	p.recordUnplanned(ctx)
	r.Warnings = slices.Concat(r.Freeze.Warnings(p.name), r.Warnings)
	r.Watching = p.view == nil || p.view.Lapse() == nil && p.tenure.held()
	r.State = r.state()
	r.Took = time.Since(start)
	p.standing.elsewhere = r.Elsewhere
	p.standing.wrote = r.Wrote
	p.standing.done = !r.Wrote && !p.rendering.latest.Pending() && (!p.gated || len(r.Errors) > 0)
	p.standing.stuck = !r.Wrote && !r.hopeful && !r.Converged()
	p.standing.superseded = r.Superseded()
}

// forgetPlan frees what a pass has planned, so that a large bundle does not have two plans in memory.
func (p *pass) forgetPlan() {
	p.plan = nil
	p.errs = nil
	p.events = nil
}

// fail reports an error that has ended the whole pass.
func (p *pass) fail(err error) {
	r := p.report
	f := failure{err: err, pace: outage}
	changed := errors.Is(err, inventory.ErrChanged)
	switch {
	case r.Elsewhere:
		f.pace = p.paces.lease
	case problem.Waiting(err):
	case changed || cluster.Transient(err) || errors.Is(err, lease.ErrLost) || errors.Is(err, chart.ErrUnavailable):
		r.hopeful = true
		r.Retrying = true
	default:
		f.pace = p.paces.lasting
	}
	p.failures[wholePass] = f
	if changed {
		p.tenure.overtaken()
		p.rendering.invalidate()
	}
	if problem.Waiting(err) {
		err = fmt.Errorf("bundle %s %w", p.name, err)
	}
	r.add(err)
}

// attempt gets hold of the bundle, and works on it for as long as it has the Lease.
func (p *pass) attempt(ctx context.Context) error {
	if replica := p.mode.replica(); replica != "" {
		p.leaveToReplica(replica)
		return nil
	}
	if err := cmp.Or(p.rendering.rev.freezesErr, p.frozen().Err); err != nil {
		return err
	}
	p.refresh(ctx)
	// A render that failed needs no Lease, unless there is that failure to record.
	b := p.usable(ctx)
	if b == nil {
		p.reportRender()
		return nil
	}
	if err := p.connect(b); err != nil {
		return err
	}
	if p.goUnleased(ctx) {
		return interrupted(ctx, p.work(ctx))
	}
	if err := p.takeLease(ctx); err != nil {
		p.report.Elsewhere = problem.Waiting(err)
		return err
	}
	work, cancel := p.tenure.fenced(ctx)
	defer cancel()
	err := p.work(work)
	if lost := context.Cause(p.tenure.ctx); lost != nil {
		return fmt.Errorf("bundle %s: %w", p.name, lost)
	}
	return interrupted(ctx, err)
}

// interrupted hides the error of a request that has only failed because ctx has ended.
func interrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return plan.ErrInterrupted
	}
	return err
}

func (p *pass) work(ctx context.Context) error {
	if p.frozen().Suspended != nil {
		return p.workSuspended(ctx)
	}
	b, err := p.choose(ctx)
	if b == nil {
		return err
	}
	p.view.Begin()
	defer func() { p.alarm.set(p.view.End()) }()
	gate := sync.OnceValue(func() error {
		err := cmp.Or(p.deferred, p.turns(ctx, b).dependencies())
		p.gated = p.gated || err != nil && !errors.Is(err, plan.ErrBehindFailure)
		return err
	})
	if err := p.makePlan(ctx, b, gate); err != nil {
		return err
	}
	if p.plan.Refusal != nil {
		p.recall(ctx)
	}
	if fallback := p.rendering.fallback; p.plan.Refusal != nil && fallback != nil && fallback != b {
		p.report.add(p.plan.Refusal)
		if err := p.makePlan(ctx, fallback, gate); err != nil {
			return err
		}
	}
	if p.plan.Refusal != nil {
		return p.recordRefusal(ctx)
	}
	if err := p.carryOut(ctx, gate); err != nil {
		return err
	}
	return p.record(ctx)
}

// choose returns the bundle to plan, if there is one.
func (p *pass) choose(ctx context.Context) (*bundle.Bundle, error) {
	err := p.catchUp(ctx)
	if failure := p.sourceFailure.Load(); failure != nil && problem.Waiting(err) {
		// Another process has gone past our revision, and no newer one is to be had.
		p.superseded = true
		p.report.Revision = failure.Revision
		p.report.Commit = failure.Commit
		p.report.add(errors.New(strings.Join(failure.Errors, "; ")))
		p.recall(ctx)
		return p.rendering.fallback, nil
	}
	if err != nil {
		return nil, err
	}
	p.refresh(ctx)
	p.reportRender()
	return p.usable(ctx), nil
}

// usable returns the newest bundle that renders, or nil.
func (p *pass) usable(ctx context.Context) *bundle.Bundle {
	// One that is being rendered, or waits to be rendered again, has not failed yet.
	if b := p.rendering.latest; b.Err != nil && !b.Pending() && p.deferred == nil {
		p.recall(ctx)
	}
	return p.rendering.inForce()
}

// refresh renders the bundle again if that is due, and can be done yet.
func (p *pass) refresh(ctx context.Context) {
	r := &p.rendering
	p.deferred = r.refresh(p.turns(ctx, r.latest).dependencies, func() *bundle.Bundle {
		if r.untilParent && !p.turns(ctx, r.latest).dependencyWrote() {
			return r.latest
		}
		// The dependencies may have brought kinds, and their operators objects.
		p.cluster.Rediscover()
		p.connections.each((*live.Cache).ForgetAbsences)
		return r.rev.again(ctx, p.name, p.opts.Access.charts(p.cluster, false))
	})
	p.gated = p.deferred != nil && !errors.Is(p.deferred, plan.ErrBehindFailure)
	if p.deferred == nil {
		p.alarm.set(r.expires)
	}
}

// reportRender reports a render that has failed. While it waits to be made again,
// that is no verdict yet.
func (p *pass) reportRender() {
	switch err := p.rendering.latest.Err; {
	case p.rendering.latest.Pending():
		p.report.add(fmt.Errorf("bundle %s %w", p.name, err))
	case err != nil && p.deferred != nil && p.rendering.fallback == nil:
		p.report.add(fmt.Errorf("bundle %s %w", p.name, p.deferred))
	case errors.Is(err, chart.ErrUnavailable):
		p.fail(err)
		p.rendering.invalidate()
	default:
		p.report.add(err)
	}
}

// elsewherePoll is how often we read the inventory of a dependency that we do not work on.
const elsewherePoll = 2 * time.Second

func (p *pass) turns(ctx context.Context, b *bundle.Bundle) turns {
	rev := p.rendering.rev
	return turns{
		rev: rev, bundle: b,
		standingOf: func(name string) standing { return p.board.read(rev, name, p.alarm) },
		completed: func(name string) *string {
			inv, err := inventory.Load(ctx, p.cluster, name)
			if err != nil || inv == nil {
				return nil
			}
			if inv.Status.OnlyPrunesLeft && inv.Status.LaterFailure == nil {
				return &inv.Status.Revision
			}
			return inv.Status.Completed
		},
		storedStanding: func(name string) standing { return p.storedStanding(ctx, name) },
		hasCustom: func(name string) bool {
			inv, err := inventory.Load(ctx, p.cluster, name)
			return err != nil || inv != nil && len(inv.Entries(func(id object.ID) bool { return !object.Builtin(id.Group) })) > 0
		},
		lookAgain: func() { p.alarm.set(time.Now().Add(elsewherePoll)) },
	}
}

func (p *pass) makePlan(ctx context.Context, b *bundle.Bundle, gate func() error) (err error) {
	switch pin := p.frozen(); {
	case b == p.rendering.recalled:
		gate = func() error { return errRepairsOnly }
	case pin.Enforced() && b != p.rendering.latest && (b.Revision != pin.Revision || !slices.Equal(b.Sources, pin.Sources)):
		// This is the revision that someone wants undone, so no more of it goes in.
		gate = func() error { return errRollingBack }
	}
	p.plan, err = p.mode.makePlan(ctx, p.input(ctx, b, gate))
	err = p.awaitLeftOut(err)
	if err == nil && p.plan.Refusal == nil {
		p.verify = false
	}
	return err
}

func (p *pass) input(ctx context.Context, b *bundle.Bundle, gate func() error) plan.Input {
	return plan.Input{
		Bundle: b, Siblings: p.rendering.rev.siblings, Inventory: p.tenure.inventory, Failed: p.stood,
		Gate: gate, Progress: p.pulse.beat, Verify: p.verify,
		Stuck:           func(name string) bool { return p.turns(ctx, b).standingOf(name).stuck },
		Ready:           func(name string) bool { return p.turns(ctx, b).standingOf(name).ready },
		Suspended:       p.rendering.rev.suspended,
		Unchanged:       func(name string) bool { return p.rendering.rev.unchanged(ctx, p.cluster, name, p.name) },
		DependencyWrote: p.turns(ctx, b).dependencyWrote,
		Latest:          func(since time.Time) error { return p.latest(ctx, b, since) },
	}
}

// latest returns nil if b is all that the source has had to say since the given time.
func (p *pass) latest(ctx context.Context, b *bundle.Bundle, since time.Time) error {
	rev := p.rendering.rev
	switch {
	case rev.upstream == nil:
		return nil
	case b != p.rendering.latest:
		return problem.Waitf("waits for a fresh look at the source: its newest revision cannot be used")
	case p.frozen().Enforced():
		return p.confirmFreeze(ctx)
	}
	return rev.upstream.unchanged(ctx, p.life, since)
}
