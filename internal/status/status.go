// Package status reads how bundles stand, from their inventories and the live
// objects. It needs no source, and writes nothing.
package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// Bundle is how one bundle stands. State and what explains it are as of the last
// sync; Health and the lists of objects are as of now.
type Bundle struct {
	Name       string           `json:"name"`
	Repository string           `json:"repository,omitempty"`
	Revision   string           `json:"revision,omitempty"`
	State      inventory.State  `json:"state"`
	Since      time.Time        `json:"since,omitzero"`
	Health     reconcile.Health `json:"health"`
	Orphaned   bool             `json:"orphaned,omitempty"`
	Objects    int              `json:"objects"`

	Errors   []string `json:"errors,omitempty"`
	Waiting  []string `json:"waiting,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	Unready      []Unready      `json:"unready,omitempty"`
	Paused       []object.ID    `json:"paused,omitempty"`
	Contested    []Contested    `json:"contested,omitempty"`
	Certificates []certs.Status `json:"certificates,omitempty"`
	Others       []Others       `json:"otherFields,omitempty"`
}

// Unready is an object that has not rolled out, or is missing.
type Unready struct {
	object.ID
	Reason string `json:"reason"`
}

// Contested is a field that is left to a rival.
type Contested struct {
	object.ID
	plan.Drift
	Until time.Time `json:"until"`
}

// Others are the fields of an object that another manager owns.
type Others struct {
	object.ID
	Manager string   `json:"manager"`
	Fields  []string `json:"fields"`
}

// Read returns the status of one bundle, or of all for "". With withFields it
// also lists other managers' fields.
func Read(ctx context.Context, c *cluster.Cluster, only string, withFields bool) ([]Bundle, error) {
	names := []string{only}
	if only == "" {
		var err error
		if names, err = inventory.Names(ctx, c); err != nil {
			return nil, err
		}
	}
	r := reader{cluster: c, cache: live.NewCache(ctx, c, only), withFields: withFields}
	// Without the right to list Secrets everywhere, the rest is still worth showing.
	r.certificates, r.certificatesErr = certs.List(ctx, c)
	bundles := make([]Bundle, len(names))
	var g errgroup.Group
	g.SetLimit(8)
	for i, name := range names {
		g.Go(func() (err error) { bundles[i], err = r.read(ctx, name); return err })
	}
	return bundles, g.Wait()
}

type reader struct {
	cluster         *cluster.Cluster
	cache           *live.Cache
	withFields      bool
	certificates    []certs.Status
	certificatesErr error
}

func (r reader) read(ctx context.Context, name string) (Bundle, error) {
	inv, err := inventory.Load(ctx, r.cluster, name)
	if err != nil {
		return Bundle{}, err
	}
	if inv == nil {
		return Bundle{}, reconcile.UnknownBundle(r.cluster, name)
	}
	s := inv.Status
	b := Bundle{
		Name: name, Repository: inv.Repository, Revision: s.Revision, State: s.State, Since: s.Time, Health: reconcile.Healthy,
		Orphaned: inv.Orphaned, Objects: inv.Len(), Errors: s.Errors, Waiting: s.Waiting, Warnings: s.Warnings,
	}
	if inv.Damaged != nil {
		b.Health, b.Warnings = reconcile.Unjudged, append(b.Warnings, inv.Damaged.Error())
	}
	r.addObjects(ctx, &b, inv)
	if len(b.Unready) > 0 {
		b.Health = reconcile.Unhealthy
	}
	r.addCertificates(ctx, &b, inv)
	return b, ctx.Err()
}

func (r reader) addObjects(ctx context.Context, b *Bundle, inv *inventory.Inventory) {
	planner := &plan.Planner{Cluster: r.cluster, View: r.cache.View(b.Name, func() {})}
	var entries []inventory.Entry
	var refs []live.Ref
	for _, e := range inv.Entries(nil) {
		for _, f := range e.Fights {
			if f.Contested(time.Now()) {
				b.Contested = append(b.Contested, Contested{e.ID, plan.Drift{Path: f.Path, Manager: f.Rival}, f.Until})
			}
		}
		if resource, err := planner.ResourceOf(ctx, e); err == nil {
			entries, refs = append(entries, e), append(refs, live.Ref{ID: e.ID, Resource: resource})
		} else if errors.Is(err, cluster.ErrNotServed) {
			b.Unready = append(b.Unready, Unready{e.ID, "is missing: " + err.Error()})
		} else {
			b.Unready = append(b.Unready, Unready{e.ID, "cannot be read: " + err.Error()})
		}
	}
	explained := 0
	for i, found := range planner.View.Find(ctx, refs) {
		e := entries[i]
		switch {
		case found.Err != nil:
			b.Health, b.Warnings = reconcile.Unjudged, append(b.Warnings, fmt.Sprintf("%s cannot be read: %v", e.ID, found.Err))
		case found.Meta == nil && !e.Ran():
			b.Unready = append(b.Unready, Unready{e.ID, "is missing"})
		case found.Meta != nil && found.Meta.Annotations[object.PausedAnnotation] == "true":
			b.Paused = append(b.Paused, e.ID)
		default:
			if found.Meta != nil {
				e.UID, e.Generation = found.Meta.UID, found.Meta.Generation
			}
			verdict := planner.HealthOf(ctx, inv.Ready, refs[i].Resource, e, found.Meta != nil)
			if verdict.Ready {
				break
			}
			// Each cause costs two requests, and the first few tell the story.
			if u, _, _ := planner.View.Status(ctx, refs[i]); u != nil && explained < 20 {
				verdict.Reason, explained = health.Explain(ctx, r.cluster, u, verdict.Reason), explained+1
			}
			b.Unready = append(b.Unready, Unready{e.ID, verdict.Reason})
		}
		if r.withFields && found.Meta != nil {
			r.addOthers(ctx, b, refs[i], e.Masked)
		}
	}
}

func (r reader) addOthers(ctx context.Context, b *Bundle, ref live.Ref, masked bool) {
	meta, err := r.cluster.Metadata.Resource(ref.Resource.GroupVersionResource).Namespace(ref.ID.Namespace).Get(ctx, ref.ID.Name, metav1.GetOptions{})
	if err != nil {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%s cannot be read: %v", ref.ID, err))
		return
	}
	owners := fields.OwnersOf(meta.ManagedFields)
	for _, manager := range slices.Sorted(maps.Keys(owners)) {
		if strings.HasPrefix(manager, object.ManagerPrefix) {
			continue
		}
		others := Others{ID: ref.ID, Manager: manager}
		for _, path := range owners.Leaves(manager) {
			if masked {
				path = path.WithoutKeys()
			}
			others.Fields = append(others.Fields, path.String())
		}
		others.Fields = slices.Compact(others.Fields)
		b.Others = append(b.Others, others)
	}
}

func (r reader) addCertificates(ctx context.Context, b *Bundle, inv *inventory.Inventory) {
	all := r.certificates
	if r.certificatesErr != nil {
		namespaces := map[string]bool{}
		for _, e := range inv.Entries(func(id object.ID) bool { return id.Is(object.Service) }) {
			namespaces[e.Namespace] = true
		}
		for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
			some, err := certs.ListIn(ctx, r.cluster, namespace)
			if all = append(all, some...); err != nil {
				b.Warnings = append(b.Warnings, "certificates are not shown: "+err.Error())
			}
		}
	}
	// Another state namespace may have a bundle of the same name. Under --assist there are no entries to tell by.
	entries := inv.Entries(nil)
	for _, c := range all {
		near := len(entries) == 0 || slices.ContainsFunc(entries, func(e inventory.Entry) bool { return e.Namespace == c.Namespace })
		if c.Bundle == b.Name && near {
			b.Certificates = append(b.Certificates, c)
		}
	}
}
