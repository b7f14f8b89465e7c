package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Input is a chart as Split left it, and what is known of the cluster.
type Input struct {
	Bundle  string
	Release *bundle.Release
	// State is the inventory's. Plan and its tasks update it, and it must be
	// saved before a task runs.
	State *chart.State
	// Objects are the ordinary objects, and Before returns those of them that
	// must be written before the given ones.
	Objects []object.ID
	Before  func([]object.ID) map[object.ID]bool
	// CRDs are the objects that go in before any hook.
	CRDs []object.ID
	// Applied is set if the bundle has ever applied an object.
	Applied bool
	// UIDs is a digest of the objects' UIDs, or empty while one is to be created.
	// Recreates is set if that one has existed before.
	UIDs      string
	Recreates bool
	// Prune allows deleting hook objects that the chart no longer has.
	Prune bool

	Cluster *cluster.Cluster
	Reader  task.Reader
}

// Plan returns the next step of the pre hooks and of the post hooks. Only the
// first task may run.
func Plan(ctx context.Context, in Input) ([]task.Task, error) {
	in.advance()
	var tasks []task.Task
	for _, p := range []*phase{in.phase("pre", &in.State.Pre), in.phase("post", &in.State.Post)} {
		if len(p.hooks) == 0 {
			p.state.Done = true
		}
		if p.state.Done {
			continue
		}
		t, err := p.plan(ctx)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, t)
	}
	if len(tasks) == 0 {
		return Sweep(ctx, in)
	}
	return tasks, nil
}

// advance starts the phases afresh where the release or its objects are new.
func (in Input) advance() {
	s := in.State
	s.Revision = in.Release.Revision
	if s.Digest != in.Release.Digest {
		s.Installed = s.Upgrades(in.Applied) || s.Revision.Upgrade
		s.Digest, s.Event, s.Pre, s.Post, s.UIDs = in.Release.Digest, install, chart.Phase{}, chart.Phase{}, ""
		if s.Installed {
			s.Event = upgrade
		}
	}
	// A post hook often patches an object, and a new object lacks that patch.
	if len(in.phase("post", &s.Post).hooks) == 0 {
		return
	}
	if s.Post.Done && in.Recreates || s.UIDs != "" && s.UIDs != in.UIDs {
		s.Installed, s.Post = s.Upgrades(in.Applied), chart.Phase{}
	}
	s.UIDs = in.UIDs
}

// phase is the pre or the post hooks of the present event.
type phase struct {
	Input
	event string
	post  bool
	state *chart.Phase
	hooks []bundle.Hook
}

func (in Input) phase(when string, state *chart.Phase) *phase {
	p := &phase{Input: in, event: when + "-" + in.State.Event, post: when == "post", state: state}
	for _, h := range in.Release.Hooks {
		if slices.Contains(h.Events, p.event) {
			p.hooks = append(p.hooks, h)
		}
	}
	return p
}

// plan returns the task for the first Job or Pod that has not succeeded, or
// else the one that ends the phase.
func (p *phase) plan(ctx context.Context) (task.Task, error) {
	if f := p.state.Failure; p.state.Run == 0 || f != nil && f.Nonce != p.Release.Nonce {
		p.State.Runs++
		p.state.Run, p.state.Failure = p.State.Runs, nil
	}
	next := slices.IndexFunc(p.hooks, p.pending)
	t := task.Task{Kind: task.Hook}
	if next < 0 {
		next = len(p.hooks)
		t.Object, t.Summary, t.Done = p.hooks[next-1].ID(), "ends the "+p.event+" hooks", p.event+" hooks finished"
		t.Run = func(ctx context.Context, _ func(string)) (task.Result, error) { return task.Result{}, p.finish(ctx) }
	} else {
		t.Object, t.Summary, t.Done = p.hooks[next].ID(), "runs as a "+p.event+" hook", p.event+" hook succeeded"
		t.Run = func(ctx context.Context, progress func(string)) (task.Result, error) {
			return task.Result{}, p.step(ctx, next, progress)
		}
		// Having read it, the planner wakes when it changes.
		if _, err := p.Reader.Get(ctx, t.Object); err != nil {
			return t, err
		}
	}
	for i, h := range p.hooks {
		if h.Stays {
			continue
		}
		if t.Writes = append(t.Writes, h.ID()); i < next && !runs(h) {
			t.Details = append(t.Details, "with "+h.ID().String())
		} else if i > next {
			t.Details = append(t.Details, "then "+h.ID().String())
		}
	}
	p.order(&t, next)
	if f := p.state.Failure; f != nil {
		t.Refusal = p.failure(f)
	}
	return t, nil
}

func (p *phase) pending(h bundle.Hook) bool {
	return runs(h) && !h.Stays && !slices.Contains(p.state.Succeeded, h.ID())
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
			early[namespace], t.Needs = true, append(t.Needs, task.Need{Object: namespace})
		}
		if h.Stays {
			early[h.ID()], late[h.ID()] = i < next, i > next
		}
	}
	var needs, holds []object.ID
	for _, id := range p.Objects {
		if early[id] || p.post && !late[id] {
			needs = append(needs, id)
			t.Needs = append(t.Needs, task.Need{Object: id, State: task.Applied})
		} else {
			holds = append(holds, id)
		}
	}
	// Holding what the task itself waits for would wait for ever. And a post
	// hook's turn counts only once the pre hooks, which may need it, are over.
	if p.post && !p.State.Pre.Done {
		pre := p.phase("pre", &p.State.Pre)
		holds = slices.DeleteFunc(holds, func(id object.ID) bool {
			return slices.ContainsFunc(pre.hooks, func(h bundle.Hook) bool { return h.ID() == id })
		})
	}
	before := p.Before(needs)
	t.Holds = slices.DeleteFunc(holds, func(id object.ID) bool { return before[id] })
}

func (p *phase) failure(f *chart.HookFailure) error {
	return problem.Hint(fmt.Errorf("the %s hook failed: %s", p.event, f.Reason),
		"read its logs, unless its delete policy has removed it; the next sync runs it again")
}
