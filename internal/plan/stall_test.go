package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLastAdvance(t *testing.T) {
	created := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(created.Add(time.Minute))}}
	slow := corev1.Container{
		StartupProbe:   &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 30},
		ReadinessProbe: &corev1.Probe{InitialDelaySeconds: 60},
	}
	for name, c := range map[string]struct {
		container corev1.Container
		status    corev1.ContainerStatus
		after     time.Duration
		ran       bool
	}{
		"waits for a volume":        {},
		"runs after a slow pull":    {status: corev1.ContainerStatus{State: running}, after: time.Minute, ran: true},
		"its probes allow for more": {container: slow, status: corev1.ContainerStatus{State: running}, after: 7 * time.Minute, ran: true},
		"a restart is no advance":   {status: corev1.ContainerStatus{State: running, RestartCount: 2}, ran: true},
		"between two crashes":       {status: corev1.ContainerStatus{RestartCount: 2}, ran: true},
	} {
		pod := &corev1.Pod{}
		pod.CreationTimestamp = metav1.NewTime(created)
		pod.Spec.Containers = []corev1.Container{c.container}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{c.status}
		if at, ran := lastAdvance(pod); at.Sub(created) != c.after || ran != c.ran {
			t.Errorf("%s: %s and %v, want %s and %v", name, at.Sub(created), ran, c.after, c.ran)
		}
	}
}
