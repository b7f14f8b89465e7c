// Package diff works out what a sync would do, as `evenkeel diff` does. It never
// writes to a cluster.
//
// [Compute] compares bundles from package render with a cluster, by server-side
// dry run, or locally if it has only read rights. [Revisions] compares two sets
// of bundles with each other. Both return a [Plan], a plain value that holds no
// secret and can write itself as text, Markdown or JSON:
//
//	plan, err := diff.Compute(ctx, restConfig, bundles, diff.Options{})
//	if err != nil {
//		return err // the cluster cannot be read
//	}
//	if err := plan.WriteMarkdown(comment); err != nil {
//		return err
//	}
//	if plan.Refused() {
//		return errors.New("a sync would refuse this change")
//	}
//
// Package apply carries out a Plan from Compute. Pass it that very value: one
// that was decoded from JSON can be shown, and nothing more.
package diff
