package order

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// admission decides which requests a webhook sees.
type admission struct {
	*Graph
	outsideLabels func(namespace string) map[string]string
}

func (g *Graph) addWebhooks(namespaceLabels func(string) map[string]string) {
	a := admission{g, namespaceLabels}
	for _, i := range g.byKind[object.CRD] {
		crd := g.objects[i].Object
		a.plurals[DefinedKind(crd)] = object.StringAt(crd, "spec", "names", "plural")
		backend := g.ConversionBackend(i)
		for _, resource := range g.byKind[DefinedKind(crd)] {
			if g.objects[resource].GroupVersionKind().Version != storageVersion(crd) {
				g.linkAll(resource, backend, Calls)
			}
		}
	}
	for _, i := range g.byKind[object.APIService] {
		spec := object.MapAt(g.objects[i].Object, "spec")
		g.linkAll(i, g.linkService(i, object.MapAt(spec, "service")), Uses)
	}
	for _, i := range slices.Concat(g.byKind[object.ValidatingWebhooks], g.byKind[object.MutatingWebhooks]) {
		for _, webhook := range object.MapsAt(g.objects[i].Object, "webhooks") {
			a.addWebhook(i, webhook)
		}
	}
}

func storageVersion(crd object.Map) string {
	for _, version := range object.MapsAt(crd, "spec", "versions") {
		if version["storage"] == true {
			return object.StringAt(version, "name")
		}
	}
	return ""
}

func (g *Graph) linkAll(from int, to []int, bond Bond) {
	for _, i := range to {
		g.link(from, i, bond)
	}
}

// linkService links to the Service that ref names, and returns the workloads behind it.
func (g *Graph) linkService(from int, ref object.Map) []int {
	g.linkID(from, serviceID(ref), Uses)
	return g.backend(ref)
}

func serviceID(ref object.Map) object.ID {
	return object.NewID(object.Service, object.StringAt(ref, "namespace"), object.StringAt(ref, "name"))
}

// ConversionBackend returns the workloads that serve a CRD's conversion webhook.
func (g *Graph) ConversionBackend(crd int) []int {
	return g.backend(ConversionService(g.objects[crd].Object))
}

// ConversionService returns a CRD's reference to its conversion webhook's Service, or nil.
func ConversionService(crd object.Map) object.Map {
	return object.MapAt(crd, "spec", "conversion", "webhook", "clientConfig", "service")
}

func (g *Graph) backend(ref object.Map) []int {
	service, ok := g.index[serviceID(ref)]
	if !ok {
		return nil
	}
	return g.selectedBy(g.objects[service].Unstructured)
}

func (g *Graph) selectedBy(service *unstructured.Unstructured) []int {
	selector := stringMap(service.Object, "spec", "selector")
	var workloads []int
	for _, kind := range []schema.GroupKind{object.Deployment, object.StatefulSet, object.DaemonSet, object.ReplicaSet, object.Pod} {
		for _, i := range g.byKind[kind] {
			if len(selector) > 0 && g.IDs[i].Namespace == service.GetNamespace() && selector.AsSelector().Matches(g.podLabels(i)) {
				workloads = append(workloads, i)
			}
		}
	}
	return workloads
}

func (g *Graph) podLabels(i int) labels.Set { return stringMap(g.podTemplate(i), "metadata", "labels") }

func stringMap(m object.Map, path ...string) labels.Set {
	set := labels.Set{}
	for k, v := range object.MapAt(m, path...) {
		set[k], _ = v.(string)
	}
	return set
}

func (a admission) addWebhook(config int, webhook object.Map) {
	backend := a.linkService(config, object.MapAt(webhook, "clientConfig", "service"))
	for _, i := range backend {
		a.link(config, i, Uses)
		if webhook["failurePolicy"] != "Ignore" && a.locksOut(webhook, i) {
			a.link(config, i, Protects)
		}
	}
	var covered []int
	for _, kind := range slices.SortedFunc(maps.Keys(a.byKind), func(x, y schema.GroupKind) int { return a.byKind[x][0] - a.byKind[y][0] }) {
		// The server never sends webhook configurations to webhooks.
		if kind.Group == object.ValidatingWebhooks.Group || !a.intercepts(webhook, kind, "CREATE", "UPDATE") {
			continue
		}
		for _, i := range a.byKind[kind] {
			switch {
			case !a.selects(webhook, a.IDs[i].Namespace, a.objects[i].GetLabels()):
			case object.Builtin(kind.Group):
				a.link(config, i, Follows)
			default:
				a.link(i, config, Uses)
				a.linkAll(i, backend, Calls)
				covered = append(covered, i)
			}
		}
	}
	if webhook["failurePolicy"] == "Ignore" {
		return
	}
	for _, i := range backend {
		a.closed[config] = append(a.closed[config], ClosedWebhook{Backend: i, Covers: covered, webhook: webhook})
	}
}

// locksOut reports whether the webhook is asked about what a workload's controller creates.
func (a admission) locksOut(webhook object.Map, workload int) bool {
	created := a.intercepts(webhook, object.Pod, "CREATE") ||
		a.IDs[workload].Is(object.Deployment) && a.intercepts(webhook, object.ReplicaSet, "CREATE")
	return created && a.selects(webhook, a.IDs[workload].Namespace, a.podLabels(workload))
}

// plural returns the resource of a kind, which is a guess unless the bundle defines it.
func (g *Graph) plural(kind schema.GroupKind) string {
	if plural, ok := g.plurals[kind]; ok {
		return plural
	}
	guess, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return guess.Resource
}

func (g *Graph) intercepts(webhook object.Map, kind schema.GroupKind, operations ...string) bool {
	plural := g.plural(kind)
	return slices.ContainsFunc(object.MapsAt(webhook, "rules"), func(rule object.Map) bool {
		return covers(rule, kind.Group, plural) && (listed(rule, "operations", "*") || listed(rule, "operations", operations...))
	})
}

// selects judges the two label selectors. matchConditions are taken to match.
func (a admission) selects(webhook object.Map, namespace string, own labels.Set) bool {
	if !matches(object.MapAt(webhook, "objectSelector"), own) {
		return false
	}
	selector := object.MapAt(webhook, "namespaceSelector")
	if namespace == "" || len(selector) == 0 {
		return true
	}
	set := labels.Merge(a.outsideLabels(namespace), labels.Set{corev1.LabelMetadataName: namespace})
	if i, ok := a.index[object.NewID(object.Namespace, "", namespace)]; ok {
		set = labels.Merge(set, a.objects[i].GetLabels())
	}
	return matches(selector, set)
}

// matches takes a selector that cannot be read to match; the server will refuse it anyway.
func matches(given object.Map, set labels.Set) bool {
	var selector metav1.LabelSelector
	if len(given) == 0 || runtime.DefaultUnstructuredConverter.FromUnstructured(given, &selector) != nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err != nil || parsed.Matches(set)
}
