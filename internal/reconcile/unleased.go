package reconcile

import (
	"context"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// Most syncs find nothing to do for most bundles, and a Lease costs each of those three
// requests. So a sync begins without one, for as long as no one else has taken it. Such a
// pass may store its status over the very version of the inventory that it has read. At any
// other write it stops, and is made again with the Lease.

// errNeedsLease stops such a pass. It is never reported.
var errNeedsLease = problem.Waitf("needs its Lease")

// leaseUse says whether a pass goes without the Lease.
type leaseUse int

const (
	// leased is for any pass that takes the Lease before it reads the inventory.
	leased leaseUse = iota
	unleased
	// needsLease is for an unleased pass that has been stopped.
	needsLease
)

// requireLease comes before a write.
func (t *tenure) requireLease() error {
	if t.use == leased {
		return nil
	}
	t.use = needsLease
	return errNeedsLease
}

// leasesShared is for how long the bundles share a look at the Leases.
const leasesShared = 2 * time.Second

// survey reads the state of all of a sync's bundles at once. It is safe for concurrent use.
type survey struct {
	cluster *cluster.Cluster
	// configID is empty unless the sync is for all the bundles of a config.
	configID string

	mu sync.Mutex
	// first was read before any inventory, and latest at readAt. They are nil if they cannot be.
	first, latest *lease.Listing
	readAt        time.Time
	inventories   *inventory.Listing
}

// released reports whether a bundle's Lease was free at first, and whether it has stayed so.
// It also returns the latest listing.
func (s *survey) released(ctx context.Context, name string) (atFirst, since bool, latest *lease.Listing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readAt.IsZero() || s.first.Released(name) != "" && time.Since(s.readAt) > leasesShared {
		s.latest, _ = lease.List(ctx, s.cluster) // Taking a Lease will report it, or work without the right to list.
		if s.readAt.IsZero() {
			s.first = s.latest
		}
		s.readAt = time.Now()
	}
	version := s.first.Released(name)
	return version != "", version != "" && version == s.latest.Released(name), s.latest
}

// inventory returns a bundle's, or nil if it has none or that cannot be read.
func (s *survey) inventory(ctx context.Context, name string) *inventory.Inventory {
	if s.configID == "" {
		inv, _ := inventory.Load(ctx, s.cluster, name) // The pass with the Lease reports it.
		return inv
	}
	s.mu.Lock()
	if s.inventories == nil {
		s.inventories = inventory.List(ctx, s.cluster, s.configID)
	}
	s.mu.Unlock()
	return s.inventories.Take(ctx, name)
}

// goUnleased reports whether the pass can begin without the Lease. It then has an inventory.
func (p *pass) goUnleased(ctx context.Context) bool {
	t := &p.tenure
	if p.survey == nil || t.tries > 0 {
		return false
	}
	atFirst, since, latest := p.survey.released(ctx, p.name)
	if since && t.use == leased && !p.likelyToWrite(latest) {
		t.inventory = p.survey.inventory(ctx, p.name)
		t.use = unleased
	}
	if since && t.use == unleased && t.inventory != nil {
		return true
	}
	if atFirst && !since {
		p.rendering.invalidate() // Whoever has had the bundle meanwhile may have changed anything.
	}
	t.use = leased
	t.listed = latest
	return false
}

// likelyToWrite reports whether the bundle is synced alone, and has a new revision. That
// seldom leaves it as it is, and a start without the Lease would read and plan it twice.
func (p *pass) likelyToWrite(leases *lease.Listing) bool {
	b := p.rendering.latest
	alone := p.survey.configID == "" && !b.Spec.Expand
	return alone && b.Revision != "" && b.Revision != leases.TakenFor(p.name)
}
