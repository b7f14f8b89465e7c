package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// pruneFacts answers the guards' questions from the cluster.
type pruneFacts struct {
	*pass
	// These sort out the steps when a guard first asks. unawaited are the workloads
	// that count as ready without having rolled out.
	unawaited, cronJobs, withDropped func() []*draft
	// accounts are the ServiceAccounts among the prunes.
	accounts func() []*draft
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
			return runsPods && (d.Action == Skip || d.Action == Report || d.wanted.createOnly || health.RollsByHand(d.Object.Object))
		}),
		accounts: sync.OnceValue(func() []*draft {
			return slices.DeleteFunc(slices.Clone(p.prunes), func(d *draft) bool { return !d.ID.Is(object.ServiceAccount) })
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
		id: d.ID, meta: d.Live, markInGit: d.entry.Keep, stateNamespace: f.cluster.StateNamespace,
		reader: ask(f.reader), referrer: ask(f.referrer),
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
