package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// A replaced workload leaves its pods running. Its successor adopts them, and rolls
// them out by its own strategy, as it would after any other change.

// succeed plans the replacement of a workload.
func (d *draft) succeed(before, next *unstructured.Unstructured) {
	d.removal = LeaveDependents
	d.entry.Replacement = &inventory.Replacement{}
	if specDiffers(before, next, "selector") {
		d.entry.Replacement.Selector = object.SelectorAt(before.Object, "spec", "selector").String()
	}
	if !d.ID.Is(object.StatefulSet) {
		return
	}
	if len(claimNames(before)) > 0 && specDiffers(before, next, "volumeClaimTemplates") {
		d.Note = "its claims stay as they are, and keep their size"
		d.entry.Replacement.Note = d.Note
	}
	// Deleting it frees its claims, but until its controller knows of that it would tie them to it again.
	observed, _ := object.At(before.Object, "status", "observedGeneration").(int64)
	if object.StringAt(before.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete" || observed < before.GetGeneration() {
		d.removal = RetainClaims
	}
}

// replacementRestarts reports whether replacing an object restarts pods.
func replacementRestarts(id object.ID, before, next *unstructured.Unstructured) bool {
	if _, adopts := object.Adopted(id.GroupKind()); !adopts {
		_, runsPods := object.PodTemplatePath(id.GroupKind())
		return runsPods
	}
	had := claimNames(before)
	gainsClaim := slices.ContainsFunc(claimNames(next), func(name string) bool { return !slices.Contains(had, name) })
	return restarts(id, before, next) || (gainsClaim || specDiffers(before, next, "serviceName")) && !health.RollsByHand(next.Object)
}

func specDiffers(a, b *unstructured.Unstructured, name string) bool {
	return !fields.Equal(object.At(a.Object, "spec", name), object.At(b.Object, "spec", name))
}

func claimNames(set *unstructured.Unstructured) []string {
	var names []string
	for _, claim := range object.MapsAt(set.Object, "spec", "volumeClaimTemplates") {
		names = append(names, object.StringAt(claim, "metadata", "name"))
	}
	return names
}

// planRestarts adds a task for each replaced StatefulSet that has a pod which its
// controller will never bring up to date: one that lacks a claim, or is in another Service's domain.
func (p *pass) planRestarts(ctx context.Context) error {
	for _, d := range p.steps {
		if d.entry.Replacement == nil || d.Action != Unchanged || d.Live == nil {
			continue
		}
		set, err := p.view.Get(ctx, d.ID)
		if err != nil {
			return err
		}
		if set == nil || set.GetUID() != d.Live.UID {
			p.view.Refresh()
			p.addRestart(d, problem.Waitf("waits to be seen"))
			p.view.WakeAt(p.now.Add(time.Second))
			continue
		}
		pods, err := p.view.List(ctx, object.Pod, d.ID.Namespace)
		if cluster.Transient(err) {
			return err
		}
		// Without the right to see its pods, they are the user's to restart.
		p.restartNext(d, set, object.Members(set, pods))
	}
	return nil
}

func (p *pass) addRestart(d *draft, wait error) *draft {
	t := p.addTask(task.Task{Kind: task.Restart, Object: d.ID, Summary: "has the pods that it cannot update restarted, one at a time"}, d.version)
	t.Err = wait
	return t
}

// restartNext restarts the first outdated pod, when all the others can do without it.
// It must be the first, since the controller gets no further than a pod that lacks a claim.
func (p *pass) restartNext(d *draft, set *unstructured.Unstructured, pods []*unstructured.Unstructured) {
	lacksClaim := func(pod *unstructured.Unstructured) bool {
		return slices.ContainsFunc(claimNames(set), func(name string) bool {
			return !slices.ContainsFunc(object.MapsAt(pod.Object, "spec", "volumes"), func(v object.Map) bool { return v["name"] == name })
		})
	}
	first := slices.IndexFunc(pods, func(pod *unstructured.Unstructured) bool {
		return lacksClaim(pod) || object.StringAt(pod.Object, "spec", "subdomain") != object.StringAt(set.Object, "spec", "serviceName")
	})
	if first < 0 {
		d.entry.Replacement = nil
		return
	}
	pod := pods[first]
	if health.RollsByHand(set.Object) {
		p.warn(d.ID, fmt.Sprintf("cannot update pod %s, which is from before it was replaced: delete its pods in turn, lowest first", pod.GetName()))
		return
	}
	// A gap before the pod is one that has been deleted, and is yet to be made again.
	start, _ := object.At(set.Object, "spec", "ordinals", "start").(int64)
	gap := pod.GetName() != fmt.Sprintf("%s-%d", set.GetName(), start+int64(first))
	needed := serves(pod) && slices.ContainsFunc(pods, func(other *unstructured.Unstructured) bool { return !serves(other) })
	rolling := !lacksClaim(pod) && health.HasOldPods(set)
	if gap || needed || rolling || pod.GetDeletionTimestamp() != nil || slices.ContainsFunc(pods[:first], unready) {
		p.addRestart(d, problem.Waitf("waits for its other pods to be ready, before pod %s is restarted", pod.GetName()))
		return
	}
	t := p.addRestart(d, nil).Task
	t.Done = "pod " + pod.GetName() + " restarted"
	t.Writes = []object.ID{object.IDOf(pod)}
	t.Run = func(ctx context.Context, _ func(string)) (task.Result, error) {
		pods, err := p.cluster.Resource(ctx, object.Pod, "")
		if err == nil {
			options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.GetUID()))}
			err = p.cluster.Client(pods, pod.GetNamespace()).Delete(ctx, pod.GetName(), options)
		}
		return task.Result{}, cluster.IgnoreAbsent(err)
	}
}

// serves reports whether a Service would send requests to a pod.
func serves(pod *unstructured.Unstructured) bool {
	return pod.GetDeletionTimestamp() == nil && slices.ContainsFunc(object.MapsAt(pod.Object, "status", "conditions"), func(c object.Map) bool {
		return c["type"] == "Ready" && c["status"] == "True"
	})
}

func unready(pod *unstructured.Unstructured) bool { return !serves(pod) }

// awaitEndpoints keeps a Service on the pods of a replaced workload, for as long as
// its new selector would find none that is ready.
func (sc *scheduler) awaitEndpoints(ctx context.Context, d *draft) error {
	if !d.ID.Is(object.Service) || d.Action != Update || d.predicted == nil {
		return nil
	}
	selected := sc.graph.SelectedBy(d.predicted)
	i := slices.IndexFunc(selected, func(id object.ID) bool { return sc.rollsOver(ctx, id) })
	if i < 0 {
		return nil
	}
	// If either cannot be read, nothing is known to be served.
	service, _ := sc.view.Get(ctx, d.ID)
	pods, _ := sc.view.List(ctx, object.Pod, d.ID.Namespace)
	served := func(service *unstructured.Unstructured) bool {
		selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
		return len(selector) > 0 && slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
			return serves(pod) && labels.SelectorFromSet(selector).Matches(labels.Set(pod.GetLabels()))
		})
	}
	if service == nil || !served(service) || served(d.predicted) {
		return nil
	}
	workload, _ := sc.graph.Index(selected[i])
	return Behind(sc.nodes[workload].Err, "a ready pod of "+selected[i].String()+", and keeps its selector until then")
}

// rollsOver reports whether a workload may be taking over from one that it has
// replaced, and can do so without its Service having changed first.
func (sc *scheduler) rollsOver(ctx context.Context, id object.ID) bool {
	i, _ := sc.graph.Index(id)
	d := sc.nodes[i]
	switch {
	case !d.mayReplace():
		return false
	case d.Pending():
		return !slices.ContainsFunc(sc.graph.Edges[i], func(e order.Edge) bool { return e.Bond == order.Declared })
	}
	return !sc.verdict(ctx, d).Ready
}
