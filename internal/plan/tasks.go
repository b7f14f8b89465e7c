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
	// Failures are known first, so that what a task holds does not wait in hope.
	for _, t := range sc.tasks {
		if t.Err == nil && t.unit != nil {
			t.Err = behindAny(t, t.unit.tasks, func(other *draft) bool { return other.Task.Refusal != nil || hopeless(other.Err) })
		}
	}
	for _, t := range sc.tasks {
		var ahead map[int]bool
		if i, ok := sc.graph.Index(t.ID); ok && t.Task.ActsForObject && t.Err == nil {
			ahead = sc.ahead(t)
			sc.spared[i] = ahead
		}
		for _, id := range t.Task.Holds {
			if i, inGit := sc.graph.Index(id); !inGit {
				sc.heldPrunes[id] = t
			} else if !ahead[i] || id == t.ID {
				sc.holds[i] = append(sc.holds[i], t)
			}
		}
	}
	for _, t := range sc.tasks {
		if err := sc.earlierError(t); t.Err == nil && t.behind == nil && hopeless(err) {
			t.Err = err
		}
	}
}

// behindAny returns the wait of a task for the first other that is in the way, or nil.
func behindAny(t *draft, others []*draft, inTheWay func(*draft) bool) error {
	for _, other := range others {
		if other != t && inTheWay(other) {
			return waitForTask(t, other)
		}
	}
	return nil
}

// ahead returns the nodes that a task which acts for its object must not hold, or
// have wait for that object, since it waits for them. They are what it needs, what
// its object comes after, and what other tasks need that hold its object. The tasks
// of a unit go together, and so share these.
func (sc *scheduler) ahead(t *draft) map[int]bool {
	members := []*draft{t}
	if t.unit != nil {
		members = t.unit.tasks
	}
	nodes := map[int]bool{}
	var add func(int)
	add = func(i int) {
		if !nodes[i] {
			nodes[i] = true
			for _, e := range sc.graph.Edges[i] {
				add(e.To)
			}
		}
	}
	addID := func(id object.ID) {
		if i, ok := sc.graph.Index(id); ok {
			add(i)
		}
	}
	for _, member := range members {
		addID(member.ID)
		for _, other := range sc.tasks {
			if other == member || !other.Task.ActsForObject && slices.Contains(other.Task.Holds, member.ID) {
				for _, n := range other.Task.Needs {
					addID(n.Object)
				}
			}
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
	for _, t := range sc.tasks {
		if t.Err == nil {
			t.Err = sc.taskWait(ctx, t)
		}
	}
	var lastCostly *Job
	placed := map[*draft]bool{}
	for _, t := range sc.tasks {
		if t.Err != nil || placed[t] {
			continue
		}
		together := sc.together(t)
		for _, member := range together {
			placed[member] = true
		}
		jobs := jobsOf(together)
		if len(jobs) > 0 && t.Task.Costly {
			if lastCostly != nil {
				jobs[0].Trails = append(jobs[0].Trails, lastCostly)
			}
			lastCostly = jobs[len(jobs)-1]
		}
		sc.plan.Work = append(sc.plan.Work, jobs...)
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

// together returns the tasks that run with one that could. If one of its unit
// cannot, there are none, and all wait for that one.
func (sc *scheduler) together(t *draft) []*draft {
	if t.unit == nil {
		return []*draft{t}
	}
	members := slices.DeleteFunc(slices.Clone(t.unit.tasks), func(member *draft) bool { return member.behind != nil })
	stuck := slices.IndexFunc(members, func(member *draft) bool { return hopeless(member.Err) })
	if stuck < 0 {
		stuck = slices.IndexFunc(members, failed)
	}
	if stuck < 0 {
		return members
	}
	for _, member := range members {
		member.Err = cmp.Or(member.Err, waitForTask(member, members[stuck]))
	}
	return nil
}

// jobsOf returns the jobs of tasks that go together, in order: each task's first
// stage, each one's second, and so on. Each job follows all before it, and so names
// the one that has failed. A task by itself needs no stages.
func jobsOf(tasks []*draft) []*Job {
	var jobs, first []*Job
	for _, t := range tasks {
		first = append(first, t.job.Follows...)
	}
	add := func(t *draft, stage task.Stage) {
		jobs = append(jobs, &Job{Step: &t.Step, Stage: stage, Follows: slices.Concat(first, jobs)})
	}
	if len(tasks) > 1 {
		for stage := range tasks[0].Task.Stages {
			for _, t := range tasks {
				add(t, t.Task.Stages[stage])
			}
		}
	}
	for _, t := range tasks {
		add(t, nil)
	}
	return jobs
}

// taskWait returns why a task cannot run in this pass.
func (sc *scheduler) taskWait(ctx context.Context, t *draft) error {
	if t.behind != nil && t.behind.ID == t.ID && t.behind.Task != nil {
		return Behind(t.behind.Err, "its earlier step")
	}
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
	if t.Task.ActsForObject {
		if err := sc.applyWait(t); err != nil {
			return err
		}
	}
	if err := sc.needsWait(ctx, t); err != nil {
		return err
	}
	if t.Task.NeedsLatestSource {
		if err := sc.Latest(t.plannedAt); err != nil {
			return attempted{error: err}
		}
	}
	return nil
}

// applyWait has a task that acts for its object take that object's place in the order.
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
			if err != nil && n.GivesWay && !hopeless(err) && sc.behindStalled(ctx, i, map[int]bool{}) {
				err = nil
			}
		} else {
			err = sc.need(ctx, t, n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
