package migrate

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Mend looks for objects whose managedFields name a version that the live CRD
// lacks, as they do once someone has dropped a version that was never stored. Every
// server-side apply to such an object fails. Its task does what Now does, and is nil
// if there are none. It needs only in.Cluster, in.Live and in.Allowed.
func Mend(ctx context.Context, in Input) (*task.Task, error) {
	live, err := define(in.Live)
	if err != nil || live.readable("") == "" {
		return nil, err
	}
	var stale tally
	gone := map[string]bool{}
	send := func(_ context.Context, request func() error) error { return request() }
	err = eachMetadata(ctx, newPages(in.Cluster, live, onlyMetadata), live.readable(""), send, func(o *metav1.PartialObjectMetadata) error {
		for _, e := range o.ManagedFields {
			if version := path.Base(e.APIVersion); !live.has(version) {
				gone[version] = true
				stale.add(nameOf(o))
			}
		}
		return nil
	})
	if err != nil || stale.count == 0 {
		return nil, err
	}
	id := object.IDOf(in.Live)
	versions := strings.Join(slices.Sorted(maps.Keys(gone)), " or ")
	return &task.Task{
		Kind: task.Migration, Object: id, Writes: []object.ID{id},
		Summary: fmt.Sprintf("mends %s whose managedFields name %s, which it no longer has", count(stale.count), versions),
		Details: []string{"every server-side apply fails for " + stale.String()},
		Done:    "managedFields mended: they named " + versions,
		Traits:  task.Traits{Upkeep: true, Costly: true},
		Run: func(ctx context.Context, progress func(string)) (task.Result, error) {
			m := &migration{cluster: in.Cluster, name: live.Name, progress: progress}
			return task.Result{}, m.inPlace(ctx, in.Allowed)
		},
	}, nil
}
