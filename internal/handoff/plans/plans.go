// Package plans holds what a diff.Plan carries to package apply.
package plans

import (
	"github.com/evenkeel-dev/evenkeel/internal/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
)

// Previewed is the input and the result of a reconcile.Preview.
type Previewed struct {
	Bundles        []*bundle.Bundle
	Options        reconcile.Options
	StateNamespace string
	Plans          []*plan.Plan
}
