package plan

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// awaitEndpoints keeps a Service on the pods of a workload that is being replaced, or
// that cannot be changed, until its new selector finds as many that are ready.
func (sc *scheduler) awaitEndpoints(ctx context.Context, i int) error {
	d := sc.nodes[i]
	if !d.ID.Is(object.Service) || d.Action != Update || d.predicted == nil {
		return nil
	}
	selected := sc.graph.SelectedBy(d.predicted)
	j := slices.IndexFunc(selected, func(id object.ID) bool { return sc.changesOver(ctx, id, i) })
	if j < 0 {
		return nil
	}
	service, _ := sc.view.Get(ctx, d.ID) // If it cannot be read, nothing is known to be served.
	if service == nil || maps.Equal(selectorOf(service), selectorOf(d.predicted)) {
		return nil
	}
	// If the pods cannot be read, it waits for the whole rollout.
	pods, err := sc.view.List(ctx, object.Pod, d.ID.Namespace)
	if err == nil && endpoints(d.predicted, pods) >= endpoints(service, pods) {
		return nil
	}
	workload, _ := sc.graph.Index(selected[j])
	return Behind(sc.nodes[workload].Err, "the new pods of "+selected[j].String())
}

// changesOver reports whether a workload's pods may not yet have git's labels, and
// can get them without the Service at a node having changed first.
func (sc *scheduler) changesOver(ctx context.Context, id object.ID, service int) bool {
	i, _ := sc.graph.Index(id)
	d := sc.nodes[i]
	switch {
	case !d.mayReplace() && !hopeless(d.Err):
		return false
	case d.Pending():
		return !sc.graph.Prerequisites(i)[service]
	}
	return !sc.verdict(ctx, d).Ready
}

func selectorOf(service *unstructured.Unstructured) labels.Set {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector") // The server has validated it.
	return selector
}

// endpoints counts the pods that a Service sends requests to.
func endpoints(service *unstructured.Unstructured, pods []*unstructured.Unstructured) int {
	selector := selectorOf(service)
	n := 0
	for _, pod := range pods {
		if len(selector) > 0 && serves(pod) && selector.AsSelector().Matches(labels.Set(pod.GetLabels())) {
			n++
		}
	}
	return n
}
