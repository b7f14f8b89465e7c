package plan

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	hooks "github.com/evenkeel-dev/evenkeel/internal/tasks/release"
)

// splitHooks leaves the ordinary objects in p.desired, and puts a chart's hooks beside them.
func (p *pass) splitHooks() {
	d := &p.desired
	if p.Bundle.Release == nil || p.Options.Assist {
		return
	}
	release := *p.Bundle.Release
	// Taken before namespaces are resolved, which depends on the kinds served just now.
	release.Digest = hooks.Digest(p.Bundle.Objects, &release)
	release.Hooks = slices.Clone(release.Hooks)
	for i, h := range release.Hooks {
		namespace := cmp.Or(h.GetNamespace(), defaultNamespace(p.Bundle))
		if namespaced, known := d.namespaced[h.GroupVersionKind()]; known && !namespaced {
			namespace = ""
		}
		release.Hooks[i].Unstructured = inNamespace(h.Unstructured, namespace)
	}
	d.objects, d.hookWarnings = hooks.Split(d.objects, &release)
	d.release = &release
}

// blind reports whether the objects hold placeholders for a chart's secret values.
func (p *pass) blind() bool { return p.Bundle.Release != nil && p.Bundle.Release.Blind }

// leftByInstall reports whether an object is a hook that only an install renders.
func (p *pass) leftByInstall(id object.ID) bool {
	id.Namespace = cmp.Or(id.Namespace, defaultNamespace(p.Bundle))
	return p.desired.release != nil && slices.Contains(p.desired.release.Keep, id)
}

// planChart adds a chart's tasks, each behind the one before: saving generated
// values, the pre hooks and the post hooks.
func (p *pass) planChart(ctx context.Context) error {
	release, state := p.desired.release, p.Inventory.Release.Clone()
	if p.Deleting && p.Inventory.Release != nil && p.Options.Prune != PruneNever {
		p.plan.Release = state
		tasks, err := hooks.Sweep(ctx, hooks.Input{Bundle: p.name, Release: &bundle.Release{}, State: state, Prune: true, Cluster: p.Cluster, Reader: p.View})
		p.addChartTasks(nil, tasks)
		return err
	}
	if release == nil {
		return nil
	}
	p.plan.Warnings = append(p.plan.Warnings, p.desired.hookWarnings...)
	if release.Blind && state.Revision == release.Revision {
		return nil // The chart is as it was; only the digest of its real values is unknown.
	}
	if state.Revision != release.Basis && state.Revision != release.Revision && !p.Options.Preview && !p.desired.rerendered {
		p.addChartTasks(nil, []task.Task{{
			Kind: task.Generated, Object: inventory.ID(p.Cluster, p.name), Holds: p.graph.IDs,
			// Once only: a render that cannot be replaced is better than none.
			Run: func(context.Context, func(string)) (task.Result, error) {
				p.desired.rerendered = true
				return task.Result{}, task.ErrStale
			},
		}})
		return nil
	}

	var tasks []task.Task
	save, err := generated.Plan(ctx, generated.Input{
		Release: release, State: state, Objects: p.desired.objects, Namespace: defaultNamespace(p.Bundle), Reader: p.View, Cluster: p.Cluster,
		Ours: func(id object.ID) bool { e, _ := p.Inventory.Get(id); return e.UID != "" },
	})
	if err != nil {
		return err
	}
	if save != nil {
		tasks = append(tasks, *save)
	}
	in := hooks.Input{
		Bundle: p.name, Release: release, State: state, Objects: p.graph.IDs, Before: p.before, CRDs: p.earlyCRDs(),
		Applied: p.Inventory.Applied(), Prune: p.Options.Prune != PruneNever, Cluster: p.Cluster, Reader: p.View,
	}
	in.UIDs, in.Recreates = p.uids()
	more, err := hooks.Plan(ctx, in)
	if err != nil {
		return err
	}
	p.plan.Release = state
	p.addChartTasks(p.obstacle(), append(tasks, more...))
	return nil
}

func (p *pass) addChartTasks(behind *Step, tasks []task.Task) {
	for _, t := range tasks {
		s := p.addTask(t)
		s.behind, behind = behind, s
		if release := p.desired.release; release != nil {
			// A failure stands until the next render, and its message may quote any hook.
			s.wanted = &wanted{digest: release.Nonce}
			s.Masked = slices.ContainsFunc(release.Hooks, func(h bundle.Hook) bool {
				return (h.Masked != nil || h.ID().Is(object.Secret)) && slices.Contains(t.Writes, h.ID())
			})
		}
	}
}

// obstacle returns a refusal that no hook can lift. Hooks must not act on a
// release that is someone else's, or prepare for an upgrade that will not come.
func (p *pass) obstacle() *Step {
	for _, s := range p.plan.Steps {
		if s.Err != nil && s.Action == Unknown && s.Live != nil && owner.Other(s.ID, s.Live, p.name).Name != "" {
			return s
		}
	}
	for _, t := range p.plan.Tasks {
		if t.Task.Kind == task.Migration && t.Task.Refusal != nil {
			return t
		}
	}
	return nil
}

// earlyCRDs returns the CRDs that go in before the pre hooks. One that needs a
// migration follows them, since it may need the new operator.
func (p *pass) earlyCRDs() []object.ID {
	return slices.DeleteFunc(slices.Clone(p.desired.release.CRDs), func(id object.ID) bool {
		return slices.ContainsFunc(p.plan.Tasks, func(t *Step) bool { return t.ID == id && t.Task.Kind == task.Migration })
	})
}

// before returns the objects that any of ids cannot be written without.
func (p *pass) before(ids []object.ID) map[object.ID]bool {
	found, seen := map[object.ID]bool{}, make([]bool, len(p.graph.Edges))
	var visit func(int)
	visit = func(i int) {
		for _, e := range p.graph.Edges[i] {
			if e.Bond == order.Follows || seen[e.To] {
				continue
			}
			if seen[e.To] = true; e.To < len(p.graph.IDs) {
				found[p.graph.IDs[e.To]] = true
			}
			visit(e.To)
		}
	}
	for _, id := range ids {
		// One that is as it should be waits for nothing.
		if i, ok := p.graph.Index(id); ok && p.plan.Steps[i].Pending() {
			visit(i)
		}
	}
	return found
}

// uids returns a digest of the objects' UIDs, or "" while one is to be created,
// and whether such a one has existed before.
func (p *pass) uids() (digest string, recreates bool) {
	var uids []types.UID
	complete := true
	for _, s := range p.plan.Steps {
		recorded, _ := p.Inventory.Get(s.ID)
		switch {
		case s.Action == Create || s.Action == Replace:
			complete, recreates = false, recreates || recorded.UID != ""
		case s.Live != nil:
			uids = append(uids, s.Live.UID)
		case recorded.UID != "":
			uids = append(uids, recorded.UID)
		}
	}
	if !complete {
		return "", recreates
	}
	slices.Sort(uids)
	return inventory.Key(nil).Digest(uids), false
}
