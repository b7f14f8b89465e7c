package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// Request asks for the migration of a live CRD, with no incoming one.
type Request struct {
	CRD           string
	AllowDataLoss bool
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
	m := &migration{cluster: c, name: req.CRD, terms: terms{manual: true}, allowLoss: req.AllowDataLoss, warns: true, progress: req.Progress}
	if m.progress == nil {
		m.progress = func(string) {}
	}
	out := Outcome{CRD: req.CRD}
	err := m.reload(ctx)
	if apierrors.IsNotFound(err) {
		return out, problem.Hint(errors.New("does not exist"), "name it as PLURAL.GROUP, as `kubectl get crds` does")
	}
	if err == nil {
		out.StoredBefore = m.live.Status.StoredVersions
		err = m.persevere(ctx)
	}
	if err != nil {
		return out, err
	}
	out.Version, out.Objects, out.Losses = m.live.storage(), m.objects, m.found.losses()
	out.Warnings = append(m.found.warnings(), m.lossWarnings(m.found)...)
	return out, nil
}

// persevere runs until there is nothing to wait for. If time runs out, it
// returns the last wait.
func (m *migration) persevere(ctx context.Context) error {
	wait := problem.Waitf("is not yet migrated; run the command again to go on")
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		err := m.run(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return wait
		case !problem.Waiting(err) && !cluster.Transient(err):
			return err
		case !problem.Waiting(err):
			err = problem.Waitf("waits to try again: %w", err)
		}
		if err.Error() != wait.Error() {
			m.progress(err.Error())
		}
		if wait = err; sleep(ctx, pause) != nil {
			return wait
		}
	}
}
