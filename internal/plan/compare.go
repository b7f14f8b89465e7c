package plan

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
)

// compare asks the server what applying an object that exists would change.
func (p *pass) compare(ctx context.Context, d *draft) {
	before, err := p.cluster.Client(d.Resource, d.ID.Namespace).Get(ctx, d.ID.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		p.view.Observe(d.Ref, nil)
	}
	if err != nil {
		d.fail(err)
		return
	}
	meta := write.Metadata(before)
	p.view.Observe(d.Ref, meta)
	if meta.ResourceVersion != d.Live.ResourceVersion {
		// The cache was behind, and the object may have been paused or taken over since.
		*d = *p.newDraft(d.wanted)
		if !p.triage(ctx, d, live.Found{Meta: meta}) {
			return
		}
	}
	if err := p.leaveOutNulls(ctx, d); err != nil {
		d.fail(err)
		return
	}
	d.Live = meta
	d.request().Live = meta
	d.request().TakeOver = d.Cause != Repair
	defer p.compared(ctx, d, before)
	owners := fields.OwnersOf(meta.ManagedFields)
	// Once a field is contested, what is left must be compared without it.
	for again := true; again; {
		d.Action = Update
		d.Err = p.yield(ctx, d, before, owners)
		if d.Err != nil {
			return
		}
		after, err := p.predict(ctx, d, before)
		if err != nil {
			p.rejected(ctx, d, before, err)
			return
		}
		if p.weighShared(ctx, d, before, after) {
			return
		}
		again = p.weigh(d, before, after, owners)
	}
}

// yield takes the fields that are left to others out of what is sent.
func (p *pass) yield(ctx context.Context, d *draft, before *unstructured.Unstructured, owners fields.Owners) error {
	rules, err := p.rules(ctx, d)
	if len(rules) > 0 {
		d.request().Content = fields.Yield(d.Object.Object, before.Object, owners, d.request().Manager(), rules)
		d.request().Pinned = true
		d.amend().Rules = rulesDigest(rules)
	}
	return err
}

// weigh sets the action from a prediction, and reports whether a field became contested.
func (p *pass) weigh(d *draft, before, after *unstructured.Unstructured, owners fields.Owners) (contested bool) {
	changes := ownChanges(d.request().Manager(), before, after)
	if d.Cause == Repair {
		changes = slices.DeleteFunc(changes, d.rewrittenByServer)
	}
	// A commit can change ownership alone, which decides what a later commit removes.
	manager := d.request().Manager()
	owns := d.Cause != Repair && fields.AppliedSet(d.Live.ManagedFields, manager) != fields.AppliedSet(after.GetManagedFields(), manager)
	d.Drift = nil
	if len(changes) == 0 && !owns && d.Cause != Adoption {
		d.Action = Unchanged
		d.entry = d.inSync(d.Live)
		return false
	}
	if len(changes) == 0 && d.Note == "" {
		d.Note = "changes only in which fields git owns"
	}
	d.predicted = after
	d.Preview.Restarts = restarts(d.ID, before, after)
	d.Drift = drifted(d, changes, before, after, owners)
	switch {
	case d.Cause == Adoption && d.entry.UID == d.Live.UID:
		p.strike(d, result.Drift{}, false) // Its other owner has taken it back.
	case d.Cause != Repair:
	case p.reportsDrift():
		d.reportDrift(result.DescribeDrift(d.Drift))
	default:
		for _, drift := range d.Drift {
			contested = p.strike(d, drift, contestable(d.ID, drift.Path)) || contested
		}
	}
	return contested
}

func restarts(id object.ID, before, after *unstructured.Unstructured) bool {
	rolls := id.Is(object.Deployment) && object.At(after.Object, "spec", "paused") != true ||
		(id.Is(object.StatefulSet) || id.Is(object.DaemonSet)) && object.StringAt(after.Object, "spec", "updateStrategy", "type") != "OnDelete"
	return rolls && !fields.Equal(object.At(before.Object, "spec", "template"), object.At(after.Object, "spec", "template"))
}
