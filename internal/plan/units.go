package plan

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// unit is an operator whose CRDs are changing. The old release must keep working
// until the new one can, so nothing of it is written before all of it can be.
type unit struct {
	// crds are its CRDs, and parts its other steps and prunes.
	crds, parts []*draft
	// tasks are the migrations of its CRDs, in the order in which they run.
	tasks []*draft
}

// findUnits returns the operators that have a migration to wait for, or may have a
// part that cannot go in.
func (p *pass) findUnits(ctx context.Context, migrating map[*draft]migration) ([]*unit, error) {
	changing := func(d *draft) bool { return d.ID.Is(object.CRD) && d.Live != nil && d.Pending() }
	if len(migrating) == 0 && (!slices.ContainsFunc(p.steps, changing) || !slices.ContainsFunc(p.steps, failed)) {
		return nil, nil
	}
	old, err := p.oldRelease(ctx)
	if err != nil {
		return nil, err
	}
	drafts := map[object.ID]*draft{}
	for _, d := range slices.Concat(p.steps, p.prunes) {
		drafts[d.ID] = d
	}
	var units []*unit
	for _, found := range order.Units(p.objects, old) {
		u := &unit{}
		for _, id := range slices.Concat(found.CRDs, found.Parts) {
			if d := drafts[id]; id.Is(object.CRD) && d.wanted != nil {
				u.crds = append(u.crds, d)
			} else {
				u.parts = append(u.parts, d)
			}
		}
		if slices.ContainsFunc(u.crds, func(d *draft) bool { return changing(d) || migrating[d].Task != nil }) {
			units = append(units, u)
		}
	}
	return units, nil
}

func failed(d *draft) bool { return d.Err != nil }

// objectVersion is the key of an object as it was read at one resourceVersion.
type objectVersion struct {
	id              object.ID
	resourceVersion string
}

// liveCopy reads the whole of an object that exists, once for each resourceVersion.
func (p *pass) liveCopy(ctx context.Context, d *draft) (*unstructured.Unstructured, error) {
	return remember(p.Planner, objectVersion{d.ID, d.Live.ResourceVersion}, func() (*unstructured.Unstructured, error) {
		return p.cluster.Client(d.Resource, d.ID.Namespace).Get(ctx, d.ID.Name, metav1.GetOptions{})
	})
}

// oldRelease returns the bundle's objects as the cluster has them.
func (p *pass) oldRelease(ctx context.Context) ([]bundle.Object, error) {
	existing := slices.DeleteFunc(slices.Concat(p.steps, p.prunes), func(d *draft) bool { return d.Live == nil })
	objects := make([]bundle.Object, len(existing))
	var g errgroup.Group
	g.SetLimit(Concurrency)
	for i, d := range existing {
		objects[i] = *d.Object
		if d.Action == Unchanged || d.Action == Observe {
			continue
		}
		objects[i].Unstructured = cmp.Or(d.Object.Unstructured, named(d.ID, d.Resource.Version))
		if !order.ShowsUnits(d.ID) {
			continue
		}
		g.Go(func() error {
			u, err := p.liveCopy(ctx, d)
			if cluster.Transient(err) {
				return err
			}
			// One that cannot be read has its own step to say so.
			objects[i].Unstructured = cmp.Or(u, objects[i].Unstructured)
			return nil
		})
	}
	return objects, g.Wait()
}

// named returns an object that has only an identity.
func named(id object.ID, version string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(id.GroupKind().WithVersion(version))
	u.SetNamespace(id.Namespace)
	u.SetName(id.Name)
	return u
}

// held returns what of the operator must stay as it is. What does not exist yet can
// do the old release no harm, unless it runs, is called or restricts.
func (u *unit) held() []*draft {
	inert := []schema.GroupKind{object.ConfigMap, object.Secret, object.ServiceAccount, object.Service, object.Claim}
	return slices.DeleteFunc(slices.Concat(u.crds, u.parts), func(d *draft) bool {
		return d.Live == nil && (d.ID.IsRBAC() || slices.Contains(inert, d.ID.GroupKind()))
	})
}

// tryNewParts has the objects validated that are to be created once a migration has
// put an end to the old operator. Otherwise only their write would do that.
func (p *pass) tryNewParts(ctx context.Context, u *unit) {
	for _, d := range u.parts {
		if d.Action != Create || d.Err != nil || d.Cause == Repair || !object.Builtin(d.ID.Group) {
			continue
		}
		// Only a success is remembered. A refusal is for the backoff to have tried again.
		_, err := remember(p.Planner, d.Attempt(), func() (string, error) { return p.tryCreate(ctx, d) })
		// A port or address may be that of a Service which is pruned before this one is made.
		freed := err != nil && p.options.Prune == PruneFirst && strings.Contains(err.Error(), "already allocated")
		if refusesContent(err) && !freed || deniedByRBAC(err) {
			d.Err = err
		}
	}
}

// refusesContent reports whether the server will never take an object as it is written.
func refusesContent(err error) bool {
	unfit := statusOf(err).Code == http.StatusInternalServerError && !cluster.Transient(err)
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) && !strings.Contains(err.Error(), "admission webhook") || unfit
}

// blocker returns a part of the operator's new release that is known not to go in,
// whatever else does.
func (p *pass) blocker(u *unit) *draft {
	for _, d := range slices.Concat(u.crds, u.parts) {
		i, inGit := p.graph.Index(d.ID)
		if !inGit || d.Cause == Repair || !hopeless(d.Err) || mayPass(d.Err) || p.askedTooEarly(i, func(*unstructured.Unstructured) bool { return true }) != nil {
			continue
		}
		// Admission may well change its mind with the rest of the commit.
		if !fromServer(d.Err) || refusesContent(d.Err) || deniedByRBAC(d.Err) {
			return d
		}
	}
	return nil
}

// holdBehindBlocker keeps all of an operator as it is while one part cannot go in.
func (p *pass) holdBehindBlocker(u *unit) {
	blocker := p.blocker(u)
	if blocker == nil {
		return
	}
	for _, d := range slices.Concat(u.held(), u.tasks) {
		if d != blocker {
			d.behind = blocker
		}
	}
}
