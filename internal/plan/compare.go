package plan

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// compare asks the server what applying an object would change.
func (p *pass) compare(ctx context.Context, s *Step) {
	if s.Live == nil {
		if p.Options.Preview {
			p.previewCreate(ctx, s)
		}
		return
	}
	before, err := p.Cluster.Client(s.Resource, s.ID.Namespace).Get(ctx, s.ID.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		p.View.Observe(s.Ref(), nil)
	}
	if err != nil {
		p.unreadable(s, err)
		return
	}
	meta := write.Metadata(before)
	p.View.Observe(s.Ref(), meta)
	if meta.ResourceVersion != s.Live.ResourceVersion {
		// The cache was behind, and the object may have been paused or taken over since.
		*s = Step{ID: s.ID, Object: s.Object, Action: Unchanged, Resource: s.Resource, wanted: s.wanted, key: s.key}
		if !p.triage(ctx, s, live.Found{Meta: meta}) {
			return
		}
	}
	s.Live, s.Write.Live, s.Write.TakeOver = meta, meta, s.Cause != Repair
	if p.Options.Preview {
		s.Before = before
	}
	owners := fields.OwnersOf(meta.ManagedFields)
	// Once a field is contested, what is left must be compared without it.
	for again := true; again; {
		if s.Action, s.Err = Update, p.yield(ctx, s, before, owners); s.Err != nil {
			return
		}
		after, err := p.predict(ctx, s, before)
		if err != nil {
			p.rejected(ctx, s, before, err)
			return
		}
		again = p.judge(s, before, after, owners)
	}
}

// yield takes the fields that are left to others out of what is sent.
func (p *pass) yield(ctx context.Context, s *Step, before *unstructured.Unstructured, owners fields.Owners) error {
	rules, err := p.rules(ctx, s)
	if len(rules) > 0 {
		s.Write.Content = fields.Yield(s.Object.Object, before.Object, owners, s.Write.Manager(), rules)
		s.Entry.Rules, s.Write.Pinned = rulesDigest(rules), true
	}
	return err
}

// judge sets the action from a prediction, and reports whether a field became contested.
func (p *pass) judge(s *Step, before, after *unstructured.Unstructured, owners fields.Owners) (contested bool) {
	changes := fields.Changes(before.Object, after.Object)
	if s.Cause == Repair {
		// What the server made of our last write is no drift.
		changes = slices.DeleteFunc(changes, func(c fields.Change) bool {
			stored, ok := s.Entry.Rewritten[s.pathKey(c.Path)]
			return ok && stored == s.key.Digest(c.Before)
		})
	}
	// A commit can change ownership alone, which decides what a later commit removes.
	manager := s.Write.Manager()
	owns := s.Cause != Repair && fields.AppliedSet(s.Live.ManagedFields, manager) != fields.AppliedSet(after.GetManagedFields(), manager)
	if s.Drift = nil; len(changes) == 0 && !owns && s.Cause != Adoption {
		s.Action, s.Before, s.After, s.Entry = Unchanged, nil, nil, s.inSync(s.Live)
		return false
	}
	if len(changes) == 0 && s.Note == "" {
		s.Note = "changes only in which fields git owns"
	}
	if s.predicted, s.Restarts = after, restarts(s.ID, before, after); p.Options.Preview {
		s.After = after
	}
	s.Drift = drifted(s, changes, before, after, owners)
	switch {
	case s.Cause == Adoption && s.Entry.UID == s.Live.UID:
		p.strike(s, Drift{}, false) // Its other owner has taken it back.
	case s.Cause != Repair:
	case p.Options.ReportDrift:
		s.reportDrift(DescribeDrift(s.Drift))
	default:
		for _, d := range s.Drift {
			contested = p.strike(s, d, contestable(s.ID, d.Path)) || contested
		}
	}
	return contested
}

func restarts(id object.ID, before, after *unstructured.Unstructured) bool {
	rolls := id.Is(object.Deployment) && object.At(after.Object, "spec", "paused") != true ||
		(id.Is(object.StatefulSet) || id.Is(object.DaemonSet)) && object.StringAt(after.Object, "spec", "updateStrategy", "type") != "OnDelete"
	return rolls && !fields.Equal(object.At(before.Object, "spec", "template"), object.At(after.Object, "spec", "template"))
}

// previewCreate has a new object validated. A sync need not: its write does that.
func (p *pass) previewCreate(ctx context.Context, s *Step) {
	s.After = s.Write.Body()
	if s.ID.Namespace != "" {
		if missing, _ := p.View.Missing(ctx, object.NewID(object.Namespace, "", s.ID.Namespace)); missing {
			s.Unchecked = "its namespace does not exist yet"
			return
		}
	}
	switch _, tried, err := p.dryRun(ctx, s, s.Write); {
	case !tried:
		s.Unchecked = NoDryRun
	case apierrors.IsNotFound(err):
		s.Unchecked = "its namespace does not exist yet"
	default:
		s.Err = err
	}
}

// dryRun reports that it has not tried if this is a preview without the right to.
func (p *pass) dryRun(ctx context.Context, s *Step, r write.Request) (after *unstructured.Unstructured, tried bool, err error) {
	scope := object.NewID(s.ID.GroupKind(), s.ID.Namespace, "")
	if _, forbidden := p.undryable.Load(scope); forbidden || p.Options.ReadOnly {
		return nil, false, nil
	}
	after, err = r.DryRun(ctx, p.Cluster)
	if p.Options.Preview && deniedByRBAC(err) {
		p.undryable.Store(scope, true)
		p.readOnly.Store(true)
		return nil, false, nil
	}
	return after, true, err
}

func deniedByRBAC(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), " resource ")
}

// predict returns the object as it would be after the step's write.
func (p *pass) predict(ctx context.Context, s *Step, before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !object.Builtin(s.ID.Group) {
		if after, err := p.planEmptying(ctx, s, before); after != nil || err != nil {
			return after, err
		}
	}
	r := s.Write
	sw, switching := findSwitch(s.ID, r.Content, before.Object)
	// A conversion webhook that git never set is the operator's own.
	if switching = switching && sw.fromGit(r, before); switching {
		// A dry run cannot follow a patch, so the switched field is predicted by hand.
		r.Content, s.Write.Switch = sw.undo(r.Content, before.Object), sw.patch(r.Content)
	}
	after, tried, err := p.dryRun(ctx, s, r)
	if !tried || s.ID.Is(object.CRD) && onlyAbout(err, "status.storedVersions") {
		after, err = p.Local.Apply(ctx, before, r.Body(), r.Manager())
	}
	if err == nil && switching {
		after.Object = sw.redo(after.Object, s.Write.Content)
	}
	return after, err
}
