package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// judgeHealth lists the objects that need no write, and have not rolled out.
func (p *pass) judgeHealth(ctx context.Context) error {
	if p.options.NoWait {
		return nil
	}
	p.plan.Judged = true
	p.listUnready(ctx)
	if len(p.plan.Unready) == 0 && p.healthDecides() && p.health.ForgetEarlierPods() {
		p.listUnready(ctx)
	}
	return nil
}

// healthDecides reports whether being healthy would now complete a revision, or let objects be pruned.
func (p *pass) healthDecides() bool {
	if slices.ContainsFunc(slices.Concat(p.steps, p.tasks), func(d *draft) bool { return d.Pending() || d.Err != nil }) {
		return false
	}
	completed := p.Inventory.Status.Completed
	return completed == nil || *completed != p.Bundle.Revision || slices.ContainsFunc(p.prunes, func(d *draft) bool { return d.Action == Prune })
}

func (p *pass) listUnready(ctx context.Context) {
	for _, d := range p.steps {
		if d.Pending() {
			continue
		}
		if verdict := p.verdict(ctx, d); !verdict.Ready {
			p.plan.Unready = append(p.plan.Unready, Unready{d.Ref, verdict, d.Masked})
		}
	}
}

func (p *pass) readyRules() health.Rules { return p.Bundle.Spec.Ready }

// verdict judges the object of a step that has nothing left to write.
func (p *pass) verdict(ctx context.Context, d *draft) health.Verdict {
	switch {
	case d.Action != Unchanged && d.Action != Report:
		return health.Verdict{Ready: true} // What is paused or optional is not waited for.
	case d.ID.Is(object.CRD):
		return p.established(ctx, d.Object.Unstructured)
	case d.Action == Report:
		return p.verdictOnDrifted(ctx, d)
	}
	e := d.entry
	written := health.Written{UID: e.UID, Generation: e.Generation, Exists: d.Live != nil, Failure: e.Failure, Masked: d.Masked}
	verdict := p.health.Ours(ctx, p.readyRules(), d.Ref, written)
	// How a Job was last seen decides what its absence will mean.
	if d.ID.Is(object.Job) {
		e = d.amend()
		if verdict.Final && e.Failure == "" {
			e.Failure = redact.String(verdict.Reason)
			// A refused plan records nothing, and so would ask for passes without end.
			if p.plan.Refusal == nil {
				p.view.Wake()
			}
		}
		if verdict.Ready {
			e.Failure = "" // Someone has mended a pod that could not start.
		}
		e.Unfinished = !verdict.Ready
	}
	return verdict
}

// verdictOnDrifted judges an object as it is, since it will not be as we wrote it.
func (p *pass) verdictOnDrifted(ctx context.Context, d *draft) health.Verdict {
	if d.Live != nil {
		written := health.Written{UID: d.Live.UID, Generation: d.Live.Generation, Exists: true, Masked: d.Masked}
		return p.health.Ours(ctx, p.readyRules(), d.Ref, written)
	}
	if p.readyRules().Tracks(d.ID.GroupKind()) {
		return health.Verdict{Final: true, Reason: "is missing"}
	}
	return health.Verdict{Ready: true}
}

func (pl *Planner) established(ctx context.Context, crd *unstructured.Unstructured) health.Verdict {
	if !health.ServesAny(crd.Object) {
		return health.Verdict{Ready: true}
	}
	r, err := pl.view.Resource(ctx, order.DefinedKind(crd.Object), "")
	if err == nil && r.GroupResource().String() == crd.GetName() {
		return health.Verdict{Ready: true}
	}
	return pl.health.CRD(ctx, object.IDOf(crd))
}
