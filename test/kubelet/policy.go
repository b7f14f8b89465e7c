package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Policy is what becomes of a pod.
type Policy int

// The policies. A pod that has succeeded or failed stays so.
const (
	// Ready makes a pod ready, or lets it succeed if it runs to completion, as a Job's does.
	Ready Policy = iota
	// Unready keeps a pod running, a Job's too, with its readiness probe failing.
	Unready
	// CrashLoop leaves the containers in CrashLoopBackOff.
	CrashLoop
	// ImagePullError leaves the containers in ImagePullBackOff.
	ImagePullError
	// Unschedulable finds no node for the pod.
	Unschedulable
	// Failed ends the pod with exit code 1. A Job fails at once only with backoffLimit: 0.
	Failed
	// LeftAlone writes nothing to the pod.
	LeftAlone
)

func (p Policy) mark(pod *corev1.Pod) {
	since := pod.CreationTimestamp
	phase := corev1.PodRunning
	ready := false
	container := corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}}}
	exited := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: since, FinishedAt: since}}
	}
	waiting := func(reason, message string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	}
	switch p {
	case Ready:
		ready = pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
		if !ready {
			phase = corev1.PodSucceeded
			container.State = exited(0, "Completed")
		}
	case CrashLoop:
		container.State = waiting("CrashLoopBackOff", "back-off 40s restarting failed container")
		container.LastTerminationState = exited(1, "Error")
		container.RestartCount = 3
	case ImagePullError:
		phase = corev1.PodPending
		container.State = waiting("ImagePullBackOff", "Back-off pulling image "+pod.Spec.Containers[0].Image)
	case Failed:
		phase = corev1.PodFailed
		container.State = exited(1, "Error")
	case Unschedulable:
		pod.Status.Phase = corev1.PodPending
		pod.Status.ContainerStatuses = nil
		pod.Status.Conditions = []corev1.PodCondition{condition(pod, corev1.PodScheduled, false, corev1.PodReasonUnschedulable)}
		pod.Status.Conditions[0].Message = "0/1 nodes are available: 1 Insufficient cpu."
		return
	}

	pod.Status.Phase = phase
	pod.Status.StartTime = &since
	pod.Status.ContainerStatuses = nil
	pod.Status.Conditions = []corev1.PodCondition{
		condition(pod, corev1.PodScheduled, true, ""),
		condition(pod, corev1.PodInitialized, true, ""),
		condition(pod, corev1.ContainersReady, ready, "ContainersNotReady"),
		condition(pod, corev1.PodReady, ready, "ContainersNotReady"),
	}
	for _, c := range pod.Spec.Containers {
		container.Name = c.Name
		container.Image = c.Image
		container.Ready = ready
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, container)
	}
}

// condition keeps the pod's time of transition if it has made none.
func condition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, whyNot string) corev1.PodCondition {
	c := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		c.Status = corev1.ConditionFalse
		c.Reason = whyNot
	}
	for _, old := range pod.Status.Conditions {
		if old.Type == kind && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	return c
}
