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
	for _, service := range slices.SortedFunc(maps.Keys(leaving), object.Compare) {
		i, inGit := p.graph.Index(service)
		if !inGit || p.steps[i].Action == Skip || p.steps[i].Action == Report {
			continue
		}
		content := p.steps[i].Object.Object
		cut := slices.DeleteFunc(slices.Clone(leaving[service]), func(l webhook.Leaving) bool {
			return l.HasPortIn(content) || object.StringAt(content, "spec", "type") == "ExternalName"
		})
		if len(cut) > 0 {
			p.addRetirement(webhook.Retire(p.cluster, cut), p.steps[i])
			continue
		}
		if failing := slices.DeleteFunc(leaving[service], func(l webhook.Leaving) bool { return !p.blames(l) }); len(failing) > 0 {
			t := webhook.Retire(p.cluster, failing)
			t.Holds = nil
			for _, id := range p.graph.ServiceBackend(service) {
				t.Needs = append(t.Needs, task.Need{Object: id, State: task.Ready})
			}
			p.addRetirement(t, p.steps[i])
		}
	}
	return nil
}

func (p *pass) addRetirement(t task.Task, service *draft) {
	t.Sets = &task.Field{Path: "webhooks", Value: inventory.Key(nil).Digest(t.Done)}
	d := p.addTask(t, service.version)
	d.behind = service.behind
	if service.Err != nil {
		d.behind = service
	}
}

// droppedWebhooks returns the fail-closed webhooks that the plan removes, by their Service.
func (p *pass) droppedWebhooks(ctx context.Context) (map[object.ID][]webhook.Leaving, error) {
	leaving := map[object.ID][]webhook.Leaving{}
	for _, d := range slices.Concat(p.steps, p.prunes) {
		pruned := d.Action == Prune && p.plan.PruneHold == nil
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
		for _, l := range webhook.Dropped(live, d.request.Content, object.Manager(p.name)) {
			leaving[l.Service] = append(leaving[l.Service], l)
		}
	}
	return leaving, nil
}

// blames reports whether one of git's changes has failed because a webhook could not be called.
func (p *pass) blames(l webhook.Leaving) bool {
	return slices.ContainsFunc(p.steps, func(d *draft) bool { return d.Cause != Repair && l.Failed(cmp.Or(d.Err, p.earlierError(d))) })
}
