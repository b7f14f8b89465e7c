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
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/fight"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/state/freeze"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// Bundle is how one bundle stands. State and what explains it are as of the last
// sync; Health and the lists of objects are as of now.
type Bundle struct {
	Name       string `json:"name"`
	Repository string `json:"repository,omitempty"`
	Revision   string `json:"revision,omitempty"`
	// Subject is that of its commit.
	Subject string `json:"subject,omitempty"`
	// Sources are what was fetched from elsewhere for it.
	Sources []bundle.Source `json:"sources,omitempty"`
	// FailedRevision is a later one that could not be used, so that Revision stays in force.
	FailedRevision string          `json:"failedRevision,omitempty"`
	State          inventory.State `json:"state"`
	Since          time.Time       `json:"since,omitzero"`
	Health         result.Health   `json:"health"`
	Orphaned       bool            `json:"orphaned,omitempty"`
	Objects        int             `json:"objects"`
	// DependsOn are the bundles that go first, and Parent the one that it was expanded from.
	DependsOn []string `json:"dependsOn,omitempty"`
	Parent    string   `json:"parent,omitempty"`
	// IDs are its objects.
	IDs []object.ID `json:"-"`

	// Suspended and Pinned say who has done that, when and why.
	Suspended      *freeze.Mark `json:"suspended,omitempty"`
	Pinned         *freeze.Mark `json:"pinned,omitempty"`
	PinnedRevision string       `json:"pinnedRevision,omitempty"`

	Errors   []string `json:"errors,omitempty"`
	Waiting  []string `json:"waiting,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	Unready      []result.Unready `json:"unready,omitempty"`
	Paused       []object.ID      `json:"paused,omitempty"`
	Contested    []result.Contest `json:"contested,omitempty"`
	Certificates []certs.Status   `json:"certificates,omitempty"`
	// Units are those of Flux and Argo CD that it follows.
	Units  []inventory.Unit `json:"units,omitempty"`
	Others []Others         `json:"otherFields,omitempty"`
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
	names, err := namesUnder(ctx, c, only)
	if err != nil {
		return nil, err
	}
	if len(names) > 1 {
		only = ""
	}
	r := reader{cluster: c, cache: live.NewCache(ctx, c, only), withFields: withFields, names: names}
	if r.freezes, err = freeze.List(ctx, r.cache.View("", func() {})); err != nil {
		return nil, err
	}
	// Without the right to list Secrets everywhere, the rest is still worth showing.
	r.certificates, r.certificatesErr = certs.List(ctx, c)
	bundles := make([]Bundle, len(names))
	var g errgroup.Group
	g.SetLimit(parallelReads)
	for i, name := range names {
		g.Go(func() (err error) {
			bundles[i], err = r.read(ctx, name, r.cache.View(name, func() {}))
			return err
		})
	}
	err = g.Wait()
	learnSecrets(ctx, c, bundles)
	return bundles, err
}

// namesUnder returns a bundle and its units, or all bundles for "".
func namesUnder(ctx context.Context, c *cluster.Cluster, only string) ([]string, error) {
	if only == "" {
		return inventory.Names(ctx, c)
	}
	inv, _ := inventory.Load(ctx, c, only) // Reading the bundle reports it.
	units, err := inv.Units(ctx, c)
	return append([]string{only}, units...), err
}

const parallelReads = 8

type reader struct {
	cluster         *cluster.Cluster
	cache           *live.Cache
	withFields      bool
	names           []string
	freezes         map[string]freeze.Freeze
	certificates    []certs.Status
	certificatesErr error
}

func (r reader) read(ctx context.Context, name string, view *live.View) (Bundle, error) {
	inv, err := inventory.Require(ctx, r.cluster, name)
	if err != nil {
		return Bundle{}, err
	}
	s := inv.Status
	b := Bundle{
		Name: name, Repository: inv.Repository, Revision: s.Revision, Sources: s.Sources, State: s.Outcome(), Since: s.Time, Health: result.Healthy,
		Orphaned: inv.Orphaned, Objects: inv.Len(), Errors: s.AllErrors(), Waiting: s.Waiting, Warnings: s.Warnings, Units: s.Units,
		Subject: inv.Subject, DependsOn: inv.DependsOn, Parent: inv.Parent,
	}
	if inv.Repository == bundle.SidecarSource {
		b.Health = result.Unjudged // The objects are the neighbour's to judge.
	}
	if s.LaterFailure != nil {
		b.FailedRevision = s.LaterFailure.Revision
		b.Since = s.LaterFailure.Time
	}
	if inv.Damaged != nil {
		b.cannotJudge(inv.Damaged.Error())
	}
	b.addFreeze(r.freezes[name], s)
	b.Contested = contested(inv)
	r.addObjects(ctx, view, &b, inv)
	if len(b.Unready) > 0 {
		b.Health = result.Unhealthy
	}
	r.addCertificates(ctx, &b, inv)
	return b, ctx.Err()
}

func (b *Bundle) cannotJudge(why string) {
	b.Health = result.Unjudged
	b.Warnings = append(b.Warnings, why)
}

func (b *Bundle) addUnready(id object.ID, reason string) {
	b.Unready = append(b.Unready, result.Unready{ID: id, Reason: reason})
}

// contested lists the fields that are left to a rival, whether git or a task sets them.
func contested(inv *inventory.Inventory) []result.Contest {
	var all []result.Contest
	add := func(id object.ID, f fight.Fight) {
		if f.Contested(time.Now()) {
			all = append(all, result.ContestOf(id, f))
		}
	}
	for _, e := range inv.Entries(nil) {
		for _, f := range e.Fights {
			add(e.ID, f)
		}
	}
	for _, f := range inv.TaskFights {
		add(f.ID, f.Fight)
	}
	return all
}

// mostExplained is how many unready objects get their cause. Each costs two
// requests, and the first few tell the story.
const mostExplained = 20

func (r reader) addObjects(ctx context.Context, view *live.View, b *Bundle, inv *inventory.Inventory) {
	checker := &health.Checker{Cluster: r.cluster, View: view, NoSettle: inv.NoSettle}
	entries, refs := reachable(ctx, view, b, inv)
	explained := 0
	for i, found := range view.Find(ctx, refs) {
		e := entries[i]
		ref := *refs[i]
		switch {
		case found.Err != nil:
			b.cannotJudge(fmt.Sprintf("%s cannot be read: %v", e.ID, found.Err))
		case found.Meta == nil && !e.Ran():
			b.addUnready(e.ID, "is missing")
		case owner.LeftAlone(found.Meta) != "":
			b.Paused = append(b.Paused, e.ID)
		default:
			verdict := checker.Ours(ctx, inv.Ready, ref, asFound(e, found.Meta))
			if verdict.Ready {
				break
			}
			if u, _, _ := view.Status(ctx, ref); u != nil && explained < mostExplained {
				verdict.Reason = health.Explain(ctx, r.cluster, u, e.HoldsSecret(), verdict.Reason)
				explained++
			}
			b.addUnready(e.ID, verdict.Reason)
		}
		if r.withFields && found.Meta != nil {
			r.addOthers(ctx, b, ref, e)
		}
	}
}

// reachable returns the entries whose kind the cluster serves. The others are unready.
func reachable(ctx context.Context, view *live.View, b *Bundle, inv *inventory.Inventory) (entries []inventory.Entry, refs []*live.Ref) {
	for _, e := range inv.Entries(nil) {
		b.IDs = append(b.IDs, e.ID)
		resource, err := view.AnyVersion(ctx, e.GroupKind(), e.Version)
		switch {
		case errors.Is(err, cluster.ErrNotServed):
			b.addUnready(e.ID, "is missing: "+err.Error())
		case err != nil:
			b.addUnready(e.ID, "cannot be read: "+err.Error())
		default:
			entries = append(entries, e)
			refs = append(refs, &live.Ref{ID: e.ID, Resource: resource})
		}
	}
	return entries, refs
}

// asFound describes an object as it is now, or as it was recorded if it is gone.
func asFound(e inventory.Entry, meta *metav1.ObjectMeta) health.Written {
	if meta == nil {
		return health.Written{UID: e.UID, Generation: e.Generation, Failure: e.Failure}
	}
	return health.Written{UID: meta.UID, Generation: meta.Generation, Exists: true, Masked: e.HoldsSecret()}
}

func (r reader) addOthers(ctx context.Context, b *Bundle, ref live.Ref, e inventory.Entry) {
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
			if e.HoldsSecret() {
				path = redact.Cut(path.WithoutKeys(), e.Copies)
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
			all = append(all, some...)
			if err != nil {
				b.Warnings = append(b.Warnings, "certificates are not shown: "+err.Error())
			}
		}
	}
	// Another state namespace may have a bundle of the same name. Under --assist there are no entries to tell by.
	entries := inv.Entries(nil)
	for _, c := range all {
		near := len(entries) == 0 || slices.ContainsFunc(entries, func(e inventory.Entry) bool { return e.Namespace == c.Namespace })
		// A sidecar sees to every Service, also to one whose certificate a bundle issued before it.
		if c.Bundle == b.Name && near || b.Name == bundle.SidecarCertificates && !slices.Contains(r.names, c.Bundle) {
			b.Certificates = append(b.Certificates, c)
		}
	}
}
