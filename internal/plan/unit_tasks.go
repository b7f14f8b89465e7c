package plan

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// startsFirst returns the incoming workloads that alone can convert some of a unit's
// objects, once the old ones have no more converting to do.
func (p *pass) startsFirst(u *unit, migrating map[*draft]migration) []object.ID {
	var workloads []object.ID
	for _, d := range u.crds {
		if migrating[d].NeedsOldOperator {
			return nil
		}
		if migrating[d].NeedsOperator {
			workloads = append(workloads, p.conversionBackend(d)...)
		}
	}
	slices.SortFunc(workloads, object.Compare)
	return slices.Compact(workloads)
}

func (p *pass) conversionBackend(crd *draft) []object.ID {
	i, _ := p.graph.Index(crd.ID)
	var workloads []object.ID
	for _, j := range p.graph.ConversionBackend(i) {
		workloads = append(workloads, p.graph.IDs[j])
	}
	return workloads
}

// addUnit adds the tasks of one operator. Each holds its own CRD, and all of the
// operator that has no task.
func (p *pass) addUnit(ctx context.Context, u *unit, migrating map[*draft]migration) {
	rest := slices.DeleteFunc(u.held(), func(d *draft) bool { return migrating[d].Task != nil })
	crds := slices.DeleteFunc(slices.Clone(u.crds), func(d *draft) bool { return migrating[d].Task == nil })
	leads := leaders(crds, migrating)
	var leader *draft
	for _, d := range crds {
		t := p.addMigration(d, migrating[d], rest, leads(migrating[d]))
		t.unit = u
		u.tasks = append(u.tasks, t)
		if leads(migrating[d]) {
			leader = t
		}
	}
	for i, t := range u.tasks {
		if !leads(migrating[crds[i]]) {
			t.behind = leader
		}
	}
	if len(u.tasks) > 0 {
		p.tryNewParts(ctx, u)
	}
	p.holdBehindBlocker(u)
}

// leaders returns a test for the migrations of a unit that can run now. Mostly that is
// all of them, together. The others wait, and go on holding the operator.
func leaders(crds []*draft, migrating map[*draft]migration) func(migration) bool {
	some := func(test func(migration) bool) bool {
		return slices.ContainsFunc(crds, func(d *draft) bool { return test(migrating[d]) })
	}
	expected := func(m migration) bool { return m.Task.Expected != nil }
	needsOld := func(m migration) bool { return m.NeedsOldOperator }
	due := func(m migration) bool { return m.OperatorDue }
	switch {
	case some(expected):
		return expected // So that a refusal leaves the others untouched.
	case some(needsOld) && some(func(m migration) bool { return m.NeedsOperator }):
		return needsOld // The incoming operator may not know their old versions.
	case some(due):
		return due
	}
	return func(migration) bool { return true }
}

func (p *pass) addMigration(crd *draft, m migration, rest []*draft, leads bool) *draft {
	t := *m.Task
	if !leads {
		t.Needs = nil
	}
	t.Sets = &task.Field{Value: inventory.Key(nil).Digest(crd.version + t.Done)}
	t.Holds = append(slices.Clip(t.Holds), crd.ID)
	operatorFirst := len(t.Needs) > 0
	for _, d := range rest {
		// The incoming operator starts with all that belongs to it.
		if operatorFirst && d.wanted != nil {
			t.Needs = append(slices.Clip(t.Needs), task.Need{Object: d.ID})
		}
		if !operatorFirst || d.wanted != nil {
			t.Holds = append(t.Holds, d.ID)
		}
	}
	step := p.addTask(t, crd.version)
	step.Object = &bundle.Object{Origin: crd.Object.Origin}
	step.plannedAt = m.at
	step.migration = &m.Result
	if t.Refusal != nil {
		// It rests on the objects' values, which no watch follows.
		step.version = m.basis
		step.Err = attempted{error: t.Refusal}
	}
	return step
}
