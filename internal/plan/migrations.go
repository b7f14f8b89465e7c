package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// migration is what a change to a CRD was found to take. It holds while basis and git do.
type migration struct {
	migrate.Result
	basis string
	git   *Siblings
	at    time.Time
}

// A migrator completes the input for the CRD of a step, and plans its migration.
type migrator func(context.Context, *draft, migrate.Input) (migrate.Result, error)

// planMigrations adds a task for each CRD that cannot simply be applied.
func (p *pass) planMigrations(ctx context.Context) error {
	return p.addMigrations(ctx, p.findUnits, func(ctx context.Context, d *draft, in migrate.Input) (migrate.Result, error) {
		in.Incoming = incoming(d)
		in.Apply = applyCRD(p.cluster, d.ID, *d.request())
		return migrate.Plan(ctx, in)
	})
}

// A grouper returns the operators that the CRDs belong to.
type grouper func(context.Context, map[*draft]migration) ([]*unit, error)

func (p *pass) addMigrations(ctx context.Context, group grouper, plan migrator) error {
	migrating := map[*draft]migration{}
	warnings := map[*draft][]string{}
	find := func(d *draft, first []object.ID) {
		m := p.findMigration(ctx, d, first, plan)
		warnings[d] = m.Warnings
		if m.Task != nil {
			migrating[d] = m
		}
	}
	for _, d := range p.steps {
		if d.ID.Is(object.CRD) {
			find(d, nil)
		}
	}
	units, err := group(ctx, migrating)
	for _, u := range units {
		// An operator that must start for the sake of one CRD needs the new versions of all.
		if first := p.startsFirst(u, migrating); len(first) > 0 && len(u.crds) > 1 {
			for _, d := range u.crds {
				find(d, first)
			}
		}
		p.addUnit(ctx, u, migrating)
	}
	for _, d := range p.steps {
		for _, warning := range warnings[d] {
			p.warnOnce(d.ID, warning)
		}
	}
	return err
}

// findMigration returns what a CRD takes. If that cannot be found, its step says why.
func (p *pass) findMigration(ctx context.Context, d *draft, first []object.ID, plan migrator) migration {
	compared := d.Action == Update || d.Action == Unchanged || d.Action == Observe
	if d.Live == nil || d.Err != nil || !compared || d.leftAlone() != "" {
		return migration{}
	}
	if d.sharedFrom != "" && d.Action == Unchanged {
		return migration{} // What is left of a migration is its owner's to finish.
	}
	m, err := p.migration(ctx, d, first, plan)
	d.Err = err
	if err != nil && !Attempted(err) {
		d.Err = fmt.Errorf("checking what the change does to stored objects: %w", err)
	}
	return m
}

// migrationKey tells a CRD's own migration from one that lets the operator start first.
type migrationKey struct {
	crd           object.ID
	operatorFirst bool
}

// migration returns what a CRD takes, from memory if it can. first are the workloads
// that must start before any CRD of its operator is migrated.
func (p *pass) migration(ctx context.Context, d *draft, first []object.ID, plan migrator) (migration, error) {
	unfinished, err := p.view.HasState(ctx, migrate.RecordLabel, migrate.RecordName(d.ID.Name))
	if err != nil || (d.Action == Unchanged || d.applied) && !unfinished {
		return migration{}, err
	}
	key := migrationKey{d.ID, first != nil}
	basis := fmt.Sprint(d.basis(), unfinished)
	if m, ok := p.migrations[key]; ok && m.basis == basis && m.git == p.Siblings && p.stillHolds(d, m) {
		return m, nil
	}
	if err := p.earlierError(d); err != nil {
		return migration{}, err
	}
	in := migrate.Input{Cluster: p.cluster, Unfinished: unfinished, NoDryRun: p.dryRuns.skipped(), Backend: first, OperatorFirst: first != nil}
	if first == nil {
		in.Backend = p.conversionBackend(d)
	}
	if in.Terms, err = p.terms(d.ID.Name); err != nil {
		return migration{}, err
	}
	if in.Live, err = p.cluster.Get(ctx, d.ID); err != nil || in.Live == nil {
		return migration{}, err
	}
	found, err := plan(ctx, d, in)
	if err != nil {
		return migration{}, err
	}
	p.migrations[key] = migration{found, basis, p.Siblings, time.Now()}
	return p.migrations[key], nil
}

// stillHolds reports whether a finding can be used again, although the CRD's objects may have changed.
func (p *pass) stillHolds(d *draft, m migration) bool {
	switch {
	case m.Task == nil:
		// While the CRD waits for its turn, an object can gain a value that it would drop.
		return d.Action != Update || p.earlierError(d) != nil
	case m.Task.Refusal != nil:
		return p.Failed[Attempt{d.ID, m.Task.Kind, m.basis}] != nil
	}
	return true // The task checks again by itself.
}

// incoming is the CRD as it will be: git's, with the fields that others own.
func incoming(d *draft) *unstructured.Unstructured {
	u := d.request().Body()
	if d.predicted != nil {
		u.Object["spec"] = d.predicted.Object["spec"]
	}
	return u
}

// applyCRD returns a function that applies a CRD over whatever a migration has made of it.
func applyCRD(c *cluster.Cluster, id object.ID, planned write.Request) func(context.Context) error {
	return func(ctx context.Context) error {
		current, err := c.Get(ctx, id)
		if err != nil {
			return err
		}
		r := write.Request{Bundle: planned.Bundle, Resource: planned.Resource, Content: planned.Content, TakeOver: true}
		if current != nil {
			r.Live = write.Metadata(current)
			r.Remove = slices.Concat(planned.Remove, companions(r, current))
		}
		_, err = r.Apply(ctx, c)
		return err
	}
}
