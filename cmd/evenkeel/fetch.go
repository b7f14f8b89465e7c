package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// fetched is SOURCE as it is now, and the cluster that it is for.
type fetched struct {
	cluster  *cluster.Cluster
	source   *source.Source
	tree     *source.Tree
	rendered bool
}

// fetch fetches SOURCE and hands it to render, and checks meanwhile that the cluster answers.
// With an error, it returns as much as it had by then.
func (s *sourceFlags) fetch(a *app, cmd *cobra.Command, args []string, render func(fetched) error) (f fetched, err error) {
	if f.cluster, err = a.dial(a.warn); err != nil {
		return f, err
	}
	if f.source, err = s.open(a, cmd, args, f.cluster); err != nil {
		return f, err
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	reached := make(chan error, 1)
	c := f.cluster
	go func() { reached <- reach(ctx, c) }()
	if f.tree, err = f.source.Fetch(ctx); err != nil {
		return f, err
	}
	if err := render(f); err != nil {
		return f, err
	}
	f.rendered = true
	return f, <-reached
}
