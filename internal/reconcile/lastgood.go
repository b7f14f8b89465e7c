package reconcile

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// A loop that gets a bundle while the newest commit is unusable has no good revision
// in memory. It fetches the one that the inventory names.
//
// That render may differ from the one that was applied: flags may have changed, or
// the files may have had uncommitted edits. So it only repairs the objects whose
// digests it matches, and changes and prunes nothing.

const (
	// recallTimeout bounds the fetching and rendering of an earlier commit.
	recallTimeout = 2 * time.Minute
	// recallShared is how long the bundles of a config share that work, or its failure.
	recallShared = 30 * time.Second
)

var errRepairsOnly = problem.Waitf("waits for the newest commit, %w", plan.ErrBehindFailure)

// RenderCommit renders an earlier commit of the source.
type RenderCommit func(ctx context.Context, commit string) (Revision, error)

// history renders earlier commits, each once for all who ask at about the same time.
type history struct {
	render  RenderCommit
	renders sync.Map // of func() (Revision, error), by commit
}

func (h *history) at(ctx context.Context, commit string) (Revision, error) {
	once, _ := h.renders.LoadOrStore(commit, sync.OnceValues(func() (Revision, error) {
		defer time.AfterFunc(recallShared, func() { h.renders.Delete(commit) })
		ctx, cancel := context.WithTimeout(ctx, recallTimeout)
		defer cancel()
		return h.render(ctx, commit)
	}))
	return once.(func() (Revision, error))() //nolint:forcetypeassert // Nothing else is stored.
}

// lastGood returns the bundle as of the last revision that was applied, or nil if none was.
func (l *looping) lastGood(ctx context.Context) (*bundle.Bundle, error) {
	latest := l.rendering.latest
	inv, err := loadInventory(ctx, l.cluster, l.name)
	if err != nil || inv.Stored().UID == "" || !latest.From(inv.Repository) {
		return nil, err
	}
	commit := inv.Status.LastGood(latest.Revision)
	if commit == "" {
		return nil, errors.New("the inventory names no earlier commit")
	}
	past, err := l.keeper.history.at(l.keeper.ctx, commit)
	if err != nil {
		return nil, fmt.Errorf("commit %.12s cannot be had: %w", commit, err)
	}
	for _, b := range past.Bundles.Bundles() {
		if b.Spec.Name == l.name && b.Err == nil {
			return b, nil
		}
	}
	return nil, fmt.Errorf("it does not render at commit %.12s either", commit)
}

// recall makes sure of a fallback, and reports it if there can be none.
func (p *pass) recall(ctx context.Context) {
	r := &p.rendering
	if r.fallback != nil {
		return
	}
	b, err := p.mode.lastGood(ctx)
	r.fallback = b
	r.recalled = b
	if err != nil {
		// Not wrapped: why the earlier commit is out of reach says nothing of how to retry this one.
		p.report.add(fmt.Errorf("nothing of bundle %s is being enforced: %s", p.name, err.Error()))
		p.alarm.set(time.Now().Add(recallShared))
	}
}

// EnforceLastGood is Enforce for a loop that has never had a revision, because its
// source or config is unusable. It reports whether it has found bundles to work on.
func (k *Keeper) EnforceLastGood(cause Unusable) (bool, error) {
	known, err := cause.bundles(k.ctx, k.cluster, k.opts.Only)
	if err != nil || known.tree == nil {
		return false, err
	}
	var r Revision
	for _, name := range known.names {
		inv, err := loadInventory(k.ctx, k.cluster, name)
		if err != nil {
			return false, err
		}
		if inv.Stored().UID == "" || inv.Orphaned || !known.ours(inv) {
			continue
		}
		if inv.Config != "" {
			r.config = dirOf(cause.Source, known.tree)
		}
		r.Bundles = append(r.Bundles, render.Loaded{Bundle: &bundle.Bundle{
			Spec: config.Bundle{Name: name}, Repository: inv.Repository, Revision: known.tree.Revision, Err: cause.Err,
		}})
	}
	k.follow(index(r, k.opts.Only))
	return len(r.Bundles) > 0, nil
}

// SourceFails has status show why there is no newer revision than the one in force,
// or with a nil error that there is no such cause. revision is empty if the source cannot be read.
func (k *Keeper) SourceFails(revision string, err error) {
	var failure *inventory.Failure
	if err != nil {
		failure = storedFailure(revision, problem.Split(err))
	}
	if failure.Repeats(k.sourceFailure.Load()) {
		return
	}
	k.sourceFailure.Store(failure)
	for _, l := range k.loops {
		l.alarm.ring()
	}
}
