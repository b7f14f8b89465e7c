package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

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
		if err != nil {
			p.warnOnce(d.ID, "has pods from before it was replaced, which it cannot update. Delete them in turn, lowest first: "+err.Error())
			d.amend().Replacement = nil
			continue
		}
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
		d.amend().Replacement = nil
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
	wanted, _ := replicas.Value(set.Object).(int64)
	missing := int64(len(pods)) < min(wanted, d.entry.Replacement.Replicas)
	needed := serves(pod) && (missing || slices.ContainsFunc(pods, unready))
	rolling := !lacksClaim(pod) && health.HasOldPods(set)
	if gap || needed || rolling || pod.GetDeletionTimestamp() != nil || slices.ContainsFunc(pods[:first], unready) {
		p.addRestart(d, problem.Waitf("waits for its other pods to be ready before pod %s is restarted. If they cannot be, delete that pod yourself", pod.GetName()))
		return
	}
	t := p.addRestart(d, nil).Task
	t.Done = "pod " + pod.GetName() + " restarted"
	t.Restarts = true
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
