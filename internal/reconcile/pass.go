package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/apply"
	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// pass plans, applies, judges health, prunes and records, as far as each can go now.
func (w *worker) pass(ctx context.Context, b *bundle.Bundle, r *Report, s *standing) error {
	gate := sync.OnceValue(func() error { return w.chartGate(ctx, b) })
	p, err := w.makePlan(ctx, b, gate)
	if err == nil && p.Refusal != nil && w.good != nil && w.good != b {
		// The last revision that we accepted stays in force.
		r.add(p.Refusal)
		b = w.good
		p, err = w.makePlan(ctx, b, gate)
	}
	if err != nil {
		return err
	}
	if p.Refusal != nil {
		// status must not go on saying that all is well, unless the inventory is another's.
		if r.add(p.Refusal); p.Inventory.UID == "" || !plan.SameRepository(w.inventory.Repository, b) || w.opts.Vet != nil {
			return nil
		}
		return w.record(ctx, r)
	}
	current := len(r.Errors) == 0
	if w.adopt(b); p.Release != nil && !w.provisional() {
		w.inventory.Release = p.Release
	}
	w.noteData(p)
	x := w.executor(b)
	x.Release(p)
	w.noteReleases(p)
	r.Warnings, r.Notes, r.Contested, r.Certificates = p.Warnings, p.Notes, p.Contested, p.Certificates
	s.planned, s.prunes, s.prunesCustom = current, hasPrunes(p), prunesCustom(p)

	if len(p.Work) > 0 {
		if err := w.confirmLease(ctx); err != nil {
			return err
		}
		if slices.ContainsFunc(p.Work, func(s *plan.Step) bool { return s.Cause != plan.Repair }) && len(r.Errors) == 0 {
			// Whatever is saved before this pass ends must not say that all is well.
			w.inventory.SetStatus(inventory.Status{
				Revision: b.Revision, State: inventory.Waiting, Completed: w.inventory.Status.Completed,
				Waiting: []string{"a sync is under way, or was interrupted"},
			}, time.Now())
		}
		if r.Wrote, err = x.Apply(ctx, p); errors.Is(err, task.ErrStale) && w.rev.Render != nil {
			w.stale, r.Wrote = true, true
		} else if err != nil {
			return err
		}
	}
	r.addSteps(slices.Concat(p.Steps, p.Tasks))
	applied := current && !r.Wrote && len(r.Errors)+len(r.Waiting) == 0
	w.judge(ctx, b, p, r, applied)
	s.ready = applied && r.Health != Unhealthy

	if s.prunes {
		if err := w.prune(ctx, b, p, r, gate, s.ready || current && w.opts.Prune == plan.PruneFirst); err != nil {
			return err
		}
	} else if w.deleting {
		x.LetGo(ctx, p)
		r.addSteps(p.Prunes)
	}
	return w.record(ctx, r)
}

func (w *worker) makePlan(ctx context.Context, b *bundle.Bundle, gate func() error) (*plan.Plan, error) {
	verify := w.verify.Swap(false)
	p, err := w.planWith(ctx, plan.Input{
		Bundle: b, Siblings: w.rev.siblings, Gate: gate, Progress: w.advance,
		Verify: verify, NewRun: w.plan == nil && !w.opts.Continuous, Deleting: w.deleting,
	})
	if err != nil || p.Refusal != nil {
		w.verify.CompareAndSwap(false, verify)
	}
	if err != nil {
		return nil, err
	}
	if w.opts.Vet != nil && p.Refusal == nil && w.plan == nil {
		p.Refusal = w.opts.Vet(p)
	}
	if !w.opts.Continuous {
		w.plan = p
	}
	return p, nil
}

func (w *worker) planWith(ctx context.Context, in plan.Input) (*plan.Plan, error) {
	if err := w.loadInventory(ctx, in.Verify && w.opts.Continuous); err != nil {
		return nil, err
	}
	if in.Inventory = w.inventory; !w.opts.Preview {
		w.planner.Local = predict.NewLocal(w.cluster) // It remembers schemas for good.
	}
	return w.planner.Plan(ctx, in)
}

func (w *worker) executor(b *bundle.Bundle) apply.Executor {
	var mu sync.Mutex
	var last string
	return apply.Executor{
		Planner: w.planner, Inventory: w.inventory,
		Done: func(s *plan.Step) {
			e := eventOf(s)
			if e.Bundle, e.Revision = w.name, b.Revision; !w.opts.Continuous {
				w.history = append(w.history, e)
			}
			w.advance()
			w.opts.OnEvent(e)
		},
		Progress: func(s *plan.Step, text string) {
			mu.Lock()
			defer mu.Unlock()
			if text != last {
				last = text
				w.advance()
				w.opts.OnEvent(Event{Bundle: w.name, Revision: b.Revision, Object: s.ID, Verb: Working, Detail: text, Task: s.Task.Kind})
			}
		},
	}
}

// noteReleases keeps for a sync's last report the warnings that only this plan will have.
func (w *worker) noteReleases(p *plan.Plan) {
	for _, s := range p.Prunes {
		if s.Action == plan.Release && s.Note != "" && !w.opts.Continuous {
			w.released = append(w.released, s.ID.String()+" "+s.Note)
			w.history = append(w.history, eventOf(s))
		}
	}
	for _, s := range slices.Concat(p.Steps, p.Tasks) {
		if s.Migration != nil && !w.opts.Continuous {
			for _, warning := range s.Migration.Warnings {
				w.released = append(w.released, s.ID.String()+" "+warning)
			}
		}
	}
}

func (w *worker) prune(ctx context.Context, b *bundle.Bundle, p *plan.Plan, r *Report, gate func() error, due bool) error {
	wait := p.PruneHold
	if due && wait == nil {
		if wait = w.pruneTurn(b, p); wait == nil && w.opts.Prune != plan.PruneFirst {
			wait = gate()
		}
	}
	if due && wait == nil {
		if err := w.confirmLease(ctx); err != nil {
			return err
		}
		r.Wrote = w.executor(b).Prune(ctx, p) || r.Wrote
	}
	for _, s := range p.Prunes {
		switch {
		case s.Action != plan.Prune || s.Err != nil:
		case !due:
			r.Unpruned = append(r.Unpruned, s.ID)
		default:
			s.Err = wait
		}
	}
	r.addSteps(p.Prunes)
	return nil
}
