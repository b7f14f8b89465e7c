package release

import (
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// relation is how an object stands to the next step of a phase.
type relation int

const (
	// held objects wait for the step.
	held relation = iota
	unrelated
	// The step waits for these, until they are applied or ready.
	applied
	ready
)

// order puts each ordinary object before or after the hook at next.
func (p *phase) order(t *task.Task, next int) {
	h := p.hooks[min(next, len(p.hooks)-1)]
	fixed := p.fixedRelations(t, next)
	for _, o := range p.Objects {
		id := o.ID()
		r, isFixed := fixed[id]
		if !isFixed {
			r = p.relationOf(o, h)
		}
		// Helm would have sent every object by now, whatever state its workloads are in.
		givesWay := !isFixed && p.when != pre && h.Dialect != bundle.ArgoCD
		switch r {
		case held:
			t.Holds = append(t.Holds, id)
		case applied:
			t.Needs = append(t.Needs, task.Need{Object: id, State: task.Applied, GivesWay: givesWay})
		case ready:
			t.Needs = append(t.Needs, task.Need{Object: id, State: task.Ready, GivesWay: givesWay})
		}
	}
}

// fixedRelations places the objects that are hooks, or that hooks cannot do
// without. It adds to the task what it needs besides the bundle's objects.
func (p *phase) fixedRelations(t *task.Task, next int) map[object.ID]relation {
	fixed := map[object.ID]relation{}
	for _, h := range p.Release.Hooks {
		if h.Stays && p.when != pre && !p.reaches(h) {
			fixed[h.ID()] = unrelated
		}
	}
	for _, id := range p.CRDs {
		fixed[id] = applied
	}
	for i, h := range p.hooks {
		namespace := object.NewID(object.Namespace, "", h.GetNamespace())
		if i <= next && namespace.Name != "" && fixed[namespace] != applied {
			fixed[namespace] = applied
			t.Needs = append(t.Needs, task.Need{Object: namespace})
		}
		waveOver := h.Dialect == bundle.ArgoCD && (next == len(p.hooks) || h.Weight < p.hooks[next].Weight)
		switch {
		case h.Stays && i >= next:
			fixed[h.ID()] = held
		case h.Stays && waveOver:
			fixed[h.ID()] = ready
		case h.Stays:
			fixed[h.ID()] = applied
		case waveOver && !h.Runs() && p.Exists(h.ID()):
			t.Needs = append(t.Needs, task.Need{Object: h.ID(), State: task.Ready})
		}
	}
	if p.when == pre && next < len(p.hooks) && p.hooks[next].Dialect != bundle.Helm {
		for _, id := range p.Lacks(p.hooks[next].ID()) {
			fixed[id] = applied
		}
	}
	return fixed
}

// reaches reports whether a hook's turn comes in this phase or before it.
func (p *phase) reaches(h bundle.Hook) bool {
	return h.Dialect == bundle.Helm && p.when != sync ||
		slices.ContainsFunc(phases[:slices.Index(phases, p.when)+1], func(when string) bool { return p.isIn(h, when) })
}

// relationOf places an object that is no hook of this phase, given the phase's next hook.
func (p *phase) relationOf(o bundle.Object, next bundle.Hook) relation {
	_, runsPods := object.PodTemplatePath(o.ID().GroupKind())
	switch {
	case p.when == pre:
		return held
	case p.when == sync:
		return relationToWave(o, next.Weight)
	case p.when == postSync && (runsPods || next.Dialect == bundle.ArgoCD):
		return ready
	}
	return applied
}

// relationToWave places an object against a Sync hook.
func relationToWave(o bundle.Object, hookWave int) relation {
	id := o.ID()
	wave, named := o.Wave()
	switch {
	case o.OutsideWaves:
		return unrelated
	case !named && (id.Is(object.Namespace) || id.Is(object.CRD)):
		return applied
	case wave < hookWave:
		return ready
	case wave > hookWave:
		return held
	case !object.Builtin(id.Group) || id.IsWebhooks() || id.Is(object.APIService):
		return unrelated // Argo CD sends these after the wave's Jobs, and they may wait for one.
	}
	return applied
}

// releaseNeeded keeps each task from holding what it, or one before it, waits
// for. That would wait for ever.
func (in Input) releaseNeeded(tasks []task.Task) {
	needed := map[object.ID]bool{}
	for i := range tasks {
		t := &tasks[i]
		var ids []object.ID
		for _, n := range t.Needs {
			ids = append(ids, n.Object)
			needed[n.Object] = true
		}
		before := in.Before(ids)
		for id := range before {
			needed[id] = true
		}
		t.Holds = slices.DeleteFunc(t.Holds, func(id object.ID) bool { return needed[id] })
	}
}
