package health

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// The pods of a workload that has rolled out are listed, not watched. A watch may lag
// behind the workload's own and still show the last revision's pods, and `run` would
// hold every pod for good. They are listed once for each version of the workload,
// again when a probation is due to end, and before anything follows from the verdict.

const (
	// fewWorkloads is how many lists by selector a pass makes in a namespace, before it lists all its pods.
	fewWorkloads = 3
	// injectedPatience is for how long after its status has changed we read the pods of a
	// workload whose own containers all have probes. Admission may have added one that has none.
	injectedPatience = 5 * time.Minute
)

// podMemory is what a Checker has learnt from pods.
type podMemory struct {
	mu sync.Mutex
	// findings last until Forget, and namespaces for one pass.
	findings   map[types.UID]finding
	namespaces map[string]*namespacePods
	// pass counts the passes.
	pass int
}

// finding is a verdict on one version of a workload. Unless it is ready, it holds only until a time.
type finding struct {
	resourceVersion string
	verdict         Verdict
	until           time.Time
	pass            int
}

// namespacePods is what a pass has read of a namespace's pods.
type namespacePods struct {
	lists     int
	forbidden error
	// all is of every pod. It was asked for at listedAt, by our clock.
	all      podList
	listedAt time.Time
	// misnamed is nil until pending pods have been read.
	misnamed []misnamedImage
}

// podList has the probations that were not over when pods were listed.
type podList []podProbation

type podProbation struct {
	owner podOwner
	probation
}

// namespace returns what this pass has read. The caller holds mu.
func (m *podMemory) namespace(name string) *namespacePods {
	if m.namespaces == nil {
		m.namespaces = map[string]*namespacePods{}
	}
	if m.namespaces[name] == nil {
		m.namespaces[name] = &namespacePods{}
	}
	return m.namespaces[name]
}

// ForgetEarlierPods drops what earlier passes found in pods, and reports whether there was any.
// A container may have restarted since, with no change to its workload's status.
func (c *Checker) ForgetEarlierPods() bool {
	c.pods.mu.Lock()
	defer c.pods.mu.Unlock()
	before := len(c.pods.findings)
	maps.DeleteFunc(c.pods.findings, func(_ types.UID, f finding) bool { return f.pass != c.pods.pass })
	return len(c.pods.findings) < before
}

// settled judges the containers of an object that is ready by its own status. readAt
// returns a time, by our clock, at which the server already had that status.
func (c *Checker) settled(ctx context.Context, u *unstructured.Unstructured, readAt func() time.Time) Verdict {
	c.pods.mu.Lock()
	defer c.pods.mu.Unlock()
	f, known := c.pods.findings[u.GetUID()]
	if !known || f.resourceVersion != u.GetResourceVersion() || !f.verdict.Ready && !c.Cluster.Now().Before(f.until) {
		f = c.examine(ctx, u, readAt)
		f.resourceVersion = u.GetResourceVersion()
		f.pass = c.pods.pass
		if c.pods.findings == nil {
			c.pods.findings = map[types.UID]finding{}
		}
		c.pods.findings[u.GetUID()] = f
	}
	if !f.verdict.Ready {
		c.View.WakeAt(time.Now().Add(f.until.Sub(c.Cluster.Now())))
	}
	return f.verdict
}

func (c *Checker) examine(ctx context.Context, u *unstructured.Unstructured, readAt func() time.Time) finding {
	now := c.Cluster.Now()
	if pod := podOf(u); pod != nil {
		p := probationOf(pod, now)
		return unreadyUntil(p.until, now, p.reason())
	}
	w := workloadOf(u)
	if w == nil {
		return finding{verdict: ready}
	}
	changed := statusWritten(&w.ObjectMeta)
	probed := len(unprobed(&w.Spec.Template.Spec)) == 0
	if probed && !changed.IsZero() && now.Sub(changed) > injectedPatience {
		return finding{verdict: ready}
	}
	pods, err := c.listPods(ctx, w, readAt())
	switch {
	case apierrors.IsForbidden(err) && probed:
		return finding{verdict: ready}
	case apierrors.IsForbidden(err):
		// A container that keeps exiting keeps changing the workload's count of ready pods.
		reason := fmt.Sprintf("has not yet stayed ready for %s; it has a container with no readiness probe, and its pods may not be listed", minUptime)
		return unreadyUntil(changed.Add(minUptime+rounding), now, reason)
	case err != nil:
		return finding{verdict: unready("has pods that cannot be read: %v", err), until: now.Add(RetryRead)}
	}
	f := finding{verdict: ready}
	for _, pod := range pods {
		if w.owns(pod.owner) && pod.until.After(f.until) {
			f = finding{verdict: Verdict{Reason: pod.reason()}, until: pod.until}
		}
	}
	return f
}

func unreadyUntil(until, now time.Time, reason string) finding {
	if now.Before(until) {
		return finding{verdict: Verdict{Reason: reason}, until: until}
	}
	return finding{verdict: ready}
}

// listPods returns a list that covers a workload's pods, and was made after a time by our clock.
func (c *Checker) listPods(ctx context.Context, w *workload, after time.Time) (podList, error) {
	ns := c.pods.namespace(w.Namespace)
	if ns.forbidden != nil || ns.listedAt.After(after) {
		return ns.all, ns.forbidden
	}
	whole := ns.lists == fewWorkloads
	ns.lists++
	selector := w.selector()
	if whole {
		selector = ""
	}
	began := time.Now()
	now := c.Cluster.Now()
	var pods podList
	err := eachPod(ctx, c.Cluster, w.Namespace, selector, func(pod *corev1.Pod) {
		if p := probationOf(pod, now); now.Before(p.until) {
			pods = append(pods, podProbation{ownerOf(pod), p})
		}
	})
	if apierrors.IsForbidden(err) {
		ns.forbidden = err
	}
	if err == nil && whole {
		ns.all = pods
		ns.listedAt = began
	}
	return pods, err
}
