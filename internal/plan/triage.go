package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// hasRun reports whether a Job with this content has run before.
func hasRun(e *inventory.Entry, w *wanted) bool { return e.Ran() && e.Digest == w.digest }

// triage decides what it can without a request, and reports whether more is needed.
func (p *pass) triage(ctx context.Context, d *draft, found live.Found) (unsure bool) {
	w := d.wanted
	recorded := p.recorded(d.ID)
	d.entry = recorded
	if recorded.ID != d.ID || recorded.Version != w.kindVersion || recorded.Fights != nil || recorded.Scaled {
		e := d.amend()
		e.ID = d.ID
		e.Version = w.kindVersion
		e.Fights = p.age(recorded.Fights, w)
		e.Scaled = recorded.Scaled && replicas.Value(w.object.Object) == nil
	}
	d.Live = found.Meta
	d.version = p.sharedVersion(d)
	d.Masked = w.object.Masked != nil || recorded.Masked
	d.Cause = FromGit
	if recorded.Digest == w.digest {
		d.Cause = Repair
	}

	switch kindErr := p.desired.kinds[w.gvk()].err; {
	case w.object.Encrypted:
		d.decide(Unknown, "is encrypted, and not compared")
	case p.Siblings.claims[d.ID] != "" && p.Siblings.claims[d.ID] != p.name && !p.Siblings.ships(p.name, d.ID):
		// This is the last good revision of a bundle whose next one gives the object away.
		d.decide(Skip, "has moved to bundle "+p.Siblings.claims[d.ID])
	case found.Err != nil:
		d.fail(found.Err)
	case p.blind() && d.Live != nil && (recorded.Masked || recorded.UID == ""):
		d.decide(Unknown, "may hold a value from a Secret that may not be read, and is not compared")
	case d.leftAlone() != "":
		d.decide(Skip, "is "+d.leftAlone()+", and left alone")
		if w.handsOff == "" {
			p.lookAgain(d, time.Minute)
		}
	case kindErr != nil:
		p.unserved(d, kindErr)
	case d.Live == nil:
		p.absent(d, recorded)
		return d.Action.Writes() && d.Err == nil
	case d.Live.DeletionTimestamp != nil:
		d.Action = Create
		d.Err = terminating(d.Live)
		p.lookAgain(d, time.Second)
	case p.createdByAnother(d, d.Live):
		d.decide(Skip, "is marked IfNotPresent, and someone else has created it")
		p.lookAgain(d, time.Minute)
	default:
		return p.present(ctx, d, recorded)
	}
	return false
}

// lookAgain polls an object that lacks our label, and that no watch therefore follows.
func (p *pass) lookAgain(d *draft, after time.Duration) {
	if d.Live.Labels[object.BundleLabel] != p.name {
		p.view.Observe(d.Ref, nil)
		p.view.WakeAt(p.now.Add(after))
	}
}

// unserved decides on an object whose kind the cluster does not serve as git spells it.
func (p *pass) unserved(d *draft, err error) {
	gvk := d.wanted.gvk()
	d.Action = Create
	if d.Live != nil {
		d.Action = Update
	}
	switch {
	case errors.Is(err, cluster.ErrUnreadable):
		d.fail(err)
	case d.Object.Optional && p.Siblings.crds[gvk.GroupKind()] == nil:
		d.decide(Skip, fmt.Sprintf("is skipped: its kind is optional, and the cluster does not serve %s", gvk.GroupVersion()))
	case object.Builtin(gvk.Group) && d.Resource.Kind != "":
		d.Err = problem.Hint(err, "the cluster serves it as %s", d.Resource.GroupVersion())
	case object.Builtin(gvk.Group):
		d.Err = problem.Hint(err, "check its apiVersion and kind against: kubectl api-resources")
	}
}

// absent decides on an object that does not exist.
func (p *pass) absent(d *draft, recorded *inventory.Entry) {
	switch {
	case hasRun(recorded, d.wanted):
	case recorded.Replacement != nil && recorded.UID == "":
		d.Action = Replace // The old object is gone, and its pods wait for the new one.
		d.Note = recorded.Replacement.Note
		d.request().Content = successor(d.Object, recorded.Replacement)
	case d.Cause == Repair && p.reportsDrift():
		d.reportDrift("it was deleted")
	default:
		d.Action = Create
		d.Err = p.awaitSibling(d)
		if d.Cause == Repair && d.Err == nil {
			p.strike(d, result.Drift{}, false)
		}
	}
}

func terminating(meta *metav1.ObjectMeta) error {
	if len(meta.Finalizers) == 0 {
		return problem.Waitf("waits for its deletion to finish")
	}
	return problem.Waitf("waits for its deletion to finish, which finalizer %s holds", strings.Join(meta.Finalizers, ", "))
}

// present decides on an object that exists, as far as its metadata allows.
func (p *pass) present(ctx context.Context, d *draft, recorded *inventory.Entry) (unsure bool) {
	switch other := owner.Other(d.ID, d.Live, p.name); {
	case p.mayShare(d, other):
		d.sharedFrom = other.Bundle
	case p.Siblings.pending(other.Bundle):
		d.fail(problem.Waitf("waits for %s, which has it now, and %w", other.Name, bundle.ErrPending))
		return false
	case other.Bundle != "" && p.Suspended != nil && p.Suspended(other.Bundle):
		d.fail(problem.Waitf("waits for %s, which has it now, and is suspended", other.Name))
		return false
	case other.Name != "":
		allowed, err := p.mayTakeOver(ctx, other)
		if err != nil {
			d.fail(err)
			return false
		}
		if !allowed {
			d.fail(problem.Hint(fmt.Errorf("belongs to %s", other.Name), "remove it there first, or pass --adopt to take it over in place"))
			return false
		}
		d.Cause = Adoption
		d.Note = "is taken over from " + other.Name
	case (d.Cause != Repair || p.hasShare(d)) && !owner.Applied(d.Live, p.name):
		d.Cause = Adoption
		d.Note = "is taken over in place"
	}
	rules, err := p.rules(ctx, d)
	if err != nil {
		d.fail(err)
		return false
	}
	if digest := rulesDigest(rules); digest != recorded.Rules {
		d.amend().Rules = digest
	}
	return p.Verify || p.doubts[d.ID] || d.Cause != Repair || d.entry.Rules != recorded.Rules || !d.cleared(d.Live)
}

// mayTakeOver reports whether the user allows taking an object from its owner, or
// the owner is a sibling that has let it go.
func (p *pass) mayTakeOver(ctx context.Context, from owner.Owner) (bool, error) {
	if _, listed := p.Siblings.rendered[from.Bundle]; !p.options.Adopt && !listed && from.Bundle != "" && p.Bundle.Unit != nil {
		return p.succeeds(ctx, from.Bundle)
	}
	if p.options.Adopt || !p.Siblings.rendered[from.Bundle] || from.Bundle == "" {
		return p.options.Adopt, nil
	}
	// The name may be that of a bundle from another repository.
	return remember(p.Planner, sameSource(from.Bundle), func() (bool, error) {
		inv, err := inventory.Load(ctx, p.cluster, from.Bundle)
		return err == nil && (inv == nil || p.Bundle.From(inv.Repository)), err
	})
}

// succeeds reports whether a bundle is a unit of the same entry point that has left git, as a renamed one has.
func (p *pass) succeeds(ctx context.Context, other string) (bool, error) {
	if i := slices.IndexFunc(p.Siblings.unrendered, (*bundle.Bundle).MayHideUnits); i >= 0 {
		if b := p.Siblings.unrendered[i]; b.Pending() {
			return false, problem.Waitf("waits for bundle %s, which may define its owner, and %w", b.Spec.Name, bundle.ErrPending)
		}
		return false, nil
	}
	return remember(p.Planner, sameEntry(other), func() (bool, error) {
		inv, err := inventory.Load(ctx, p.cluster, other)
		if err != nil || inv == nil {
			return false, err
		}
		// A unit below one that cannot be expanded may still be in git.
		parentRenders, listed := p.Siblings.rendered[inv.Parent]
		return inv.Parent != "" && (parentRenders || !listed) && inv.Root == p.Bundle.Unit.Root && p.Bundle.From(inv.Repository), nil
	})
}
