package reconcile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// standing is how far a bundle has come with a revision, as other bundles need to know it.
type standing struct {
	rev *revision
	// elsewhere is set while another process has the bundle.
	elsewhere bool
	// ready is set once the bundle is applied and healthy, and stuck if it will not be.
	ready, stuck bool
	// planned is set once it is known whether it has objects to delete (prunes),
	// and whether some are custom resources.
	planned, prunes, prunesCustom bool
}

// board is where bundles post their standing.
type board struct {
	mu        sync.Mutex
	standings map[string]standing
	// readers are woken by the next change.
	readers map[*worker]bool
}

func (b *board) post(name string, s standing) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.standings == nil {
		b.standings = map[string]standing{}
	}
	if b.standings[name] != s {
		b.standings[name] = s
		for w := range b.readers {
			w.wake()
		}
		b.readers = nil
	}
}

// read returns a bundle's standing with w's revision, and wakes w when that may have changed.
func (b *board) read(w *worker, name string) standing {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.readers == nil {
		b.readers = map[*worker]bool{}
	}
	b.readers[w] = true
	if s := b.standings[name]; s.rev == w.rev {
		return s
	}
	return standing{}
}

// dependencies lists the bundles that b depends on, directly or not.
func (rev *revision) dependencies(b *bundle.Bundle) []string {
	names := slices.Clone(b.Spec.DependsOn)
	for i := 0; i < len(names); i++ {
		if dep := rev.byName[names[i]]; dep != nil {
			for _, name := range dep.Spec.DependsOn {
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

// gate returns the dependency that the bundle's changes wait for, if any.
func (w *worker) gate(ctx context.Context, b *bundle.Bundle) error {
	for _, name := range w.rev.dependencies(b) {
		s := w.board.read(w, name)
		switch {
		case s.ready:
		case s.stuck:
			return problem.Waitf("waits for bundle %s, %w", name, plan.ErrBehindFailure)
		case w.opts.Only != "" || s.elsewhere && w.opts.Continuous:
			if !w.completedElsewhere(ctx, name, b.Revision) {
				w.planner.View.WakeAt(time.Now().Add(2 * time.Second))
				return problem.Waitf("waits for bundle %s to be synced and healthy", name)
			}
		default:
			return problem.Waitf("waits for bundle %s to be synced and healthy", name)
		}
	}
	return nil
}

// completedElsewhere asks a bundle's inventory. Another replica must have reached
// our revision; a bundle that we were told to leave out may be at any.
func (w *worker) completedElsewhere(ctx context.Context, name, revision string) bool {
	inv, err := inventory.Load(ctx, w.cluster, name)
	return err == nil && inv != nil && inv.Status.Completed != nil && (w.opts.Only != "" || *inv.Status.Completed == revision)
}

// pruneTurn returns the bundle whose prunes come before ours: one that depends on
// this one, or one with custom resources whose operator we may be removing.
func (w *worker) pruneTurn(b *bundle.Bundle, p *plan.Plan) error {
	removesMachinery := slices.ContainsFunc(p.Prunes, func(s *plan.Step) bool {
		_, runsPods := object.PodTemplatePath(s.ID.GroupKind())
		return s.Action == plan.Prune && (runsPods || s.ID.Is(object.CRD))
	}) && !prunesCustom(p)
	for _, other := range w.selected(w.rev) {
		name := other.Spec.Name
		dependant := slices.Contains(w.rev.dependencies(other), w.name)
		if name == w.name || !dependant && (!removesMachinery || slices.Contains(w.rev.dependencies(b), name)) {
			continue
		}
		s := w.board.read(w, name)
		if s.planned && !s.prunesCustom && (!dependant || !s.prunes) || s.elsewhere && w.opts.Continuous {
			continue
		}
		what := fmt.Sprintf("waits to be pruned after the objects of bundle %s", name)
		if s.stuck {
			return problem.Waitf("%s, %w", what, plan.ErrBehindFailure)
		}
		return problem.Waitf("%s", what)
	}
	return nil
}

func hasPrunes(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Prunes, func(s *plan.Step) bool { return s.Action == plan.Prune })
}

func prunesCustom(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Prunes, func(s *plan.Step) bool { return s.Action == plan.Prune && !object.Builtin(s.ID.Group) })
}
