package plan

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// retryLookup is how soon a read that failed is tried again.
const retryLookup = time.Second

func (p *pass) tracks(s *Step) bool {
	return health.Rules(p.Bundle.Spec.Ready).Tracks(s.ID.GroupKind())
}

// Health judges the object of a step that has nothing left to write.
func (pl *Planner) Health(ctx context.Context, b *bundle.Bundle, inv *inventory.Inventory, s *Step) health.Verdict {
	if s.Action != Unchanged && !s.unrepaired {
		return health.Verdict{Ready: true} // What is paused or optional is not waited for.
	}
	if s.ID.Is(object.CRD) {
		return pl.established(ctx, s.Object.Object)
	}
	e, _ := inv.Get(s.ID)
	if s.unrepaired {
		if s.Live == nil && health.Rules(b.Spec.Ready).Tracks(s.ID.GroupKind()) {
			return health.Verdict{Final: true, Reason: "is missing"}
		}
		if s.Live != nil {
			e.UID, e.Generation = s.Live.UID, s.Live.Generation
		}
	}
	verdict := pl.HealthOf(ctx, b.Spec.Ready, s.Resource, e, s.Live != nil)
	// How a Job was last seen decides what its absence will mean.
	if s.ID.Is(object.Job) && !s.unrepaired {
		if verdict.Final && e.Failure == "" {
			e.Failure = verdict.Reason
			pl.View.Wake()
		}
		e.Unfinished = !verdict.Ready
		inv.Set(e)
	}
	return verdict
}

// HealthOf judges an object as of its inventory entry.
func (pl *Planner) HealthOf(ctx context.Context, rules health.Rules, r cluster.Resource, e inventory.Entry, exists bool) health.Verdict {
	if !rules.Tracks(e.GroupKind()) {
		return health.Verdict{Ready: true}
	}
	u, gone, err := pl.View.Status(ctx, live.Ref{ID: e.ID, Resource: r})
	seen := u != nil && u.GetUID() == e.UID && u.GetGeneration() >= e.Generation
	switch {
	case err != nil:
		pl.View.WakeAt(time.Now().Add(retryLookup))
		return health.Verdict{Reason: "cannot be read: " + err.Error()}
	case !exists && e.Failure != "":
		return health.Verdict{Final: true, Reason: e.Failure}
	case !exists && !seen:
		return health.Verdict{Ready: true} // A Job that ran, and has been removed.
	case !seen:
		return health.Verdict{Reason: "has not been seen since it was written"}
	case gone:
		last := u.DeepCopy()
		last.SetDeletionTimestamp(nil)
		verdict := rules.Judge(last, health.Facts{})
		if !verdict.Ready && !verdict.Final {
			return health.Verdict{Final: true, Reason: "was deleted before it completed"}
		}
		return verdict
	}
	return rules.Judge(u, pl.healthFacts(ctx, r))
}

func (pl *Planner) established(ctx context.Context, crd object.Map) health.Verdict {
	if !slices.ContainsFunc(object.MapsAt(crd, "spec", "versions"), func(v object.Map) bool { return v["served"] == true }) {
		return health.Verdict{Ready: true}
	}
	if _, err := pl.View.Resource(ctx, order.DefinedKind(crd), ""); err != nil {
		return health.Verdict{Reason: "is not established"}
	}
	return health.Verdict{Ready: true}
}

func (pl *Planner) healthFacts(ctx context.Context, r cluster.Resource) health.Facts {
	return health.Facts{
		DeclaresConditions: func() bool {
			declares, err := remember(pl, declaresConditions(r), func() (bool, error) {
				crd, err := pl.Cluster.Get(ctx, object.NewID(object.CRD, "", r.GroupResource().String()))
				if cluster.Transient(err) {
					return false, err
				}
				return crd != nil && hasConditions(crd, r.Version), nil
			})
			if err != nil {
				pl.View.WakeAt(time.Now().Add(retryLookup))
			}
			return declares || err != nil
		},
		BindsLate: func(name string) bool {
			if name == "" {
				return false
			}
			class, err := pl.View.Get(ctx, object.NewID(schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}, "", name))
			// Where we may not read the class, its consumer's readiness tells the rest.
			return deniedByRBAC(err) || class != nil && class.Object["volumeBindingMode"] == "WaitForFirstConsumer"
		},
	}
}

func hasConditions(crd *unstructured.Unstructured, version string) bool {
	return slices.ContainsFunc(object.MapsAt(crd.Object, "spec", "versions"), func(v object.Map) bool {
		return v["name"] == version && object.At(v, "schema", "openAPIV3Schema", "properties", "status", "properties", "conditions") != nil
	})
}

// outsiderReady reports whether an object that is not the bundle's has rolled out.
func (p *pass) outsiderReady(ctx context.Context, id object.ID) bool {
	rules := health.Rules(p.Bundle.Spec.Ready)
	if !rules.Tracks(id.GroupKind()) {
		return true
	}
	r, err := p.Cluster.Resource(ctx, id.GroupKind(), "")
	var u *unstructured.Unstructured
	if err == nil {
		u, err = p.View.Get(ctx, id)
	}
	if err != nil {
		p.View.WakeAt(p.now.Add(retryLookup))
	}
	return u != nil && rules.Judge(u, p.healthFacts(ctx, r)).Ready
}
