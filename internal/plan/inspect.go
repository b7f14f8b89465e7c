package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Concurrency is how many requests a pass has under way at once.
const Concurrency = 16

// comparison is the outcome of asking the server about an object. It holds while
// basis does, so an object that waits for long is not asked about at each pass.
type comparison struct {
	basis string
	step  Step
}

// inspect decides each object's action: from metadata where that is enough, and
// otherwise by asking the server.
func (p *pass) inspect(ctx context.Context) {
	steps := p.plan.Steps
	if p.doubts == nil {
		p.doubts = map[object.ID]bool{}
	}
	found := p.find(ctx)
	unsure := make([]bool, len(steps))
	parallel.Each(len(steps), func(i int) { unsure[i] = p.triage(ctx, steps[i], found[i]) })

	earlier := p.comparisons
	p.comparisons = map[object.ID]comparison{}
	var g errgroup.Group
	g.SetLimit(Concurrency)
	for i, s := range steps {
		if !unsure[i] {
			continue
		}
		if c, ok := earlier[s.ID]; ok && c.basis == s.basis() {
			*s = c.step
		} else if s.Err = p.setbackOf(s); s.Err != nil {
			s.Action = Unknown
		} else {
			g.Go(func() error {
				if p.compare(ctx, s); s.Err == nil {
					p.Progress()
				}
				return nil
			})
		}
	}
	_ = g.Wait() // Errors are in the steps.

	for i, s := range steps {
		s.Entry.Rank = p.graph.Rank[i]
		if unsure[i] && s.Err == nil && s.Action != Unchanged && s.Live != nil {
			p.comparisons[s.ID] = comparison{s.basis(), *s}
		}
		if s.Action == Unchanged {
			p.Inventory.Set(s.Entry)
			delete(p.doubts, s.ID)
		} else if unsure[i] && s.Live != nil {
			p.doubts[s.ID] = true
		}
		if s.Action == Skip || s.Action == Unknown && s.Note != "" {
			p.warn(s.ID, s.Note)
		}
		p.warnOfContests(s)
	}
}

func (s *Step) basis() string {
	if s.Live == nil {
		return ""
	}
	return s.wanted.digest + s.Entry.Rules + s.Live.ResourceVersion
}

// find reads the metadata of each step's object.
func (p *pass) find(ctx context.Context) []live.Found {
	var refs []live.Ref
	for _, s := range p.plan.Steps {
		if s.Resource.Kind != "" {
			ref := s.Ref()
			e, _ := p.Inventory.Get(s.ID)
			ref.OnlyOurs = hasRun(e, s.wanted)
			refs = append(refs, ref)
		}
	}
	results := p.View.Find(ctx, refs)
	found := make([]live.Found, len(p.plan.Steps))
	for i, s := range p.plan.Steps {
		if s.Resource.Kind != "" {
			found[i], results = results[0], results[1:]
		}
	}
	return found
}

// hasRun reports whether a Job with this content has run before.
func hasRun(e inventory.Entry, w *wanted) bool { return e.Ran() && e.Digest == w.digest }

// triage decides what it can without a request, and reports whether more is needed.
func (p *pass) triage(ctx context.Context, s *Step, found live.Found) (unsure bool) {
	w := s.wanted
	recorded, _ := p.Inventory.Get(s.ID)
	s.Live, s.Entry, s.Cause = found.Meta, recorded, FromGit
	s.Entry.ID, s.Entry.Version, s.Entry.Fights = s.ID, w.gvk.Version, p.age(recorded.Fights, w)
	s.Masked = w.object.Masked != nil || recorded.Masked
	if recorded.Digest == w.digest {
		s.Cause = Repair
	}
	s.Write = write.Request{Bundle: p.name, Resource: s.Resource, Content: w.object.Object}

	switch kindErr := p.desired.kinds[w.gvk].err; {
	case w.object.Encrypted:
		s.Action, s.Note = Unknown, "is encrypted, and not compared"
	case p.Siblings.claims[s.ID] != "" && p.Siblings.claims[s.ID] != p.name:
		// This is the last good revision of a bundle whose next one gives the object away.
		s.Action, s.Note = Skip, "has moved to bundle "+p.Siblings.claims[s.ID]
	case found.Err != nil:
		p.unreadable(s, found.Err)
	case p.blind() && s.Live != nil && (recorded.Masked || recorded.UID == ""):
		s.Action, s.Note = Unknown, "may hold a value from a Secret that may not be read, and is not compared"
	case s.Live != nil && s.Live.Annotations[object.PausedAnnotation] == "true":
		s.Action, s.Note = Skip, "is paused by "+object.PausedAnnotation+", and left alone"
		p.lookAgain(s, time.Minute)
	case kindErr != nil:
		p.unserved(s, kindErr)
	case s.Live == nil:
		p.absent(s, recorded)
		return s.Action == Create
	case s.Live.DeletionTimestamp != nil:
		s.Action, s.Err = Create, terminating(s.Live)
		p.lookAgain(s, time.Second)
	default:
		return p.present(ctx, s, recorded)
	}
	return false
}

// lookAgain polls an object that lacks our label, and that no watch therefore follows.
func (p *pass) lookAgain(s *Step, after time.Duration) {
	if s.Live.Labels[object.BundleLabel] != p.name {
		p.View.Observe(s.Ref(), nil)
		p.View.WakeAt(p.now.Add(after))
	}
}

func (p *pass) unreadable(s *Step, err error) {
	if s.Action = Unknown; p.Options.Preview && s.ID.Is(object.Secret) && apierrors.IsForbidden(err) {
		s.Note = "may not be read, and is not compared"
	} else {
		s.Err = err
	}
}

func (p *pass) unserved(s *Step, err error) {
	gvk := s.wanted.gvk
	if s.Action = Create; s.Live != nil {
		s.Action = Update
	}
	switch {
	case errors.Is(err, cluster.ErrUnreadable):
		s.Action, s.Err = Unknown, err
	case s.Object.Optional && p.Siblings.crds[gvk.GroupKind()] == nil:
		s.Action, s.Note = Skip, fmt.Sprintf("is skipped: its kind is optional, and the cluster does not serve %s", gvk.GroupVersion())
	case object.Builtin(gvk.Group) && s.Resource.Kind != "":
		s.Err = problem.Hint(err, "the cluster serves it as %s", s.Resource.GroupVersion())
	case object.Builtin(gvk.Group):
		s.Err = problem.Hint(err, "check its apiVersion and kind against: kubectl api-resources")
	case p.Options.Preview:
		s.After, s.Unchecked = s.Write.Body(), "its kind is not served yet"
	}
}

func (p *pass) absent(s *Step, recorded inventory.Entry) {
	switch {
	case hasRun(recorded, s.wanted):
	case s.Cause == Repair && p.Options.ReportDrift:
		s.reportDrift("it was deleted")
	default:
		if s.Action = Create; s.Cause == Repair {
			p.strike(s, Drift{}, false)
		}
	}
}

func terminating(meta *metav1.ObjectMeta) error {
	if len(meta.Finalizers) == 0 {
		return problem.Waitf("waits for its deletion to finish")
	}
	return problem.Waitf("waits for its deletion to finish, which finalizer %s holds", strings.Join(meta.Finalizers, ", "))
}

func (p *pass) present(ctx context.Context, s *Step, recorded inventory.Entry) (unsure bool) {
	if other := owner.Other(s.ID, s.Live, p.name); other.Name != "" {
		if !p.Options.Adopt && !p.movesHere(ctx, other.Bundle) {
			s.Action, s.Err = Unknown, problem.Hint(fmt.Errorf("belongs to %s", other.Name),
				"remove it there first, or pass --adopt to take it over in place")
			return false
		}
		s.Cause, s.Note = Adoption, "is taken over from "+other.Name
	} else if s.Cause != Repair && !owner.Applied(s.Live, p.name) {
		s.Cause, s.Note = Adoption, "is taken over in place"
	}
	rules, err := p.rules(ctx, s)
	if err != nil {
		s.Action, s.Err = Unknown, err
		return false
	}
	s.Entry.Rules = rulesDigest(rules)
	return p.Verify || p.doubts[s.ID] || s.Cause != Repair || s.Entry.Rules != recorded.Rules || !p.cleared(s)
}

// movesHere reports whether an object's bundle is a sibling that has let it go.
func (p *pass) movesHere(ctx context.Context, from string) bool {
	if !p.Siblings.rendered[from] {
		return false
	}
	// The name may be that of a bundle from another repository.
	same, _ := remember(p.Planner, sameSource(from), func() (same bool, err error) {
		var inv *inventory.Inventory
		err = cluster.Retry(ctx, func() error { inv, err = inventory.Load(ctx, p.Cluster, from); return err })
		return err == nil && (inv == nil || SameRepository(inv.Repository, p.Bundle)), err
	})
	return same
}
