package order

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// This file says what the backend of a webhook may need before it can be ready.
// None of it is an edge: it matters only while the backend is not ready, and an
// edge to a custom resource would have an operator pruned before its resources.

// ClosedWebhook is a fail-closed webhook, with one workload that serves it. Once it is
// registered, nothing that it covers can be written until that workload answers.
type ClosedWebhook struct {
	Backend int
	// Covers are the bundle's custom resources that it is asked about.
	Covers  []int
	webhook object.Map
}

// ClosedWebhooks returns those of a configuration, less any whose place an annotation decides.
func (g *Graph) ClosedWebhooks(config int) []ClosedWebhook { return g.closed[config] }

// dropDeclared leaves to the author what annotations put after a configuration
// or its backend, since holding the configuration back for that would be a cycle.
func (g *Graph) dropDeclared() {
	for config, closed := range g.closed {
		after := g.declaredAfter(config)
		closed = slices.DeleteFunc(closed, func(w ClosedWebhook) bool { return after[w.Backend] })
		for k, w := range closed {
			afterBackend := g.declaredAfter(w.Backend)
			closed[k].Covers = slices.DeleteFunc(slices.Clone(w.Covers), func(i int) bool { return after[i] || afterBackend[i] })
		}
		named := func(edges []Edge) bool { return slices.Contains(edges, Edge{config, Declared}) }
		if slices.ContainsFunc(g.Edges[:len(g.IDs)], named) {
			closed = nil
		}
		g.closed[config] = closed
	}
}

// declaredAfter marks the nodes that come after a node by a path with an annotation in it.
func (g *Graph) declaredAfter(node int) []bool {
	reaches := make([]bool, len(g.Edges))
	declared := make([]bool, len(g.Edges))
	reaches[node] = true
	for _, i := range g.Sorted {
		for _, e := range g.Edges[i] {
			reaches[i] = reaches[i] || reaches[e.To]
			declared[i] = declared[i] || declared[e.To] || reaches[e.To] && e.Bond == Declared
		}
	}
	return declared
}

// InterceptsNew reports whether the webhook is asked about new objects of any of kinds.
func (g *Graph) InterceptsNew(w ClosedWebhook, kinds ...schema.GroupKind) bool {
	return slices.ContainsFunc(kinds, func(kind schema.GroupKind) bool { return g.intercepts(w.webhook, kind, "CREATE") })
}

// Concerns reports whether the webhook is asked about anything in an API group.
func (w ClosedWebhook) Concerns(group string) bool {
	return slices.ContainsFunc(object.MapsAt(w.webhook, "rules"), func(rule object.Map) bool { return listed(rule, "apiGroups", group, "*") })
}

// Backends returns the workloads that serve a webhook configuration.
func (g *Graph) Backends(config int) []int {
	var workloads []int
	for _, e := range g.Edges[config] {
		if e.Bond == Uses && g.podTemplate(e.To) != nil {
			workloads = append(workloads, e.To)
		}
	}
	return workloads
}

// OutsideInputs returns the ConfigMaps, Secrets and claims that a workload names and the bundle lacks.
func (g *Graph) OutsideInputs(workload int) []object.ID {
	inputs := PodInputs(g.IDs[workload].Namespace, object.MapAt(g.podTemplate(workload), "spec"))
	return slices.DeleteFunc(inputs, func(id object.ID) bool {
		_, inBundle := g.index[id]
		return inBundle
	})
}

// Runs reports whether a pod may be one of a workload's.
func (g *Graph) Runs(workload int, podLabels labels.Set) bool {
	return g.podLabels(workload).AsSelector().Matches(podLabels)
}

// MayRead reports whether the bundle gives a workload rights to a kind. A workload
// cannot wait for an object that it may not read.
func (g *Graph) MayRead(workload int, kind schema.GroupKind) bool {
	resource := g.plural(kind)
	return slices.ContainsFunc(g.bindings[g.accountOf(workload)], func(binding int) bool {
		role, ok := g.index[g.roleOf(binding)]
		if !ok {
			return g.roleOf(binding) == object.NewID(object.ClusterRole, "", "cluster-admin")
		}
		return slices.ContainsFunc(object.MapsAt(g.objects[role].Object, "rules"), func(rule object.Map) bool {
			return covers(rule, kind.Group, resource)
		})
	})
}

// Readers returns the workloads that may read a kind.
func (g *Graph) Readers(kind schema.GroupKind) []int {
	workloads, known := g.readers[kind]
	if known {
		return workloads
	}
	for i := range g.IDs {
		if g.podTemplate(i) != nil && g.MayRead(i, kind) {
			workloads = append(workloads, i)
		}
	}
	g.readers[kind] = workloads
	return workloads
}

// Defines reports whether the bundle has the CRD of a kind.
func (g *Graph) Defines(kind schema.GroupKind) bool {
	_, ok := g.plurals[kind]
	return ok
}

// OnlyFor reports whether nothing but a workload acts on a kind, so that objects
// of the kind have no effect until the workload runs.
func (g *Graph) OnlyFor(workload int, kind schema.GroupKind) bool {
	return g.Defines(kind) && !slices.ContainsFunc(g.Readers(kind), func(i int) bool { return i != workload })
}
