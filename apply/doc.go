// Package apply carries out a plan from package diff.
//
// The three public packages are the three steps of a sync:
//
//	bundles, err := render.Load(ctx, "https://git.example.com/shop.git", render.Options{Name: "shop"})
//	plan, err := diff.Compute(ctx, cfg, bundles, diff.Options{})
//	result, err := apply.Run(ctx, cfg, plan, apply.Options{})
//
// Run writes no object without the bundle's Lease, so its writes never interleave
// with those of a sync or a loop. It does not ask the source for a newer revision.
// If the cluster has changed since the plan was made, such that there is more
// to do than the plan shows, Run does nothing to that bundle and returns ErrStale.
package apply
