package health

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A container with no readiness probe is Ready from the moment it starts, also if
// it is about to exit, and it may stay Ready through a restart. So it counts only
// once it has run for minUptime. All times here are by the API server's clock.

const (
	minUptime = 10 * time.Second
	// rounding is how much later than its timestamp something may have happened.
	rounding = time.Second
)

// probation is the time before a container with no readiness probe counts. The zero probation is over.
type probation struct {
	container string
	until     time.Time
}

func (p probation) reason() string {
	return fmt.Sprintf("container %s has no readiness probe, and has not yet run for %s", p.container, minUptime)
}

// unprobed returns the names of the lasting containers that have no readiness probe.
func unprobed(spec *corev1.PodSpec) []string {
	var names []string
	for _, c := range lasting(spec) {
		if c.ReadinessProbe == nil {
			names = append(names, c.Name)
		}
	}
	return names
}

// probationOf returns that of a pod's containers which ends last, if none restarts. It may be over.
func probationOf(pod *corev1.Pod, now time.Time) probation {
	var last probation
	if ending(pod) {
		return last
	}
	names := unprobed(&pod.Spec)
	for _, c := range containerStatuses(pod) {
		if !slices.Contains(names, c.Name) {
			continue
		}
		started := now // One that is not running can start no sooner.
		if c.State.Running != nil {
			started = serverTime(pod, c.State.Running.StartedAt.Time)
		}
		if until := started.Add(minUptime + rounding); until.After(last.until) {
			last = probation{c.Name, until}
		}
	}
	return last
}

// serverTime corrects a time in a pod's status for its node's clock. A node cannot
// have taken the pod before it was scheduled, nor have reported what was yet to happen.
func serverTime(pod *corev1.Pod, at time.Time) time.Time {
	if taken := pod.Status.StartTime; taken != nil {
		created := pod.CreationTimestamp.Sub(taken.Time)
		scheduled := podCondition(pod, corev1.PodScheduled).LastTransitionTime.Sub(taken.Time)
		at = at.Add(max(created, scheduled, 0))
	}
	if reported := statusWritten(&pod.ObjectMeta); !reported.IsZero() && reported.Before(at) {
		return reported
	}
	return at
}
