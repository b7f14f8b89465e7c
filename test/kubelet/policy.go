package kubelet

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Policy is what becomes of a pod.
type Policy int

// The policies. A pod that has succeeded or failed stays so.
const (
	// Ready makes a pod ready, or lets it succeed if it runs to completion, as a Job's does.
	// Its containers claim to have run for an hour, so that no test waits for them to settle.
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
	// Realistic is Ready without its shortcuts: the pod starts only once it has its
	// Secrets and ConfigMaps, and its containers say truly when they started.
	Realistic
	// ExitsAtOnce is CrashLoop from its beginning: the containers first run for a
	// moment, and are Ready meanwhile unless they have a readiness probe.
	ExitsAtOnce
	// InvalidImageName has the kubelet refuse the name of the first container's image.
	InvalidImageName
)

// moment is for how long the containers of ExitsAtOnce run, at most. It is enough for the controllers to see them Ready.
const moment = 3 * time.Second

// outcome is what a policy makes of a pod just now.
type outcome struct {
	phase corev1.PodPhase
	// container is the status of each container, but for its name and image.
	container corev1.ContainerStatus
	// probesFail keeps the containers that have a readiness probe from being Ready.
	probesFail    bool
	unschedulable bool
	// unmounted says that the pod has not got its volumes, so not even its init containers have run.
	unmounted bool
	warning   warning
	// changes says that the outcome may change though the pod does not.
	changes bool
}

// warning is an Event about a pod, or about one of its containers.
type warning struct{ container, reason, message string }

func (p Policy) outcome(pod *corev1.Pod) outcome {
	first := pod.Spec.Containers[0]
	created := pod.CreationTimestamp
	o := outcome{phase: corev1.PodRunning}
	switch p {
	case Ready, Realistic:
		o.container = running(metav1.NewTime(created.Add(-time.Hour)))
		if p == Realistic {
			o.container = started(pod)
		}
		if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
			o.phase = corev1.PodSucceeded
			o.container = corev1.ContainerStatus{State: exited(0, "Completed", created)}
		}
	case Unready:
		o.container = running(created)
		o.container.Ready = false
		o.warning = warning{first.Name, "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"}
	case ExitsAtOnce:
		o = outcome{phase: corev1.PodRunning, container: started(pod), probesFail: true, changes: true}
		crashed := len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].LastTerminationState.Terminated != nil
		if crashed || time.Since(o.container.State.Running.StartedAt.Time) > moment {
			return CrashLoop.outcome(pod)
		}
	case CrashLoop:
		o.container = waiting("CrashLoopBackOff", fmt.Sprintf("back-off 40s restarting failed container=%s pod=%s_%s(%s)", first.Name, pod.Name, pod.Namespace, pod.UID))
		o.container.LastTerminationState = exited(1, "Error", created)
		o.container.RestartCount = 3
	case ImagePullError:
		o.phase = corev1.PodPending
		o.container = waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %[1]q: ErrImagePull: failed to pull and unpack image %[1]q: not found", first.Image))
	case InvalidImageName:
		o.phase = corev1.PodPending
		o.container = waiting("InvalidImageName", fmt.Sprintf("Failed to apply default image tag %[1]q: couldn't parse image name %[1]q: invalid reference format", first.Image))
	case Failed:
		o.phase = corev1.PodFailed
		o.container.State = exited(1, "Error", created)
	case Unschedulable:
		o = outcome{phase: corev1.PodPending, unschedulable: true}
	}
	return o
}

// started returns the status of a container that starts now, unless the pod's first already runs.
func started(pod *corev1.Pod) corev1.ContainerStatus {
	if all := pod.Status.ContainerStatuses; len(all) > 0 && all[0].State.Running != nil {
		c := all[0]
		c.Ready = true
		return c
	}
	return running(metav1.Now().Rfc3339Copy())
}

func running(since metav1.Time) corev1.ContainerStatus {
	return corev1.ContainerStatus{Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: since}}}
}

func waiting(reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}
}

func exited(code int32, reason string, at metav1.Time) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: at, FinishedAt: at}}
}
