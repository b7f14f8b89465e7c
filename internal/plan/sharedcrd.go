package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/lease"
)

// Several bundles may ship one CRD. Like any object it has one owner, whose label
// it carries, and the others leave it alone while it defines what they want. Each
// records its copy in the CRD's owner.Shares. The definition changes only once
// they all agree, and whichever of them then writes it becomes the owner.

// sharing is what a step knows of the other bundles that ship its CRD.
type sharing struct {
	// sharedFrom is the owner, if that is another bundle and the CRD may stay with it.
	sharedFrom string
	// disputed is set if the CRD is refused because another bundle's copy differs.
	disputed bool
}

// followShared has a change to a CRD that another bundle owns wake this one, and
// brings what was found of it up to date. Our own watches go by our label.
func (p *pass) followShared(ctx context.Context, found []live.Found) {
	for i, d := range p.steps {
		meta := found[i].Meta
		if meta == nil || !d.ID.Is(object.CRD) {
			continue
		}
		if holder := meta.Labels[object.BundleLabel]; holder == "" || holder == p.name {
			continue
		}
		watched, err := p.view.Metadata(ctx, d.ID)
		if err != nil {
			p.view.WakeAt(p.now.Add(time.Minute))
			continue
		}
		if watched != nil && watched.ResourceVersion == meta.ResourceVersion {
			continue
		}
		// Either may be the one that is behind.
		current, err := p.cluster.Get(ctx, d.ID)
		found[i] = live.Found{Err: err}
		if current != nil {
			found[i].Meta = write.Metadata(current)
		}
	}
}

// mayShare reports whether an object can stay with the owner that it has.
func (p *pass) mayShare(d *draft, with owner.Owner) bool {
	switch {
	case !d.ID.Is(object.CRD) || with.Bundle == "":
		return false
	case p.Siblings.rendered[with.Bundle]:
		return p.Siblings.ships(with.Bundle, d.ID) // If not, it is ours to take.
	}
	return !p.overrules(d)
}

// overrules reports whether --adopt applies to a CRD. Once our copy has been in
// place it does not, or two bundles with that flag would take turns for ever.
func (p *pass) overrules(d *draft) bool {
	recorded, _ := p.Inventory.Get(d.ID)
	return p.options.Adopt && recorded.Digest != d.wanted.digest
}

// hasShare reports whether the live object records that this bundle ships it.
func (p *pass) hasShare(d *draft) bool {
	return d.ID.Is(object.CRD) && d.Live.Annotations[object.SharePrefix+p.name] != ""
}

// sharedVersion extends a step's version with what decides about a shared CRD, so
// that a wait or a refusal ends as soon as another bundle has done its part.
func (p *pass) sharedVersion(d *draft) string {
	if d.Live == nil || !d.ID.Is(object.CRD) {
		return d.wanted.digest
	}
	shares := owner.SharesOf(d.Live)
	holder := d.Live.Labels[object.BundleLabel]
	if len(shares) == 0 && holder == p.name && p.Siblings.ahead(p.name, d.ID) == "" {
		return d.wanted.digest
	}
	return fmt.Sprint(d.wanted.digest, d.Live.Generation, holder, shares)
}

// awaitSibling returns the wait for a CRD that another bundle of the config writes, or nil.
func (p *pass) awaitSibling(d *draft) error {
	switch first := p.Siblings.ahead(p.name, d.ID); {
	case first == "":
		return nil
	case p.Stuck != nil && p.Stuck(first):
		return problem.Waitf("waits to be applied by bundle %s, %w", first, ErrBehindFailure)
	default:
		return awaitSharer(first)
	}
}

func awaitSharer(name string) error {
	return problem.Waitf("waits to be applied by bundle %s, which ships it too", name)
}

// weighShared decides on a CRD that other bundles ship, unless it is for this one
// to write, and reports whether it has.
func (p *pass) weighShared(ctx context.Context, d *draft, before, after *unstructured.Unstructured) (decided bool) {
	if !d.ID.Is(object.CRD) {
		return false
	}
	redefines := slices.ContainsFunc(fields.Changes(before.Object, after.Object), func(c fields.Change) bool {
		return c.Path.Root() == "spec" && (d.Cause != Repair || !d.rewrittenByServer(c))
	})
	if !redefines && d.sharedFrom == "" {
		return false
	}
	if !redefines {
		d.Action = Unchanged
		d.entry = d.inSync(d.Live)
		return true
	}
	if others := p.dissenters(d); len(others) > 0 {
		d.predicted = after
		d.disputed = true
		d.fail(p.dispute(d, others))
		return true
	}
	if d.Err = p.awaitWriter(ctx, d); d.Err != nil {
		d.predicted = after
		return true
	}
	if d.sharedFrom != "" {
		d.Note = "is taken over from bundle " + d.sharedFrom + ", which ships it too"
		d.request().TakeOver = true
	}
	return false
}

// dissenters returns the bundles that keep a CRD from being given our definition.
func (p *pass) dissenters(d *draft) []string {
	// An owner that repairs puts back only what it wrote last.
	if p.overrules(d) || d.Cause == Repair && d.sharedFrom == "" {
		return nil
	}
	shares := owner.SharesOf(d.Live)
	if _, known := shares[d.sharedFrom]; !known && d.sharedFrom != "" {
		shares[d.sharedFrom] = "what the CRD now defines"
	}
	ours := bundle.Definition(d.Object.Object)
	// Rendering has compared the copies of the config's own bundles.
	maps.DeleteFunc(shares, func(name, theirs string) bool { return name == p.name || theirs == ours || p.Siblings.rendered[name] })
	return slices.Sorted(maps.Keys(shares))
}

func (p *pass) dispute(d *draft, others []string) error {
	names := strings.Join(others, " and ")
	err := fmt.Errorf("bundle %s and bundle %s both ship it, and their definitions differ", p.name, strings.Join(others, " and bundle "))
	if d.Cause != Repair {
		err = problem.Hint(err, "to apply this copy whatever becomes of %s, pass --adopt", names)
	}
	return problem.Hint(err, "sync %s with the same definition, or without the CRD: it is applied once all the copies agree", names)
}

// awaitWriter returns the wait for another bundle that is about to make the same
// change, so that two do not migrate one CRD at once.
func (p *pass) awaitWriter(ctx context.Context, d *draft) error {
	if err := p.awaitSibling(d); err != nil || d.sharedFrom == "" || p.Siblings.together(d.sharedFrom) {
		return err
	}
	held, err := lease.Held(ctx, p.cluster, d.sharedFrom)
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("reading the Lease of bundle %s, which ships it too: %w", d.sharedFrom, err)
	}
	if held {
		return awaitSharer(d.sharedFrom)
	}
	return nil
}
