package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/plan/normal"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// Between plans head as if a cluster held exactly base, by those rules that need
// no cluster. The plans are only for show: Before and After are git's objects.
// A bundle that only base has gets a plan too, with no Steps.
func Between(base, head []*bundle.Bundle) []*Plan {
	r := revisions{base: map[string]*bundle.Bundle{}, before: map[object.ID][]placed{}, after: map[object.ID]placed{}, siblings: NewSiblings(head)}
	for _, b := range base {
		r.base[b.Spec.Name] = b
		for _, o := range printable(b) {
			r.before[o.ID()] = append(r.before[o.ID()], placed{o, b.Spec.Name})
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
		if b.Unit != nil && b.Unit.Same {
			p.Warnings = b.Unit.Warnings
			continue
		}
		if b.Err != nil {
			continue
		}
		objects := printable(b)
		p.Steps = make([]*Step, len(objects))
		parallel.Each(len(objects), func(i int) { p.Steps[i] = r.step(b, objects[i]) })
		if old := r.base[b.Spec.Name]; old != nil {
			p.SourcesBefore = old.Sources
			p.ChartsBefore = old.Charts
			r.prunes(p, old)
		}
	}
	for _, old := range base {
		// A unit whose parent does not render has not left git, and nothing is known of it.
		if _, stays := r.siblings.rendered[old.Spec.Name]; !stays && (!old.Unit.Expanded() || r.fateOf(old) != Unknown) {
			plans = append(plans, r.departed(old))
		}
	}
	return plans
}

type revisions struct {
	base map[string]*bundle.Bundle
	// before has several of an object that several bundles had.
	before   map[object.ID][]placed
	after    map[object.ID]placed
	siblings *Siblings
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
			objects[i].Unstructured = o.Masked
			objects[i].Masked = nil
		}
	}
	return objects
}

func (r *revisions) step(b *bundle.Bundle, o bundle.Object) *Step {
	d := draftOf(Step{Ref: live.Ref{ID: o.ID()}, Object: &o, Action: Create, Cause: FromGit})
	s := &d.Step
	var old placed
	for _, candidate := range r.before[s.ID] {
		if old.bundle != b.Spec.Name || old.Unstructured == nil {
			old = candidate
		}
	}
	existed := old.Unstructured != nil
	if o.Encrypted || old.Encrypted {
		d.decide(Unknown, "is encrypted, and not compared")
		// Other units are made from it, so that it differs at all is news.
		if b.Unit != nil && o.Sealed != old.Sealed {
			d.decide(Update, "is encrypted, so its content is not shown")
		}
		if b.Unit != nil && !existed {
			d.Action = Create
		}
		return s
	}
	if mark := restraintOf(b, o.Unstructured).handsOff; mark != "" {
		d.decide(Skip, "is marked "+mark+", and left alone")
		return s
	}
	after, _, err := normal.Object(o.Unstructured)
	if err != nil {
		d.fail(err)
		return s
	}
	s.Preview.After = after
	if existed {
		s.Preview.Before = normalised(old.Object)
		r.update(b, s)
		if old.bundle != b.Spec.Name && !r.siblings.ships(old.bundle, s.ID) {
			s.Cause = Adoption
			s.Note = "is taken over from bundle " + old.bundle
			if s.Action == Unchanged {
				s.Action = Update
			}
		}
	}
	if crd := r.siblings.crds[s.ID.GroupKind()]; crd != nil && s.Err == nil && s.Action.Writes() && !b.Unit.HoldsPlaceholder(o) {
		s.Err = fitsCRD(crd, s)
	}
	return s
}

// normalised leaves an object of the base as it is if it is faulty: the change may be what mends it.
func normalised(o bundle.Object) *unstructured.Unstructured {
	u, _, err := normal.Object(o.Unstructured)
	if err != nil {
		return o.Unstructured
	}
	return u
}

// update decides on an object that both revisions have.
func (r *revisions) update(b *bundle.Bundle, s *Step) {
	s.Action = Update
	sides := &s.Preview
	rules, err := ignoreRules(b, *s.Object)
	if err != nil {
		s.Err = err
		return
	}
	// What those tools ignore is drift. A change in git still reaches the field, unless the object is only ever created.
	if b.Unit.IsForeign() {
		rules = slices.DeleteFunc(rules, func(rule fields.Rule) bool { return rule.Path.String() != "*" })
	} else if r.siblings.scaled[object.ID{Kind: s.ID.Kind, Namespace: cmp.Or(s.ID.Namespace, b.DefaultNamespace()), Name: s.ID.Name}] {
		rules = append(rules, fields.Rule{Path: replicas})
	}
	sides.Before = withoutIgnored(sides.Before, rules)
	sides.After = withoutIgnored(sides.After, rules)
	if fields.Equal(sides.Before.Object, sides.After.Object) {
		s.Action = Unchanged
		return
	}
	before := predict.Normalize(sides.Before)
	after := predict.Normalize(sides.After)
	if len(fields.Changes(before.Object, after.Object)) == 0 {
		s.Action = Unchanged
		return
	}
	sides.Restarts = restarts(s.ID, before, after)
	if frozen := predict.Immutable(before, after); len(frozen) > 0 {
		s.Err = s.irreplaceable(b, immutableError(fieldNames(frozen), nil))
		if s.Err == nil {
			s.Action = Replace
			sides.Restarts = replacementRestarts(s.ID, before, after)
		}
	}
}

func withoutIgnored(u *unstructured.Unstructured, rules []fields.Rule) *unstructured.Unstructured {
	if len(rules) == 0 {
		return u
	}
	return &unstructured.Unstructured{Object: fields.Yield(u.Object, u.Object, nil, "", rules)}
}

func (r *revisions) prunes(p *Plan, old *bundle.Bundle) {
	if old.Err != nil {
		p.Warnings = append(p.Warnings, "the base does not render, so every object shows as new: "+old.Err.Error())
	}
	if p.Bundle.Unit.IsForeign() {
		r.foreignChange(p, old)
		return
	}
	left := r.left(old)
	doomed := 0
	for _, d := range containersLast(left) {
		if note := r.keepNote(d, left); note != "" {
			d.decide(Keep, note)
		} else {
			doomed++
		}
	}
	for _, d := range left {
		p.Prunes = append(p.Prunes, &d.Step)
	}
	if doomed > 0 && len(p.Steps) == 0 || massPrune(doomed, len(old.Objects)) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%d of %d objects are pruned, which sync refuses without --allow-mass-prune", doomed, len(old.Objects)))
	}
}

// left returns a prune for each object of an old bundle that no bundle has now.
func (r *revisions) left(old *bundle.Bundle) []*draft {
	var prunes []*draft
	for _, o := range printable(old) {
		if _, stays := r.after[o.ID()]; !stays {
			prunes = append(prunes, draftOf(Step{Ref: live.Ref{ID: o.ID()}, Action: Prune, Cause: FromGit, Preview: Preview{Before: normalised(o)}}))
		}
	}
	return prunes
}

// keepNote puts an object to the prune guards, with such facts as git can tell.
func (r *revisions) keepNote(d *draft, prunes []*draft) string {
	if why := r.siblings.omitted[d.ID]; why != "" {
		return omittedNote(why)
	}
	before := d.Preview.Before
	note := keepNote(candidate{
		id: d.ID, meta: write.Metadata(before),
		reader:    func() string { return "" },
		referrer:  func() string { return "" },
		ownAccess: func() bool { return false },
		contents:  func() string { return contentsOf(d.ID) },
		survivor: func() string {
			return survivorIn(d.ID, func(kind schema.GroupKind) bool { return kind == order.DefinedKind(before.Object) }, r.siblings, prunes)
		},
	})
	if failed := r.siblings.mayWant(d.ID); note == "" && len(failed) > 0 {
		return keptBecause + "it may have moved to bundle " + strings.Join(failed, " or ") + ", which does not render"
	}
	return note
}

func (r *revisions) departed(old *bundle.Bundle) *Plan {
	p := &Plan{Bundle: &bundle.Bundle{Spec: old.Spec, Unit: old.Unit}}
	if old.Unit.Expanded() && old.Unit.Foreign {
		r.departedUnit(p, old)
		return p
	}
	for _, d := range r.left(old) {
		d.decide(Keep, "is kept: a bundle that leaves the config stays until you run: evenkeel delete "+old.Spec.Name)
		p.Prunes = append(p.Prunes, &d.Step)
	}
	return p
}
