package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

func (sc *scheduler) indexHolds() {
	sc.holds, sc.spared = map[int][]*Step{}, map[int]map[int]bool{}
	for _, t := range sc.plan.Tasks {
		// Known now, so that what t holds does not wait in hope.
		if t.Task.Kind == task.Migration && t.Err == nil {
			t.Err = sc.behindRefusal(t)
		}
		var needed map[int]bool
		if crd, ok := sc.graph.Index(t.ID); ok && t.Task.Kind == task.Migration && t.Err == nil {
			needed = sc.closure(t.Task.Needs)
			sc.spared[crd] = needed
		}
		if t.Err == nil && t.behind == nil {
			if err := sc.setbackOf(t); hopeless(err) {
				t.Err = err // Likewise for a run that has failed.
			}
		}
		for _, id := range t.Task.Holds {
			if i, ok := sc.graph.Index(id); ok && !needed[i] {
				sc.holds[i] = append(sc.holds[i], t)
			}
		}
	}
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

func waitForTask(s, t *Step) error {
	what := fmt.Sprintf("the %s step for %s", t.Task.Kind, t.ID)
	if t.ID == s.ID {
		what = fmt.Sprintf("its %s step", t.Task.Kind)
	}
	return Behind(t, what)
}

// taskWait returns why a task cannot run in this pass.
func (sc *scheduler) taskWait(ctx context.Context, t *Step) error {
	if t.behind != nil {
		return Behind(t.behind, t.behind.ID.String())
	}
	if err := sc.setbackOf(t); err != nil {
		return err
	}
	// Certificates are kept fresh whatever git's changes wait for.
	if t.Task.Kind != task.Certificate && sc.gate() != nil {
		return sc.gate()
	}
	if t.Task.Kind == task.Migration {
		if err := sc.migrationWait(t); err != nil {
			return err
		}
	}
	needs := t.Task.Needs
	if t.ID.Namespace != "" && t.ID.Namespace != sc.Cluster.StateNamespace {
		needs = append(slices.Clip(needs), task.Need{Object: object.NewID(object.Namespace, "", t.ID.Namespace)})
	}
	for _, n := range needs {
		var err error
		if i, ok := sc.graph.Index(n.Object); ok && !sc.Options.Assist {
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

func (sc *scheduler) migrationWait(t *Step) error {
	crd, _ := sc.graph.Index(t.ID)
	if err := sc.ownWait[t.ID]; err != nil {
		return err
	}
	t.Follows = slices.Clone(sc.nodes[crd].Follows)
	for _, other := range sc.holds[crd] {
		if other != t {
			return waitForTask(t, other)
		}
	}
	// The neighbour may have seen a commit before us, and its upgrade must not be migrated back.
	if o := sc.Options; o.Assist && o.Polled != nil && !o.Polled(sc.migrations[t.ID].at) {
		sc.View.WakeAt(sc.now.Add(time.Second))
		return problem.Waitf("waits for a fresh look at the source")
	}
	return nil
}

// behindRefusal returns the wait of a migration that shares its operator with a refused one.
func (sc *scheduler) behindRefusal(t *Step) error {
	// An operator that one refusal holds at its old version needs its other CRDs as they are.
	for _, other := range sc.plan.Tasks {
		if other.Task.Kind == task.Migration && other.Task.Refusal != nil && slices.ContainsFunc(other.Task.Holds, func(id object.ID) bool {
			return slices.Contains(t.Task.Holds, id)
		}) {
			return waitForTask(t, other)
		}
	}
	return nil
}
