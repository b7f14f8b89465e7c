package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// maxRounds bounds how often one run starts over.
const maxRounds = 8

// errAgain ends a round that has changed what the route must be.
var errAgain = errors.New("the CRD keeps changing")

// migration is one run.
type migration struct {
	cluster *cluster.Cluster
	name    string
	next    *definition // nil if manual
	terms
	allowLoss bool
	// operatorDue says that the planner has yet to bring up the incoming operator.
	operatorDue bool
	// warns says that planning did not see the objects, so their warnings are news.
	warns    bool
	apply    func(context.Context) error
	progress func(string)

	live    *definition
	found   *findings // of the last check
	objects int       // in the last rewrite
	ticked  time.Time
}

// tick reports a count, but only now and then, and not for work that is soon over.
func (m *migration) tick(text string) {
	if time.Since(m.ticked) >= 2*time.Second {
		m.ticked = time.Now()
		m.progress(text)
	}
}

func (m *migration) run(ctx context.Context) error {
	m.ticked = time.Now()
	var err error
	for range maxRounds {
		if err = m.reload(ctx); err != nil {
			return err
		}
		if err = m.round(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		// Another process on the same migration can make any step fail by getting ahead.
		raced := errors.Is(err, errMoved) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if before := m.live; !raced && !errors.Is(err, errAgain) && (m.reload(ctx) != nil || !m.movedSince(before)) {
			return err
		}
	}
	return problem.Waitf("waits for the CRD to settle: %w", err)
}

func (m *migration) round(ctx context.Context) error {
	// If the last run dropped a version too soon, nothing can be read until it is back.
	if _, err := m.confirm(ctx); err != nil {
		return err
	}
	r, err := m.route(ctx)
	if err != nil {
		return err
	}
	if err := r.obstacle(); err != nil {
		return err
	}
	if !m.manual && (r.rewrite || r.forCheck() != nil) {
		if err := m.try(ctx, r.trial()); err != nil {
			return err
		}
	}
	if err := m.write(ctx, r.forCheck()); err != nil {
		return err
	}
	if r.needsOperator() && m.operatorDue {
		return problem.Waitf("waits for the incoming operator, which alone can convert its objects to %s", r.next.storage())
	}
	r = r.from(m.live)
	if err := m.check(ctx, r); err != nil {
		return err
	}
	if r.rewrite {
		if err := m.migrate(ctx, r); err != nil {
			return err
		}
		if r.firstHop {
			return errAgain
		}
	}
	return m.land(ctx, r.from(m.live))
}

func (m *migration) route(ctx context.Context) (*route, error) {
	if m.manual {
		return newRoute(m.live, m.live, m.terms), nil
	}
	return findRoute(ctx, m.cluster, m.live, m.next, m.terms)
}

// from returns the route that is left once the CRD has become live.
func (r *route) from(live *definition) *route { return newRoute(live, r.next, r.terms) }

// check refuses a loss, or saves the objects if it is allowed.
func (m *migration) check(ctx context.Context, r *route) error {
	if !r.lossy() && (!m.warns || !r.rewrite) {
		return nil
	}
	k := check{route: r, versions: r.reads(), validates: m.warns, progress: m.tick}
	saved := backup{shelf: backups(m.cluster, m.name)}
	if m.allowLoss {
		k.save = func(u *unstructured.Unstructured) error { return saved.add(ctx, u) }
	}
	found, err := k.run(ctx, m.cluster)
	if err != nil {
		return err
	}
	if m.warns {
		m.warns, m.found = false, found
		if !m.manual {
			for _, line := range append(found.warnings(), m.lossWarnings(found)...) {
				m.progress(line)
			}
		}
	}
	if !m.allowLoss {
		return found.refusal(r)
	}
	return saved.flush(ctx)
}

func (m *migration) lossWarnings(found *findings) []string {
	if !m.allowLoss {
		return nil
	}
	return found.lossWarnings(m.name)
}

// migrate bridges, rewrites, records and trims.
func (m *migration) migrate(ctx context.Context, r *route) error {
	storage := m.live.storage()
	if err := m.write(ctx, r.bridge()); err != nil {
		return err
	}
	all, err := openLanes(ctx, m.cluster, width, expectation{definition: m.live})
	if err != nil {
		return err
	}
	defer all.close()
	if storage != r.target {
		if err := m.checkAgain(ctx, r.from(m.live), storage); err != nil {
			return err
		}
	}
	if m.objects, err = newRewriter(all, r.target, r.keeps, m.tick).untilQuiet(ctx); err != nil {
		return err
	}
	if !m.manual {
		if err := saveRecord(ctx, m.cluster, r.from(m.live)); err != nil {
			return err
		}
	}
	return m.setStored(ctx, []string{r.target})
}

// checkAgain finds a value that was written between the check and the move of
// storage. Anyone's next write would now drop it, so storage moves back.
func (m *migration) checkAgain(ctx context.Context, r *route, storage string) error {
	err := m.check(ctx, r)
	if !errors.Is(err, errLoss) {
		return err
	}
	back := newInterim(m.live, true)
	back.store(storage)
	return errors.Join(err, m.write(ctx, back.done()))
}

// land has the new CRD put in, and clears up once that is confirmed.
func (m *migration) land(ctx context.Context, r *route) error {
	// Once the CRD matches git, only a record has the next run finish the work.
	if !m.manual && (m.live.mark != nil || r.dropsWebhook() || (m.assist && !r.arrived())) {
		if err := saveRecord(ctx, m.cluster, r); err != nil {
			return err
		}
	}
	if !m.manual && r.dropsWebhook() {
		// An apply cannot remove a conversion that others own a part of. The
		// versions go in the same write, since none may be served unconverted.
		if err := m.write(ctx, r.withNextVersions().done()); err != nil {
			return err
		}
		r = r.from(m.live)
	}
	switch {
	case m.manual:
	case m.assist && !r.arrived():
		return nil
	case !m.assist:
		if err := m.apply(ctx); err != nil {
			return err
		}
		if err := m.reload(ctx); err != nil {
			return err
		}
	}
	rec, err := m.confirm(ctx)
	if err != nil {
		return err
	}
	if err := m.unmark(ctx); err != nil {
		return fmt.Errorf("removing %s: %w", markAnnotation, err)
	}
	if rec == nil || (m.manual && len(rec.gone(m.live)) < len(rec.Dropped)) {
		return nil
	}
	if err := records(m.cluster, m.name).remove(ctx, rec.head); err != nil {
		return fmt.Errorf("clearing the record of its migration: %w", err)
	}
	return nil
}

// confirm lists the objects on servers that no longer know the recorded
// versions, and puts those back if that fails. It returns the record, if any.
func (m *migration) confirm(ctx context.Context) (*record, error) {
	rec, err := loadRecord(ctx, m.cluster, m.name)
	gone := rec.gone(m.live)
	if len(gone) == 0 || m.live.readable("") == "" {
		return rec, err
	}
	all, err := openLanes(ctx, m.cluster, width, expectation{m.live, gone})
	if err != nil {
		return nil, err
	}
	defer all.close()
	w := newRewriter(all, m.live.readable(rec.Target), m.live.has, m.tick)
	if err = w.mend(ctx); !errors.Is(err, errUnreadable) {
		return rec, err
	}
	m.progress("still has an object stored at " + strings.Join(gone, " or ") + ", so that version is put back")
	if err := m.write(ctx, rec.restored(m.live)); err != nil {
		return nil, err
	}
	if err := m.setStored(ctx, slices.Concat(gone, m.live.Status.StoredVersions)); err != nil {
		return nil, err
	}
	return nil, errAgain
}
