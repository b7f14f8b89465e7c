package plan

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// Concurrency is how many requests a pass has under way at once.
const Concurrency = 16

// comparison is the outcome of asking the server about an object. It holds while
// basis does, so an object that waits for long is not asked about at each pass.
type comparison struct {
	basis string
	draft draft
}

// inspect decides each object's action, and notes its rank.
func (p *pass) inspect(ctx context.Context) error {
	p.decideSteps(ctx)
	for i, d := range p.steps {
		if rank := p.graph.Rank[i]; rank != d.entry.Rank {
			d.amend().Rank = rank
		}
	}
	return nil
}

// decideSteps goes by metadata where that is enough, and otherwise asks the server.
func (p *pass) decideSteps(ctx context.Context) {
	found := p.find(ctx)
	p.followShared(ctx, found)
	unsure := make([]bool, len(p.steps))
	parallel.Each(len(p.steps), func(i int) { unsure[i] = p.triage(ctx, p.steps[i], found[i]) })
	p.compareAll(ctx, unsure)

	p.comparisons = map[object.ID]comparison{}
	for i, d := range p.steps {
		asked := unsure[i] && d.Live != nil
		if d.Action == Unchanged {
			delete(p.doubts, d.ID)
		} else if asked {
			p.doubts[d.ID] = true
		}
		// A bundle that has yet to render may change the rule that asks for a replacement.
		if asked && d.Err == nil && (d.Action != Replace || len(p.Siblings.unrendered) == 0) {
			p.comparisons[d.ID] = comparison{p.basis(d), d.clone()}
		}
		if d.Action == Skip || d.Action == Report || d.Action == Unknown && d.Note != "" {
			p.warn(d.ID, d.Note)
		}
		if d.Action == Update {
			for _, text := range d.stays {
				p.warnOnce(d.ID, text)
			}
		}
		for _, f := range d.entry.Fights {
			if f.Contested(p.now) {
				p.contest(result.ContestOf(d.ID, f))
			}
		}
	}
}

// compareAll asks the server about the unsure objects, unless its last answer still holds.
func (p *pass) compareAll(ctx context.Context, unsure []bool) {
	var g errgroup.Group
	g.SetLimit(Concurrency)
	for i, d := range p.steps {
		if !unsure[i] {
			continue
		}
		if c, ok := p.comparisons[d.ID]; ok && c.basis == p.basis(d) {
			*d = c.draft.clone()
		} else if err := p.earlierError(d); err != nil {
			d.fail(err)
		} else if d.Live != nil {
			g.Go(func() error {
				p.compare(ctx, d)
				if d.Err == nil {
					p.Progress()
				}
				return nil
			})
		} else {
			d.Err = p.leaveOutNulls(ctx, d)
		}
	}
	_ = g.Wait() // Errors are in the steps.
}

// decide gives a step an action that needs explaining.
func (d *draft) decide(action Action, note string) {
	d.Action = action
	d.Note = note
}

// fail marks a step as one that could not be compared.
func (d *draft) fail(err error) {
	d.Action = Unknown
	d.Err = err
}

func (d *draft) basis() string {
	if d.Live == nil {
		return ""
	}
	return d.wanted.digest + d.entry.Rules + d.Live.ResourceVersion
}

// basis also covers the object's record, which another process may have written between two passes.
func (p *pass) basis(d *draft) string {
	return d.basis() + " " + p.recorded(d.ID).ResourceVersion
}

// find reads the metadata of each step's object.
func (p *pass) find(ctx context.Context) []live.Found {
	refs := make([]*live.Ref, 0, len(p.steps))
	for _, d := range p.steps {
		if d.Resource.Kind != "" {
			ref := &d.Ref
			if hasRun(p.recorded(d.ID), d.wanted) {
				ref = &live.Ref{ID: d.ID, Resource: d.Resource, OnlyOurs: true}
			}
			refs = append(refs, ref)
		}
	}
	results := p.view.Find(ctx, refs)
	found := make([]live.Found, len(p.steps))
	for i, d := range p.steps {
		if d.Resource.Kind != "" {
			found[i] = results[0]
			results = results[1:]
		}
	}
	return found
}
