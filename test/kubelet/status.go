package kubelet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// mark gives a pod the status of an outcome.
func (o outcome) mark(pod *corev1.Pod) {
	status := &pod.Status
	status.Phase = o.phase
	status.InitContainerStatuses = nil
	status.ContainerStatuses = nil
	if o.unschedulable {
		status.Conditions = []corev1.PodCondition{
			condition(pod, corev1.PodScheduled, false, corev1.PodReasonUnschedulable, "0/1 nodes are available: 1 Insufficient cpu."),
		}
		return
	}

	var unready []string
	add := func(to *[]corev1.ContainerStatus, c corev1.Container, s corev1.ContainerStatus) {
		s.Name = c.Name
		s.Image = c.Image
		s.Started = new(s.State.Running != nil)
		s.Ready = s.Ready && (c.ReadinessProbe == nil || !o.probesFail)
		if !s.Ready {
			unready = append(unready, c.Name)
		}
		*to = append(*to, s)
	}
	for _, c := range pod.Spec.InitContainers {
		s := o.container
		if sidecar := c.RestartPolicy != nil; !sidecar && !o.unmounted {
			s = corev1.ContainerStatus{Ready: true, State: exited(0, "Completed", pod.CreationTimestamp)}
		}
		add(&status.InitContainerStatuses, c, s)
	}
	for _, c := range pod.Spec.Containers {
		add(&status.ContainerStatuses, c, o.container)
	}
	why := fmt.Sprintf("containers with unready status: %v", unready)
	scheduled := condition(pod, corev1.PodScheduled, true, "", "")
	if status.StartTime == nil {
		status.StartTime = &scheduled.LastTransitionTime
	}
	status.Conditions = []corev1.PodCondition{
		scheduled,
		condition(pod, corev1.PodReadyToStartContainers, !o.unmounted, "", ""),
		condition(pod, corev1.PodInitialized, !o.unmounted || len(pod.Spec.InitContainers) == 0, "ContainersNotInitialized", ""),
		condition(pod, corev1.ContainersReady, len(unready) == 0, "ContainersNotReady", why),
		condition(pod, corev1.PodReady, len(unready) == 0, "ContainersNotReady", why),
	}
}

// condition keeps the pod's time of transition if it has made none. The reason and message are for when it does not hold.
func condition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason, message string) corev1.PodCondition {
	c := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		c.Status = corev1.ConditionFalse
		c.Reason = reason
		c.Message = message
	}
	for _, old := range pod.Status.Conditions {
		if old.Type == kind && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	return c
}
