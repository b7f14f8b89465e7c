package order

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

var (
	storageClass = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	// podPolicies change or admit pods as they are created.
	podPolicies = []schema.GroupKind{{Kind: "LimitRange"}, {Kind: "ResourceQuota"}}
)

// DefinedKind returns the kind that a CRD defines.
func DefinedKind(crd object.Map) schema.GroupKind {
	return schema.GroupKind{Group: object.StringAt(crd, "spec", "group"), Kind: object.StringAt(crd, "spec", "names", "kind")}
}

func (g *Graph) addReferences() {
	g.bindings = map[object.ID][]int{}
	for _, i := range slices.Concat(g.byKind[object.RoleBinding], g.byKind[object.ClusterRoleBinding]) {
		g.addBinding(i)
	}
	crds := map[schema.GroupKind]int{}
	for _, i := range g.byKind[object.CRD] {
		crds[DefinedKind(g.objects[i].Object)] = i
	}
	policies := map[string][]int{}
	for _, kind := range podPolicies {
		for _, i := range g.byKind[kind] {
			policies[g.IDs[i].Namespace] = append(policies[g.IDs[i].Namespace], i)
		}
	}
	for i, id := range g.IDs {
		o := g.objects[i]
		if id.Namespace != "" {
			g.need(i, task.Need{Object: object.NewID(object.Namespace, "", id.Namespace)})
		}
		if crd, ok := crds[id.GroupKind()]; ok {
			g.link(i, crd, Requires)
		}
		if id.Is(object.Claim) {
			g.linkID(i, object.NewID(storageClass, "", object.StringAt(o.Object, "spec", "storageClassName")), Uses)
		}
		if account := object.Annotation(o.Object, "kubernetes.io/service-account.name"); account != "" && id.Is(object.Secret) {
			// The token controller deletes a token whose account does not exist.
			g.need(i, task.Need{Object: object.NewID(object.ServiceAccount, id.Namespace, account)})
		}
		if template := g.podTemplate(i); template != nil {
			g.addPod(i, object.MapAt(template, "spec"))
			for _, policy := range policies[id.Namespace] {
				g.link(i, policy, Follows)
			}
		}
		for _, n := range o.Needs {
			if crd, ok := crds[n.Object.GroupKind()]; ok && n.State == task.Served {
				g.link(i, crd, Uses)
			}
			g.need(i, n)
		}
	}
}

func (g *Graph) podTemplate(i int) object.Map {
	path, ok := object.PodTemplatePath(g.IDs[i].GroupKind())
	if !ok {
		return nil
	}
	return object.MapAt(g.objects[i].Object, path...)
}

func (g *Graph) addBinding(i int) {
	g.linkID(i, g.roleOf(i), Uses)
	for _, subject := range object.MapsAt(g.objects[i].Object, "subjects") {
		if subject["kind"] == "ServiceAccount" {
			namespace := cmp.Or(object.StringAt(subject, "namespace"), g.IDs[i].Namespace)
			account := object.NewID(object.ServiceAccount, namespace, object.StringAt(subject, "name"))
			g.linkID(i, account, Follows)
			g.bindings[account] = append(g.bindings[account], i)
		}
	}
}

func (g *Graph) roleOf(binding int) object.ID {
	ref := object.MapAt(g.objects[binding].Object, "roleRef")
	if ref["kind"] == "Role" {
		return object.NewID(object.Role, g.IDs[binding].Namespace, object.StringAt(ref, "name"))
	}
	return object.NewID(object.ClusterRole, "", object.StringAt(ref, "name"))
}

func (g *Graph) accountOf(workload int) object.ID {
	spec := object.MapAt(g.podTemplate(workload), "spec")
	name := cmp.Or(object.StringAt(spec, "serviceAccountName"), object.StringAt(spec, "serviceAccount"), "default")
	return object.NewID(object.ServiceAccount, g.IDs[workload].Namespace, name)
}

func (g *Graph) addPod(i int, spec object.Map) {
	account := g.accountOf(i)
	if account.Name == "default" {
		// A controller makes this one in every namespace.
		g.linkID(i, account, Requires)
	} else {
		g.need(i, task.Need{Object: account})
	}
	if name := object.StringAt(spec, "priorityClassName"); name != "" {
		g.need(i, task.Need{Object: object.NewID(object.PriorityClass, "", name)})
	}
	if name := object.StringAt(spec, "runtimeClassName"); name != "" {
		g.need(i, task.Need{Object: object.NewID(object.RuntimeClass, "", name)})
	}
	for _, binding := range g.bindings[account] {
		g.link(i, binding, Uses)
	}
	for _, crd := range g.byKind[object.CRD] {
		if g.operates(i, crd) {
			g.link(i, crd, Uses)
		}
	}
	for _, used := range PodInputs(g.IDs[i].Namespace, spec) {
		g.linkID(i, used, Uses)
	}
}

// PodInputs lists the ConfigMaps, Secrets and claims that a pod spec names.
func PodInputs(namespace string, spec object.Map) []object.ID {
	var ids []object.ID
	add := func(kind schema.GroupKind, m object.Map, path ...string) {
		if name := object.StringAt(m, path...); name != "" {
			ids = append(ids, object.NewID(kind, namespace, name))
		}
	}
	for _, secret := range object.MapsAt(spec, "imagePullSecrets") {
		add(object.Secret, secret, "name")
	}
	for _, volume := range object.MapsAt(spec, "volumes") {
		add(object.ConfigMap, volume, "configMap", "name")
		add(object.Secret, volume, "secret", "secretName")
		add(object.Claim, volume, "persistentVolumeClaim", "claimName")
		for _, source := range object.MapsAt(volume, "projected", "sources") {
			add(object.ConfigMap, source, "configMap", "name")
			add(object.Secret, source, "secret", "name")
		}
	}
	for _, container := range slices.Concat(object.MapsAt(spec, "initContainers"), object.MapsAt(spec, "containers")) {
		for _, from := range object.MapsAt(container, "envFrom") {
			add(object.ConfigMap, from, "configMapRef", "name")
			add(object.Secret, from, "secretRef", "name")
		}
		for _, env := range object.MapsAt(container, "env") {
			add(object.ConfigMap, env, "valueFrom", "configMapKeyRef", "name")
			add(object.Secret, env, "valueFrom", "secretKeyRef", "name")
		}
	}
	return ids
}

// operates reports whether the bundle gives a workload rights to a CRD's objects.
func (g *Graph) operates(workload, crd int) bool {
	spec := object.MapAt(g.objects[crd].Object, "spec")
	for _, binding := range g.bindings[g.accountOf(workload)] {
		role, ok := g.index[g.roleOf(binding)]
		if ok && slices.ContainsFunc(object.MapsAt(g.objects[role].Object, "rules"), func(rule object.Map) bool {
			return covers(rule, object.StringAt(spec, "group"), object.StringAt(spec, "names", "plural"))
		}) {
			return true
		}
	}
	return false
}

// covers reports whether an RBAC or webhook rule takes in a resource.
func covers(rule object.Map, group, resource string) bool {
	return listed(rule, "apiGroups", group, "*") && listed(rule, "resources", resource, "*", "*/*")
}

func listed(m object.Map, field string, values ...string) bool {
	return slices.ContainsFunc(object.StringsAt(m, field), func(v string) bool { return slices.Contains(values, v) })
}
