package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/apply"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// carryOut applies an accepted plan, judges health, and prunes if that is due.
func (p *pass) carryOut(ctx context.Context, gate func() error) error {
	r := p.report
	// Otherwise the plan is that of an older revision, which stays in force.
	current := len(r.Errors) == 0 && !p.rendering.latest.Pending()
	p.mode.accept(p.plan)
	changes := p.plan.Changes
	if p.deferred != nil {
		changes.Release = nil // A render that is to be made again starts no release.
	}
	p.tenure.inventory.Apply(changes)
	r.Warnings = p.plan.Warnings
	r.warn(p.mode.lapse())
	r.Notes = p.plan.Notes
	r.Contested = p.plan.Contested
	r.Certificates = p.plan.Certificates
	p.standing.planned = current
	p.standing.prunes = prunesAny(p.plan)
	p.standing.prunesCustom = prunesCustom(p.plan)

	if err := p.apply(ctx, current); err != nil {
		return err
	}
	p.reportSteps(p.plan.Steps)
	p.reportSteps(p.plan.Tasks)
	// A provisional render that has nothing to write says nothing of the real one.
	if p.deferred != nil && p.rendering.provisional && len(r.Errors)+len(r.Waiting) == 0 {
		r.add(fmt.Errorf("bundle %s %w", p.name, p.deferred))
	}
	applied := current && !r.Wrote && len(r.Errors)+len(r.Waiting) == 0
	p.judge(applied)
	p.standing.ready = applied && r.Health != result.Unhealthy

	due := p.standing.ready || current && p.opts.Prune == plan.PruneFirst
	if err := p.prune(ctx, gate, due); err != nil {
		return err
	}
	p.take(p.executor().LetGo(ctx, p.plan))
	p.reportSteps(p.plan.Prunes)
	return nil
}

func (p *pass) apply(ctx context.Context, current bool) error {
	if len(p.plan.Work) == 0 {
		return nil
	}
	if err := p.mode.beforeWrite(ctx); err != nil {
		return err
	}
	inv := p.tenure.inventory
	fromGit := func(job *plan.Job) bool { return job.Step == nil || job.Step.Cause != plan.Repair }
	if current && slices.ContainsFunc(p.plan.Work, fromGit) {
		// Whatever is saved before this pass ends must not say that all is well.
		inv.Subject = storable(p.plan.Bundle.Commit).Subject
		inv.SetStatus(inventory.Status{
			Revision: p.plan.Bundle.Revision, Sources: p.plan.Bundle.Sources, State: inventory.Waiting, Completed: inv.Status.Completed,
			Units:   unitsOf(p.plan.Bundle),
			Waiting: []string{"a sync is under way, or was interrupted"},
		}, time.Now())
	}
	if p.plan.SaveFirst {
		if err := inv.Save(ctx, p.cluster); err != nil {
			return err
		}
	}
	p.events = slices.Grow(p.events, len(p.plan.Work))
	p.take(p.executor().Apply(ctx, p.plan))
	return nil
}

// prune deletes what has left git if it is due and no other bundle comes first.
// Otherwise it says what that waits for.
func (p *pass) prune(ctx context.Context, gate func() error, due bool) error {
	if !p.standing.prunes {
		return nil
	}
	var wait error
	if due {
		wait = p.pruneWait(ctx, gate)
	}
	if due && wait == nil && slices.ContainsFunc(p.plan.Prunes, (*plan.Step).Deletes) {
		if err := p.mode.beforeWrite(ctx); err != nil {
			return err
		}
		p.take(p.executor().Prune(ctx, p.plan))
	}
	for _, s := range p.plan.Prunes {
		switch {
		case s.Action != plan.Prune || s.Err != nil:
		case due:
			p.errs[s] = cmp.Or(s.Hold, wait, p.errs[s])
		default:
			p.report.Unpruned = append(p.report.Unpruned, s.ID)
		}
	}
	return nil
}

func (p *pass) pruneWait(ctx context.Context, gate func() error) error {
	if p.plan.PruneHold != nil {
		return p.plan.PruneHold
	}
	if err := p.turns(ctx, p.plan.Bundle).pruning(p.plan); err != nil || p.opts.Prune == plan.PruneFirst {
		return err
	}
	return gate()
}

func (p *pass) executor() apply.Executor {
	var mu sync.Mutex
	var lastNews string
	tell := func(e result.Event) result.Event {
		e.Bundle = p.name
		e.Revision = p.plan.Bundle.Revision
		p.pulse.beat()
		p.opts.OnEvent(e)
		return e
	}
	return apply.Executor{
		Cluster: p.conn, View: p.view,
		Ended: func(s *plan.Step, err error) error {
			if err == nil {
				p.events = append(p.events, tell(eventOf(s)))
			}
			return p.planner.Ended(s, err)
		},
		Progress: func(s *plan.Step, text string) {
			mu.Lock()
			defer mu.Unlock()
			if text != lastNews {
				lastNews = text
				tell(result.Event{Object: s.ID, Verb: result.Working, Detail: text, Task: s.Task.Kind})
			}
		},
	}
}

// take adds what came of some writes to the pass and to the inventory.
func (p *pass) take(done apply.Result) {
	maps.Copy(p.errs, done.Errs)
	p.chronicle.note(p.entryOf(p.plan.Bundle), p.events[p.noted:])
	p.noted = len(p.events)
	p.tenure.inventory.Apply(done.Changes)
	p.report.Wrote = p.report.Wrote || done.Wrote
	if done.Stale {
		p.rendering.invalidate()
	}
}

// errOf returns why a step was not carried out in this pass, if there is a reason.
func (p *pass) errOf(s *plan.Step) error { return cmp.Or(s.Err, p.errs[s]) }

// reportSteps files the steps' errors in the report, and for the backoff.
func (p *pass) reportSteps(steps []*plan.Step) {
	for _, s := range steps {
		err := p.errOf(s)
		if err == nil {
			continue
		}
		p.report.add(s.Named(err))
		if s.Task != nil && !problem.Waiting(err) {
			p.report.FailedTasks = append(p.report.FailedTasks, FailedTask{s.Task.Kind, s.ID, s.Named(err)})
			p.noteRefusal(s.ID, s.Named(err))
		}
		if plan.Attempted(err) {
			p.failures[s.Attempt()] = failure{err: err, pace: p.paces.of(s, err)}
		}
	}
}

// saveInterval is how long passes that write may follow each other with the inventory unsaved.
const saveInterval = 10 * time.Second

// record stores the inventory. After a write it leaves that to the pass that follows at once.
func (p *pass) record(ctx context.Context) error {
	r := p.report
	if r.Wrote && time.Since(p.tenure.savedAt) < saveInterval {
		return nil
	}
	r.State = r.state()
	if r.Wrote && r.State == inventory.Synced {
		r.State = inventory.Waiting
	}
	inv := p.tenure.inventory
	// A chart waits for its dependencies at each start. That is no news of a revision that is in.
	starting := p.deferred != nil && p.rendering.provisional && inv.Status.Revision == r.Revision && len(r.Errors) == 0
	if !starting {
		status := r.status(inv.Status.Completed)
		if inForce := p.inForce(); inForce != r.Revision {
			status.InForce = inForce
		}
		status.OnlyPrunesLeft = p.standing.ready && r.State == inventory.Waiting
		status.Units = unitsOf(p.plan.Bundle)
		status.Sources = inv.Status.Sources
		if p.plan.Refusal == nil {
			status.Sources = p.plan.Bundle.Sources
		}
		if failure := p.sourceFailure.Load(); failure != nil && !p.superseded {
			status.LaterFailure = failure
		}
		inv.Subject = storable(r.Commit).Subject
		r.warn(p.writeHistory(ctx))
		r.warn(p.tenure.noteFailure(ctx, status.LaterFailure))
		inv.SetStatus(status, time.Now())
	}
	return p.tenure.save(ctx)
}

// inForce returns the revision that this pass has enforced, or else the last that any has.
func (p *pass) inForce() string {
	if p.plan.Refusal == nil {
		return p.plan.Bundle.Revision
	}
	return p.tenure.inventory.Status.LastGood(p.report.Revision)
}

// recordRefusal keeps status from going on saying that all is well, unless the
// inventory is another's or the refusal is only our caller's.
func (p *pass) recordRefusal(ctx context.Context) error {
	p.report.add(p.plan.Refusal)
	inv := p.tenure.inventory
	if inv.Stored().UID == "" || !p.plan.Bundle.From(inv.Repository) || !plan.SameEntryPoint(inv, p.plan.Bundle) || p.opts.Vet != nil {
		return nil
	}
	return p.record(ctx)
}
