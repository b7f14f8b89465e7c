// Package follow is the source of --assist with no SOURCE. It watches the cluster's Kustomizations,
// HelmReleases and Applications, renders each as its tool is trying to apply it, and hands
// on the little that certificates and migrations need as a revision.
package follow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/neighbour"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

const (
	// parallelRenders bounds memory: a commit to one repository makes all its units due at once.
	parallelRenders = 3
	// gathering is how long units that have rendered wait for the others, which may ship
	// the same CRD, or drop the values that a migration would lose.
	gathering = 10 * time.Second
	// scanPause folds a burst of changes into one scan, and failedScanPause follows an error.
	scanPause       = 50 * time.Millisecond
	failedScanPause = 5 * time.Second
)

// Options say how to fetch and render.
type Options struct {
	Source source.Options
	Load   render.Options
}

// follower is for one goroutine. Renders report to it through rendered.
type follower struct {
	cluster *cluster.Cluster
	opts    Options
	view    *live.View
	wake    parallel.Signal

	units    map[object.ID]*unit
	warnings []string

	slots    chan struct{}
	rendered chan *rendering
}

func newFollower(ctx context.Context, c *cluster.Cluster, opts Options) *follower {
	f := &follower{
		cluster: c, opts: opts, wake: parallel.NewSignal(), units: map[object.ID]*unit{},
		slots: make(chan struct{}, parallelRenders), rendered: make(chan *rendering),
	}
	f.view = live.NewCache(ctx, c).View("", f.wake.Send)
	return f
}

// Once returns the bundles for the units as they are now.
func Once(ctx context.Context, c *cluster.Cluster, opts Options) (render.Set, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f := newFollower(ctx, c, opts)
	if _, err := f.scan(ctx); err != nil {
		return nil, err
	}
	for f.busy() {
		select {
		case r := <-f.rendered:
			f.take(r)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return f.bundles(), nil
}

// Run calls enforce with the bundles whenever there is news of the units, until ctx ends.
// scanned is told after each look at the cluster whether that has failed.
func Run(ctx context.Context, c *cluster.Cluster, opts Options, enforce func(render.Set), scanned func(error)) {
	f := newFollower(ctx, c, opts)
	f.view.Cache().Watch()
	// Certificates depend on no render.
	enforce(render.Set{{Bundle: sidecarBundle(bundle.SidecarCertificates, &bundle.Sidecar{})}})
	var last string
	idleAt := time.Now()
	for ctx.Err() == nil {
		next, err := f.scan(ctx)
		if ctx.Err() != nil {
			return
		}
		scanned(err)
		if err != nil {
			next = time.Now().Add(failedScanPause)
		}
		if !f.busy() {
			idleAt = time.Now()
		} else if until := idleAt.Add(gathering); time.Now().Before(until) {
			f.wait(ctx, parallel.Earliest(next, until))
			continue
		}
		if now := f.fingerprint(); now != last && err == nil {
			last = now
			enforce(f.bundles())
		}
		wasIdle := !f.busy()
		f.wait(ctx, next)
		if wasIdle {
			idleAt = time.Now()
		}
	}
}

// wait returns once there is a reason for another scan. The zero time is never.
func (f *follower) wait(ctx context.Context, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	var paused <-chan time.Time
	for {
		select {
		case r := <-f.rendered:
			f.take(r)
		case <-f.wake:
		case <-due:
		case <-paused:
			return
		case <-ctx.Done():
			return
		}
		if paused == nil {
			paused = time.After(scanPause)
		}
	}
}

// scan reads the units from the watches, and starts the renders that are due. It returns when to scan again at the latest.
func (f *follower) scan(ctx context.Context) (next time.Time, err error) {
	f.view.Begin()
	attempts, err := f.attempts(ctx)
	next = f.view.End()
	if err != nil {
		return next, err
	}
	for id, u := range f.units {
		if _, exists := attempts[id]; !exists {
			u.cancel()
			delete(f.units, id)
		}
	}
	var due []*unit
	for id, a := range attempts {
		if f.units[id] == nil {
			f.units[id] = &unit{}
		}
		u := f.units[id]
		u.follow(a)
		if u.needsRender() {
			due = append(due, u)
		} else if u.running == nil {
			next = parallel.Earliest(next, u.retryAt)
		}
	}
	f.start(ctx, due)
	return next, nil
}

func (f *follower) attempts(ctx context.Context) (map[object.ID]bundle.Attempt, error) {
	attempts := map[object.ID]bundle.Attempt{}
	var warnings []string
	get := func(id object.ID) (*unstructured.Unstructured, error) { return f.view.Outline(ctx, id) }
	for _, kind := range neighbour.Kinds {
		all, err := f.view.Outlines(ctx, kind)
		if apierrors.IsForbidden(err) {
			warnings = append(warnings, fmt.Sprintf("no %s is covered: %v", kind.Kind, err))
		} else if err != nil {
			return nil, err
		}
		for _, u := range all {
			a, err := neighbour.AttemptOf(u, get)
			if apierrors.IsForbidden(err) {
				a.Obstacle = bundle.NotExpandablef("%w", err)
			} else if err != nil {
				return nil, err
			}
			attempts[a.ID()] = a
		}
	}
	if len(attempts) == 0 {
		warnings = append(warnings, "nothing is being watched for migrations: there is no Kustomization, HelmRelease or Application in this cluster")
	}
	if len(attempts) > bundle.MostListed {
		warnings = append(warnings, fmt.Sprintf("%d units are followed, and status lists only the first %d", len(attempts), bundle.MostListed))
	}
	if err := f.view.Lapse(); err != nil {
		warnings = append(warnings, err.Error())
	}
	f.warnings = warnings
	return attempts, nil
}

func (f *follower) busy() bool {
	for _, u := range f.units {
		if u.running != nil {
			return true
		}
	}
	return false
}

// fingerprint differs whenever the bundles would.
func (f *follower) fingerprint() string {
	states := slices.Clone(f.warnings)
	for id, u := range f.units {
		a := u.attempt
		states = append(states, fmt.Sprintln(id, a.Basis, a.Stage, a.Why, a.Retryable, a.Partial, a.OnlyCRDs, u.renders))
	}
	slices.Sort(states)
	return fmt.Sprint(states)
}

func (f *follower) bundles() render.Set {
	s := &bundle.Sidecar{}
	for _, id := range slices.SortedFunc(maps.Keys(f.units), object.Compare) {
		s.Units = append(s.Units, f.followed(f.units[id]))
	}
	migrations := sidecarBundle(bundle.SidecarMigrations, s)
	migrations.Warnings = f.warnings
	return render.Set{{Bundle: sidecarBundle(bundle.SidecarCertificates, s)}, {Bundle: migrations}}
}

func sidecarBundle(name string, s *bundle.Sidecar) *bundle.Bundle {
	return &bundle.Bundle{Spec: config.Bundle{Name: name}, Repository: bundle.SidecarSource, Sidecar: s}
}
