package plan

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// patience is how long a workload may stay unready before we suspect that it
// waits for something that we hold back.
const patience = 30 * time.Second

// startup is how far a workload that is not ready has come. The zero startup is
// that of one that is ready.
type startup struct {
	unready bool
	// running says that an unready pod has run, so it has all that it mounts.
	running bool
	// stalled says that there is no sign that it will get further by itself.
	stalled bool
	// missing is what its pods name, and neither git nor the cluster has. makers
	// are the nodes that are likely to make those.
	missing []object.ID
	makers  map[int]bool
}

// starved reports whether the workload's pods may be unable to start for lack of an input.
func (s *startup) starved() bool { return len(s.missing) > 0 && !s.running }

// startupOf judges the workload at a node, once in a pass. All its clocks are in
// the cluster, so short syncs add up as one long one does.
func (p *pass) startupOf(ctx context.Context, i int) *startup {
	d := p.steps[i]
	if d.startup != nil {
		return d.startup
	}
	s := &startup{unready: d.Pending() || !p.verdict(ctx, d).Ready}
	d.startup = s
	if !s.unready {
		return s
	}
	needs := p.absentNeeds(ctx, i)
	s.missing = append(p.nowhere(ctx, p.graph.OutsideInputs(i)), needs...)
	s.makers = p.graph.Makers(i, s.missing)
	if d.Pending() || d.Live == nil {
		// It is not written without these, so no time will tell us more.
		s.stalled = len(needs) > 0
		return s
	}
	since := p.watchPods(ctx, i, s)
	s.stalled = !p.now.Before(since.Add(patience))
	if !s.stalled {
		p.view.WakeAt(since.Add(patience))
	}
	return s
}

// absentNeeds returns the Namespace, ServiceAccount or classes that a node waits for, and nothing in git provides.
func (p *pass) absentNeeds(ctx context.Context, i int) []object.ID {
	var ids []object.ID
	for _, n := range p.graph.Outside[i] {
		if n.State != task.Ready && n.State != task.Served && (p.namespace == nil || n.Object != p.namespace.ID) {
			ids = append(ids, n.Object)
		}
	}
	return p.nowhere(ctx, ids)
}

// nowhere returns those of ids that the cluster lacks, and that no bundle or task will write.
func (p *pass) nowhere(ctx context.Context, ids []object.ID) []object.ID {
	return slices.DeleteFunc(ids, func(id object.ID) bool {
		if p.Siblings.claims[id] != "" || slices.ContainsFunc(p.tasks, func(t *draft) bool { return t.ID == id }) {
			return true
		}
		missing, err := p.view.Missing(ctx, id)
		// What cannot be read just now may be missing, and a lockout cannot be undone.
		return !missing && err == nil
	})
}

// watchPods sets s.running, and returns when the workload last got any further.
func (p *pass) watchPods(ctx context.Context, i int, s *startup) time.Time {
	d := p.steps[i]
	pods, err := p.view.List(ctx, object.Pod, d.ID.Namespace)
	since := lastApplied(d.Live)
	if err != nil {
		s.running = len(s.missing) == 0
		return since
	}
	for _, u := range pods {
		var pod corev1.Pod
		if u.GetDeletionTimestamp() != nil || !p.graph.Runs(i, u.GetLabels()) ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &pod) != nil {
			continue
		}
		if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			continue
		}
		at, ran := lastAdvance(&pod)
		since = later(since, at)
		s.running = s.running || ran && !podReady(&pod)
	}
	return since
}

// lastAdvance returns when a pod last got further, or is next due to, and
// whether any of its containers has run. A restart is no advance.
func lastAdvance(pod *corev1.Pod) (at time.Time, ran bool) {
	at = pod.CreationTimestamp.Time
	if pod.Status.StartTime != nil {
		at = pod.Status.StartTime.Time
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ran = ran || c.State.Running != nil || c.RestartCount > 0
		if c.State.Running != nil && c.RestartCount == 0 {
			at = later(at, c.State.Running.StartedAt.Add(startupTime(pod, c.Name)))
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			at = later(at, c.LastTransitionTime.Time)
		}
	}
	return at, ran
}

// startupTime is how long a container's probes say that it may take to start.
func startupTime(pod *corev1.Pod, container string) time.Duration {
	var seconds int32
	for _, c := range pod.Spec.Containers {
		if probe := c.StartupProbe; probe != nil && c.Name == container {
			seconds += probe.InitialDelaySeconds + probe.PeriodSeconds*probe.FailureThreshold
		}
		if probe := c.ReadinessProbe; probe != nil && c.Name == container {
			seconds += probe.InitialDelaySeconds
		}
	}
	return time.Duration(seconds) * time.Second
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func lastApplied(meta *metav1.ObjectMeta) time.Time {
	var at time.Time
	for _, entry := range meta.ManagedFields {
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" && entry.Time != nil {
			at = later(at, entry.Time.Time)
		}
	}
	if at.IsZero() {
		return meta.CreationTimestamp.Time
	}
	return at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
