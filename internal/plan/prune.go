package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// massPrune is how many objects may always be pruned at once.
const massPrune = 10

// planPrunes decides on each inventory entry that git no longer has.
func (p *pass) planPrunes(ctx context.Context) {
	if p.Inventory.Damaged != nil {
		p.plan.Warnings = append(p.plan.Warnings, p.Inventory.Damaged.Error())
	}
	var refs []live.Ref
	var reachable []*Step
	for _, e := range p.Inventory.Entries(func(id object.ID) bool { _, wanted := p.graph.Index(id); return !wanted && !p.leftByInstall(id) }) {
		s := &Step{ID: e.ID, Entry: e, Masked: e.Masked, Cause: FromGit}
		var err error
		switch s.Resource, err = p.ResourceOf(ctx, e); {
		case errors.Is(err, cluster.ErrNotServed):
			s.Action = Release
		case err != nil:
			s.Action, s.Note = Keep, "is kept for now: "+err.Error()
		default:
			refs, reachable = append(refs, s.Ref()), append(reachable, s)
		}
		p.plan.Prunes = append(p.plan.Prunes, s)
	}
	for i, found := range p.View.Find(ctx, refs) {
		reachable[i].Live = found.Meta
		p.decidePrune(ctx, reachable[i], found.Err)
	}
	p.keepContainers(ctx)
	slices.SortStableFunc(p.plan.Prunes, func(a, b *Step) int { return cmp.Compare(b.Entry.Rank, a.Entry.Rank) })

	doomed, had := 0, p.Inventory.Len()
	for _, s := range p.plan.Prunes {
		switch {
		case s.Action == Prune && (s.Live == nil || s.Live.DeletionTimestamp == nil):
			doomed++
		case (s.Action == Keep || s.Action == Release) && s.Note != "":
			p.warn(s.ID, s.Note)
		}
	}
	if doomed > massPrune && 2*doomed > had && !p.Options.AllowMassPrune && !p.Deleting && p.plan.Refusal == nil {
		p.plan.Refusal = problem.Hint(fmt.Errorf("bundle %s would prune %d of its %d objects, so nothing is synced", p.name, doomed, had),
			"check the change with evenkeel diff; if it is meant, pass --allow-mass-prune")
	}
	if failed := p.Siblings.failed; len(failed) > 0 {
		p.plan.PruneHold = problem.Waitf("waits to be pruned, since it may have moved to bundle %s, %w", strings.Join(failed, " or "), ErrBehindFailure)
	}
}

// ResourceOf finds how to reach an inventory entry's object.
func (pl *Planner) ResourceOf(ctx context.Context, e inventory.Entry) (cluster.Resource, error) {
	r, err := pl.Cluster.Resource(ctx, e.GroupKind(), e.Version)
	if errors.Is(err, cluster.ErrNotServed) {
		return pl.View.Resource(ctx, e.GroupKind(), "")
	}
	return r, err
}

func (p *pass) decidePrune(ctx context.Context, s *Step, err error) {
	if s.Action = Release; err != nil {
		if s.Action, s.Err = Prune, p.setbackOf(s); s.Err == nil && (!p.Options.Preview || !deniedByRBAC(err)) {
			p.Settle(s, err)
		}
		return
	}
	if s.Live == nil {
		return
	}
	other, claimant := owner.Other(s.ID, s.Live, p.name), p.Siblings.claims[s.ID]
	serving := func(c certs.Status) bool { return s.ID == object.NewID(object.Secret, c.Namespace, c.Secret) }
	switch {
	case other.Bundle != "" && other.Bundle == claimant:
	case other.Name != "":
		s.Note = "is not pruned: it now belongs to " + other.Name
	case s.Entry.UID != "" && s.Entry.UID != s.Live.UID:
		s.Note = "is not pruned: someone else has made a new object of that name"
	case claimant != "" && claimant != p.name:
		s.Action, s.Note = Move, "moves to bundle "+claimant
	case !owner.Applied(s.Live, p.name):
		s.Note = "is not pruned: it is no longer marked as this bundle's"
	case s.Live.Labels[object.StateLabel] != "" || slices.ContainsFunc(p.plan.Certificates, serving):
		s.Note = "is not pruned: it holds a certificate or other state of evenkeel's"
	case p.Options.Prune == PruneNever:
		if s.Action = Keep; !p.Deleting {
			s.Note = "has left git, and is kept: pruning is off"
		}
	case s.Live.DeletionTimestamp != nil:
		s.Action, s.Err = Prune, terminating(s.Live)
	default:
		reason, err := p.guard(ctx, s)
		if s.Action, s.Err = Prune, p.setbackOf(s); err != nil {
			p.Settle(s, err)
		} else if reason != "" {
			s.Action, s.Err, s.Note = Keep, nil, "is kept, not pruned: "+reason
		}
	}
}
