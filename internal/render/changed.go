package render

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/flux"
	"github.com/evenkeel-dev/evenkeel/internal/render/unit"
)

// LoadChanged is Load for two revisions that are to be compared. It fetches and
// renders only the units whose inputs differ, and those that lead to others; the
// rest are marked Same. The error of the base is apart, since the change may mend it.
func LoadChanged(ctx context.Context, base, head Request) (before, after Set, baseErr, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	head.Options.lazy = base.Tree != nil
	next, err := begin(ctx, head.Tree, head.Options, Undivided)
	if err != nil {
		return nil, nil, nil, err
	}
	last := &Progress{ctx: ctx}
	if base.Tree != nil {
		base.Options.lazy = true
		if begun, err := begin(ctx, base.Tree, base.Options, Undivided); err != nil {
			baseErr = err
		} else {
			last = begun
		}
	}
	var same map[string]bool
	for more := true; more; {
		if err := errors.Join(last.wait(), next.wait()); err != nil {
			return nil, nil, nil, context.Cause(ctx)
		}
		same = sameUnits(last, next)
		differs := func(n *node) bool { return !same[n.name()] }
		more = last.demand(differs)
		more = next.demand(differs) || more
	}
	return last.compared(same), next.compared(same), baseErr, nil
}

// sameUnits names those that have the same inputs in two renders that are at rest.
func sameUnits(last, next *Progress) map[string]bool {
	digests := map[string]string{}
	for _, n := range last.nodes {
		digests[n.name()] = n.digest
	}
	same := map[string]bool{}
	for _, n := range next.nodes {
		// Any file may be an input of the units that one has failed to lead to.
		hidesUnits := n.Err != nil && n.mayDefine && !n.superseded && !errors.Is(n.Err, unit.ErrOtherCluster)
		same[n.name()] = n.digest != "" && n.digest == digests[n.name()] && !hidesUnits
	}
	return same
}

// demand renders the units that were deferred and are needed after all, and reports whether there are any.
func (p *Progress) demand(differs func(*node) bool) (begun bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	missed := map[string]bool{}
	lacksSource := false
	for _, n := range p.nodes {
		for _, q := range n.asked {
			if q.missed() {
				missed[cmp.Or(q.Name, q.Word, q.Kind.Kind)] = true
				lacksSource = lacksSource || flux.IsSource(object.NewID(q.Kind, "", ""))
			}
		}
	}
	words := slices.Collect(maps.Keys(missed))
	for _, n := range p.nodes {
		if n.deferred && (differs(n) || n.remote && lacksSource || slices.ContainsFunc(words, n.read.contain)) {
			n.job.lazy = false
			p.start(n)
			begun = true
		}
	}
	return begun
}

func (p *Progress) compared(same map[string]bool) Set {
	if p.loader == nil {
		return nil
	}
	set := p.snapshot()
	for i, l := range set {
		// A fault in how units depend on each other may come from any of them.
		if same[l.Spec.Name] && !l.faulted {
			set[i] = l.adjusted(func(b *bundle.Bundle) { b.Unit.Same = true })
		}
	}
	return p.finished(set)
}
