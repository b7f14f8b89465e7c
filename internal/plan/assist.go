package plan

import (
	"context"
	"fmt"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// mostRuns is how often one revision gets the same migration. A second can be needed because the
// neighbour has applied the old CRD once more, before it saw the new one. docs/limits.md states it.
const mostRuns = 2

func (p *pass) assistCertificates(ctx context.Context) error {
	return p.addCertificates(ctx, certs.Assist)
}

// observe makes steps for objects that another tool applies. Only CRDs are looked at.
func (p *pass) observe(ctx context.Context) error {
	err := p.prepareWith(ctx, func(ctx context.Context, o *bundle.Object) *wanted {
		if o.ID().Is(object.CRD) {
			return p.want(ctx, o)
		}
		return p.identify(o)
	})
	for _, d := range p.steps {
		d.Action = Observe
		if d.ID.Is(object.CRD) && !d.Object.Encrypted {
			d.Live, d.Err = p.view.Metadata(ctx, d.ID)
		}
	}
	return err
}

// assistMigrations prepares each CRD for git's version, which the other tool will apply.
func (p *pass) assistMigrations(ctx context.Context) error {
	revisionOf := func(d *draft) string { return p.Bundle.Revision + d.version }
	err := p.addMigrations(ctx, p.findUnits, func(ctx context.Context, d *draft, in migrate.Input) (migrate.Result, error) {
		in.Incoming = d.Object.Unstructured
		found, err := p.assist(ctx, in, revisionOf(d))
		// All that is left then is to confirm what the neighbour has applied.
		if over := in.Unfinished && len(found.Dropped) == 0; found.Task != nil && !over && !p.Bundle.Unit.Expanded() {
			refuseVariables(found.Task, *d.Object)
		}
		return found, err
	})
	p.countMigrations(revisionOf)
	return err
}

// refuseVariables keeps a migration from storing, as a default say, what only Flux can complete.
func refuseVariables(t *task.Task, crd bundle.Object) {
	if variables := object.Variables(crd.Object); len(variables) > 0 && !owner.Unsubstituted(owner.Marks(crd.Unstructured)) {
		t.Refusal = problem.Hint(fmt.Errorf("%s: is not migrated, since %s holds the variable %s", t.Object, variables[0].Path, variables[0].Text),
			"run --assist with no SOURCE, which substitutes as Flux does; if it is no variable, annotate the CRD with %s", owner.UnsubstitutedMark)
	}
}

// assist plans a migration for the neighbour, unless that has been made too often for a revision.
func (p *pass) assist(ctx context.Context, in migrate.Input, revision string) (migrate.Result, error) {
	found, err := migrate.Assist(ctx, in)
	record := p.assisted(in.Live.GetName(), revision)
	switch {
	case !found.MakesWay || found.Task == nil || record.Runs < mostRuns:
	case found.Blocked:
		found.Task.Refusal = problem.Hint(
			fmt.Errorf("%s: is not migrated again: that has been done %d times for this revision, and each time the old version was put back", found.Task.Object, record.Runs),
			"find what applies the old CRD: a neighbour that lags behind, a patch, or a second unit. The next revision is migrated afresh")
	default:
		found.Task = nil // Something goes on writing at the old version, and that ends with the version.
	}
	return found, err
}

// assisted returns what has been done to a CRD for a revision.
func (p *pass) assisted(crd, revision string) inventory.Assisted {
	key := inventory.Key(nil).Digest(revision)
	if record := p.Inventory.Assisted[crd]; record.For == key {
		return record
	}
	return inventory.Assisted{For: key}
}

// countMigrations has each migration that makes way for the neighbour recorded once it has succeeded.
func (p *pass) countMigrations(revisionOf func(*draft) string) {
	for _, t := range p.tasks {
		if t.migration == nil || !t.migration.MakesWay || t.Err != nil {
			continue
		}
		i, _ := p.graph.Index(t.ID)
		record := p.assisted(t.ID.Name, revisionOf(p.steps[i]))
		if t.migration.Blocked && p.Bundle.Sidecar != nil {
			// It is stored first, so that a process which dies after the migration leaves the debt to the next.
			record.Retry = true
			p.plan.Changes.Assist(t.ID.Name, record)
			t.Task.NeedsSavedState = true
		}
		record.Runs++
		t.Task.Assisted = map[string]inventory.Assisted{t.ID.Name: record}
	}
}
