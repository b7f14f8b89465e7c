package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// pruneFacts answers the guards' questions from the cluster.
type pruneFacts struct {
	*pass
	// These sort out the steps when a guard first asks. unawaited are the workloads
	// that count as ready without having rolled out.
	unawaited, cronJobs, withDropped func() []*draft
}

func (p *pass) newPruneFacts() *pruneFacts {
	steps := func(keep func(*draft) bool) func() []*draft {
		return sync.OnceValue(func() []*draft {
			return slices.DeleteFunc(slices.Clone(p.steps), func(d *draft) bool { return !keep(d) })
		})
	}
	return &pruneFacts{
		pass: p,
		unawaited: steps(func(d *draft) bool {
			_, runsPods := object.PodTemplatePath(d.ID.GroupKind())
			return runsPods && (d.Action == Skip || d.Action == Report || d.createOnly() || health.RollsByHand(d.Object.Object))
		}),
		cronJobs:    steps(func(d *draft) bool { return d.ID.Is(object.CronJob) }),
		withDropped: steps(func(d *draft) bool { return len(d.entry.Dropped) > 0 }),
	}
}

// guard decides whether an object that is ours, and has left git, may go.
func (f *pruneFacts) guard(ctx context.Context, d *draft) {
	var failed error
	ask := func(question func(context.Context, object.ID) (string, error)) func() string {
		return func() string {
			answer, err := question(ctx, d.ID)
			failed = cmp.Or(failed, err)
			return answer
		}
	}
	note := keepNote(candidate{
		id: d.ID, meta: d.Live, stateNamespace: f.cluster.StateNamespace,
		reader: ask(f.reader), namer: ask(f.namer),
		ownAccess: func() bool {
			own, err := f.ownAccess(ctx, d.ID)
			failed = cmp.Or(failed, err)
			return own
		},
		contents: func() string { return f.contents(ctx, d.ID) },
		survivor: func() string {
			return survivorIn(d.ID, func(kind schema.GroupKind) bool { return f.definedBy(ctx, kind) == d.ID.Name }, f.Siblings, f.prunes)
		},
	})
	if note != "" {
		d.decide(Keep, note)
		return
	}
	d.Action = Prune
	d.Err = cmp.Or(failed, f.earlierError(d))
}

// reader returns the workload whose pods may yet need a ConfigMap, Secret or account
// of an earlier revision, although we do not wait for them.
func (f *pruneFacts) reader(ctx context.Context, id object.ID) (string, error) {
	for _, d := range f.unawaited() {
		if d.ID.Namespace != id.Namespace {
			continue
		}
		u, err := f.view.Get(ctx, d.ID)
		if err != nil {
			return "", err
		}
		if u == nil {
			continue
		}
		if (d.Action != Unchanged || d.createOnly()) && uses(u, id) {
			return d.ID.String() + " is not rolled out, and still uses it", nil
		}
		if health.HasOldPods(u) {
			return d.ID.String() + " has pods of an earlier revision, which may use it", nil
		}
	}
	return f.unfinishedJob(ctx, id)
}

// unfinishedJob returns the Job that still needs what its CronJob no longer names.
func (f *pruneFacts) unfinishedJob(ctx context.Context, id object.ID) (string, error) {
	cronJobs := slices.DeleteFunc(slices.Clone(f.cronJobs()), func(d *draft) bool { return d.ID.Namespace != id.Namespace })
	if len(cronJobs) == 0 {
		return "", nil
	}
	jobs, err := f.view.List(ctx, object.Job, id.Namespace)
	if apierrors.IsForbidden(err) {
		return f.activeCronJob(ctx, cronJobs)
	}
	for _, job := range jobs {
		ended := slices.ContainsFunc(object.MapsAt(job.Object, "status", "conditions"), func(c object.Map) bool {
			return (c["type"] == "Complete" || c["type"] == "Failed") && c["status"] == "True"
		})
		// One of our own is waited for, or pruned first.
		_, ours := f.Inventory.Get(object.IDOf(job))
		if !ended && !ours && uses(job, id) {
			return object.IDOf(job).String() + " has not ended, and uses it", nil
		}
	}
	return "", err
}

// activeCronJob is unfinishedJob without the right to see Jobs.
func (f *pruneFacts) activeCronJob(ctx context.Context, cronJobs []*draft) (string, error) {
	for _, d := range cronJobs {
		u, err := f.view.Get(ctx, d.ID)
		if err != nil {
			return "", err
		}
		if u != nil && len(object.MapsAt(u.Object, "status", "active")) > 0 {
			return d.ID.String() + " has a Job that has not ended, and may use it", nil
		}
	}
	return "", nil
}

// uses reports whether a workload's pods need an object in order to start.
func uses(workload *unstructured.Unstructured, id object.ID) bool {
	path, _ := object.PodTemplatePath(workload.GroupVersionKind().GroupKind())
	spec := object.MapAt(workload.Object, append(path, "spec")...)
	return id.Is(object.ServiceAccount) && spec["serviceAccountName"] == id.Name || slices.Contains(order.PodInputs(id.Namespace, spec), id)
}

// definedBy returns the name of the CRD behind a kind, or "".
func (f *pruneFacts) definedBy(ctx context.Context, kind schema.GroupKind) string {
	if object.Builtin(kind.Group) {
		return ""
	}
	r, _ := f.cluster.Resource(ctx, kind, "") // A kind that is not served has no objects to lose.
	return r.GroupResource().String()
}

// contents is contentsOf, with a count of a CRD's objects where one can be had.
func (f *pruneFacts) contents(ctx context.Context, id object.ID) string {
	if !id.Is(object.CRD) {
		return contentsOf(id)
	}
	text, _ := remember(f.Planner, objectCount(id.Name), func() (string, error) {
		resources, _ := f.cluster.Resources(ctx) // Without them, the objects go uncounted.
		for _, r := range resources {
			if r.GroupResource().String() != id.Name {
				continue
			}
			if list, err := f.cluster.Metadata.Resource(r.GroupVersionResource).List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
				return fmt.Sprintf("every %s (%d now)", r.Kind, int64(len(list.Items))+ptr.Deref(list.RemainingItemCount, 0)), nil
			}
		}
		return contentsOf(id), nil
	})
	return text
}
