package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/internal/handoff"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	renderer "github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/render"
)

func (a *app) diffCommand() *cobra.Command {
	var from sourceFlags
	var how planFlags
	var base string
	cmd := &cobra.Command{
		Use:   "diff SOURCE",
		Short: "Show what sync would do, and write nothing",
		Long: `Show what sync would do, and write nothing. Secret values are never printed.

The server is asked by dry run. With only get and list rights, changes are worked
out locally instead. --base compares two revisions, and needs no cluster.

Exit codes: 0 no difference; 1 a difference; 2 an error, or a plan that sync
would refuse, which is still printed.

` + sourceHelp,
		Example: `  evenkeel diff ./deploy --name shop -n shop
  evenkeel diff ./deploy --base main -o markdown
  evenkeel diff https://git.example.com/shop.git --base v1.3.0 --ref v1.4.0`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			from.load.KeepEncrypted = true
			from.load.Chart.Placeholders = true
			var p *diff.Plan
			if base != "" {
				p, err = a.diffRevisions(cmd, args, &from, base)
			} else {
				p, err = a.diffCluster(cmd, args, &from, &how)
			}
			if err != nil {
				return err
			}
			return a.printPlan(p)
		},
	}
	from.register(cmd)
	from.registerOffline(cmd)
	how.register(cmd)
	how.registerVerify(cmd)
	timeoutFlag(cmd, &how.opts.Timeout)
	cmd.Flags().StringVar(&base, "base", "", "compare with this `ref`, or in a checkout with its merge base, and not with a cluster")
	cmd.Flags().BoolVar(&how.opts.ReadOnly, "read-only", false, "send no dry run, even with the right to")
	a.outputFlag(cmd, "text", "markdown", "json")
	return cmd
}

func (a *app) diffCluster(cmd *cobra.Command, args []string, from *sourceFlags, how *planFlags) (*diff.Plan, error) {
	opts, err := how.options(cmd, from.load.Bundle.Name)
	if err != nil {
		return nil, err
	}
	from.load.Assist = opts.Assist
	var bundles []render.Bundle
	got, err := from.fetch(a, cmd, args, func(f fetched) (err error) {
		if err := reconcile.CheckNamed(f.tree, from.load); err != nil {
			return err
		}
		bundles, err = load(cmd.Context(), f.source, f.tree, from.load)
		return err
	})
	if errors.Is(err, errNoCluster) {
		return nil, problem.Hint(err, "or compare two revisions with --base REF")
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(opts.Timeout, reconcile.DefaultTimeout))
	defer cancel()
	var options diff.Options
	handoff.Put(&options, &reconcile.Request{Cluster: got.cluster, Options: opts})
	p, err := diff.Compute(ctx, got.cluster.Config, bundles, options)
	if errors.Is(err, context.DeadlineExceeded) {
		err = problem.Hint(fmt.Errorf("comparing with the cluster: %w", err), "raise --timeout")
	}
	return p, err
}

func (a *app) diffRevisions(cmd *cobra.Command, args []string, from *sourceFlags, ref string) (*diff.Plan, error) {
	ctx := cmd.Context()
	src, err := from.open(a, cmd, args, nil)
	if err != nil {
		return nil, err
	}
	tree, err := src.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	head, err := load(ctx, src, tree, from.load)
	if err != nil {
		return nil, err
	}
	var base []render.Bundle
	if tree, err = src.Base(ctx, ref); err == nil {
		base = loadBase(ctx, src, tree, from.load, head)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	p := diff.Revisions(base, head)
	if only := from.load.Bundle.Name; only != "" {
		p.Bundles = slices.DeleteFunc(p.Bundles, func(b diff.Bundle) bool { return b.Name != only })
	}
	return p, ctx.Err()
}

// load is render.Load with every option of the command line, so that diff takes
// the path that a program does.
func load(ctx context.Context, src *source.Source, tree *source.Tree, how renderer.Options) ([]render.Bundle, error) {
	var opts render.Options
	handoff.Put(&opts, &renderer.Request{Tree: tree, Options: how})
	return render.Load(ctx, src.String(), opts)
}

// loadBase renders the older revision. Its faults are no error, since the change
// under review may be what mends them.
func loadBase(ctx context.Context, src *source.Source, tree *source.Tree, opts renderer.Options, head []render.Bundle) []render.Bundle {
	if renderer.HasConfig(tree) {
		opts.Bundle.Name = "" // The bundle may be new.
	}
	base, err := load(ctx, src, tree, opts)
	if err != nil {
		for _, b := range head {
			base = append(base, render.Bundle{Name: b.Name, Namespace: b.Namespace, Revision: tree.Revision, Err: err})
		}
	}
	return base
}

// printPlan prints the plan, and then repeats its refusals where errors go.
func (a *app) printPlan(p *diff.Plan) (err error) {
	switch a.output {
	case "json":
		err = p.WriteJSON(a.stdout)
	case "markdown":
		err = p.WriteMarkdown(a.stdout)
	default:
		err = p.WriteText(a.stdout, diff.TextOptions{Color: fancy(a.stdout)})
	}
	switch {
	case err != nil:
		return err
	case p.Refused():
		return refusals(p)
	case p.Changed():
		return exitPending
	}
	return nil
}

func refusals(p *diff.Plan) error {
	var errs []error
	add := func(subject string, r *diff.Refusal) {
		if r == nil {
			return
		}
		err := errors.New(subject + r.Message)
		for _, hint := range slices.Backward(r.Hints) {
			err = problem.Hint(err, "%s", hint)
		}
		errs = append(errs, err)
	}
	for _, b := range p.Bundles {
		for _, r := range b.Refusals {
			add("", &r)
		}
		for _, t := range b.Tasks {
			add(t.Object.String()+": ", t.Refusal)
		}
		for _, c := range b.Changes {
			add(c.Object.String()+": ", c.Refusal)
		}
	}
	return errors.Join(errs...)
}
