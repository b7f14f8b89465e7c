package health

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/pager"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// workload is what the kinds that run pods have in common.
type workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Selector *metav1.LabelSelector  `json:"selector"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// workloadOf returns nil unless u is a workload that has pods of its own.
func workloadOf(u *unstructured.Unstructured) *workload {
	switch u.GroupVersionKind().GroupKind() {
	case object.Deployment, object.StatefulSet, object.DaemonSet, object.ReplicaSet, object.Job:
		w := &workload{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, w) == nil && w.Spec.Selector != nil {
			return w
		}
	}
	return nil
}

// podOf returns nil unless u is a Pod.
func podOf(u *unstructured.Unstructured) *corev1.Pod {
	pod := &corev1.Pod{}
	if u.GroupVersionKind().GroupKind() != object.Pod || runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, pod) != nil {
		return nil
	}
	return pod
}

// podOwner names the controller of a pod. A selector will not do, since those of two workloads may overlap.
type podOwner struct {
	kind, name string
	// hash is what a Deployment adds to its own name, to name a ReplicaSet.
	hash string
}

func ownerOf(pod *corev1.Pod) podOwner {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return podOwner{}
	}
	return podOwner{kind: ref.Kind, name: ref.Name, hash: pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]}
}

func (w *workload) owns(o podOwner) bool {
	if w.Kind != object.Deployment.Kind {
		return o.kind == w.Kind && o.name == w.Name
	}
	room := validation.DNS1123SubdomainMaxLength - len("-"+o.hash)
	return o.kind == object.ReplicaSet.Kind && o.name == w.Name[:min(len(w.Name), room)]+"-"+o.hash
}

func (w *workload) selector() string { return metav1.FormatLabelSelector(w.Spec.Selector) }

// eachPod calls each for the pods that a selector matches, as the server has them now.
func eachPod(ctx context.Context, c *cluster.Cluster, namespace, selector string, each func(*corev1.Pod)) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return c.Core.Pods(namespace).List(ctx, opts)
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(o runtime.Object) error {
		if pod, ok := o.(*corev1.Pod); ok {
			each(pod)
		}
		return nil
	})
}

// ending reports whether a pod has ended, or has been told to.
func ending(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// lasting returns the containers that run for as long as their pod does: its own, and its sidecars.
func lasting(spec *corev1.PodSpec) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	return append(sidecars, spec.Containers...)
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// statusWritten returns when an object's status last changed, by the API server's
// clock, or zero if the object does not say.
func statusWritten(meta *metav1.ObjectMeta) time.Time {
	var at time.Time
	for _, entry := range meta.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(at) {
			at = entry.Time.Time
		}
	}
	return at
}
