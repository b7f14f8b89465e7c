package plan

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/fight"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Every write that undoes someone else's goes through count: the repair of an
// object by way of strike, and that of a task by way of limitTasks.

// count adds one sighting of drift to a field's history. runs is the number of
// syncs in a row that found it before this one.
func (p *pass) count(d *draft, f fight.Fight, runs int, s fight.Strike) fight.Fight {
	if owner.Kubectl(s.Rival) {
		return f // A person is no controller, and does not keep at it.
	}
	s.At = p.now
	s.Contestable = s.Contestable && p.yields()
	if p.NewRun {
		s.Run = runs + 1
	}
	f, repairAt := f.With(s)
	if repairAt.After(d.notBefore) {
		d.notBefore = repairAt
	}
	return f
}

// strike counts one drift of an object's field, or with no path one loss of the
// whole object, and reports whether the field is contested by it.
func (p *pass) strike(d *draft, drift result.Drift, contestable bool) bool {
	if owner.Kubectl(drift.Manager) {
		return false
	}
	samePath := func(f fight.Fight) bool { return f.Path == drift.Path }
	fights := slices.Clone(d.entry.Fights)
	i := slices.IndexFunc(fights, samePath)
	if i < 0 {
		i = len(fights)
		fights = append(fights, fight.Fight{Path: drift.Path, Value: d.wanted.valueDigest(drift.Path)})
	}
	runs := 0
	recorded, _ := p.Inventory.Get(d.ID)
	if j := slices.IndexFunc(recorded.Fights, samePath); j >= 0 {
		runs = recorded.Fights[j].Runs
	}
	before := fights[i]
	fights[i] = p.count(d, before, runs, fight.Strike{Rival: drift.Manager, Contestable: contestable})
	d.amend().Fights = fights
	return fights[i].Contested(p.now) && !before.Contested(p.now)
}

func (w *wanted) valueDigest(path string) string {
	pattern, err := fields.ParsePattern(path)
	if err != nil {
		return ""
	}
	return w.key.Digest(pattern.Value(w.object.Object))
}

// age returns an object's fights without what no longer counts. A new run starts
// every count of runs afresh; strike carries on those whose field drifted again.
func (p *pass) age(fights []fight.Fight, w *wanted) []fight.Fight {
	var kept []fight.Fight
	for _, f := range fights {
		if p.NewRun {
			f.Runs = 0
		}
		if !p.yields() {
			f.Until = time.Time{}
		}
		// In a loop, forgetting would be a write to the inventory with no news in it.
		forgotten := f.Over(p.now) && (p.NewRun || p.Verify)
		if !forgotten && f.Value == w.valueDigest(f.Path) {
			kept = append(kept, f)
		}
	}
	return kept
}

// limitTasks slows down the tasks that write what they have written before, and
// leaves out those whose field is contested.
func (p *pass) limitTasks(context.Context) error {
	for _, d := range p.tasks {
		if sets := d.Task.Sets; sets != nil && d.Err == nil {
			d.Task.Fight = &inventory.TaskFight{ID: d.ID, Fight: fight.Fight{Path: sets.Path, Value: sets.Value}}
		}
	}
	for _, recorded := range p.Inventory.TaskFights {
		if now := p.limitTask(recorded); !reflect.DeepEqual(now, recorded) {
			p.plan.Changes.TaskFights = append(p.plan.Changes.TaskFights, now)
		}
	}
	return nil
}

// limitTask deals with the task that would write a field again, if there is one.
// It returns the field's history as it stands unless that task succeeds.
func (p *pass) limitTask(recorded inventory.TaskFight) inventory.TaskFight {
	history := recorded
	history.Until = time.Time{} // A field is contested only while we would write it.
	if p.NewRun {
		history.Runs = 0
	}
	i := slices.IndexFunc(p.tasks, func(d *draft) bool {
		f := d.Task.Fight
		return f != nil && f.ID == recorded.ID && f.Path == recorded.Path && f.Value == recorded.Value
	})
	if i < 0 {
		return history
	}
	d := p.tasks[i]
	sets := d.Task.Sets
	f := history.Fight
	if sets.Contestable && p.yields() && !owner.Kubectl(sets.Rival) {
		f.Until = recorded.Until
	}
	f = p.count(d, f, recorded.Runs, fight.Strike{Rival: sets.Rival, Contestable: sets.Contestable})
	if !f.Contested(p.now) {
		d.Task.Fight.Fight = f
		return history
	}
	p.tasks = slices.Delete(p.tasks, i, i+1)
	contest := result.ContestOf(d.ID, f)
	contest.ByTask = true
	p.contest(contest)
	history.Fight = f
	return history
}

func (p *pass) contest(c result.Contest) {
	p.view.WakeAt(c.Until)
	p.plan.Contested = append(p.plan.Contested, c)
	p.plan.Warnings = append(p.plan.Warnings, c.String())
}

// slowed returns the wait of a repair whose time has not come.
func (p *pass) slowed(d *draft) error {
	if !p.now.Before(d.notBefore) {
		return nil
	}
	p.view.WakeAt(d.notBefore)
	return problem.Waitf("waits before its next repair, since something keeps changing or deleting it")
}
