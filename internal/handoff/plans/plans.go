// Package plans holds what package diff takes from the command line, and what it
// passes on to package apply.
package plans

import (
	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
)

// Request is what the command line gives diff.Compute in place of its public
// options: a connection that has read discovery, and every option of a sync.
type Request struct {
	Cluster *cluster.Cluster
	Options reconcile.Options
}

// Previewed is the input and the result of a reconcile.Preview.
type Previewed struct {
	Bundles        []*bundle.Bundle
	Options        reconcile.Options
	StateNamespace string
	Plans          []*plan.Plan
}
