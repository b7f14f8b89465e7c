package plan

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// dryRuns asks the server what it would make of a write. It is safe for concurrent use.
type dryRuns struct {
	cluster *cluster.Cluster
	// off sends none. optional takes the lack of a right as a reason to do without.
	off, optional bool

	// forbidden has an ID with no name for each kind and namespace in which one was.
	forbidden    sync.Map
	anyForbidden atomic.Bool
}

// skipped reports whether a dry run has been, or would be, done without.
func (r *dryRuns) skipped() bool { return r.off || r.anyForbidden.Load() }

// apply returns the object as the request would leave it, unless it was not tried.
func (r *dryRuns) apply(ctx context.Context, id object.ID, request write.Request) (after *unstructured.Unstructured, tried bool, err error) {
	return r.try(id, func() (*unstructured.Unstructured, error) { return request.DryRun(ctx, r.cluster) })
}

// change is apply, for a request whose outcome has been worked out here.
func (r *dryRuns) change(ctx context.Context, request write.Request, from, to *unstructured.Unstructured) (after *unstructured.Unstructured, tried bool, err error) {
	return r.try(object.IDOf(from), func() (*unstructured.Unstructured, error) { return request.DryChange(ctx, r.cluster, from, to) })
}

func (r *dryRuns) try(id object.ID, send func() (*unstructured.Unstructured, error)) (after *unstructured.Unstructured, tried bool, err error) {
	scope := object.NewID(id.GroupKind(), id.Namespace, "")
	if _, forbidden := r.forbidden.Load(scope); forbidden || r.off {
		return nil, false, nil
	}
	after, err = send()
	if r.optional && deniedByRBAC(err) {
		r.forbidden.Store(scope, true)
		r.anyForbidden.Store(true)
		return nil, false, nil
	}
	return after, true, err
}
