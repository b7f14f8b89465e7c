package plan

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// reader returns the workload whose pods may yet need a ConfigMap, Secret or account
// of an earlier revision, although we do not wait for them.
func (f *pruneFacts) reader(ctx context.Context, id object.ID) (string, error) {
	if id.IsRBAC() {
		return f.grantee(ctx, id)
	}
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
		if (d.Action != Unchanged || d.wanted.createOnly) && uses(u, id) {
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

// grantee is reader for a role or binding: it goes with an account that has left git, and is still used.
func (f *pruneFacts) grantee(ctx context.Context, id object.ID) (string, error) {
	for _, account := range f.accounts() {
		user, err := f.reader(ctx, account.ID)
		if err != nil {
			return "", err
		}
		for _, d := range f.prunes {
			if user == "" || !d.ID.Is(object.RoleBinding) && !d.ID.Is(object.ClusterRoleBinding) {
				continue
			}
			binding, err := f.view.Get(ctx, d.ID)
			if err != nil {
				return "", err
			}
			if binding != nil && (d.ID == id || grants(binding, id)) && binds(binding, []string{accountUser(account.ID.Namespace, account.ID.Name)}) {
				return "it gives rights to " + account.ID.String() + ", which is still used", nil
			}
		}
	}
	return "", nil
}
