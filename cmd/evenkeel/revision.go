package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
)

// revision fetches and renders SOURCE for a cluster, and checks meanwhile that the cluster answers.
func (s *sourceFlags) revision(a *app, cmd *cobra.Command, args []string, opts reconcile.Options) (*cluster.Cluster, reconcile.Revision, error) {
	c, err := a.dial(a.warn)
	if err != nil {
		return nil, reconcile.Revision{}, err
	}
	src, err := s.open(a, cmd, args, c)
	if err != nil {
		return nil, reconcile.Revision{}, err
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	greeted := make(chan error, 1)
	go func() { greeted <- greet(ctx, c) }()
	tree, err := src.Fetch(cmd.Context())
	if err != nil {
		return nil, reconcile.Revision{}, err
	}
	rev, err := reconcile.Render(cmd.Context(), c, src, tree, s.load, opts)
	if err == nil {
		err = <-greeted
	}
	return c, rev, err
}
