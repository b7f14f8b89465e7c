package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// This file keeps an inferred order from being a deadlock, by one rule: an object
// does not wait for a workload that may be waiting for it. givesWay ends such a
// wait, and leaves the last word to the server. admissionWait sees to it that
// the server can still say yes, by holding back a webhook that would refuse.

// givesWay reports whether the node at i need not wait along an edge.
func (p *pass) givesWay(ctx context.Context, i int, e order.Edge) bool {
	if i >= len(p.steps) || e.To >= len(p.steps) {
		return false // Sync waves are the author's.
	}
	d := p.steps[i]
	dep := p.steps[e.To]
	switch {
	case e.Bond == order.Calls:
		helps := p.mayHelp(ctx, i, e.To)
		if helps && !p.startupOf(ctx, e.To).makers[i] {
			p.warnOnce(d.ID, fmt.Sprintf("no longer waits for %s, which is not ready and may need it; it may go in unchecked by that webhook", dep.ID))
		}
		return helps
	case e.Bond == order.Protects:
		// Its pods exist by now, so they are not locked out.
		return p.graph.MayRead(e.To, d.ID.GroupKind()) && p.runsStalled(ctx, e.To)
	case e.Bond != order.Uses || !dep.Pending():
		return false
	case dep.ID.IsWebhooks():
		return slices.ContainsFunc(p.graph.Backends(e.To), func(backend int) bool { return p.mayHelp(ctx, i, backend) })
	case d.ID.IsWebhooks() || d.ID.Is(object.APIService):
		// Another workload may make what the backend lacks, once it has seen this.
		return len(p.absentNeeds(ctx, e.To)) > 0 &&
			slices.ContainsFunc(p.graph.Readers(d.ID.GroupKind()), func(reader int) bool { return p.runsStalled(ctx, reader) })
	}
	// An operator may itself make the Namespace of its binding, or the account of
	// its token. But pods that work are not replaced by ones that cannot start.
	_, runsPods := object.PodTemplatePath(d.ID.GroupKind())
	return runsPods && (d.Live == nil || dep.ID.IsRBAC()) && len(p.absentNeeds(ctx, e.To)) > 0
}

// mayHelp reports whether it is time to write a custom resource for the sake of a backend that is not ready.
func (p *pass) mayHelp(ctx context.Context, resource, backend int) bool {
	s := p.startupOf(ctx, backend)
	return s.makers[resource] || s.stalled && (s.running || !p.graph.OnlyFor(backend, p.steps[resource].ID.GroupKind()))
}

func (p *pass) runsStalled(ctx context.Context, workload int) bool {
	s := p.startupOf(ctx, workload)
	return s.running && s.stalled
}

// admissionWait returns what the node at i waits for, besides its edges, because of a fail-closed webhook.
func (p *pass) admissionWait(ctx context.Context, i int) error {
	if i >= len(p.steps) || p.steps[i].Cause == Repair {
		return nil
	}
	for _, hook := range p.graph.ClosedWebhooks(i) {
		if err := p.lockoutWait(ctx, i, hook); err != nil {
			return err
		}
	}
	return p.registrationWait(ctx, i)
}

// lockoutWait holds back a webhook configuration that would lock out what its backend needs.
func (p *pass) lockoutWait(ctx context.Context, config int, hook order.ClosedWebhook) error {
	s := p.startupOf(ctx, hook.Backend)
	if !s.unready {
		return nil
	}
	backend := p.steps[hook.Backend].ID
	isNew := p.steps[config].Live == nil
	for _, i := range hook.Covers {
		d := p.steps[i]
		// If the live configuration refuses the resource, git's may be the cure.
		if !d.Pending() || hopeless(d.Err) || d.Err != nil && !isNew {
			continue
		}
		feeds := s.makers[i] || s.starved() && !p.graph.OnlyFor(hook.Backend, d.ID.GroupKind())
		if feeds || isNew && p.mayAwait(hook.Backend, i, config) {
			return problem.Waitf("waits for %s to be ready, or else it would lock out %s, which that may need", backend, d.ID)
		}
	}
	if isNew && s.starved() && p.locksOutMakers(hook, s) {
		return problem.Waitf("waits for %s, which %s needs, or else it could lock out whatever makes that", s.missing[0], backend)
	}
	return nil
}

// mayAwait reports whether a backend that starts is likelier to wait for a new
// custom resource than for its webhook configuration. Only one can go in first.
func (p *pass) mayAwait(backend, resource, config int) bool {
	d := p.steps[resource]
	kind := d.ID.GroupKind()
	defined := p.graph.Defines(kind)
	if d.Live != nil || !defined && p.desired.kinds[d.wanted.gvk()].err != nil {
		return false
	}
	if p.graph.MayRead(backend, kind) && !p.graph.MayRead(backend, p.steps[config].ID.GroupKind()) {
		return true
	}
	// kubectl goes by git's order, and skips a resource whose CRD is in the same apply.
	return !defined && resource < config
}

// locksOutMakers reports whether a webhook is asked about what it takes to make a
// missing input: the input itself, a Job's pod, or a controller's own objects.
func (p *pass) locksOutMakers(hook order.ClosedWebhook, s *startup) bool {
	kinds := []schema.GroupKind{object.Pod, object.ReplicaSet, object.Job}
	for _, id := range s.missing {
		kinds = append(kinds, id.GroupKind())
	}
	for i := range s.makers {
		if hook.Concerns(p.steps[i].ID.Group) {
			return true
		}
	}
	return p.graph.InterceptsNew(hook, kinds...)
}

// registrationLag is how long API servers get to learn of a new webhook. A
// creationTimestamp is rounded down, so that is at least a second.
const registrationLag = 2 * time.Second

// registrationWait keeps a custom resource from slipping past a webhook that was
// held back for its sake, and is registered only now that its backend is ready.
func (p *pass) registrationWait(ctx context.Context, i int) error {
	for _, e := range p.graph.Edges[i] {
		for _, hook := range p.graph.ClosedWebhooks(e.To) {
			if !slices.Contains(hook.Covers, i) || !p.mayAwait(hook.Backend, i, e.To) || p.startupOf(ctx, hook.Backend).unready {
				continue
			}
			config := p.steps[e.To]
			if config.Live == nil && config.Pending() {
				return Behind(config.Err, config.ID.String())
			}
			if config.Live == nil {
				continue
			}
			// A server whose clock is far ahead must not prolong the wait.
			if at := config.Live.CreationTimestamp.Add(registrationLag); at.After(p.now) && at.Sub(p.now) <= 2*registrationLag {
				p.view.WakeAt(at)
				return problem.Waitf("waits for %s to take effect", config.ID)
			}
		}
	}
	return nil
}
