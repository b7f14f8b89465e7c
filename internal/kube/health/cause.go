package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// podEvidence is what the cause of a pod's unreadiness is told from. Its functions are called only when it matters.
type podEvidence struct {
	quoter
	pod *corev1.Pod
	// now is by the API server's clock.
	now    time.Time
	events func() events
	// claimCause says why a claim is not bound, or returns "".
	claimCause func(name string) string
}

// cause says why the pod is not ready, or returns "" if it is, or has succeeded or is being deleted.
func (e podEvidence) cause() string {
	status := &e.pod.Status
	if e.pod.DeletionTimestamp != nil || status.Phase == corev1.PodSucceeded {
		return ""
	}
	if status.Phase == corev1.PodFailed && status.Reason != "" {
		return "failed" + e.quote(status.Reason, status.Message)
	}
	if cause := e.unscheduled(); cause != "" {
		return cause
	}
	for _, c := range containerStatuses(e.pod) {
		if cause := e.container(c); cause != "" {
			return cause
		}
	}
	ready := podCondition(e.pod, corev1.PodReady)
	if ready.Status != corev1.ConditionFalse {
		return ""
	}
	// The node's controller gives no reason when it marks the pods of a node that has gone silent.
	if ready.Reason == "" && e.events().latest("NodeNotReady") != nil {
		return "its node " + e.pod.Spec.NodeName + " is not ready"
	}
	return "not ready" + e.quote(ready.Reason, ready.Message)
}

func (e podEvidence) unscheduled() string {
	scheduled := podCondition(e.pod, corev1.PodScheduled)
	if scheduled.Status == corev1.ConditionTrue {
		return ""
	}
	// While the scheduler waits for a volume to be provisioned, it sets no condition.
	for _, volume := range e.pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			if cause := e.claimCause(claim.ClaimName); cause != "" {
				return fmt.Sprintf("not scheduled: claim %s has %s", claim.ClaimName, cause)
			}
		}
	}
	if scheduled.Status != corev1.ConditionFalse {
		return ""
	}
	return "not scheduled" + e.quote(scheduled.Reason, scheduled.Message)
}

func (e podEvidence) container(c corev1.ContainerStatus) string {
	name := "container " + c.Name
	lasts := slices.ContainsFunc(lasting(&e.pod.Spec), func(spec corev1.Container) bool { return spec.Name == c.Name })
	last := c.LastTerminationState.Terminated
	switch waiting, ended := c.State.Waiting, c.State.Terminated; {
	case waiting != nil:
		return e.waiting(c)
	case ended != nil && ended.ExitCode == 0 && (!lasts || e.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways):
		return ""
	case ended != nil:
		return name + " " + e.exit(c, ended)
	case last != nil && e.restartedJustNow(c):
		return name + " was restarted after it " + e.exit(c, last)
	case !lasts:
		return "init " + name + " has not finished"
	case c.Ready:
		return ""
	}
	probe := "Readiness"
	if c.Started != nil && !*c.Started {
		probe = "Startup"
	}
	if event := e.containerEvent(c, "Unhealthy", probe+" probe"); event != nil {
		return name + ": " + probeText(probe, event)
	}
	if last != nil {
		return name + " was restarted after it " + e.exit(c, last)
	}
	return ""
}

func (e podEvidence) restartedJustNow(c corev1.ContainerStatus) bool {
	return c.State.Running != nil && e.now.Before(serverTime(e.pod, c.State.Running.StartedAt.Time).Add(minUptime+rounding))
}

func (e podEvidence) waiting(c corev1.ContainerStatus) string {
	name := "container " + c.Name
	waiting := c.State.Waiting
	message := waiting.Message
	switch waiting.Reason {
	case "ContainerCreating", "PodInitializing":
		if cause := e.setUpFailure(); cause != "" || waiting.Reason == "PodInitializing" {
			return cause
		}
	case "CrashLoopBackOff":
		if last := c.LastTerminationState.Terminated; last != nil {
			return name + ": CrashLoopBackOff: " + e.exit(c, last)
		}
	case "ImagePullBackOff":
		// Older kubelets give the registry's answer only in an Event.
		if event := e.containerEvent(c, "Failed", "Failed to pull image"); event != nil {
			message = event.Message
		}
	}
	return name + e.quote(waiting.Reason, message)
}

// setUpFailure says why the pod has not got its volumes or its network.
func (e podEvidence) setUpFailure() string {
	if podCondition(e.pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue {
		return ""
	}
	failures := []string{"FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox", "NetworkNotReady"}
	// An image is pulled only once those are over.
	event := e.events().latest(append(failures, "Pulling", "Pulled")...)
	if event == nil || !slices.Contains(failures, event.Reason) {
		return ""
	}
	return "cannot start" + e.quote(event.Reason, event.Message)
}

// exit says how a container ended, and what ended it if that was the kubelet.
func (e podEvidence) exit(c corev1.ContainerStatus, ended *corev1.ContainerStateTerminated) string {
	text := fmt.Sprintf("exited with code %d", ended.ExitCode)
	if ended.Reason != "" && ended.Reason != "Error" && ended.Reason != "Completed" {
		return text + e.quote(ended.Reason, ended.Message)
	}
	killing := e.containerEvent(c, "Killing", "")
	if killing == nil || lastSeen(killing).Before(ended.StartedAt.Time) {
		return text
	}
	if killing.Message == "FailedPostStartHook" {
		return text + ": its postStart hook failed"
	}
	for _, probe := range []string{"Liveness", "Startup"} {
		if strings.Contains(killing.Message, "failed "+strings.ToLower(probe)+" probe") {
			return text + ": " + probeText(probe, e.containerEvent(c, "Unhealthy", probe+" probe"))
		}
	}
	return text
}

// probeText takes an Event that may be nil. Its message is the probe's own output.
func probeText(probe string, event *corev1.Event) string {
	text := strings.ToLower(probe) + " probe failed"
	if event == nil {
		return text
	}
	return text + afterColons(knownPhrase.FindString(event.Message))
}

// combined is put before a message once a pod has had many with the same reason.
const combined = "(combined from similar events): "

// containerEvent returns a container's newest Event with a reason and a start of its message, or nil.
func (e podEvidence) containerEvent(c corev1.ContainerStatus, reason, prefix string) *corev1.Event {
	own := slices.DeleteFunc(slices.Clone(e.events()), func(event corev1.Event) bool {
		return !strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+c.Name+"}") ||
			!strings.HasPrefix(strings.TrimPrefix(event.Message, combined), prefix)
	})
	return own.latest(reason)
}
