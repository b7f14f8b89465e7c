package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/plan/normal"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// Between plans head as if a cluster held exactly base, by those rules that need
// no cluster. The plans are only for show: Before and After are git's objects.
// A bundle that only base has gets a plan too, with no Steps.
func Between(base, head []*bundle.Bundle) []*Plan {
	r := revisions{before: map[object.ID]placed{}, after: map[object.ID]placed{}, siblings: NewSiblings(head)}
	for _, b := range base {
		for _, o := range printable(b) {
			r.before[o.ID()] = placed{o, b.Spec.Name}
		}
	}
	for _, b := range head {
		for _, o := range printable(b) {
			r.after[o.ID()] = placed{o, b.Spec.Name}
		}
	}
	var plans []*Plan
	for _, b := range head {
		p := &Plan{Bundle: b, Warnings: slices.Clone(b.Warnings), Refusal: b.Err}
		plans = append(plans, p)
		if b.Err != nil {
			continue
		}
		objects := printable(b)
		p.Steps = make([]*Step, len(objects))
		parallel.Each(len(objects), func(i int) { p.Steps[i] = r.step(b, objects[i]) })
		if i := slices.IndexFunc(base, func(old *bundle.Bundle) bool { return old.Spec.Name == b.Spec.Name }); i >= 0 {
			r.prunes(p, base[i])
		}
	}
	for _, old := range base {
		if _, stays := r.siblings.rendered[old.Spec.Name]; !stays {
			plans = append(plans, r.departed(old))
		}
	}
	return plans
}

type revisions struct {
	before, after map[object.ID]placed
	siblings      *Siblings
}

// placed is an object and the name of its bundle.
type placed struct {
	bundle.Object
	bundle string
}

// printable returns a bundle's objects without a chart's random values, which
// would differ between any two renders.
func printable(b *bundle.Bundle) []bundle.Object {
	objects := slices.Clone(b.Objects)
	for i, o := range objects {
		if o.Masked != nil {
			objects[i].Unstructured, objects[i].Masked = o.Masked, nil
		}
	}
	return objects
}

func (r *revisions) step(b *bundle.Bundle, o bundle.Object) *Step {
	s := &Step{ID: o.ID(), Object: o, Action: Create, Cause: FromGit}
	old, existed := r.before[s.ID]
	if o.Encrypted || old.Encrypted {
		s.Action, s.Note = Unknown, "is encrypted, and not compared"
		return s
	}
	if s.After, _, s.Err = normal.Object(o.Unstructured); s.Err != nil {
		s.Action = Unknown
		return s
	}
	if existed {
		if s.Before, _, _ = normal.Object(old.Unstructured); s.Before == nil {
			s.Before = old.Unstructured // This change mends it.
		}
		r.update(b, s)
		if old.bundle != b.Spec.Name {
			s.Cause, s.Note = Adoption, "is taken over from bundle "+old.bundle
			if s.Action == Unchanged {
				s.Action = Update
			}
		}
	}
	if crd := r.siblings.crds[s.ID.GroupKind()]; crd != nil && s.Err == nil && s.Action.Writes() {
		s.Err = fitsCRD(crd, s)
	}
	return s
}

func (r *revisions) update(b *bundle.Bundle, s *Step) {
	s.Action = Update
	rules, err := ignoreRules(s.ID, s.After.Object, b.Spec.Ignore)
	if s.Err = err; err != nil {
		return
	}
	if r.siblings.scaled[object.ID{Kind: s.ID.Kind, Namespace: cmp.Or(s.ID.Namespace, defaultNamespace(b)), Name: s.ID.Name}] {
		rules = append(rules, fields.Rule{Path: fields.Field("spec", "replicas")})
	}
	for _, u := range []**unstructured.Unstructured{&s.Before, &s.After} {
		if len(rules) > 0 {
			*u = unstructuredOf(fields.Yield((*u).Object, (*u).Object, nil, "", rules))
		}
	}
	if fields.Equal(s.Before.Object, s.After.Object) {
		s.Action = Unchanged
		return
	}
	before, after := predict.Normalize(s.Before), predict.Normalize(s.After)
	if len(fields.Changes(before.Object, after.Object)) == 0 {
		s.Action = Unchanged
		return
	}
	s.Restarts = restarts(s.ID, before, after)
	if frozen := predict.Immutable(before, after); len(frozen) > 0 {
		if s.Err = s.irreplaceable(apierrors.NewInvalid(s.ID.GroupKind(), s.ID.Name, frozen)); s.Err == nil {
			_, s.Restarts = object.PodTemplatePath(s.ID.GroupKind())
			s.Action = Replace
		}
	}
}

func (r *revisions) prunes(p *Plan, old *bundle.Bundle) {
	if old.Err != nil {
		p.Warnings = append(p.Warnings, "the base does not render, so every object shows as new: "+old.Err.Error())
	}
	doomed := 0
	for _, s := range r.left(old) {
		if reason := r.guard(s); reason != "" {
			s.Action, s.Note = Keep, "is kept, not pruned: "+reason
		} else {
			doomed++
		}
		p.Prunes = append(p.Prunes, s)
	}
	if doomed > 0 && len(p.Steps) == 0 || doomed > massPrune && 2*doomed > len(old.Objects) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%d of %d objects are pruned, which sync refuses without --allow-mass-prune", doomed, len(old.Objects)))
	}
}

// left returns a prune for each object of an old bundle that no bundle has now.
func (r *revisions) left(old *bundle.Bundle) []*Step {
	var steps []*Step
	for _, o := range printable(old) {
		if _, stays := r.after[o.ID()]; !stays {
			before, _, err := normal.Object(o.Unstructured)
			if err != nil {
				before = o.Unstructured
			}
			steps = append(steps, &Step{ID: o.ID(), Action: Prune, Cause: FromGit, Before: before})
		}
	}
	return steps
}

// guard is pass.guard, as far as git can tell.
func (r *revisions) guard(s *Step) string {
	meta := write.Metadata(s.Before)
	if mark := owner.KeepMark(meta); mark != "" {
		return "it is marked " + mark
	}
	if len(r.siblings.failed) > 0 {
		return "it may have moved to bundle " + strings.Join(r.siblings.failed, " or ") + ", which does not render"
	}
	if !guarded(s.ID) {
		return ""
	}
	for id := range r.after {
		if s.ID.Is(object.Namespace) && id.Namespace == s.ID.Name || s.ID.Is(object.CRD) && id.Is(order.DefinedKind(s.Before.Object)) {
			return "deleting it would delete objects that are still in git"
		}
	}
	if meta.Annotations[object.PruneAnnotation] == "true" {
		return ""
	}
	return "deleting it would delete data. To prune it, annotate it with " + object.PruneAnnotation + `: "true"`
}

func (r *revisions) departed(old *bundle.Bundle) *Plan {
	p := &Plan{Bundle: &bundle.Bundle{Spec: old.Spec}, Prunes: r.left(old)}
	for _, s := range p.Prunes {
		s.Action, s.Note = Keep, "is kept: a bundle that leaves the config stays until you run: evenkeel delete "+old.Spec.Name
	}
	return p
}
