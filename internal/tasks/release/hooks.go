package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// The events that hooks run for, and the two phases of each.
const (
	install = "install"
	upgrade = "upgrade"

	pre  = "pre"
	post = "post"
)

// planHooks returns the next step of each phase that is not done.
func (in Input) planHooks(ctx context.Context) ([]task.Task, error) {
	in.advance()
	var tasks []task.Task
	for _, p := range []*phase{in.phase(pre), in.phase(post)} {
		if len(p.hooks) == 0 {
			p.state.Done = true
		}
		if p.state.Done {
			continue
		}
		t := p.nextTask()
		// Having read a Job or Pod, the planner wakes when it changes.
		if slices.ContainsFunc(p.hooks, p.pending) {
			if _, err := in.Reader.Get(ctx, t.Object); err != nil {
				return nil, err
			}
		}
		tasks = append(tasks, t)
	}
	if len(tasks) == 0 {
		return in.planLeftovers(ctx)
	}
	return tasks, nil
}

// advance starts the phases afresh where the release or its objects are new.
func (in Input) advance() {
	s := in.State
	s.Revision = in.Release.Revision
	if s.Digest != in.Release.Digest {
		s.Installed = s.Upgrades(in.Applied) || s.Revision.Upgrade
		s.Digest = in.Release.Digest
		s.Pre = chart.Phase{}
		s.Post = chart.Phase{}
		s.UIDs = ""
		s.Event = install
		if s.Installed {
			s.Event = upgrade
		}
	}
	// A post hook often patches an object, and a new object lacks that patch.
	if len(in.phase(post).hooks) == 0 {
		return
	}
	if s.Post.Done && in.Recreates || s.UIDs != "" && s.UIDs != in.UIDs {
		s.Installed = s.Upgrades(in.Applied)
		s.Post = chart.Phase{}
	}
	s.UIDs = in.UIDs
}

// phase is the pre or the post hooks of the present event.
type phase struct {
	Input
	// when is pre or post, and event is spelt as in the hook annotation.
	when, event string
	state       *chart.Phase
	hooks       []bundle.Hook
}

func (in Input) phase(when string) *phase {
	p := &phase{Input: in, when: when, event: when + "-" + in.State.Event, state: &in.State.Pre}
	if when == post {
		p.state = &in.State.Post
	}
	for _, h := range in.Release.Hooks {
		if slices.Contains(h.Events, p.event) {
			p.hooks = append(p.hooks, h)
		}
	}
	return p
}

// nextTask returns the task for the first Job or Pod that has not succeeded, or
// else the one that ends the phase.
func (p *phase) nextTask() task.Task {
	if f := p.state.Failure; p.state.Run == 0 || f != nil && f.Nonce != p.Release.Nonce {
		p.State.Runs++
		p.state.Run = p.State.Runs
		p.state.Failure = nil
	}
	var t task.Task
	next := slices.IndexFunc(p.hooks, p.pending)
	if next < 0 {
		next = len(p.hooks)
		t = p.newTask(task.Hook, func(ctx context.Context, in Input, _ func(string)) error {
			return in.phase(p.when).finish(ctx)
		})
		t.Object = p.hooks[next-1].ID()
		t.Summary = "ends the " + p.event + " hooks"
		t.Done = p.event + " hooks finished"
	} else {
		t = p.newTask(task.Hook, func(ctx context.Context, in Input, progress func(string)) error {
			return in.phase(p.when).step(ctx, next, progress)
		})
		t.Object = p.hooks[next].ID()
		t.Summary = "runs as a " + p.event + " hook"
		t.Done = p.event + " hook succeeded"
	}
	p.describe(&t, next)
	p.order(&t, next)
	if f := p.state.Failure; f != nil {
		t.Refusal = p.failure(f)
	}
	return t
}

// describe lists the hooks that the phase creates, around the one at next.
func (p *phase) describe(t *task.Task, next int) {
	for i, h := range p.hooks {
		if h.Stays {
			continue
		}
		t.Writes = append(t.Writes, h.ID())
		t.Secret = t.Secret || holdsSecret(h)
		if i < next && !h.Runs() {
			t.Details = append(t.Details, "with "+h.ID().String())
		} else if i > next {
			t.Details = append(t.Details, "then "+h.ID().String())
		}
	}
}

func holdsSecret(h bundle.Hook) bool { return h.Masked != nil || h.ID().Is(object.Secret) }

func (p *phase) pending(h bundle.Hook) bool {
	return h.Runs() && !h.Stays && !slices.Contains(p.state.Succeeded, h.ID())
}

// order puts each ordinary object before or after the hook at next.
func (p *phase) order(t *task.Task, next int) {
	early := map[object.ID]bool{}
	for _, id := range p.CRDs {
		early[id] = true
	}
	late := map[object.ID]bool{}
	for i, h := range p.hooks {
		namespace := object.NewID(object.Namespace, "", h.GetNamespace())
		if i <= next && namespace.Name != "" && !early[namespace] {
			early[namespace] = true
			t.Needs = append(t.Needs, task.Need{Object: namespace})
		}
		if h.Stays {
			early[h.ID()] = i < next
			late[h.ID()] = i > next
		}
	}
	var needs, holds []object.ID
	for _, o := range p.Objects {
		id := o.ID()
		if early[id] || p.when == post && !late[id] {
			needs = append(needs, id)
			t.Needs = append(t.Needs, task.Need{Object: id, State: task.Applied})
		} else {
			holds = append(holds, id)
		}
	}
	// Holding what the task itself waits for would wait for ever. And a post
	// hook's turn counts only once the pre hooks, which may need it, are over.
	if p.when == post && !p.State.Pre.Done {
		first := p.phase(pre)
		holds = slices.DeleteFunc(holds, func(id object.ID) bool {
			return slices.ContainsFunc(first.hooks, func(h bundle.Hook) bool { return h.ID() == id })
		})
	}
	before := p.Before(needs)
	t.Holds = slices.DeleteFunc(holds, func(id object.ID) bool { return before[id] })
}

func (p *phase) failure(f *chart.HookFailure) error {
	return problem.Hint(fmt.Errorf("the %s hook failed: %s", p.event, f.Reason),
		"read its logs, unless its delete policy has removed it; the next sync runs it again")
}
