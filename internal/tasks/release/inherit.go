package release

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// inherit accounts for an inventory from an evenkeel that applied sync hooks as
// ordinary objects. What ran that way does not run again until git changes. It
// returns the wait for a hook that is still at work, and is called again after that.
func (in Input) inherit(ctx context.Context) ([]task.Task, error) {
	isSyncHook := func(h bundle.Hook) bool { return h.Dialect != bundle.Helm }
	if in.State.SyncHooks || !slices.ContainsFunc(in.Release.Hooks, isSyncHook) {
		return nil, nil
	}
	over := make([]bool, len(in.Release.Hooks))
	for i, h := range in.Release.Hooks {
		entry, recorded := in.Recorded(h)
		if !recorded || !isSyncHook(h) {
			continue
		}
		var wait []task.Task
		var err error
		if over[i], wait, err = in.ranAsOrdinary(ctx, h, entry); err != nil || wait != nil {
			return wait, err
		}
	}
	in.State.SyncHooks = true
	for _, when := range phases {
		p := in.phase(when)
		if !slices.ContainsFunc(p.hooks, isSyncHook) {
			continue
		}
		wasDone := p.state.Done
		p.state.Done = true
		for i, h := range in.Release.Hooks {
			switch {
			case !in.isIn(h, when):
			case over[i] || wasDone && !isSyncHook(h):
				p.state.Succeeded = append(p.state.Succeeded, h.ID())
			default:
				p.state.Done = false
			}
		}
		if p.state.Done {
			p.state.Succeeded = nil
		}
	}
	return nil, nil
}

// ranAsOrdinary reports whether a hook that the inventory records has done its work.
func (in Input) ranAsOrdinary(ctx context.Context, h bundle.Hook, entry inventory.Entry) (over bool, wait []task.Task, _ error) {
	if !h.Runs() {
		return true, nil, nil
	}
	live, err := in.Reader.Get(ctx, h.ID())
	if err != nil {
		return false, nil, err
	}
	if live == nil || live.GetUID() != entry.UID {
		return entry.Ran() && entry.Failure == "", nil, nil
	}
	if !unfinishedHook(live) {
		succeeded, _ := outcome(live)
		return succeeded, nil, nil
	}
	if stuck, err := in.cannotStart(ctx, live); stuck || err != nil {
		return false, nil, err
	}
	return false, []task.Task{in.awaitTask(live)}, nil
}
