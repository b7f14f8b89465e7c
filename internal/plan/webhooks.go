package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/webhook"
)

// retireWebhooks removes a dropped webhook as soon as it cannot work: before its
// Service loses the port, or once the new backend turns out not to answer for it.
// Any other goes in its own turn, so that it guards the old release to the end.
func (p *pass) retireWebhooks(ctx context.Context) error {
	leaving, err := p.droppedWebhooks(ctx)
	if err != nil {
		return err
	}
	for _, id := range slices.SortedFunc(maps.Keys(leaving), object.Compare) {
		all := slices.Concat(p.steps, p.prunes)
		i := slices.IndexFunc(all, func(d *draft) bool { return d.ID == id })
		if i < 0 || !all[i].Pending() && all[i].Action != Unchanged {
			continue
		}
		if err := p.retire(ctx, all[i], leaving[id]); err != nil {
			return err
		}
	}
	return nil
}

// retire adds a task for those of a Service's dropped webhooks that cannot work.
func (p *pass) retire(ctx context.Context, service *draft, leaving []webhook.Leaving) error {
	next := service.Object.Unstructured
	cut := slices.DeleteFunc(slices.Clone(leaving), func(l webhook.Leaving) bool {
		return next == nil || l.HasPortIn(next.Object) || object.StringAt(next.Object, "spec", "type") == "ExternalName"
	})
	if len(cut) > 0 {
		p.addRetirement(webhook.Retire(p.cluster, cut), service)
		return nil
	}
	failing := slices.DeleteFunc(leaving, func(l webhook.Leaving) bool { return !p.blames(l) })
	if len(failing) == 0 || service.Live == nil {
		return nil
	}
	t := webhook.Retire(p.cluster, failing)
	t.Holds = nil
	if next == nil {
		// It has left git too, and has no turn in the order.
		t.ActsForObject = false
		var err error
		if next, err = p.liveCopy(ctx, service); err != nil {
			return cluster.IgnoreAbsent(err)
		}
	}
	for _, id := range p.graph.SelectedBy(next) {
		t.Needs = append(t.Needs, task.Need{Object: id, State: task.Ready})
	}
	p.addRetirement(t, service)
	return nil
}

func (p *pass) addRetirement(t task.Task, service *draft) {
	t.Sets = &task.Field{Path: "webhooks", Value: inventory.Key(nil).Digest(t.Done)}
	holder := slices.IndexFunc(p.tasks, func(other *draft) bool { return slices.Contains(other.Task.Holds, service.ID) })
	d := p.addTask(t, service.version)
	switch {
	case service.Err != nil:
		d.behind = service
	case !t.ActsForObject && holder >= 0:
		d.behind = p.tasks[holder]
	default:
		d.behind = service.behind
	}
}

// droppedWebhooks returns the fail-closed webhooks that the plan removes, by their Service.
func (p *pass) droppedWebhooks(ctx context.Context) (map[object.ID][]webhook.Leaving, error) {
	leaving := map[object.ID][]webhook.Leaving{}
	for _, d := range slices.Concat(p.steps, p.prunes) {
		pruned := d.Deletes() && p.plan.PruneHold == nil
		if !d.ID.IsWebhooks() || d.Live == nil || !pruned && (d.Action != Update || d.Cause != FromGit) {
			continue
		}
		live, err := p.view.Get(ctx, d.ID)
		if cluster.Transient(err) {
			return nil, err
		}
		if live == nil {
			continue // Its own step says why.
		}
		var staying object.Map
		if !pruned {
			staying = d.request().Content
		}
		for _, l := range webhook.Dropped(live, staying, object.Manager(p.name)) {
			leaving[l.Service] = append(leaving[l.Service], l)
		}
	}
	return leaving, nil
}

// blames reports whether one of git's changes has failed because a webhook could not be called.
func (p *pass) blames(l webhook.Leaving) bool {
	return slices.ContainsFunc(slices.Concat(p.steps, p.tasks), func(d *draft) bool {
		return d.Cause != Repair && l.Failed(cmp.Or(d.Err, p.Failed[d.Attempt()]))
	})
}
