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

// The events of a chart.
const (
	install = "install"
	upgrade = "upgrade"
)

// The phases. Helm's pre hooks and Argo CD's PreSync hooks share one, since either
// may need the other. Its PostSync hooks wait for readiness, and Helm's post hooks do not.
const (
	pre      = "pre"
	sync     = bundle.Sync
	post     = "post"
	postSync = bundle.PostSync
)

var phases = []string{pre, sync, post, postSync}

// planHooks returns the next step of each phase that is not done, behind the
// waits for hooks that an earlier run has left at work.
func (in Input) planHooks(ctx context.Context) (waits, steps []task.Task, _ error) {
	changed := in.changed()
	in.advance()
	if waits, err := in.inherit(ctx); waits != nil || err != nil {
		return waits, nil, err
	}
	var due []*phase
	for _, when := range phases {
		switch p := in.phase(when); {
		case len(p.hooks) > 0 && !p.state.Done:
			due = append(due, p)
			steps = append(steps, p.nextTask())
		case when == pre || when == post:
			p.state.Done = true // An install is over once both are.
		}
	}
	in.releaseNeeded(steps)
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

// changed reports whether the release is another than the one that the state is about.
func (in Input) changed() bool {
	return in.State.Digest != in.Release.Digest || in.State.Secrets.Differs(in.Release.Secrets)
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
	if in.changed() {
		s.Installed = s.Upgrades(in.Applied) || s.Revision.Upgrade
		s.Pre = in.carriedOver()
		s.Digest = in.Release.Digest
		s.Sync = chart.Phase{}
		s.Post = chart.Phase{}
		s.PostSync = chart.Phase{}
		s.UIDs = ""
		s.Event = install
		if s.Installed {
			s.Event = upgrade
		}
	}
	s.Secrets = in.Release.Secrets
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

// phase is the hooks that run at one point of the present event.
type phase struct {
	Input
	// when is one of phases, and event is spelt as in the hook annotation.
	when, event string
	state       *chart.Phase
	hooks       []bundle.Hook
}

func (in Input) phase(when string) *phase {
	s := in.State
	p := &phase{Input: in, when: when, event: argoEvent(when)}
	p.state = map[string]*chart.Phase{pre: &s.Pre, sync: &s.Sync, post: &s.Post, postSync: &s.PostSync}[when]
	for _, h := range in.Release.Hooks {
		if !in.isIn(h, when) {
			continue
		}
		p.hooks = append(p.hooks, h)
		if h.Dialect == bundle.Helm {
			p.event = in.helmEvent(when)
		}
	}
	return p
}

func (in Input) helmEvent(when string) string { return when + "-" + in.State.Event }

func argoEvent(when string) string {
	if when == pre {
		return bundle.PreSync
	}
	return when
}

// isIn reports whether a hook runs in a phase.
func (in Input) isIn(h bundle.Hook, when string) bool {
	if h.Dialect == bundle.Helm {
		return slices.Contains(h.Events, in.helmEvent(when))
	}
	return when != post && slices.Contains(h.Events, argoEvent(when))
}

// digest covers the phase's hooks.
func (p *phase) digest() string {
	return Digest(nil, &bundle.Release{Hooks: p.hooks, Values: p.Release.Values})
}

// nextTask returns the task for the first hook that is pending, or
// else the one that ends the phase.
func (p *phase) nextTask() task.Task {
	if f := p.state.Failure; p.state.Run == 0 || f != nil && f.Nonce != p.Release.Nonce {
		p.State.Runs++
		p.state.Run = p.State.Runs
		p.state.Failure = nil
		if p.event == "pre-"+install {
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
		t.Summary, t.Done = p.wording(p.hooks[next])
		if !p.hooks[next].Stays {
			// Stored before it exists, so that it is found even if the next commit drops it.
			remember(p.State, t.Object)
		}
	}
	p.describe(&t, next)
	p.order(&t, next)
	if f := p.state.Failure; f != nil {
		t.Refusal = p.failure(f)
	}
	return t
}

// wording returns the Summary and Done of a hook's step.
func (p *phase) wording(h bundle.Hook) (summary, done string) {
	switch {
	case h.Stays:
		return "is written as a " + p.event + " hook", "has its turn as a " + p.event + " hook"
	case h.Runs():
		return "runs as a " + p.event + " hook", p.event + " hook succeeded"
	}
	return "is created as a " + p.event + " hook", "created as a " + p.event + " hook"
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

// pending reports whether a hook is yet to have a step of its own. Of Helm's, only
// Jobs and Pods get one. Argo CD's all do, since each waits for the waves before it.
func (p *phase) pending(h bundle.Hook) bool {
	succeeded := func(h bundle.Hook) bool { return slices.Contains(p.state.Succeeded, h.ID()) }
	switch {
	case h.Dialect == bundle.Helm:
		return h.Runs() && !h.Stays && !succeeded(h)
	case h.Stays:
		// One step opens a wave for all its ordinary objects.
		opened := func(other bundle.Hook) bool { return other.Weight == h.Weight && succeeded(other) }
		return p.Changes(h.ID()) && !slices.ContainsFunc(p.hooks, opened)
	}
	return !succeeded(h)
}

func (p *phase) failure(f *chart.HookFailure) error {
	return problem.Hint(fmt.Errorf("the %s hook failed: %s", p.event, f.Reason),
		"read its logs, unless its delete policy has removed it; the next sync runs it again")
}
