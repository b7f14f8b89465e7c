package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// indexHolds notes which tasks hold each object.
func (sc *scheduler) indexHolds() {
	for _, t := range sc.tasks {
		// Failures are known first, so that what t holds does not wait in hope.
		var needed map[int]bool
		if t.Task.AppliesObject && t.Err == nil {
			t.Err = sc.behindRefusal(t)
		}
		if i, ok := sc.graph.Index(t.ID); ok && t.Task.AppliesObject && t.Err == nil {
			needed = sc.closure(t.Task.Needs)
			sc.spared[i] = needed
		}
		if err := sc.earlierError(t); t.Err == nil && t.behind == nil && hopeless(err) {
			t.Err = err
		}
		for _, id := range t.Task.Holds {
			if i, ok := sc.graph.Index(id); ok && !needed[i] {
				sc.holds[i] = append(sc.holds[i], t)
			}
		}
	}
}

// behindRefusal returns the wait of a task that holds an object which a refused one holds too.
// An operator that one refusal keeps at its old version needs its other CRDs as they are.
func (sc *scheduler) behindRefusal(t *draft) error {
	shared := func(id object.ID) bool { return slices.Contains(t.Task.Holds, id) }
	for _, other := range sc.tasks {
		if other.Task.AppliesObject && other.Task.Refusal != nil && slices.ContainsFunc(other.Task.Holds, shared) {
			return waitForTask(t, other)
		}
	}
	return nil
}

// closure returns the nodes that needs name, and all that those come after but CRDs.
func (sc *scheduler) closure(needs []task.Need) map[int]bool {
	nodes := map[int]bool{}
	var add func(int)
	add = func(i int) {
		if !nodes[i] && (i >= len(sc.graph.IDs) || !sc.graph.IDs[i].Is(object.CRD)) {
			nodes[i] = true
			for _, e := range sc.graph.Edges[i] {
				add(e.To)
			}
		}
	}
	for _, n := range needs {
		if i, ok := sc.graph.Index(n.Object); ok {
			add(i)
		}
	}
	return nodes
}

func waitForTask(d, t *draft) error {
	if t.ID == d.ID {
		return Behind(t.Err, fmt.Sprintf("its %s step", t.Task.Kind))
	}
	return Behind(t.Err, fmt.Sprintf("the %s step for %s", t.Task.Kind, t.ID))
}

// placeTasks adds the tasks that can run to the Work, once the objects have their places.
func (sc *scheduler) placeTasks(ctx context.Context) {
	var lastCostly *Job
	for _, t := range sc.tasks {
		if t.Err == nil {
			t.Err = sc.taskWait(ctx, t)
		}
		if t.Err != nil {
			continue
		}
		if t.Task.Costly {
			if lastCostly != nil {
				t.job.Follows = append(t.job.Follows, lastCostly)
			}
			lastCostly = &t.job
		}
		sc.enqueue(t)
	}
	// A task can also turn out to be behind the failure of an object that it needs.
	for i, tasks := range sc.holds {
		d := sc.nodes[i]
		j := slices.IndexFunc(tasks, func(t *draft) bool { return hopeless(t.Err) })
		if j >= 0 && d.Err != nil && !hopeless(d.Err) && d.Cause != Repair {
			d.Err = waitForTask(d, tasks[j])
		}
	}
}

// taskWait returns why a task cannot run in this pass.
func (sc *scheduler) taskWait(ctx context.Context, t *draft) error {
	if t.behind != nil {
		return Behind(t.behind.Err, t.behind.ID.String())
	}
	if err := cmp.Or(sc.earlierError(t), sc.slowed(t)); err != nil {
		return err
	}
	if !t.Task.Upkeep {
		if err := sc.gate(); err != nil {
			return err
		}
	}
	if t.Task.AppliesObject {
		if err := sc.applyWait(t); err != nil {
			return err
		}
	}
	if err := sc.needsWait(ctx, t); err != nil {
		return err
	}
	if t.Task.NeedsLatestSource {
		if err := sc.Latest(t.plannedAt); err != nil {
			return attempted{err}
		}
	}
	return nil
}

// applyWait has a task that applies its object take that object's place in the order.
func (sc *scheduler) applyWait(t *draft) error {
	i, _ := sc.graph.Index(t.ID)
	if err := sc.ownWait[i]; err != nil {
		return err
	}
	t.job.Follows = slices.Clone(sc.nodes[i].job.Follows)
	for _, other := range sc.holds[i] {
		if other != t {
			return waitForTask(t, other)
		}
	}
	return nil
}

// needsWait returns the first of a task's needs that is not met. Its object's namespace is one.
func (sc *scheduler) needsWait(ctx context.Context, t *draft) error {
	needs := t.Task.Needs
	if t.ID.Namespace != "" && t.ID.Namespace != sc.cluster.StateNamespace {
		needs = append(slices.Clip(needs), task.Need{Object: object.NewID(object.Namespace, "", t.ID.Namespace)})
	}
	for _, n := range needs {
		var err error
		if i, ok := sc.graph.Index(n.Object); ok && sc.nodes[i].Action != Observe {
			err = sc.after(ctx, t, sc.nodes[i], n.State == task.Ready)
		} else {
			err = sc.need(ctx, t, n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
