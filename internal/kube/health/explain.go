package health

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Explain returns reason, which says that a workload is unready, led by the cause
// that its conditions, pods or Events give. If it finds none, or may not look, it
// returns reason alone. It sends requests, so call it only for a report.
func Explain(ctx context.Context, c *cluster.Cluster, u *unstructured.Unstructured, reason string) string {
	if found := cause(ctx, c, u); found != "" {
		return fmt.Sprintf("%s (%s)", found, reason)
	}
	return reason
}

func cause(ctx context.Context, c *cluster.Cluster, u *unstructured.Unstructured) string {
	kind := u.GroupVersionKind().GroupKind()
	if _, runsPods := object.PodTemplatePath(kind); !runsPods {
		return ""
	}
	if kind == object.Pod {
		return podProblem(u)
	}
	if failure := condition(u, "ReplicaFailure"); failure["status"] == "True" {
		return "cannot create pods" + detail(failure)
	}
	for _, pod := range pods(ctx, c, u) {
		if problem := podProblem(&pod); problem != "" {
			return fmt.Sprintf("pod %s: %s", pod.GetName(), problem)
		}
	}
	// Only Deployments and ReplicaSets have a condition for pods that were refused.
	events, err := c.Core.Events(u.GetNamespace()).List(ctx, metav1.ListOptions{
		FieldSelector: "reason=FailedCreate,involvedObject.uid=" + string(u.GetUID()),
	})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return "cannot create pods: FailedCreate: " + events.Items[len(events.Items)-1].Message
}

// pods returns a workload's pods, newest first, since those are this generation's.
func pods(ctx context.Context, c *cluster.Cluster, u *unstructured.Unstructured) []unstructured.Unstructured {
	var selector metav1.LabelSelector
	given := object.MapAt(u.Object, "spec", "selector")
	if given == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(given, &selector) != nil {
		return nil
	}
	list, err := c.Dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"}).Namespace(u.GetNamespace()).
		List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector), Limit: 500})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b unstructured.Unstructured) int {
		return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
	})
	return list.Items
}

// podProblem says why a pod is not ready, or returns "" if it is, or has ended or is ending.
func podProblem(pod *unstructured.Unstructured) string {
	if pod.GetDeletionTimestamp() != nil || object.StringAt(pod.Object, "status", "phase") == "Succeeded" {
		return ""
	}
	if c := condition(pod, "PodScheduled"); c["status"] == "False" {
		return "not scheduled" + detail(c)
	}
	for _, list := range []string{"initContainerStatuses", "containerStatuses"} {
		for _, container := range object.MapsAt(pod.Object, "status", list) {
			waiting := object.MapAt(container, "state", "waiting")
			ended := object.MapAt(container, "state", "terminated")
			switch {
			case waiting != nil && waiting["reason"] != "PodInitializing":
				return fmt.Sprintf("container %v%s", container["name"], detail(waiting))
			case ended != nil && ended["exitCode"] != int64(0):
				// The message is the container's own output, which may hold anything.
				return fmt.Sprintf("container %v exited with code %v", container["name"], ended["exitCode"])
			}
		}
	}
	if c := condition(pod, "Ready"); c["status"] == "False" {
		return "not ready" + detail(c)
	}
	return ""
}
