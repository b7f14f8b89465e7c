package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// planPrunes decides on each inventory entry that git no longer has.
func (p *pass) planPrunes(ctx context.Context) error {
	p.decidePrunes(ctx, "has left git, and is kept: pruning is off")
	p.holdPrunes()
	return nil
}

// planRemoval decides on every inventory entry, and in the end lets go of those that stay.
func (p *pass) planRemoval(ctx context.Context) error {
	p.decidePrunes(ctx, "")
	if slices.ContainsFunc(p.prunes, func(d *draft) bool { return d.Action == Prune }) {
		return nil
	}
	for _, d := range p.prunes {
		if d.Action == Keep && d.Live != nil {
			p.plan.LetGo = append(p.plan.LetGo, &d.Step)
		}
	}
	return nil
}

// decidePrunes gives an object that stays because pruning is off the given note.
func (p *pass) decidePrunes(ctx context.Context, offNote string) {
	if p.Inventory.Damaged != nil {
		p.plan.Warnings = append(p.plan.Warnings, p.Inventory.Damaged.Error())
	}
	facts := p.newPruneFacts()
	for _, d := range containersLast(p.findLeavers(ctx)) {
		switch {
		case d.Err != nil:
			d.Action = Prune
		case d.Live == nil:
			d.decide(Release, abandoned(*d.entry))
		case p.leaveShared(d):
		case p.disowned(d):
		case p.Siblings.omitted[d.ID] != "":
			d.decide(Keep, omittedNote(p.Siblings.omitted[d.ID]))
		case p.Bundle.Unit != nil && !p.Bundle.Unit.Prunes:
			d.decide(Keep, "has left git, and is kept: "+p.Bundle.Unit.ID.String()+" does not prune")
		case p.options.Prune == PruneNever:
			d.decide(Keep, offNote)
		case d.Live.DeletionTimestamp != nil:
			d.Action = Prune
			d.Err = terminating(d.Live)
		default:
			facts.guard(ctx, d)
		}
	}
	slices.SortStableFunc(p.prunes, func(a, b *draft) int { return cmp.Compare(b.Rank, a.Rank) })
	for _, d := range p.prunes {
		switch {
		case d.Note == "":
		case d.Action == Keep:
			p.warn(d.ID, d.Note)
			p.warnOfLostConversion(ctx, d)
		case d.Action == Release:
			p.warnOnce(d.ID, d.Note)
		}
	}
}

// warnOfLostConversion says when a CRD outlasts the Service that converts its objects.
// Keeping that would not help: the operator behind it no longer knows the kind.
func (p *pass) warnOfLostConversion(ctx context.Context, d *draft) {
	if !d.ID.Is(object.CRD) || d.Live == nil {
		return
	}
	crd, err := p.liveCopy(ctx, d)
	if err != nil || len(object.MapsAt(crd.Object, "spec", "versions")) < 2 {
		return // The warning that it is kept must do.
	}
	ref := order.ConversionService(crd.Object)
	if ref == nil {
		return
	}
	service := object.NewID(object.Service, object.StringAt(ref, "namespace"), object.StringAt(ref, "name"))
	gone := slices.ContainsFunc(p.prunes, func(other *draft) bool { return other.ID == service && (other.Action == Prune || other.Live == nil) })
	if !gone {
		gone, _ = p.view.Missing(ctx, service)
	}
	if gone {
		p.warn(d.ID, fmt.Sprintf("outlasts %s, which converts its objects: they can then be read only at the version that they are stored at", service))
	}
}

// findLeavers adds a step for each entry that has left git, and returns those that it could look for.
func (p *pass) findLeavers(ctx context.Context) []*draft {
	left := func(id object.ID) bool {
		_, inGit := p.graph.Index(id)
		return !inGit && !p.retained[id] && !p.leftByInstall(id)
	}
	var refs []*live.Ref
	var reachable []*draft
	for _, e := range p.Inventory.Entries(left) {
		resource, err := p.view.AnyVersion(ctx, e.GroupKind(), e.Version)
		d := draftOf(Step{Ref: live.Ref{ID: e.ID, Resource: resource}, Masked: e.Masked, Rank: e.Rank, Cause: FromGit})
		d.entry = &e
		p.prunes = append(p.prunes, d)
		switch {
		case errors.Is(err, cluster.ErrNotServed):
			d.Action = Release
		case err != nil:
			d.decide(Keep, "is kept for now: "+err.Error())
		default:
			refs = append(refs, &d.Ref)
			reachable = append(reachable, d)
		}
	}
	for i, found := range p.view.Find(ctx, refs) {
		reachable[i].Live = found.Meta
		reachable[i].Err = found.Err
	}
	return reachable
}

// disowned decides on an object that is not ours to delete, and reports whether it is one.
func (p *pass) disowned(d *draft) bool {
	other := owner.Other(d.ID, d.Live, p.name)
	claimant := p.Siblings.claims[d.ID]
	serving := func(c certs.Status) bool { return d.ID == object.NewID(object.Secret, c.Namespace, c.Secret) }
	switch {
	case other.Bundle != "" && other.Bundle == claimant:
		d.Action = Release
	case other.Name != "":
		d.decide(Release, "is not pruned: it now belongs to "+other.Name)
	case d.entry.UID != "" && d.entry.UID != d.Live.UID:
		d.decide(Release, "is not pruned: someone else has made a new object of that name")
	case claimant != "" && claimant != p.name:
		d.decide(Move, "moves to bundle "+claimant)
	case !owner.Applied(d.Live, p.name):
		d.decide(Release, "is not pruned: it is no longer marked as this bundle's")
	case d.Live.Labels[object.StateLabel] != "" || slices.ContainsFunc(p.plan.Certificates, serving):
		d.decide(Release, "is not pruned: it holds a certificate or other state of evenkeel's")
	default:
		return false
	}
	return true
}

// refuseMassPrune stops a bundle that would lose most of its objects.
func (p *pass) refuseMassPrune(context.Context) error {
	doomed := 0
	for _, d := range p.prunes {
		if d.Action == Prune && (d.Live == nil || d.Live.DeletionTimestamp == nil) {
			doomed++
		}
	}
	had := p.Inventory.Len()
	for _, d := range p.steps {
		if _, recorded := p.Inventory.Get(d.ID); !recorded && d.Action == Unchanged {
			had++
		}
	}
	if massPrune(doomed, had) && !p.options.AllowMassPrune && p.plan.Refusal == nil {
		p.plan.Refusal = problem.Hint(fmt.Errorf("bundle %s would prune %d of its %d objects, so nothing is synced", p.name, doomed, had),
			"check the change with evenkeel diff; if it is meant, pass --allow-mass-prune")
	}
	return nil
}
