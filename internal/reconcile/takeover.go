package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// takeLease takes the bundle's Lease, unless we have it.
func (p *pass) takeLease(ctx context.Context) error {
	if p.tenure.held() {
		return nil
	}
	p.stopWatching()
	if lost := p.tenure.end(); lost != nil {
		// We have been cut off, or the cluster has been restored, and all that we know may be stale.
		p.connections.each((*live.Cache).Reset)
		p.freezes.cache.Reset()
		p.cluster.Rediscover()
		p.key.forget()
		p.planner = nil // It has made digests with the old key.
		p.backoff = backoff{}
		p.verify = true
		return fmt.Errorf("bundle %s: %w", p.name, lost)
	}
	if err := p.tenure.acquire(ctx, p.life, p.rendering.latest.Revision); err != nil {
		return err
	}
	context.AfterFunc(p.tenure.ctx, p.alarm.ring)
	if p.tenure.tries > 1 {
		p.rendering.invalidate() // Whoever has had the bundle meanwhile may have changed anything.
	}
	return nil
}

// catchUp reads the inventory if need be, and checks what we rendered against it.
func (p *pass) catchUp(ctx context.Context) error {
	if err := p.tenure.load(ctx); err != nil {
		return err
	}
	if !p.tenure.verified {
		if err := p.refuseOlder(ctx); err != nil {
			return err
		}
		p.tenure.verified = true
	}
	state := p.tenure.inventory.Release
	if release := p.rendering.latest.Release; release == nil || release.Follows(state) {
		return nil
	}
	p.rendering.invalidate()
	if state == nil {
		return nil
	}
	// A render reads what is stored.
	return cmp.Or(p.tenure.restore(ctx), p.tenure.save(ctx))
}

// refuseOlder makes sure, after taking a Lease, that our revision is not older
// than what its last holder applied.
func (p *pass) refuseOlder(ctx context.Context) error {
	last := p.tenure.inventory.Status
	r := &p.rendering
	if r.fallback != nil && (r.fallback.Revision != last.LastGood(r.latest.Revision) || !slices.Equal(r.fallback.Sources, last.Sources)) {
		r.fallback = nil
	}
	if p.frozen().Enforced() {
		return nil // To go back is just what is wanted.
	}
	if err := p.refuseOlderSources(ctx, last); err != nil {
		return err
	}
	source := r.rev.upstream
	if source == nil || !mayBeNewer(last, r.latest.Revision, source.fetched) {
		return nil
	}
	// It stays, so that a later pass takes the answer of a source that is slow.
	p.tenure.askedAt = cmp.Or(p.tenure.askedAt, source.justNow())
	return source.unchanged(ctx, p.life, p.tenure.askedAt)
}

// refuseOlderSources is refuseOlder for a bundle's own sources: a tag or range may
// have moved on since we looked it up, and the last holder may have followed it.
func (p *pass) refuseOlderSources(ctx context.Context, last inventory.Status) error {
	rev := p.rendering.rev
	differs := slices.ContainsFunc(p.rendering.latest.Sources, func(s bundle.Source) bool {
		pin := s.Pin(last.Sources)
		return pin != "" && pin != s.Resolved
	})
	if !differs || rev.progress == nil || last.Time.Before(rev.upstream.fetched.Add(-clockSkew)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pollPatience)
	defer cancel()
	rev.progress.commits.Source.NextRound()
	switch moved, err := rev.Bundles.Moved(ctx, p.name); {
	case moved:
		return problem.Waitf("waits to be fetched again: %w", bundle.ErrSuperseded)
	case err != nil:
		return problem.Waitf("waits for a fresh look at its source: %w", err)
	}
	return nil
}

// clockSkew is how far another process's clock may be behind ours.
const clockSkew = 5 * time.Minute

// mayBeNewer reports whether the last holder may have applied a later revision
// than the one that we fetched at the given time.
func mayBeNewer(last inventory.Status, revision string, fetched time.Time) bool {
	return last.Revision != revision && last.Time.After(fetched.Add(-clockSkew))
}
