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

// Sweep returns a task for each hook object that no policy keeps any more: the
// chart has dropped it, or a new release cut its phase short. Only the first
// task may run.
func Sweep(ctx context.Context, in Input) ([]task.Task, error) {
	var tasks []task.Task
	for _, id := range slices.Clone(in.State.Created) {
		i := slices.IndexFunc(in.Release.Hooks, func(h bundle.Hook) bool { return h.ID() == id })
		ordinary := slices.Contains(in.Objects, id)
		if !ordinary && (i < 0 && !in.Prune || i >= 0 && !slices.Contains(in.Release.Hooks[i].Policies, onSuccess)) {
			continue
		}
		live, err := in.Reader.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		if ordinary || !createdBy(live, in.Bundle) || owner.KeepMark(write.Metadata(live)) != "" {
			forget(in.State, id)
			continue
		}
		tasks = append(tasks, task.Task{
			Kind: task.Hook, Object: id, Summary: "is left over from a hook, and is deleted", Done: "pruned", Writes: []object.ID{id},
			Run: func(ctx context.Context, _ func(string)) (task.Result, error) {
				return task.Result{}, discard(ctx, in.Cluster, in.Bundle, in.State, id)
			},
		})
	}
	return tasks, nil
}
