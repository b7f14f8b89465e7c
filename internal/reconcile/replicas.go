package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// Loops that follow the same config divide its bundles evenly. Each leaves those of the
// others unrendered and unwatched. That only saves work: who may write is still up to
// each bundle's Lease, and a loop that cannot tell who else is there tries for them all.

// replicas is a Keeper's place among those loops.
type replicas struct {
	// calling is held while roster is used, which Keeper.mu must not be.
	calling sync.Mutex
	roster  *lease.Roster
	// elsewhere has the replica of each bundle that is not ours.
	elsewhere atomic.Pointer[map[string]string]

	// The rest is guarded by Keeper.mu.

	// group is empty if there is nothing to divide.
	group   string
	bundles []string
	// roll was last read at calledAt.
	roll     lease.Roll
	calledAt time.Time
	// unheldSince has the bundles of others that no one holds. After a while we try for
	// those too, and they are rescued for as long as the replicas stay the same.
	unheldSince map[string]time.Time
	rescued     map[string]bool
}

// owner returns the replica that a bundle is left to, or "" if that is us.
func (r *replicas) owner(name string) string {
	if all := r.elsewhere.Load(); all != nil {
		return (*all)[name]
	}
	return ""
}

func (r *replicas) leaves(name string) bool { return r.owner(name) != "" }

// list takes the bundles to divide from a revision. While that renders, it may not have all its units yet.
func (r *replicas) list(rev *revision) {
	if !rev.rendering {
		r.bundles = nil
	}
	for _, b := range rev.selected {
		r.bundles = append(r.bundles, b.Spec.Name)
	}
	r.bundles = slices.Compact(slices.Sorted(slices.Values(r.bundles)))
}

// Render is the package's Render, but leaves out the bundles of the other replicas.
func (k *Keeper) Render(ctx context.Context, src *source.Source, tree *source.Tree, how render.Options) (*Progress, error) {
	configID := inventory.ConfigID(tree.Repository, dirOf(src, tree))
	divide := func(listed []config.Bundle) func(string) bool {
		if k.join(configID, listed) {
			k.callRoll()
		}
		return k.replicas.leaves
	}
	return renderDivided(ctx, k.cluster, src, tree, how, k.opts, divide)
}

// join puts the loop in the group for some bundles, and reports whether that is a new one.
func (k *Keeper) join(configID string, listed []config.Bundle) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := &k.replicas
	before := r.group
	r.group = ""
	if slices.ContainsFunc(listed, func(b config.Bundle) bool { return b.Expand }) || len(listed) > 1 && k.opts.Only == "" {
		r.group = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, configID, k.opts.Only, k.opts.Assist)))
	}
	if r.group != before {
		r.roll = lease.Roll{}
	}
	for _, b := range listed {
		if (k.opts.Only == "" || k.opts.Only == b.Name) && !slices.Contains(r.bundles, b.Name) {
			r.bundles = append(r.bundles, b.Name)
		}
	}
	k.reallocate()
	return r.group != before
}

// followReplicas keeps the division up to date.
func (k *Keeper) followReplicas() {
	wait.UntilWithContext(k.ctx, func(context.Context) { k.callRoll() }, k.opts.LeaseDuration/5)
}

// callRoll finds out who is there, and divides the bundles anew. The last roll stands through a short failure.
func (k *Keeper) callRoll() {
	r := &k.replicas
	r.calling.Lock()
	defer r.calling.Unlock()
	k.mu.Lock()
	group := r.group
	bundles := slices.Clone(r.bundles)
	k.mu.Unlock()
	if group == "" {
		r.roster.Leave(k.life)
		return
	}
	ctx, cancel := context.WithTimeout(k.ctx, k.opts.LeaseDuration)
	defer cancel()
	roll, err := r.roster.Call(ctx, group, bundles)
	// One that may not see the others must not be counted on by them.
	if err == nil {
		err = r.roster.Join(ctx, k.life, group)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case group != r.group, k.ctx.Err() != nil, err != nil && time.Since(r.calledAt) < k.opts.LeaseDuration:
		return
	case err != nil:
		roll = lease.Roll{}
	default:
		r.calledAt = time.Now()
	}
	if !slices.Equal(roll.Replicas, r.roll.Replicas) {
		r.rescued = map[string]bool{}
	}
	r.roll = roll
	k.reallocate()
}

// reallocate brings the watches, renders and workers in line with the roll. The caller holds mu.
func (k *Keeper) reallocate() {
	r := &k.replicas
	elsewhere := r.others(2 * k.opts.LeaseDuration)
	var ours []string
	if len(elsewhere) > 0 {
		ours = slices.DeleteFunc(slices.Clone(r.bundles), func(name string) bool { return elsewhere[name] != "" })
	}
	// A bundle's objects must be watched before its next pass looks for them.
	k.connections.narrow(ours)
	before := ptr.Deref(r.elsewhere.Swap(&elsewhere), nil)
	if k.newest != nil && k.newest.progress != nil {
		k.newest.progress.LeaveOut(r.leaves)
	}
	for name, l := range k.loops {
		if elsewhere[name] != before[name] {
			l.alarm.ring()
		}
	}
}

// others returns the replica of each bundle that is not ours. One that has gone unheld for
// longer than patience counts as ours too: its replica may be stuck at an older commit.
func (r *replicas) others(patience time.Duration) map[string]string {
	if len(r.roll.Replicas) == 0 {
		r.unheldSince = nil
		return nil
	}
	self := r.roster.Identity()
	holders := maps.Clone(r.roll.Holders)
	for name := range r.rescued {
		if slices.Contains(r.roll.Replicas, holders[name]) {
			delete(r.rescued, name)
		} else {
			delete(holders, name) // It must not push another out of our share.
		}
	}
	owners := allocate(r.bundles, append(slices.Clone(r.roll.Replicas), self), holders)
	unheldSince := map[string]time.Time{}
	for name, owner := range owners {
		if owner != self && r.roll.Holders[name] == "" {
			unheldSince[name] = cmp.Or(r.unheldSince[name], time.Now())
		}
	}
	r.unheldSince = unheldSince
	for name, since := range unheldSince {
		if time.Since(since) > patience {
			r.rescued[name] = true
		}
	}
	maps.DeleteFunc(owners, func(name, owner string) bool { return owner == self || r.rescued[name] })
	return owners
}

// leaveToReplica ends the pass of a bundle that is another replica's, and frees all that we have of it.
func (p *pass) leaveToReplica(owner string) {
	p.finish()
	p.tenure.inventory = nil
	p.rendering.fallback = nil
	p.rendering.recalled = nil
	p.planner = nil
	p.report.Elsewhere = true
	p.report.add(problem.Waitf("bundle %s is left to the replica %s", p.name, owner))
}

// awaitLeftOut has the bundles of the other replicas rendered, if planning has shown that they may
// have a say. It takes the error of planning, and returns a wait in its place.
func (p *pass) awaitLeftOut(planning error) error {
	rev := p.rendering.rev
	if !rev.leavesOut {
		return planning
	}
	if errors.Is(planning, bundle.ErrPending) || planning == nil && p.plan.ConcernsSiblings() {
		rev.progress.RenderAll()
		return problem.Waitf("waits for the bundles of the other replicas to be rendered here too")
	}
	return planning
}

// storedStanding works out from its inventory what the bundle of another replica has yet to prune.
func (p *pass) storedStanding(ctx context.Context, name string) standing {
	rev := p.rendering.rev
	inv, err := inventory.Load(ctx, p.cluster, name)
	switch {
	case err != nil:
		return standing{}
	case inv == nil:
		return standing{planned: true}
	case rev.suspended(name):
		return prunesOf(inv, rev.listing().siblings)
	case rev.byName[name].Err != nil:
		return standing{}
	// What it still lists then is kept by a guard.
	case inv.Status.State == inventory.Synced && inv.Status.Revision == rev.byName[name].Revision:
		return standing{planned: true}
	}
	return prunesOf(inv, rev.siblings)
}
