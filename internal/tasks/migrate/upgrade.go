package migrate

import (
	"context"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// upgrade is a migration towards an incoming CRD: the work of a task.
type upgrade struct {
	*migration
	next  *definition
	facts facts
	// operatorDue says that the planner has yet to bring up the incoming operator.
	operatorDue bool
	finish      finisher
}

// finisher is the last step of an upgrade, once every object suits the incoming CRD.
type finisher func(context.Context, *migration, *route) error

func (u *upgrade) run(ctx context.Context) error { return u.repeat(ctx, u.round) }

func (u *upgrade) round(ctx context.Context) error {
	r, err := findRoute(ctx, u.cluster, u.live, u.next, u.facts)
	if err != nil {
		return err
	}
	if err := r.obstacle(); err != nil {
		return err
	}
	if r.rewrite || r.forCheck() != nil {
		if err := u.dryRun(ctx, r.forDryRun()); err != nil {
			return err
		}
	}
	if err := u.write(ctx, r.forCheck()); err != nil {
		return err
	}
	if r.needsOperator() && u.operatorDue {
		return problem.Waitf("waits for the incoming operator, which alone can convert its objects to %s", r.next.storage())
	}
	r = r.from(u.live)
	if err := u.check(ctx, r); err != nil {
		return err
	}
	if r.rewrite {
		if err := u.moveObjects(ctx, r); err != nil {
			return err
		}
		if r.firstHop {
			return errAgain
		}
	}
	return u.finish(ctx, u.migration, r.from(u.live))
}

// moveObjects rewrites the objects and trims storedVersions. The record comes
// before the trim, so that a version that goes too soon can be put back.
func (u *upgrade) moveObjects(ctx context.Context, r *route) error {
	if err := u.rewrite(ctx, r); err != nil {
		return err
	}
	if err := saveRecord(ctx, u.cluster, r.from(u.live)); err != nil {
		return err
	}
	return u.setStored(ctx, []string{r.target})
}

// applyWith returns the finisher that puts the incoming CRD in by calling apply.
func applyWith(apply func(context.Context) error) finisher {
	return func(ctx context.Context, m *migration, r *route) error {
		// Once the CRD matches git, only a record has the next run finish the work.
		if m.live.mark != nil || r.dropsWebhook() {
			if err := m.prepareForApply(ctx, r); err != nil {
				return err
			}
		}
		if err := apply(ctx); err != nil {
			return err
		}
		if err := m.reload(ctx); err != nil {
			return err
		}
		return m.confirmUpgrade(ctx)
	}
}

// handOver is the finisher that leaves the apply to the neighbour. The record
// has a later task confirm it.
func handOver(ctx context.Context, m *migration, r *route) error {
	if m.live.mark != nil || r.dropsWebhook() || !r.complete() {
		if err := m.prepareForApply(ctx, r); err != nil {
			return err
		}
	}
	if !r.from(m.live).complete() {
		return nil
	}
	return m.confirmUpgrade(ctx)
}

// prepareForApply records the route, and removes a conversion webhook that is to go.
func (m *migration) prepareForApply(ctx context.Context, r *route) error {
	if err := saveRecord(ctx, m.cluster, r); err != nil {
		return err
	}
	if !r.dropsWebhook() {
		return nil
	}
	// An apply cannot remove a conversion that others own a part of. The
	// versions go in the same write, since none may be served unconverted.
	return m.write(ctx, r.withNextVersions().done())
}

// confirmUpgrade checks the objects under the incoming CRD, which must be in,
// and then removes every trace of the migration.
func (m *migration) confirmUpgrade(ctx context.Context) error {
	rec, err := m.confirm(ctx)
	if err != nil {
		return err
	}
	if err := m.unmark(ctx); err != nil {
		return err
	}
	if rec == nil {
		return nil
	}
	return removeRecord(ctx, m.cluster, m.name, rec)
}
