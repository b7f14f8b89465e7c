package order

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Unit is an operator: CRDs, the workloads that handle their objects, and all that
// those need in order to work. An upgrade moves it as one.
type Unit struct {
	CRDs, Parts []object.ID
}

var (
	networkPolicy   = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	certificateKind = schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}
)

// Units groups the CRDs of a bundle by operator. Each release is all of the bundle's
// objects at one time: only the old one shows what the old operator needs.
//
// CRDs belong together if one workload handles both. Where no release shows who
// handles a CRD, it joins those of its API group, and failing that, it is taken to
// be that of all workloads.
func Units(releases ...[]bundle.Object) []Unit {
	handlers := map[object.ID][]object.ID{}
	var graphs []*Graph
	for _, objects := range releases {
		g := newGraph(objects)
		g.addReferences()
		graphs = append(graphs, g)
		for _, crd := range g.byKind[object.CRD] {
			handlers[g.IDs[crd]] = append(handlers[g.IDs[crd]], g.idsOf(g.handlers(crd))...)
		}
	}
	var units []Unit
	for _, crds := range groupCRDs(handlers) {
		var workloads []object.ID
		for _, crd := range crds {
			workloads = append(workloads, handlers[crd]...)
		}
		parts := map[object.ID]bool{}
		for _, g := range graphs {
			for _, id := range g.idsOf(g.parts(crds, workloads)) {
				parts[id] = true
			}
		}
		units = append(units, Unit{CRDs: crds, Parts: slices.SortedFunc(maps.Keys(parts), object.Compare)})
	}
	return units
}

func groupCRDs(handlers map[object.ID][]object.ID) [][]object.ID {
	groupOf := func(crd object.ID) string {
		_, group, _ := strings.Cut(crd.Name, ".")
		return group
	}
	handled := map[string]bool{}
	for crd, workloads := range handlers {
		handled[groupOf(crd)] = handled[groupOf(crd)] || len(workloads) > 0
	}
	together := func(a, b object.ID) bool {
		if len(handlers[a]) == 0 || len(handlers[b]) == 0 {
			return groupOf(a) == groupOf(b) || !handled[groupOf(a)] && !handled[groupOf(b)]
		}
		return slices.ContainsFunc(handlers[a], func(w object.ID) bool { return slices.Contains(handlers[b], w) })
	}
	var groups [][]object.ID
	for _, crd := range slices.SortedFunc(maps.Keys(handlers), object.Compare) {
		var joined []object.ID
		groups = slices.DeleteFunc(groups, func(group []object.ID) bool {
			joins := slices.ContainsFunc(group, func(other object.ID) bool { return together(crd, other) })
			if joins {
				joined = append(joined, group...)
			}
			return joins
		})
		groups = append(groups, append(joined, crd))
	}
	return groups
}

func (g *Graph) idsOf(nodes []int) []object.ID {
	ids := make([]object.ID, len(nodes))
	for i, node := range nodes {
		ids[i] = g.IDs[node]
	}
	return ids
}

// handlers returns the workloads that convert, admit or reconcile a CRD's objects, or wait for it.
func (g *Graph) handlers(crd int) []int {
	workloads := g.ConversionBackend(crd)
	for _, config := range g.admitters(crd) {
		for _, webhook := range object.MapsAt(g.objects[config].Object, "webhooks") {
			workloads = append(workloads, g.backend(object.MapAt(webhook, "clientConfig", "service"))...)
		}
	}
	for i := range g.IDs {
		if g.podTemplate(i) != nil && (g.mayUse(i, crd) || slices.Contains(g.objects[i].Needs, task.Need{Object: g.IDs[crd]})) {
			workloads = append(workloads, i)
		}
	}
	return workloads
}

// admitters returns the webhook configurations and policies that name a CRD's API
// group. One that covers every group is no part of any one operator.
func (g *Graph) admitters(crd int) []int {
	spec := object.MapAt(g.objects[crd].Object, "spec")
	group := object.StringAt(spec, "group")
	var found []int
	for _, kind := range []schema.GroupKind{object.ValidatingWebhooks, object.MutatingWebhooks, object.ValidatingPolicy, object.MutatingPolicy} {
		for _, i := range g.byKind[kind] {
			if slices.ContainsFunc(object.AdmissionRules(g.objects[i].Object), func(rule object.Map) bool {
				return listed(rule, "apiGroups", group) && covers(rule, group, object.StringAt(spec, "names", "plural"))
			}) {
				found = append(found, i)
			}
		}
	}
	return found
}

// mayUse is operates, but also counts the rights of an aggregated role and of cluster-admin.
func (g *Graph) mayUse(workload, crd int) bool {
	spec := object.MapAt(g.objects[crd].Object, "spec")
	grants := func(rule object.Map) bool {
		return covers(rule, object.StringAt(spec, "group"), object.StringAt(spec, "names", "plural"))
	}
	for _, binding := range g.bindings[g.accountOf(workload)] {
		if g.roleOf(binding) == object.NewID(object.ClusterRole, "", "cluster-admin") {
			return true
		}
		for _, role := range g.rolesOf(binding) {
			if slices.ContainsFunc(object.MapsAt(g.objects[role].Object, "rules"), grants) {
				return true
			}
		}
	}
	return false
}

// rolesOf returns the role of a binding, and those that it aggregates.
func (g *Graph) rolesOf(binding int) []int {
	role, ok := g.index[g.roleOf(binding)]
	if !ok {
		return nil
	}
	roles := []int{role}
	for _, selector := range object.MapsAt(g.objects[role].Object, "aggregationRule", "clusterRoleSelectors") {
		for _, i := range g.byKind[object.ClusterRole] {
			if matches(selector, g.objects[i].GetLabels()) {
				roles = append(roles, i)
			}
		}
	}
	return roles
}

// parts returns what this release has of the operator of some CRDs. No workloads stand for all.
func (g *Graph) parts(crds, workloads []object.ID) []int {
	var parts []int
	for i, id := range g.IDs {
		switch {
		case slices.Contains(crds, id):
			parts = append(parts, g.admitters(i)...)
		case g.podTemplate(i) != nil && (len(workloads) == 0 || slices.Contains(workloads, id)):
			parts = slices.Concat(parts, []int{i}, g.inputsOf(i), g.frontOf(i))
		}
	}
	return parts
}

// inputsOf returns what a workload's pods run with: account, rights, files and certificates.
func (g *Graph) inputsOf(workload int) []int {
	var parts []int
	add := func(id object.ID) {
		if i, ok := g.index[id]; ok {
			parts = append(parts, i)
		}
	}
	account := g.accountOf(workload)
	add(account)
	for _, binding := range g.bindings[account] {
		parts = slices.Concat(parts, []int{binding}, g.rolesOf(binding))
	}
	inputs := PodInputs(account.Namespace, object.MapAt(g.podTemplate(workload), "spec"))
	for _, id := range inputs {
		add(id)
	}
	for _, i := range g.byKind[certificateKind] {
		if slices.Contains(inputs, object.NewID(object.Secret, g.IDs[i].Namespace, object.StringAt(g.objects[i].Object, "spec", "secretName"))) {
			parts = append(parts, i)
		}
	}
	return parts
}

// frontOf returns what stands between a workload's pods and their callers, and
// what has the API server call them.
func (g *Graph) frontOf(workload int) []int {
	var parts []int
	for _, i := range g.byKind[networkPolicy] {
		if g.IDs[i].Namespace == g.IDs[workload].Namespace && matches(object.MapAt(g.objects[i].Object, "spec", "podSelector"), g.podLabels(workload)) {
			parts = append(parts, i)
		}
	}
	leadsHere := func(ref object.Map) bool { return slices.Contains(g.backend(ref), workload) }
	for _, i := range g.byKind[object.Service] {
		if g.IDs[i].Namespace == g.IDs[workload].Namespace && leadsHere(object.Map{"namespace": g.IDs[i].Namespace, "name": g.IDs[i].Name}) {
			parts = append(parts, i)
		}
	}
	for _, i := range g.byKind[object.APIService] {
		if leadsHere(object.MapAt(g.objects[i].Object, "spec", "service")) {
			parts = append(parts, i)
		}
	}
	for _, i := range slices.Concat(g.byKind[object.ValidatingWebhooks], g.byKind[object.MutatingWebhooks]) {
		if slices.ContainsFunc(object.MapsAt(g.objects[i].Object, "webhooks"), func(webhook object.Map) bool {
			return leadsHere(object.MapAt(webhook, "clientConfig", "service"))
		}) {
			parts = append(parts, i)
		}
	}
	return parts
}

// ShowsUnits reports whether Units looks at more of such an object than its name.
func ShowsUnits(id object.ID) bool {
	_, runsPods := object.PodTemplatePath(id.GroupKind())
	kinds := []schema.GroupKind{object.CRD, object.Service, object.APIService, object.ValidatingPolicy, object.MutatingPolicy, networkPolicy, certificateKind}
	return runsPods || id.IsRBAC() || id.IsWebhooks() || slices.Contains(kinds, id.GroupKind())
}

// SelectedBy returns the workloads of the bundle that are behind a Service, which need not be in it.
func (g *Graph) SelectedBy(service *unstructured.Unstructured) []object.ID {
	return g.idsOf(g.selectedBy(service))
}
