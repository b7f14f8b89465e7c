package migrate

import (
	"cmp"
	"context"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// upgrade is a migration towards an incoming CRD: the work of a task.
type upgrade struct {
	*migration
	next  *definition
	facts facts
	// operatorDue says that the planner has yet to bring up the incoming operator.
	operatorDue bool
	finish      finisher

	// vetted and rewritten are routes on which an earlier stage of this pass has
	// done its work, or nil. They hold while the CRD stays as that left it.
	vetted, rewritten *route
}

func (u *upgrade) forget() {
	u.vetted = nil
	u.rewritten = nil
	u.validated = nil
}

// vet is the first stage: all that can be learnt without moving storage.
func (u *upgrade) vet(ctx context.Context) error {
	u.vetted = nil
	u.rewritten = nil
	r, err := findRoute(ctx, u.cluster, u.live, u.next, u.facts)
	if err != nil {
		return err
	}
	if err := r.obstacle(); err != nil {
		return err
	}
	if r.rewrite || r.forCheck() != nil || r.forRehearsal() != nil {
		if err := u.dryRun(ctx, r.forDryRun()); err != nil {
			return err
		}
	}
	if err := u.write(ctx, r.forCheck()); err != nil {
		return err
	}
	r = r.from(u.live)
	if !r.needsOperator() || !u.operatorDue {
		if err := u.check(ctx, r); err != nil {
			return err
		}
		if err := u.rehearse(ctx, r); err != nil {
			return err
		}
	}
	u.vetted = r.from(u.live)
	return nil
}

func (u *upgrade) rehearse(ctx context.Context, r *route) error {
	if interim := r.forRehearsal(); interim != nil {
		if err := u.write(ctx, interim); err != nil {
			return err
		}
		// Discovery shows a new version, but not a new schema.
		if r.live.has(r.target) {
			if err := parallel.Sleep(ctx, drainTime); err != nil {
				return err
			}
		}
	}
	return rehearse(ctx, u.cluster, r.from(u.live), u.validated, u.tick)
}

// rewriteAll is the second stage, after which every object suits both CRDs.
func (u *upgrade) rewriteAll(ctx context.Context) error {
	if u.vetted == nil || u.movedSince(u.vetted.live) {
		if err := u.vet(ctx); err != nil {
			return err
		}
	}
	r := u.vetted
	u.vetted = nil
	if u.operatorDue && !r.firstHop && (r.needsOperator() || r.operatorFirst) {
		return problem.Waitf("waits for the incoming operator, which alone can convert objects to %s", r.next.storage())
	}
	if r.rewrite {
		if err := u.rewrite(ctx, r); err != nil {
			return err
		}
	}
	if r.firstHop {
		u.validated = nil
		return cmp.Or(u.trim(ctx, r), errAgain)
	}
	u.rewritten = r.from(u.live)
	return nil
}

// round is the whole upgrade, less what earlier stages have done.
func (u *upgrade) round(ctx context.Context) error {
	if err := u.catchUp(ctx); err != nil {
		return err
	}
	r := u.rewritten
	u.rewritten = nil
	if r.rewrite {
		if err := u.trim(ctx, r); err != nil {
			return err
		}
	}
	return u.finish(ctx, u.migration, r.from(u.live))
}

// catchUp sees to what has been written while the operator's other CRDs had their turns.
func (u *upgrade) catchUp(ctx context.Context) error {
	r := u.rewritten
	if r == nil || u.movedSince(r.live) {
		return u.rewriteAll(ctx)
	}
	unmoved, err := findUnmoved(ctx, u.cluster, r)
	switch {
	case err != nil:
		return err
	case unmoved:
		return u.rewriteAll(ctx)
	}
	return u.check(ctx, r)
}

// trim leaves only the target in storedVersions. The record comes first, so that a
// version that goes too soon can be put back.
func (u *upgrade) trim(ctx context.Context, r *route) error {
	if err := saveRecord(ctx, u.cluster, r.from(u.live)); err != nil {
		return err
	}
	return u.setStored(ctx, []string{r.target})
}
