package release

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// planLeftovers returns a task for each hook object that no policy keeps any
// more: git has dropped it, the sync is over, or a new release cut its phase short.
func (in Input) planLeftovers(ctx context.Context) ([]task.Task, error) {
	var tasks []task.Task
	for _, id := range slices.Clone(in.State.Created) {
		if slices.ContainsFunc(in.Objects, func(o bundle.Object) bool { return o.GetName() == id.Name && o.ID() == id }) {
			forget(in.State, id) // It is an ordinary object now.
			continue
		}
		if !in.leftOver(id) {
			continue
		}
		live, err := in.Reader.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		if !createdBy(live, in.Bundle) || owner.KeepMark(write.Metadata(live)) != "" {
			forget(in.State, id)
			continue
		}
		t := in.newTask(task.Hook, func(ctx context.Context, in Input, _ func(string)) error {
			return discard(ctx, in.Cluster, in.Bundle, in.State, id)
		})
		t.Object = id
		t.Summary = "is left over from a hook, and is deleted"
		t.Done = "pruned"
		t.Writes = []object.ID{id}
		t.Secret = slices.ContainsFunc(in.Release.Hooks, func(h bundle.Hook) bool { return h.ID() == id && holdsSecret(h) })
		tasks = append(tasks, t)
	}
	return tasks, nil
}

// leftOver reports whether an object that a hook created should be gone by now.
func (in Input) leftOver(id object.ID) bool {
	i := slices.IndexFunc(in.Release.Hooks, func(h bundle.Hook) bool { return h.ID() == id })
	if i < 0 {
		return in.Prune
	}
	return slices.Contains(in.Release.Hooks[i].Policies, bundle.DeleteOnSuccess)
}
