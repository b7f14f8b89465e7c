package migrate

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
)

// findRoute adds to the two CRDs what only the objects can tell: whether one has a
// value to move, or managedFields that name a version that is to go. With an error,
// it returns the route as far as it is known.
func findRoute(ctx context.Context, c *cluster.Cluster, live, next *definition, f facts) (*route, error) {
	var err error
	if f.unmoved, err = findUnmoved(ctx, c, newRoute(live, next, f)); err == nil {
		f.staleEntries, err = findStaleEntries(ctx, c, newRoute(live, next, f))
	}
	return newRoute(live, next, f), err
}

// findUnmoved takes there to be a value to move, unless all objects can be read and none has one.
func findUnmoved(ctx context.Context, c *cluster.Cluster, r *route) (bool, error) {
	if len(r.activeMoves) == 0 {
		return false, nil
	}
	if r.needsOperator() || slices.ContainsFunc(r.reads(), func(version string) bool { return !r.live.serves(version) }) {
		return true, nil
	}
	found, err := check{route: r, versions: r.reads()}.run(ctx, c)
	return err != nil || found.unmoved, err
}

func findStaleEntries(ctx context.Context, c *cluster.Cluster, r *route) (bool, error) {
	version := r.live.readable("")
	if r.rewrite || (len(r.dropped) == 0 && !r.dropsWebhook()) || version == "" {
		return false, nil
	}
	pool, err := connect(ctx, c, 1, expectation{definition: r.live})
	if err != nil {
		return false, err
	}
	defer pool.close()
	keeps := func(version string) bool { return r.next.has(version) && r.keeps(version) }
	stale := false
	err = pool[0].eachMetadata(ctx, version, func(o *metav1.PartialObjectMetadata) error {
		stale = stale || namesOther(o.ManagedFields, keeps)
		return nil
	})
	return stale, err
}
