package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// edges returns what a node waits for within the bundle, and fills its Follows.
func (sc *scheduler) edges(ctx context.Context, i int) error {
	d := sc.nodes[i]
	wait := sc.admissionWait(ctx, i)
	for _, e := range sc.graph.Edges[i] {
		dep := sc.nodes[e.To]
		// A Namespace, ServiceAccount or class does its part by existing, whatever else is to change in it.
		exists := e.Bond == order.Requires && dep.Live != nil && dep.Live.DeletionTimestamp == nil && !dep.ID.Is(object.CRD)
		switch {
		case sc.spared[e.To][i]:
		case d.Cause == Repair && (e.Bond == order.Declared || dep.Pending() && dep.Cause != Repair):
		case sc.givesWay(ctx, i, e):
		case e.Bond == order.Follows || exists:
			if dep.Pending() && dep.Err == nil {
				d.job.Trails = append(d.job.Trails, &dep.job)
			}
		default:
			ready := e.Bond == order.Protects || e.Bond == order.Declared || e.Bond == order.Calls && !sc.options.NoWait
			err := sc.after(ctx, d, dep, ready)
			if wait == nil || errors.Is(err, ErrBehindFailure) {
				wait = err
			}
		}
	}
	return wait
}

// after returns nil if d can be written in this pass, once dep has been.
func (sc *scheduler) after(ctx context.Context, d, dep *draft, ready bool) error {
	switch {
	case dep.endsWave() && dep.Err != nil:
		return dep.Err // The end of a wave waits for one of its members, and names it.
	case dep.Err != nil:
		return Behind(dep.Err, dep.ID.String())
	case dep.endsWave() || dep.Pending() && (!ready || !sc.readyRules().Tracks(dep.ID.GroupKind())):
		if dep.Pending() || len(dep.job.Follows) > 0 {
			d.job.Follows = append(d.job.Follows, &dep.job)
		}
	case dep.Pending():
		return problem.Waitf("waits for %s to be ready", dep.ID)
	case ready:
		verdict := sc.verdict(ctx, dep)
		if verdict.Final {
			return problem.Waitf("waits for %s, %w", dep.ID, ErrBehindFailure)
		}
		if !verdict.Ready {
			return problem.Waitf("waits for %s to be ready", dep.ID)
		}
	}
	return nil
}

// outside returns what a node waits for beyond the bundle.
func (sc *scheduler) outside(ctx context.Context, i int) error {
	d := sc.nodes[i]
	var wait error
	if sc.desired.kinds[d.wanted.gvk()].err != nil && d.Err == nil {
		wait = sc.need(ctx, d, task.Need{Object: object.NewID(d.ID.GroupKind(), "", ""), State: task.Served, Version: d.wanted.kindVersion})
	}
	for _, n := range sc.graph.Outside[i] {
		if crd := sc.Siblings.crds[n.Object.GroupKind()]; crd != nil && n.State == task.Served {
			if j, ours := sc.graph.Index(object.IDOf(crd)); ours && sc.spared[j][i] {
				continue
			}
		}
		if n.State == task.Ready && d.Cause == Repair {
			continue
		}
		if !n.Object.Is(object.Namespace) || n.Object.Name != d.ID.Namespace || d.Live == nil {
			wait = cmp.Or(wait, sc.need(ctx, d, n))
		}
	}
	if len(d.Preview.Missing) > 0 {
		verb := "is"
		if len(d.Preview.Missing) > 1 {
			verb = "are"
		}
		return problem.Waitf("waits for %s, which %s in neither the bundle nor the cluster", strings.Join(d.Preview.Missing, " and "), verb)
	}
	return wait
}

// need returns nil if something outside the bundle is as d needs it.
func (sc *scheduler) need(ctx context.Context, d *draft, n task.Need) error {
	id := n.Object
	if n.State == task.Served {
		return sc.served(ctx, d, n)
	}
	if sc.namespace != nil && id == sc.namespace.ID {
		return sc.after(ctx, d, sc.namespace, false)
	}
	if sc.standIns[id] {
		return nil
	}
	missing, err := sc.view.Missing(ctx, id)
	switch sibling := sc.Siblings.claims[id]; {
	case err != nil:
		sc.view.WakeAt(sc.now.Add(health.RetryRead))
		return problem.Waitf("waits for %s, which cannot be read: %w", id, err)
	case missing && sibling != "" && sibling != sc.name:
		return problem.Waitf("waits for %s, which bundle %s has yet to apply", id, sibling)
	case missing:
		d.Preview.Missing = append(d.Preview.Missing, id.String())
		return problem.Waitf("waits for %s, which is in neither the bundle nor the cluster", id)
	case n.State == task.Ready && !sc.health.Ready(ctx, sc.readyRules(), id):
		return problem.Waitf("waits for %s to be ready", id)
	}
	return nil
}

// served returns nil if the cluster serves the kind that d needs.
func (sc *scheduler) served(ctx context.Context, d *draft, n task.Need) error {
	kind := n.Object.GroupKind()
	_, err := sc.view.Resource(ctx, kind, n.Version)
	if err == nil {
		if d.wanted != nil && d.wanted.gvk() == kind.WithVersion(n.Version) {
			// It has been served only since this pass began, so the object is yet to be looked at.
			sc.view.Wake()
			return problem.Waitf("waits for its kind to be served")
		}
		return nil
	}
	name := "the kind " + kind.String()
	if n.Version != "" {
		name += " at " + n.Version
	}
	if crd := sc.Siblings.crds[kind]; crd != nil {
		return sc.servedByCRD(ctx, crd, name)
	}
	if !errors.Is(err, cluster.ErrNotServed) {
		return problem.Waitf("waits for %w", err)
	}
	d.Preview.Missing = append(d.Preview.Missing, name)
	return problem.Waitf("waits for %s, which is in neither the bundle nor the cluster", name)
}

// servedByCRD returns the wait for a CRD of this config to serve a kind.
func (sc *scheduler) servedByCRD(ctx context.Context, crd *unstructured.Unstructured, kind string) error {
	id := object.IDOf(crd)
	if j, ours := sc.graph.Index(id); ours {
		d := sc.nodes[j]
		cause := d.Err
		if cause == nil && !d.Pending() && sc.verdict(ctx, d).Final {
			cause = ErrBehindFailure
		}
		return Behind(cause, fmt.Sprintf("%s to serve %s", id, kind))
	}
	sibling := sc.Siblings.claims[id]
	if sc.Stuck != nil && sc.Stuck(sibling) && sc.established(ctx, crd).Final {
		return problem.Waitf("waits for %s, whose CRD is in bundle %s, %w", kind, sibling, ErrBehindFailure)
	}
	return problem.Waitf("waits for %s, whose CRD is in bundle %s", kind, sibling)
}
