// Package apply carries out a plan from package diff.
//
// The three public packages are the three steps of a sync:
//
//	bundles, err := render.Load(ctx, "https://git.example.com/shop.git", render.Options{Name: "shop"})
//	plan, err := diff.Compute(ctx, cfg, bundles, diff.Options{})
//	result, err := apply.Run(ctx, cfg, plan, apply.Options{})
//
// Run takes each bundle's Lease, so it never interleaves with a sync or a loop.
// If the cluster has changed since the plan was made, such that there is more
// to do than the plan shows, Run does nothing to that bundle and returns ErrStale.
package apply
