package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Planner plans pass after pass over one bundle. What it remembers between them
// only saves work, or spaces out retries.
type Planner struct {
	Cluster *cluster.Cluster
	View    *live.View
	Options Options
	// Local predicts changes without a dry run, and Key gives the key for digests of secrets.
	Local *predict.Local
	Key   func(context.Context) (inventory.Key, error)

	desired     desired
	comparisons map[object.ID]comparison
	migrations  map[object.ID]migration
	setbacks    map[setbackKey]setback
	// doubts are the objects that a comparison found to differ. Until they are
	// written, their metadata does not clear them.
	doubts map[object.ID]bool
	// grantedAt is when the bundle last wrote a role or binding.
	grantedAt time.Time
	facts     sync.Map // of slow look-ups, by a key of the looker's own type
}

// Input is what differs from pass to pass.
type Input struct {
	Bundle   *bundle.Bundle
	Siblings *Siblings
	// Inventory is brought up to date, in memory, on what needs no write.
	Inventory *inventory.Inventory
	// Gate returns what git's changes wait for, if anything. Drift is repaired all the same.
	Gate func() error
	// Progress is called after each object that took requests to compare.
	Progress func()
	// Verify compares every object, even one that its metadata clears.
	Verify bool
	// NewRun marks the first pass of a sync, for counting runs in a row.
	NewRun bool
	// Deleting plans for a bundle that is meant to be empty.
	Deleting bool
}

// pass is the making of one Plan.
type pass struct {
	*Planner
	Input
	plan  *Plan
	now   time.Time
	name  string
	graph *order.Graph
	// standIns are git's objects that a task fulfils in place of an apply.
	standIns    map[object.ID]bool
	autoscalers autoscalers
	// stalled is what unawaited found.
	stalled []*Step
	// undryable are the kinds for which a dry run was forbidden.
	undryable sync.Map
	readOnly  atomic.Bool
}

// Plan plans one pass. An error means that there is no plan; what concerns one
// object is in its step.
func (pl *Planner) Plan(ctx context.Context, in Input) (*Plan, error) {
	p := &pass{Planner: pl, Input: in, now: time.Now(), name: in.Bundle.Spec.Name}
	p.plan = &Plan{Bundle: in.Bundle, Warnings: slices.Clone(in.Bundle.Warnings), Inventory: in.Inventory.Stored()}
	if in.Verify {
		pl.comparisons, pl.migrations = nil, nil
		pl.facts.Clear()
	}
	if p.plan.Refusal = p.admit(ctx); cluster.Transient(p.plan.Refusal) {
		return nil, p.plan.Refusal
	}
	if p.plan.Refusal != nil && !pl.Options.Preview {
		return p.plan, nil
	}
	objects, err := p.resolve(ctx)
	if err != nil {
		return nil, err
	}
	// Here other packages change what is to be applied, and add their tasks.
	if objects, err = p.planCertificates(ctx, objects); err != nil {
		return nil, err
	}
	if err := p.prepare(ctx, objects); cluster.Transient(err) {
		return nil, err
	} else if err != nil {
		p.plan.Refusal = errors.Join(p.plan.Refusal, err)
		return p.plan, nil
	}
	if pl.Options.Assist {
		p.watchCRDs(ctx)
	} else {
		p.inspect(ctx)
		p.planPrunes(ctx)
	}
	// Here tasks are added that depend on what will be written.
	p.planMigrations(ctx)
	if err := p.planChart(ctx); err != nil {
		return nil, err
	}
	p.schedule(ctx)
	p.plan.ReadOnly = pl.Options.ReadOnly || p.readOnly.Load()
	return p.plan, ctx.Err()
}

// admit returns why the bundle as a whole may not be synced.
func (p *pass) admit(ctx context.Context) error {
	b, inv := p.Bundle, p.Inventory
	if p.Deleting {
		return nil
	}
	if inv.Stored().UID != "" && !p.Options.Adopt && !SameRepository(inv.Repository, b) {
		return problem.Hint(fmt.Errorf("bundle %s was synced from %s, not from %s", p.name, describe(inv.Repository), describe(b.Repository)),
			"give this bundle another name, or pass --adopt if it has moved")
	}
	if len(b.Objects) == 0 && !p.Options.AllowMassPrune && !p.Options.Assist {
		return problem.Hint(fmt.Errorf("bundle %s renders no objects, so a sync would prune all %d that it has", p.name, inv.Len()),
			"check the path; if it is meant to be empty, pass --allow-mass-prune or run: evenkeel delete %s", p.name)
	}
	if b.MinKubeVersion == "" {
		return nil
	}
	least, err := version.ParseGeneric(b.MinKubeVersion)
	if err != nil {
		return fmt.Errorf("bundle %s: minKubeVersion: %w", p.name, err)
	}
	running, err := remember(p.Planner, serverVersion{}, func() (*version.Version, error) {
		info, err := p.Cluster.Discovery.ServerVersionWithContext(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the cluster's version: %w", err)
		}
		return version.ParseGeneric(info.GitVersion)
	})
	if err == nil && running.LessThan(least) {
		return problem.Hint(fmt.Errorf("bundle %s needs Kubernetes %s or later (minKubeVersion), and the cluster runs %s", p.name, least, running),
			"upgrade the cluster, or use an older version of the bundle")
	}
	return err
}

// SameRepository reports whether a bundle comes from the repository that an inventory recorded.
func SameRepository(recorded string, b *bundle.Bundle) bool {
	return source.Same(recorded, &source.Tree{Repository: b.Repository, Aliases: b.Aliases})
}

func describe(repository string) string {
	if repository == "" {
		return "files outside any repository"
	}
	return repository
}

// Keys of Planner.facts.
type (
	serverVersion      struct{}
	ownIdentity        struct{}
	sameSource         string
	objectCount        string
	declaresConditions cluster.Resource
)

// remember returns what find returned for key before, until the next full pass.
func remember[T any](pl *Planner, key any, find func() (T, error)) (T, error) {
	if v, ok := pl.facts.Load(key); ok {
		return v.(T), nil //nolint:forcetypeassert // Each key type has one value type.
	}
	v, err := find()
	if err == nil {
		pl.facts.Store(key, v)
	}
	return v, err
}

func (p *pass) warn(id object.ID, text string) {
	p.plan.Warnings = append(p.plan.Warnings, id.String()+" "+text)
}
