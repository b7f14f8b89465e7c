package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// Request asks for the migration of a live CRD, with no incoming one.
type Request struct {
	CRD string
	// Allowed is as in Terms.
	Allowed []fields.Pattern
	// Progress, if set, is told of long work and of waits.
	Progress func(string)
}

// Outcome is what Now did.
type Outcome struct {
	CRD string `json:"crd"`
	// StoredBefore is what status.storedVersions was, and Version is all it has now.
	StoredBefore []string `json:"storedBefore"`
	Version      string   `json:"version"`
	Objects      int      `json:"objects"`
	Losses       []Loss   `json:"losses,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
}

// String follows the CRD's name.
func (o Outcome) String() string {
	text := fmt.Sprintf("%s stored as %s", count(o.Objects), o.Version)
	trimmed := slices.DeleteFunc(slices.Clone(o.StoredBefore), func(version string) bool { return version == o.Version })
	if len(trimmed) > 0 {
		text += "; " + strings.Join(trimmed, " and ") + " left status.storedVersions"
	}
	return text
}

// Now rewrites a CRD's objects at its storage version, mends their managedFields
// and trims status.storedVersions. It waits until ctx ends for what it needs.
// Its errors follow the CRD's name.
func Now(ctx context.Context, c *cluster.Cluster, req Request) (Outcome, error) {
	out := Outcome{CRD: req.CRD}
	m := &migration{cluster: c, name: req.CRD, progress: req.Progress}
	if m.progress == nil {
		m.progress = func(string) {}
	}
	var found *findings
	m.report = func(f *findings) { found = f }
	err := m.reload(ctx)
	if apierrors.IsNotFound(err) {
		return out, problem.Hint(errors.New("does not exist"), "name it as PLURAL.GROUP, as `kubectl get crds` does")
	}
	if err != nil {
		return out, err
	}
	out.StoredBefore = m.live.Status.StoredVersions
	err = retryWaits(ctx, m.progress, func() error { return m.inPlace(ctx, req.Allowed) })
	if err != nil {
		return out, err
	}
	out.Version = m.live.storage()
	out.Objects = m.objects
	out.Losses = found.losses()
	out.Warnings = m.warnings(found)
	return out, nil
}

// inPlace migrates the objects under the live CRD. allowed is as in Terms.
func (m *migration) inPlace(ctx context.Context, allowed []fields.Pattern) error {
	return m.repeat(ctx, func(ctx context.Context) error {
		return m.roundInPlace(ctx, newRoute(m.live, m.live, facts{inPlace: true, terms: Terms{Allowed: allowed}}))
	})
}

// roundInPlace is a round with no incoming CRD. It drops no version, so it
// needs no record of its own.
func (m *migration) roundInPlace(ctx context.Context, r *route) error {
	if err := r.obstacle(); err != nil {
		return err
	}
	if err := m.write(ctx, r.forCheck()); err != nil {
		return err
	}
	r = r.from(m.live)
	if err := m.check(ctx, r); err != nil {
		return err
	}
	if err := m.rewrite(ctx, r); err != nil {
		return err
	}
	if err := m.setStored(ctx, []string{r.target}); err != nil {
		return err
	}
	rec, err := m.confirm(ctx)
	if err != nil {
		return err
	}
	if err := m.undoInterim(ctx); err != nil {
		return err
	}
	// An upgrade's record is still needed while one of its versions has yet to go.
	if rec == nil || len(rec.gone(m.live)) < len(rec.Dropped) {
		return nil
	}
	return removeRecord(ctx, m.cluster, m.name, rec)
}

// undoInterim stops serving what was served only for the check, and removes the
// mark. It leaves the interim CRD of an upgrade for that upgrade to finish.
func (m *migration) undoInterim(ctx context.Context) error {
	if m.live.mark == nil {
		return m.unmark(ctx)
	}
	if m.live.mark.Upgrade {
		return nil
	}
	i := newInterim(m.live, false)
	for at, v := range i.Spec.Versions {
		i.Spec.Versions[at].Served = v.Served && !slices.Contains(i.mark.Served, v.Name)
	}
	if err := m.write(ctx, i.done()); err != nil {
		return fmt.Errorf("removing %s: %w", markAnnotation, err)
	}
	return m.unmark(ctx)
}

// runBackoff spaces the runs of Now, which has no reconciler to do so.
var runBackoff = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Cap: 5 * time.Second, Steps: math.MaxInt}

// retryWaits calls run until it has nothing to wait for, and tells progress of
// each new wait. If ctx ends first, it returns the last wait.
func retryWaits(ctx context.Context, progress func(string), run func() error) error {
	last := problem.Waitf("is not yet migrated; run the command again to go on")
	err := runBackoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		err := run()
		switch {
		case err == nil:
			return true, nil
		case ctx.Err() != nil, !problem.Waiting(err) && !cluster.Transient(err):
			return false, err
		case !problem.Waiting(err):
			err = problem.Waitf("waits to try again: %w", err)
		}
		if err.Error() != last.Error() {
			progress(err.Error())
		}
		last = err
		return false, nil
	})
	if err != nil && ctx.Err() != nil {
		return last
	}
	return err
}
