package reconcile

import (
	"context"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// Progress is a tree whose bundles are being rendered for a cluster. It yields a
// Revision whenever more of them are ready.
type Progress struct {
	*render.Progress
	// common is what those have in common.
	common Revision
	// present is the same tree, for a render from other sources.
	present *render.Past
	commits *commits
	ctx     context.Context
	stop    context.CancelCauseFunc
}

// Render starts to render the bundles of a tree that was just fetched from src.
func Render(ctx context.Context, c *cluster.Cluster, src *source.Source, tree *source.Tree, how render.Options, opts Options) (*Progress, error) {
	return renderDivided(ctx, c, src, tree, how, opts, render.Undivided)
}

func renderDivided(
	ctx context.Context, c *cluster.Cluster, src *source.Source, tree *source.Tree, how render.Options, opts Options, divide render.Divide,
) (*Progress, error) {
	if err := CheckNamed(tree, how); err != nil {
		return nil, err
	}
	how = opts.renderFor(c, how)
	r := &Progress{commits: &commits{Source: src, load: how}, present: render.NewPast(tree, how)}
	r.common = Revision{config: configDir(src, tree, how), upstream: newUpstream(src.Fetch, tree.Version), progress: r}
	r.ctx, r.stop = context.WithCancelCause(ctx)
	var err error
	if r.Progress, err = render.Start(r.ctx, tree, how, divide); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

func (o Options) renderFor(c *cluster.Cluster, how render.Options) render.Options {
	how.Assist = o.Assist
	how.ShareMemory = true
	how.Connect = o.Access.charts(c, false)
	how.Lookup = how.Connect
	return how
}

// Revision returns one of its Sets as a Revision.
func (r *Progress) Revision(set render.Set) Revision {
	rev := r.common
	rev.Bundles = set
	return rev
}

// Next waits for the next Revision. It fails only after Stop, or once the context of Render has ended.
func (r *Progress) Next() (Revision, error) {
	set, ok := <-r.Sets
	if !ok {
		return Revision{}, r.ctx.Err()
	}
	return r.Revision(set), nil
}

// Stop ends every render of the tree, also those that passes are making. It is for
// when a newer tree is being rendered, which their bundles then wait for.
func (r *Progress) Stop() { r.stop(bundle.ErrPending) }

// whileNewest returns a context that also ends when the revision's Progress is stopped.
func (r Revision) whileNewest(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.progress == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(r.progress.ctx, func() { cancel(context.Cause(r.progress.ctx)) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

// again renders one of the bundles once more.
func (r Revision) again(ctx context.Context, name string, connect render.Connect) *bundle.Bundle {
	if r.freezes[name].Enforced() {
		return r.Bundles.Again(ctx, name, connect) // No newer tree takes its place.
	}
	ctx, cancel := r.whileNewest(ctx)
	defer cancel()
	return r.Bundles.Again(ctx, name, connect)
}
