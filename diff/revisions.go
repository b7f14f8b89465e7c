package diff

import (
	"github.com/evenkeel-dev/evenkeel/internal/handoff/bundles"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/render"
)

// Revisions returns what a sync of head would do to a cluster that held exactly
// base. It needs no cluster, and so knows nothing of drift, certificates or
// stored objects. Bundles are paired by name. Package apply cannot carry out
// the result.
func Revisions(base, head []render.Bundle) *Plan {
	p := publish(ModeRevisions, plan.Between(bundles.Unwrap(base), bundles.Unwrap(head)))
	for i := range p.Bundles {
		for _, old := range base {
			if old.Name == p.Bundles[i].Name {
				p.Bundles[i].Base = old.Revision
			}
		}
	}
	return p
}
