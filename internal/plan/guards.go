package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// guarded reports whether deleting an object takes data with it.
func guarded(id object.ID) bool {
	return id.Is(object.Namespace) || id.Is(object.CRD) || id.Is(object.Claim) || id.Is(object.Volume)
}

// guard returns why an object that has left git must stay, or "".
func (p *pass) guard(ctx context.Context, s *Step) (string, error) {
	if s.Live.Annotations[object.PausedAnnotation] == "true" {
		return "it is paused by " + object.PausedAnnotation, nil
	}
	if mark := owner.KeepMark(s.Live); mark != "" {
		return "it is marked " + mark, nil
	}
	if s.ID == object.NewID(object.Namespace, "", p.Cluster.StateNamespace) {
		return "it is evenkeel's own namespace", nil
	}
	if user, err := p.stillReadBy(ctx, s.ID); user != "" || err != nil {
		return user, err
	}
	if s.Live.Annotations[object.PruneAnnotation] == "true" {
		return "", nil
	}
	const wayOut = `. To prune it, annotate it with ` + object.PruneAnnotation + `: "true"`
	if guarded(s.ID) {
		return "deleting it would delete " + p.contents(ctx, s.ID) + p.survivor(ctx, s.ID) + wayOut, nil
	}
	if own, err := p.ownAccess(ctx, s.ID); !own || err != nil {
		return "", err
	}
	return "evenkeel's own access depends on it" + wayOut, nil
}

// keepContainers keeps a Namespace or CRD that would take with it something that
// stays. No mark on the container overrides this.
func (p *pass) keepContainers(ctx context.Context) {
	// A kept CRD is in no namespace, so one round is enough.
	for _, s := range p.plan.Prunes {
		if s.Action != Prune || s.Live == nil || s.Live.DeletionTimestamp != nil {
			continue
		}
		if survivor := p.survivor(ctx, s.ID); survivor != "" {
			s.Action, s.Err, s.Note = Keep, nil, "is kept, not pruned: deleting it would delete "+p.contents(ctx, s.ID)+survivor
		}
	}
}

// survivor names an object in a Namespace or of a CRD that is to stay, as a clause, or returns "".
func (p *pass) survivor(ctx context.Context, container object.ID) string {
	if !container.Is(object.Namespace) && !container.Is(object.CRD) {
		return ""
	}
	inside := func(id object.ID) bool {
		if container.Is(object.CRD) {
			return p.definedBy(ctx, id.GroupKind()) == container.Name
		}
		return id.Namespace == container.Name && !object.ClusterScoped(id.GroupKind())
	}
	wanted := slices.DeleteFunc(slices.Collect(maps.Keys(p.Siblings.claims)), func(id object.ID) bool { return !inside(id) })
	if len(wanted) > 0 {
		return fmt.Sprintf(", including %s, which is still in git", slices.MaxFunc(wanted, object.Compare))
	}
	if i := slices.IndexFunc(p.plan.Prunes, func(s *Step) bool { return s.Action == Keep && inside(s.ID) }); i >= 0 {
		return fmt.Sprintf(", including %s, which is kept", p.plan.Prunes[i].ID)
	}
	return ""
}

// stillReadBy returns the workload whose pods may yet read a ConfigMap or Secret
// of an earlier revision, although we do not wait for its rollout.
func (p *pass) stillReadBy(ctx context.Context, id object.ID) (string, error) {
	if !id.Is(object.ConfigMap) && !id.Is(object.Secret) {
		return "", nil
	}
	for _, s := range p.unawaited() {
		if s.ID.Namespace != id.Namespace {
			continue
		}
		u, err := p.View.Get(ctx, s.ID)
		if u == nil {
			if err != nil {
				return "", err
			}
			continue
		}
		path, _ := object.PodTemplatePath(s.ID.GroupKind())
		if s.Action != Unchanged && slices.Contains(order.PodInputs(id.Namespace, object.MapAt(u.Object, append(path, "spec")...)), id) {
			return s.ID.String() + " is not rolled out, and still uses it", nil
		}
		if health.HasOldPods(u) {
			return s.ID.String() + " has pods of an earlier revision, which may use it", nil
		}
	}
	return "", nil
}

// unawaited returns the workloads that count as ready without having rolled out.
func (p *pass) unawaited() []*Step {
	if p.stalled == nil {
		p.stalled = []*Step{}
		for _, s := range p.plan.Steps {
			if _, runsPods := object.PodTemplatePath(s.ID.GroupKind()); runsPods && (s.Action == Skip || health.RollsByHand(s.Object.Object)) {
				p.stalled = append(p.stalled, s)
			}
		}
	}
	return p.stalled
}

// definedBy returns the name of the CRD behind a kind, or "".
func (p *pass) definedBy(ctx context.Context, kind schema.GroupKind) string {
	if object.Builtin(kind.Group) {
		return ""
	}
	r, _ := p.Cluster.Resource(ctx, kind, "") // A kind that is not served has no objects to lose.
	return r.GroupResource().String()
}

// contents says what would go with an object of a guarded kind.
func (p *pass) contents(ctx context.Context, id object.ID) string {
	switch {
	case id.Is(object.Namespace):
		return "everything in it"
	case !id.Is(object.CRD):
		return "the data on its volume"
	}
	text, _ := remember(p.Planner, objectCount(id.Name), func() (string, error) {
		resources, _ := p.Cluster.Resources(ctx) // Without them, the objects go uncounted.
		for _, r := range resources {
			if r.GroupResource().String() != id.Name {
				continue
			}
			if list, err := p.Cluster.Metadata.Resource(r.GroupVersionResource).List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
				count := int64(len(list.Items))
				if list.RemainingItemCount != nil {
					count += *list.RemainingItemCount
				}
				return fmt.Sprintf("every %s (%d now)", r.Kind, count), nil
			}
		}
		return "every object of its kind", nil
	})
	return text
}
