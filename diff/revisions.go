package diff

import (
	"sync"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	renderer "github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/render"
)

// Revisions returns what a sync of head would do to a cluster that held exactly
// base. It needs no cluster, and so knows nothing of drift, certificates or
// stored objects. Bundles are paired by name. Package apply cannot carry out
// the result.
func Revisions(base, head []render.Bundle) *Plan {
	var before []*bundle.Bundle
	var accepting sync.WaitGroup
	accepting.Go(func() { before = renderer.Accept(draftsOf(base)).Bundles() })
	after := renderer.Accept(draftsOf(head)).Bundles()
	accepting.Wait()
	// A change that adds or removes evenkeel.yaml leaves one side without a name.
	if len(before) == 1 && len(after) == 1 && (before[0].Spec.Name == "" || after[0].Spec.Name == "") {
		before[0].Spec.Name = after[0].Spec.Name
	}
	p := publish(ModeRevisions, plan.Between(before, after))
	for i := range p.Bundles {
		for _, old := range before {
			if old.Spec.Name == p.Bundles[i].Name {
				p.Bundles[i].Base = old.Revision
			}
		}
	}
	return p
}
