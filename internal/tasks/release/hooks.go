package release

import (
	"cmp"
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

// planHooks returns the next step of each phase that is not done, behind the
// waits for hooks that an earlier run has left at work.
func (in Input) planHooks(ctx context.Context) (waits, steps []task.Task, _ error) {
	changed := in.State.Digest != in.Release.Digest
	in.advance()
	var due []*phase
	for _, p := range []*phase{in.phase(pre), in.phase(post)} {
		if len(p.hooks) == 0 {
			p.state.Done = true
		}
		if !p.state.Done {
			due = append(due, p)
			steps = append(steps, p.nextTask())
		}
	}
	// Having read each Job and Pod, the planner wakes when one changes.
	running, err := in.stillRunning(ctx, changed || len(due) > 0, due)
	if err != nil {
		return nil, nil, err
	}
	for _, live := range running {
		waits = append(waits, in.awaitTask(live))
	}
	if len(waits)+len(steps) == 0 {
		steps, err = in.planLeftovers(ctx)
	}
	return waits, steps, err
}

// advance starts the phases afresh where the release or its objects are new.
func (in Input) advance() {
	s := in.State
	// Before anything is applied, the release can turn out to be live after all, or to be gone.
	if !in.Applied && s.Revision.Upgrade != in.Release.Revision.Upgrade {
		s.Installed = false
		s.Digest = ""
		s.Pre = chart.Phase{}
	}
	s.Revision = in.Release.Revision
	if s.Digest != in.Release.Digest {
		s.Installed = s.Upgrades(in.Applied) || s.Revision.Upgrade
		s.Pre = in.carriedOver()
		s.Digest = in.Release.Digest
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

// carriedOver returns the pre phase that a changed release starts with. A release
// is installed once, so its pre-install hooks go on from where they are unless the
// change is to them.
func (in Input) carriedOver() chart.Phase {
	s := in.State
	if s.Installed || s.Pre.Hooks == "" || s.Pre.Hooks != in.phase(pre).digest() {
		return chart.Phase{}
	}
	carried := s.Pre
	carried.Began = cmp.Or(carried.Began, s.Digest)
	return carried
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

// digest covers the phase's hooks.
func (p *phase) digest() string {
	return Digest(nil, &bundle.Release{Hooks: p.hooks, Values: p.Release.Values})
}

// nextTask returns the task for the first Job or Pod that has not succeeded, or
// else the one that ends the phase.
func (p *phase) nextTask() task.Task {
	if f := p.state.Failure; p.state.Run == 0 || f != nil && f.Nonce != p.Release.Nonce {
		p.State.Runs++
		p.state.Run = p.State.Runs
		p.state.Failure = nil
		if p.when == pre && p.State.Event == install {
			p.state.Hooks = p.digest()
		}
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
		// Stored before it exists, so that it is found even if the next commit drops it.
		remember(p.State, t.Object)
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
