package migrate

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/object"
	"github.com/evenkeel-dev/evenkeel/internal/task"
)

// Plan works out what must happen before in.Incoming is applied. It only reads.
func Plan(_ context.Context, in Input) (Result, error) {
	var r Result
	for _, live := range object.MapsAt(in.Live.Object, "spec", "versions") {
		kept := func(v object.Map) bool { return v["name"] == live["name"] }
		if !slices.ContainsFunc(object.MapsAt(in.Incoming.Object, "spec", "versions"), kept) {
			r.Dropped, r.Unchecked = append(r.Dropped, object.StringAt(live, "name")), true
		}
	}
	return r, nil
}

// Unfinished reports whether a migration of the CRD has a record that is not yet cleared.
func Unfinished(ctx context.Context, r task.Reader, stateNamespace, crdName string) (bool, error) {
	record, err := r.Get(ctx, object.NewID(object.ConfigMap, stateNamespace, "evenkeel-migration-"+crdName))
	return record != nil, err
}
