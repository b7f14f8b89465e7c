package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/internal/events"
	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/loop/notify"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
)

func (a *app) syncCommand() *cobra.Command {
	var from sourceFlags
	var how planFlags
	var notices notify.Options
	cmd := &cobra.Command{
		Use:   "sync SOURCE",
		Short: "Converge the cluster on SOURCE once",
		Long: `Converge the cluster on SOURCE once:

  1. fetch and render; an error here changes no object, and shows in status
  2. issue certificates, and migrate the stored versions of CRDs
  3. apply what differs, each object as soon as what it needs is there
  4. wait until it has rolled out
  5. prune what has left git

` + sourceHelp + "\n\n" + assistHelp,
		Example: `  evenkeel sync ./deploy --name shop -n shop
  evenkeel sync git@git.example.com:shop.git --ref v1.4.0 --path prod --name shop
  evenkeel sync https://git.example.com/platform.git --settle 1m --timeout 15m`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := how.options(cmd, from.load.Bundle.Name)
			if err != nil {
				return err
			}
			if err := notify.CheckURLFile(notices.URLFile); err != nil {
				return err
			}
			s := &oneSync{app: a, notices: notices}
			defer func() { s.notifier.Close() }()
			for tries := 1; ; tries++ {
				reports, err := s.syncSource(cmd, args, &from, opts)
				if err != nil {
					return err
				}
				if tries == 3 || !slices.ContainsFunc(reports, (*reconcile.Report).Superseded) {
					s.notify(cmd.Context(), reports)
					return a.conclude(reports, opts)
				}
				if slices.ContainsFunc(reports, func(r *reconcile.Report) bool {
					return errors.Is(errors.Join(r.Waiting...), reconcile.ErrFreezeChanged)
				}) {
					a.say("a bundle has been suspended, resumed or rolled back meanwhile, so the sync begins again")
				} else {
					a.say("the source has moved on, so it is fetched again")
				}
			}
		},
	}
	from.register(cmd)
	how.register(cmd)
	how.registerVerify(cmd)
	how.registerWaits(cmd)
	notifyFlag(cmd, &notices)
	timeoutFlag(cmd, &how.opts.Timeout)
	a.outputFlag(cmd, "text", "json")
	return cmd
}

// oneSync is one run of the command, which may fetch SOURCE several times.
type oneSync struct {
	*app
	notices notify.Options
	// notifier is nil until there is a cluster.
	notifier *notify.Notifier
}

func (s *oneSync) startNotifier(ctx context.Context, c *cluster.Cluster) {
	if s.notifier == nil {
		s.notifier = notify.Start(ctx, c, s.notices, func(err error) { s.warn(err.Error()) })
	}
}

// notify passes on how the bundles have ended, unless that is only that the sync was interrupted.
func (s *oneSync) notify(ctx context.Context, reports []*reconcile.Report) {
	if ctx.Err() != nil {
		return
	}
	for _, r := range reports {
		s.notifier.Observe(r)
	}
}

// syncSource fetches SOURCE, and converges on it.
func (s *oneSync) syncSource(cmd *cobra.Command, args []string, from *sourceFlags, opts reconcile.Options) ([]*reconcile.Report, error) {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	if isSidecar(args, opts) {
		c, set, err := from.followOnce(s.app, cmd)
		if err != nil {
			return nil, err
		}
		return s.sync(ctx, c, reconcile.Revision{Bundles: set}, opts), nil
	}
	var rev reconcile.Revision
	began := time.Now()
	got, err := from.fetch(s.app, cmd, args, func(f fetched) error {
		progress, err := reconcile.Render(ctx, f.cluster, f.source, f.tree, from.load, opts)
		if err == nil {
			rev, err = progress.Next()
		}
		return err
	})
	if err != nil {
		if got.source != nil && !got.rendered {
			s.recordUnusable(ctx, got.cluster, reconcile.Unusable{Source: got.source, Tree: got.tree, Began: began, Err: err}, opts)
		}
		return nil, err
	}
	return s.sync(ctx, got.cluster, rev, opts), nil
}

// sync converges a revision, and shows and records what it does.
func (s *oneSync) sync(ctx context.Context, c *cluster.Cluster, rev reconcile.Revision, opts reconcile.Options) []*reconcile.Report {
	recorder := s.startEvents(ctx, c)
	defer recorder.Close()
	stop := s.follow(&opts)
	defer stop()
	recorder.Follow(&opts)
	s.startNotifier(ctx, c)
	show := opts.OnEvent
	opts.OnEvent = func(e result.Event) {
		currentPace.Store(&writingPace)
		show(e)
		s.notifier.Did(e)
	}
	reports := reconcile.Sync(ctx, c, rev, opts)
	recorder.Conclude(reports)
	return reports
}

// recordUnusable leaves word of a source's failure in the cluster: nobody may be
// reading the output of a sync that cron has started.
func (s *oneSync) recordUnusable(ctx context.Context, c *cluster.Cluster, cause reconcile.Unusable, opts reconcile.Options) {
	recorder := s.startEvents(ctx, c)
	defer recorder.Close()
	reports, err := reconcile.RecordUnusable(ctx, c, cause, opts)
	if err != nil {
		s.warn("status will not show the failure: " + err.Error())
	}
	for _, r := range reports {
		for _, warning := range r.Warnings {
			s.warn(warning)
		}
	}
	recorder.Conclude(reports)
	s.startNotifier(ctx, c)
	s.notify(ctx, reports)
}

func (a *app) startEvents(ctx context.Context, c *cluster.Cluster) *events.OneSync {
	return &events.OneSync{Recorder: events.Start(ctx, c, func(err error) { a.warn("Events cannot be recorded: " + err.Error()) })}
}
