package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// ErrBehindFailure is in the error of a step that waits, directly or not, for
// something that has failed. Waiting longer will not help it.
var ErrBehindFailure = errors.New("which is held by an error")

// Behind returns the error of a step that waits for dep, which what names.
func Behind(dep *Step, what string) error {
	if hopeless(dep.Err) {
		return problem.Waitf("waits for %s, %w", what, ErrBehindFailure)
	}
	return problem.Waitf("waits for %s", what)
}

// hopeless reports whether err is a failure, or a wait for one.
func hopeless(err error) bool {
	return err != nil && (!problem.Waiting(err) || errors.Is(err, ErrBehindFailure))
}

func unstructuredOf(m object.Map) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: m}
}

// edges returns what a node waits for within the bundle, and fills its Follows.
func (sc *scheduler) edges(ctx context.Context, i int) error {
	s := sc.nodes[i]
	var wait error
	for _, e := range sc.graph.Edges[i] {
		dep := sc.nodes[e.To]
		// A Namespace, ServiceAccount or class does its part by existing, whatever else is to change in it.
		exists := e.Bond == order.Requires && dep.Live != nil && dep.Live.DeletionTimestamp == nil && !dep.ID.Is(object.CRD)
		switch {
		case sc.spared[e.To][i] || e.Bond == order.Declared && s.Cause == Repair:
		case e.Bond == order.Follows || exists:
			if dep.Pending() && dep.Err == nil {
				s.Trails = append(s.Trails, dep)
			}
		default:
			ready := e.Bond == order.Protects || e.Bond == order.Declared || e.Bond == order.Calls && !sc.Options.NoWait
			if err := sc.after(ctx, s, dep, ready); wait == nil || errors.Is(err, ErrBehindFailure) {
				wait = err
			}
		}
	}
	return wait
}

// after returns nil if s can be written in this pass, once dep has been.
func (sc *scheduler) after(ctx context.Context, s, dep *Step, ready bool) error {
	switch {
	case dep.Action == "" && dep.Err != nil:
		return dep.Err // The end of a wave waits for one of its members, and names it.
	case dep.Err != nil:
		return Behind(dep, dep.ID.String())
	case dep.Action == "" || dep.Pending() && (!ready || !sc.tracks(dep)):
		if dep.Pending() || len(dep.Follows) > 0 {
			s.Follows = append(s.Follows, dep)
		}
	case dep.Pending():
		return problem.Waitf("waits for %s to be ready", dep.ID)
	case ready:
		if verdict := sc.Health(ctx, sc.Bundle, sc.Inventory, dep); verdict.Final {
			return problem.Waitf("waits for %s, %w", dep.ID, ErrBehindFailure)
		} else if !verdict.Ready {
			return problem.Waitf("waits for %s to be ready", dep.ID)
		}
	}
	return nil
}

// outside returns what a node waits for beyond the bundle.
func (sc *scheduler) outside(ctx context.Context, i int) error {
	s := sc.nodes[i]
	var wait error
	if sc.desired.kinds[s.wanted.gvk].err != nil && s.Err == nil {
		wait = sc.need(ctx, s, task.Need{Object: object.NewID(s.ID.GroupKind(), "", ""), State: task.Served, Version: s.wanted.gvk.Version})
	}
	for _, n := range sc.graph.Outside[i] {
		if crd := sc.Siblings.crds[n.Object.GroupKind()]; crd != nil && n.State == task.Served {
			if j, ours := sc.graph.Index(object.IDOf(crd)); ours && sc.spared[j][i] {
				continue
			}
		}
		if !n.Object.Is(object.Namespace) || n.Object.Name != s.ID.Namespace || s.Live == nil {
			wait = firstOf(wait, sc.need(ctx, s, n))
		}
	}
	if len(s.Missing) > 0 {
		verb := "is"
		if len(s.Missing) > 1 {
			verb = "are"
		}
		return problem.Waitf("waits for %s, which %s in neither the bundle nor the cluster", strings.Join(s.Missing, " and "), verb)
	}
	return wait
}

// need returns nil if something outside the bundle is as s needs it.
func (sc *scheduler) need(ctx context.Context, s *Step, n task.Need) error {
	id := n.Object
	if n.State == task.Served {
		return sc.served(ctx, s, n)
	}
	if sc.namespace != nil && id == sc.namespace.ID {
		return sc.after(ctx, s, sc.namespace, false)
	}
	if sc.standIns[id] {
		return nil
	}
	missing, err := sc.View.Missing(ctx, id)
	switch sibling := sc.Siblings.claims[id]; {
	case err != nil:
		sc.View.WakeAt(sc.now.Add(retryLookup))
		return problem.Waitf("waits for %s, which cannot be read: %w", id, err)
	case missing && sibling != "" && sibling != sc.name:
		return problem.Waitf("waits for %s, which bundle %s has yet to apply", id, sibling)
	case missing:
		s.Missing = append(s.Missing, id.String())
		return problem.Waitf("waits for %s, which is in neither the bundle nor the cluster", id)
	case n.State == task.Ready && !sc.outsiderReady(ctx, id):
		return problem.Waitf("waits for %s to be ready", id)
	}
	return nil
}

func (sc *scheduler) served(ctx context.Context, s *Step, n task.Need) error {
	kind := n.Object.GroupKind()
	_, err := sc.View.Resource(ctx, kind, n.Version)
	if err == nil {
		if s.wanted != nil && s.wanted.gvk == kind.WithVersion(n.Version) {
			// It has been served only since this pass began, so the object is yet to be looked at.
			sc.View.Wake()
			return problem.Waitf("waits for its kind to be served")
		}
		return nil
	}
	name := "the kind " + kind.String()
	if n.Version != "" {
		name += " at " + n.Version
	}
	if crd := sc.Siblings.crds[kind]; crd != nil {
		if j, ours := sc.graph.Index(object.IDOf(crd)); ours {
			return Behind(sc.nodes[j], fmt.Sprintf("%s to serve %s", sc.nodes[j].ID, name))
		}
		return problem.Waitf("waits for %s, whose CRD is in bundle %s", name, sc.Siblings.claims[object.IDOf(crd)])
	}
	if !errors.Is(err, cluster.ErrNotServed) {
		return problem.Waitf("waits for %w", err)
	}
	s.Missing = append(s.Missing, name)
	return problem.Waitf("waits for %s, which is in neither the bundle nor the cluster", name)
}
