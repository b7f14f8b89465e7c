package live

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
)

// AnyVersion finds a kind at a version, or at another if that one is no longer served.
func (v *View) AnyVersion(ctx context.Context, kind schema.GroupKind, version string) (cluster.Resource, error) {
	r, err := v.cache.cluster.Resource(ctx, kind, version)
	if errors.Is(err, cluster.ErrNotServed) {
		return v.Resource(ctx, kind, "")
	}
	return r, err
}
