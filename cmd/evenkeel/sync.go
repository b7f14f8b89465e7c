package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
)

func (a *app) syncCommand() *cobra.Command {
	var from sourceFlags
	var how planFlags
	cmd := &cobra.Command{
		Use:   "sync SOURCE",
		Short: "Converge the cluster on SOURCE once",
		Long: `Converge the cluster on SOURCE once:

  1. fetch and render; an error here writes nothing
  2. issue certificates, and migrate the stored versions of CRDs
  3. apply what differs, each object as soon as what it needs is there
  4. wait until it has rolled out
  5. prune what has left git

` + sourceHelp,
		Example: `  evenkeel sync ./deploy --name shop -n shop
  evenkeel sync git@git.example.com:shop.git --ref v1.4.0 --path prod --name shop
  evenkeel sync https://git.example.com/platform.git --settle 1m --timeout 15m`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := how.options(cmd, from.load.Bundle.Name)
			if err != nil {
				return err
			}
			for tries := 1; ; tries++ {
				var rev reconcile.Revision
				c, err := from.fetch(a, cmd, args, func(f fetched) (err error) {
					rev, err = reconcile.Render(cmd.Context(), f.cluster, f.source, f.tree, from.load, opts)
					return err
				})
				if err != nil {
					return err
				}
				stop := a.follow(&opts)
				reports := reconcile.Sync(cmd.Context(), c, rev, opts)
				stop()
				if tries == 3 || !slices.ContainsFunc(reports, (*reconcile.Report).Superseded) {
					return a.conclude(reports, opts)
				}
				a.say("the source has moved on, so it is fetched again")
			}
		},
	}
	from.register(cmd)
	how.register(cmd)
	how.registerVerify(cmd)
	how.registerWaits(cmd)
	timeoutFlag(cmd, &how.opts.Timeout)
	a.outputFlag(cmd, "text", "json")
	return cmd
}
