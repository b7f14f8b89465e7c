package helm

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// The revisions at which a chart's shape is taken.
var (
	firstInstall = chart.Revision{Number: 1}
	firstUpgrade = chart.Revision{Number: 2, Upgrade: true}
)

// shape is a digest of placeholder renders. It ignores whatever leaves the
// objects as they are, such as a comment or the revision number itself.
func (r *renderer) shape(outputs ...output) string {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	for _, out := range append(outputs, output{files: map[string][]bundle.Object{"": r.crds}}) {
		_ = encoder.Encode(out.err != nil)
		for _, o := range out.objects() {
			_ = encoder.Encode(o.Object) // It was parsed, so it can be encoded.
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// revise decides between install and upgrade.
func (r *renderer) revise(ctx context.Context, shape string) (*bundle.Release, error) {
	var inv *inventory.Inventory
	err := cluster.Retry(ctx, func() (err error) {
		inv, err = inventory.Load(ctx, r.Cluster, r.Spec.Name)
		return err
	})
	if err != nil {
		return nil, err
	}
	if inv == nil {
		inv = inventory.New(r.Spec.Name)
	}
	state, applied := inv.Release, inv.Applied()
	release := &bundle.Release{Nonce: rand.Text()[:12], Generated: map[object.ID][]string{}}
	if state != nil {
		release.Basis = state.Revision
	}
	// Until a takeover has begun, the revisions are still Helm's.
	if state == nil || state.Revision.Upgrade && !applied {
		latest, err := r.helmRevision(ctx)
		if err != nil {
			return nil, err
		}
		state = &chart.State{}
		if latest > 0 || applied {
			state.Installed, state.Revision.Number = true, max(latest, 1)
		}
	}
	release.Revision = next(state.Revision, state.Upgrades(applied), shape)
	return release, nil
}

// next returns the revision to render. An unchanged chart keeps the one that it
// has, so the sync after an install is not an upgrade.
func next(revision chart.Revision, installed bool, shape string) chart.Revision {
	switch {
	case revision.Number == 0:
		revision = firstInstall
	case revision.Shape != shape && installed:
		revision = chart.Revision{Number: revision.Number + 1, Upgrade: true}
	}
	revision.Shape = shape
	return revision
}

// helmRevision returns the latest revision of a release of this name that Helm
// installed, or 0. Taking that over is an upgrade: its install hooks have run.
func (r *renderer) helmRevision(ctx context.Context) (int, error) {
	secrets := r.Cluster.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Namespace(r.namespace)
	latest := 0
	err := cluster.Retry(ctx, func() error {
		list, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status in (deployed,superseded),name=" + r.release})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			n, _ := strconv.Atoi(item.Labels["version"])
			latest = max(latest, n)
		}
		return nil
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return 0, fmt.Errorf("looking for a Helm release %s in %s: %w", r.release, r.namespace, err)
	}
	return latest, nil
}
