package plan

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Repairs returns a plan that only undoes the edits of some objects. It looks at no other,
// and so takes as long in a large bundle as in a small one.
//
// The last Plan must have been for the same bundle, and have left nothing to do. To put a
// field back then waits for nothing: see objectWait. Repairs returns nil if there is more
// to do than that. A whole plan must follow either way.
func (pl *Planner) Repairs(ctx context.Context, in Input, edited []object.ID) *Plan {
	p := pl.newPass(in)
	if p.reportsDrift() {
		return nil
	}
	p.local = predict.NewLocal(pl.cluster)
	p.graph = pl.desired.graph
	for _, id := range edited {
		i, inGit := p.graph.Index(id)
		// A task may have a say in these: a migration, a share or a CA.
		if !inGit || id.Is(object.CRD) || id.Is(object.APIService) || id.IsWebhooks() {
			return nil
		}
		p.steps = append(p.steps, p.newDraft(pl.desired.inOrder[i]))
	}
	p.decideSteps(ctx)
	if slices.ContainsFunc(p.steps, p.needsMoreThanRepair) {
		return nil
	}
	for _, d := range p.steps {
		if d.Action == Update {
			d.job.Step = &d.Step
			p.plan.Work = append(p.plan.Work, &d.job)
		}
	}
	return p.finish()
}

func (p *pass) needsMoreThanRepair(d *draft) bool {
	plain := d.Action == Unchanged || d.Action == Update && d.Cause == Repair
	return !plain || d.Err != nil || d.Live == nil || p.now.Before(d.notBefore)
}
