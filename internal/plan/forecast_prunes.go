package plan

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/neighbour"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
)

// maxCascade bounds how deep the deletion of one unit is followed into others.
const maxCascade = 10

// liveUnit returns a unit as the cluster has it, which is empty if it is new. One that may not be read is a warning.
func (p *pass) liveUnit(ctx context.Context, id object.ID) (neighbour.Unit, error) {
	if id.Kind == "" {
		if len(p.steps) > 0 {
			p.plan.Warnings = append(p.plan.Warnings, "no Kustomization or Application was found that applies the entry point, so its prunes are not known")
		}
		return neighbour.Unit{}, nil
	}
	unit, err := neighbour.Get(ctx, p.cluster, id)
	if apierrors.IsForbidden(err) {
		p.warn(id, "may not be read, so its prunes are not known")
		return unit, nil
	}
	return unit, err
}

// forecastPrunes decides on what a unit has applied and git no longer has. At a depth above 0, the unit itself goes.
func (p *pass) forecastPrunes(ctx context.Context, rules *bundle.Unit, unit neighbour.Unit, depth int) error {
	applied, err := unit.Inventory(ctx, p.cluster)
	if apierrors.IsForbidden(err) {
		p.warn(rules.ID, "keeps its inventory in a Secret that may not be read, so its prunes are not known")
	} else if err != nil {
		return fmt.Errorf("reading the inventory of %s: %w", rules.ID, err)
	}
	for _, id := range applied {
		if _, inGit := p.graph.Index(id); inGit || p.Siblings.claims[id] != "" || p.Siblings.omitted[id] != "" {
			continue
		}
		d, err := p.forecastLeaver(ctx, rules, id, depth)
		if err != nil {
			return err
		}
		if d == nil {
			continue
		}
		p.prunes = append(p.prunes, d)
		if d.Action == Prune && bundle.Expandable(id) && depth < maxCascade {
			inner, err := p.liveUnit(ctx, id)
			if err == nil {
				err = p.forecastPrunes(ctx, inner.Rules(), inner, depth+1)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// forecastLeaver returns nil for an object that is gone, another's, or already decided on.
func (p *pass) forecastLeaver(ctx context.Context, rules *bundle.Unit, id object.ID, depth int) (*draft, error) {
	resource, err := p.cluster.Resource(ctx, id.GroupKind(), "")
	if err != nil || slices.ContainsFunc(p.prunes, func(d *draft) bool { return d.ID == id }) {
		return nil, cluster.IgnoreAbsent(err)
	}
	if !resource.Namespaced {
		id.Namespace = ""
	}
	d := draftOf(Step{Ref: live.Ref{ID: id, Resource: resource}, Cause: FromGit})
	u, err := p.cluster.Client(resource, id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err): // It is shown by name, as if it had no marks.
	case err != nil:
		return nil, cluster.IgnoreAbsent(err)
	default:
		d.Live = write.Metadata(u)
		if _, inGit := p.graph.Index(id); inGit || !owner.LabelledAs(rules.ID, d.Live) {
			return nil, nil
		}
	}
	// Helm marks what belongs to a release, and so not the files of crds/.
	unowned := d.Live != nil && d.Live.Annotations["meta.helm.sh/release-name"] == "" && id.Is(object.CRD)
	decideLeaver(d, rules, leaver{id: id, meta: d.Live, unowned: unowned, whole: depth > 0})
	return d, nil
}
