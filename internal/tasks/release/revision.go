package release

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Revise decides between install and upgrade for a release whose templates now
// have the given shape. It returns the inventory's revision, and the one to render.
func (r Reader) Revise(ctx context.Context, release types.NamespacedName, shape string) (stored, next chart.Revision, err error) {
	inv, err := retried(ctx, func() (*inventory.Inventory, error) { return inventory.Load(ctx, r.Cluster, r.Bundle) })
	if err != nil {
		return stored, next, err
	}
	if inv == nil {
		inv = inventory.New(r.Bundle)
	}
	state := inv.Release.Clone()
	stored = state.Revision
	applied := inv.Applied()
	// Until a takeover has begun, the revisions are still Helm's.
	if inv.Release == nil || stored.Upgrade && !applied {
		latest, err := r.helmRevision(ctx, release)
		if err != nil {
			return stored, next, err
		}
		state = takenOver(latest, applied)
	}
	return stored, nextRevision(state, applied, shape), nil
}

// takenOver returns the state of a release that Helm has brought to a revision,
// or 0 if it has not. Taking one over is an upgrade: its install hooks have run.
func takenOver(helmRevision int, applied bool) *chart.State {
	if helmRevision == 0 && !applied {
		return &chart.State{}
	}
	return &chart.State{Installed: true, Revision: chart.Revision{Number: max(helmRevision, 1)}}
}

// nextRevision returns the revision to render. An unchanged chart keeps the one
// that it has, so the sync after an install is not an upgrade.
func nextRevision(state *chart.State, applied bool, shape string) chart.Revision {
	revision := state.Revision
	switch {
	case revision.Number == 0:
		revision = chart.FirstInstall
	case revision.Shape != shape && state.Upgrades(applied):
		revision = chart.Revision{Number: revision.Number + 1, Upgrade: true}
	}
	revision.Shape = shape
	return revision
}

// helmRevision returns the latest revision of a release that Helm installed, or 0.
func (r Reader) helmRevision(ctx context.Context, release types.NamespacedName) (int, error) {
	secrets := r.Cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(release.Namespace)
	list, err := retried(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return secrets.List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status in (deployed,superseded),name=" + release.Name})
	})
	if apierrors.IsForbidden(err) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("looking for a Helm release %s in %s: %w", release.Name, release.Namespace, err)
	}
	latest := 0
	for _, item := range list.Items {
		n, _ := strconv.Atoi(item.Labels["version"]) // One that is no number is not Helm's.
		latest = max(latest, n)
	}
	return latest, nil
}
