package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// pruneFacts answers the guards' questions from the cluster.
type pruneFacts struct {
	*pass
	// unawaited is nil until a guard asks for it.
	unawaited []*draft
}

// guard decides whether an object that is ours, and has left git, may go.
func (f *pruneFacts) guard(ctx context.Context, d *draft) {
	var failed error
	note := keepNote(candidate{
		id: d.ID, meta: d.Live, stateNamespace: f.cluster.StateNamespace,
		reader: func() (reader string) {
			reader, failed = f.reader(ctx, d.ID)
			return reader
		},
		ownAccess: func() (own bool) {
			own, failed = f.ownAccess(ctx, d.ID)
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

// reader returns the workload whose pods may yet read a ConfigMap or Secret of an
// earlier revision, although we do not wait for its rollout.
func (f *pruneFacts) reader(ctx context.Context, id object.ID) (string, error) {
	for _, d := range f.unawaitedWorkloads() {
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
		path, _ := object.PodTemplatePath(d.ID.GroupKind())
		if d.Action != Unchanged && slices.Contains(order.PodInputs(id.Namespace, object.MapAt(u.Object, append(path, "spec")...)), id) {
			return d.ID.String() + " is not rolled out, and still uses it", nil
		}
		if health.HasOldPods(u) {
			return d.ID.String() + " has pods of an earlier revision, which may use it", nil
		}
	}
	return "", nil
}

// unawaitedWorkloads returns those that count as ready without having rolled out.
func (f *pruneFacts) unawaitedWorkloads() []*draft {
	if f.unawaited == nil {
		f.unawaited = []*draft{}
		for _, d := range f.steps {
			_, runsPods := object.PodTemplatePath(d.ID.GroupKind())
			if runsPods && (d.Action == Skip || d.Action == Report || health.RollsByHand(d.Object.Object)) {
				f.unawaited = append(f.unawaited, d)
			}
		}
	}
	return f.unawaited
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
