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
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// migration is what a change to a CRD was found to take. It holds while basis does.
type migration struct {
	migrate.Result
	basis string
	at    time.Time
}

// A migrator completes the input for the CRD of a step, and plans its migration.
type migrator func(context.Context, *draft, migrate.Input) (migrate.Result, error)

// planMigrations adds a task for each CRD that cannot simply be applied.
func (p *pass) planMigrations(ctx context.Context) error {
	p.addMigrations(ctx, func(ctx context.Context, d *draft, in migrate.Input) (migrate.Result, error) {
		in.Incoming = incoming(d)
		in.Apply = applyCRD(p.cluster, d.ID, d.request)
		return migrate.Plan(ctx, in)
	})
	return nil
}

func (p *pass) addMigrations(ctx context.Context, plan migrator) {
	for i, d := range p.steps {
		compared := d.Action == Update || d.Action == Unchanged || d.Action == Observe
		if !d.ID.Is(object.CRD) || d.Live == nil || d.Err != nil || !compared || d.Live.Annotations[object.PausedAnnotation] == "true" {
			continue
		}
		m, err := p.migration(ctx, i, plan)
		if err != nil {
			d.Err = err
			if !Attempted(err) {
				d.Err = fmt.Errorf("checking what the change does to stored objects: %w", err)
			}
			continue
		}
		for _, warning := range m.Warnings {
			p.warnOnce(d.ID, warning)
		}
		if m.Task != nil {
			p.addMigration(i, m)
		}
	}
}

func (p *pass) addMigration(crd int, m migration) {
	d := p.steps[crd]
	t := *m.Task
	t.Sets = &task.Field{Value: inventory.Key(nil).Digest(d.version + t.Done)}
	t.Holds = append(slices.Clip(t.Holds), d.ID)
	for _, j := range p.graph.Operator(crd) {
		part := p.steps[j]
		// What does not exist yet has no old version to keep.
		if part.Live != nil || !part.ID.IsRBAC() {
			t.Holds = append(t.Holds, part.ID)
		}
		// An OLM operator's CRDs are one release: while it stays old, so do they.
		for _, n := range part.Object.Needs {
			if t.Refusal != nil && n.Object.Is(object.CRD) && !slices.Contains(t.Holds, n.Object) {
				t.Holds = append(t.Holds, n.Object)
			}
		}
	}
	step := p.addTask(t, d.version)
	step.Object.Origin = d.Object.Origin
	step.plannedAt = m.at
	if t.Refusal != nil {
		// It rests on the objects' values, which no watch follows.
		step.version = m.basis
		step.Err = attempted{t.Refusal}
	}
}

// migration returns what the CRD at index i takes, from memory if it can.
func (p *pass) migration(ctx context.Context, i int, plan migrator) (migration, error) {
	d := p.steps[i]
	unfinished, err := migrate.Unfinished(ctx, p.view, p.cluster.StateNamespace, d.ID.Name)
	if err != nil || d.Action == Unchanged && !unfinished {
		return migration{}, err
	}
	basis := fmt.Sprint(d.basis(), unfinished, p.Bundle.Spec.AllowDataLoss)
	if m, ok := p.migrations[d.ID]; ok && m.basis == basis && p.stillHolds(d, m) {
		return m, nil
	}
	if err := p.earlierError(d); err != nil {
		return migration{}, err
	}
	current, err := p.cluster.Get(ctx, d.ID)
	if err != nil || current == nil {
		return migration{}, err
	}
	in := migrate.Input{
		Cluster: p.cluster, Live: current, Unfinished: unfinished,
		AllowDataLoss: slices.Contains(p.options.AllowDataLoss, d.ID.Name) || slices.Contains(p.Bundle.Spec.AllowDataLoss, d.ID.Name),
	}
	for _, j := range p.graph.ConversionBackend(i) {
		in.Backend = append(in.Backend, p.graph.IDs[j])
	}
	found, err := plan(ctx, d, in)
	if err != nil {
		return migration{}, err
	}
	p.migrations[d.ID] = migration{found, basis, time.Now()}
	return p.migrations[d.ID], nil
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
	u := d.request.Body()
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
			if sw, switching := findSwitch(id, r.Content, current.Object); switching && (planned.Switch != nil || sw.fromGit(r, current)) {
				r.Switch = sw.patch(r.Content)
			}
		}
		_, err = r.Apply(ctx, c)
		return err
	}
}
