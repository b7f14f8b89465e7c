package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// recordTimeout bounds the recording of a failure, which may be holding up the
// exit of the process, and whose cause may keep the cluster from answering too.
// It allows for six requests to a slow server.
const recordTimeout = 40 * time.Second

// unplanned is a sync that failed before it had a plan for a bundle. Unless that
// is stored, status goes on saying that all is well.
type unplanned struct {
	// ours reports whether the sync would have been let work on an inventory.
	ours func(*inventory.Inventory) bool
	// began is when the source was read. A status from after that is newer than this.
	began time.Time
}

// record stores the errors of r beside the bundle's status. It takes the Lease for
// that unless t has it, and does not wait for it: its holder reports for itself.
func (u unplanned) record(ctx context.Context, t *tenure, r *Report) {
	if err := u.store(ctx, t, r); err != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("status will not show the failure of bundle %s: %v", t.name, err))
	}
}

func (u unplanned) store(life context.Context, t *tenure, r *Report) error {
	ctx, cancel := context.WithTimeout(life, recordTimeout)
	defer cancel()
	failure := storedFailure(r.Revision, r.Commit, r.Errors)
	if !t.held() {
		// Looking first keeps a failure that is repeated, or none of ours to record, from writing a Lease.
		inv, err := loadInventory(ctx, t.cluster, t.name)
		r.NotOurs = err == nil && inv.Stored().UID != "" && (inv.Orphaned || !u.ours(inv))
		if err != nil || !u.isNews(inv, failure) {
			return err
		}
		t = &tenure{cluster: t.cluster, name: t.name, duration: t.duration}
		err = t.acquire(ctx, life, "")
		if problem.Waiting(err) {
			r.NotOurs = true
			return fmt.Errorf("it %w", err)
		}
		if err != nil {
			return err
		}
		defer t.lock.Release(life, false)
	}
	fenced, stop := context.WithTimeout(t.ctx, recordTimeout)
	defer stop()
	if err := t.load(fenced); err != nil || !u.isNews(t.inventory, failure) {
		return err
	}
	inv := t.inventory
	r.StatusBefore = t.found
	r.warn(t.noteFailure(fenced, failure))
	inv.Status.LaterFailure = failure
	if err := t.save(fenced); err != nil {
		return err
	}
	r.StatusAfter = inv.Status
	r.Inventory = inv.Stored()
	return nil
}

// storedFailure returns errors as status keeps them.
func storedFailure(revision string, commit bundle.Commit, errs []error) *inventory.Failure {
	return &inventory.Failure{Revision: revision, Commit: storable(commit), Errors: abridge(problem.Messages(errs)), Time: time.Now().UTC().Truncate(time.Second)}
}

func (u unplanned) isNews(inv *inventory.Inventory, f *inventory.Failure) bool {
	// Saving would clear the marks of one that is orphaned or damaged.
	if inv.Stored().UID == "" || inv.Orphaned || inv.Damaged != nil || !u.ours(inv) {
		return false
	}
	if !u.began.IsZero() && inv.Status.Time.After(u.began) {
		return false
	}
	return !f.Repeats(inv.Status.LaterFailure)
}

// recordUnplanned is for a pass that has failed for good without a plan.
func (p *pass) recordUnplanned(ctx context.Context) {
	r := p.report
	if p.plan != nil || len(r.Errors) == 0 || r.Retrying || r.Elsewhere || ctx.Err() != nil {
		return
	}
	b := p.rendering.latest
	u := unplanned{ours: func(inv *inventory.Inventory) bool { return b.From(inv.Repository) && plan.SameEntryPoint(inv, b) }}
	if upstream := p.rendering.rev.upstream; upstream != nil && !p.tenure.held() {
		u.began = upstream.fetched
	}
	u.record(p.life, &p.tenure, r)
}

// Unusable is a source that could not be fetched, or whose bundles could not be listed.
type Unusable struct {
	Source *source.Source
	// Tree is nil if the fetch failed.
	Tree  *source.Tree
	Began time.Time
	Err   error
}

// lastSynced are the bundles that may have come from an unusable source.
type lastSynced struct {
	// tree says where the source is. It is nil if that is not known.
	tree      *source.Tree
	names     []string
	configIDs []string
}

// bundles finds the bundles that were last synced from that place, or just those under the one named.
func (u Unusable) bundles(ctx context.Context, c *cluster.Cluster, only string) (found lastSynced, err error) {
	found.tree = u.Tree
	if found.tree == nil {
		found.tree = u.Source.Locate()
	}
	if found.tree == nil {
		return found, nil
	}
	for _, repository := range append([]string{found.tree.Repository}, found.tree.Aliases...) {
		found.configIDs = append(found.configIDs, inventory.ConfigID(repository, dirOf(u.Source, found.tree)))
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if only == "" {
		found.names, err = inventory.NamesIn(ctx, c, found.configIDs)
		return found, err
	}
	inv, _ := inventory.Load(ctx, c, only) // Whoever works on it reports that.
	units, err := inv.Units(ctx, c)
	found.names = append([]string{only}, units...)
	return found, err
}

func (l lastSynced) ours(inv *inventory.Inventory) bool {
	return source.Same(inv.Repository, l.tree) && (inv.Config == "" || slices.Contains(l.configIDs, inv.Config))
}

// RecordUnusable stores the failure with each bundle that was last synced from
// that place, or just with Options.Only. It returns a report for each that it tried.
func RecordUnusable(ctx context.Context, c *cluster.Cluster, cause Unusable, opts Options) ([]*Report, error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, nil
	}
	known, err := cause.bundles(ctx, c, opts.Only)
	if err != nil || known.tree == nil {
		return nil, err
	}
	u := unplanned{began: cause.Began, ours: known.ours}
	e := newEngine(ctx, c, opts, opts.Only)
	defer e.end()
	reports := make([]*Report, len(known.names))
	var g errgroup.Group
	g.SetLimit(parallelPasses)
	for i, name := range known.names {
		reports[i] = &Report{Bundle: name, Revision: known.tree.Revision, Commit: known.tree.Commit, State: inventory.Failed}
		reports[i].add(cause.Err)
		g.Go(func() error {
			u.record(e.life, &tenure{cluster: c, name: name, duration: e.opts.LeaseDuration}, reports[i])
			return nil
		})
	}
	return reports, g.Wait()
}
