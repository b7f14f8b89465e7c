package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// fetched is SOURCE as it is now, and the cluster that it is for.
type fetched struct {
	cluster *cluster.Cluster
	source  *source.Source
	tree    *source.Tree
}

// fetch fetches SOURCE and hands it to render, and checks meanwhile that the cluster answers.
func (s *sourceFlags) fetch(a *app, cmd *cobra.Command, args []string, render func(fetched) error) (*cluster.Cluster, error) {
	c, err := a.dial(a.warn)
	if err != nil {
		return nil, err
	}
	src, err := s.open(a, cmd, args, c)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	reached := make(chan error, 1)
	go func() { reached <- reach(ctx, c) }()
	tree, err := src.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	if err := render(fetched{c, src, tree}); err != nil {
		return nil, err
	}
	return c, <-reached
}
