package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
)

// foreignChange completes the plan of a unit that both revisions have.
func (r *revisions) foreignChange(p *Plan, old *bundle.Bundle) {
	rules := *p.Bundle.Unit
	was := cmp.Or(old.Unit, &bundle.Unit{})
	// Under a suspended parent a Kustomization keeps its spec, and goes on applying its files.
	if rules.ID.Is(bundle.Kustomization) && rules.Spec["suspend"] != true && fields.Equal(rules.Spec, was.Spec) {
		rules.Suspended = ""
	}
	early, late := beforeItsSpec(rules, was)
	r.foreignPrunes(p, &early, old, false)
	deletes := slices.ContainsFunc(p.Prunes, (*Step).Deletes)
	if late != "" && (deletes || early.Suspended != rules.Suspended && slices.ContainsFunc(p.Steps, (*Step).Pending)) {
		p.Warnings = append(p.Warnings, rules.ID.String()+" "+tooLate(late))
		rules = early
	}
	shown := *p.Bundle
	shown.Unit = &rules
	p.Bundle = &shown
	if reinstalls(p.Bundle, old) {
		showReinstall(p)
	}
	warnOfSameRelease(p, old)
}

func showReinstall(p *Plan) {
	for _, s := range p.Steps {
		if s.Preview.Before != nil && !s.Object.FromCRDs && owner.KeptBy(p.Bundle.Unit.ID, true, owner.Marks(s.Preview.Before)) == "" {
			s.Action = Replace
			s.Note = reinstallNote
			s.Err = nil
			_, s.Preview.Restarts = object.PodTemplatePath(s.ID.GroupKind())
		}
	}
}

// foreignPrunes decides, by the rules of u, on the objects that leave a unit.
func (r *revisions) foreignPrunes(p *Plan, u *bundle.Unit, old *bundle.Bundle, whole bool) {
	own := map[object.ID]bool{}
	for _, o := range p.Bundle.Objects {
		own[o.ID()] = true
	}
	var racing []string
	for _, o := range printable(old) {
		if own[o.ID()] {
			continue
		}
		s := foreignPrune(u, old, o, whole)
		next, stays := r.after[o.ID()]
		switch {
		case !stays:
		case s.Action != Prune:
			continue
		// Helm deletes by name, where the others look whether the object is still theirs.
		case u.ID.Is(bundle.HelmRelease) || r.waits(next.bundle):
			s.Note += ", although bundle " + next.bundle + " has it now"
		default:
			racing = append(racing, o.ID().String())
			continue
		}
		p.Prunes = append(p.Prunes, s)
	}
	if len(racing) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s deletes what moves to another unit, unless that one applies it first: %s", u.Tool(), strings.Join(racing, ", ")))
	}
}

// waits reports whether a bundle of the head is not applied until someone sees to it.
func (r *revisions) waits(name string) bool {
	return slices.ContainsFunc(r.siblings.bundles, func(b *bundle.Bundle) bool {
		return b.Spec.Name == name && b.Unit != nil && (b.Unit.Suspended != "" || b.Unit.Manual)
	})
}

// reinstalls reports whether helm-controller uninstalls a release, because it gets another name or place.
func reinstalls(b, old *bundle.Bundle) bool {
	if !b.Unit.ID.Is(bundle.HelmRelease) || old.Unit == nil || len(old.Charts) != 1 || len(b.Charts) != 1 {
		return false
	}
	return uninstallsFirst(b, targetOf(old))
}

func foreignPrune(u *bundle.Unit, old *bundle.Bundle, o bundle.Object, whole bool) *Step {
	d := draftOf(Step{Ref: live.Ref{ID: o.ID()}, Cause: FromGit, Preview: Preview{Before: normalised(o)}})
	decideLeaver(d, u, leaver{id: d.ID, meta: owner.Marks(o.Unstructured), unowned: o.FromCRDs || isHook(old, o), whole: whole})
	return &d.Step
}

// departedUnit plans a unit that only the base has.
func (r *revisions) departedUnit(p *Plan, old *bundle.Bundle) {
	if r.fateOf(old) == Keep {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s has left git, but is not deleted, and so goes on deploying", old.Unit.ID))
		return
	}
	r.foreignPrunes(p, old.Unit, old, true)
	if old.Err != nil {
		p.Warnings = append(p.Warnings, "it does not render at the base, so what goes with it is not known: "+old.Err.Error())
	}
}

// fateOf returns whether the object of a departed unit is pruned or kept. It is Unknown if its parent does not render.
func (r *revisions) fateOf(old *bundle.Bundle) Action {
	parent := r.base[old.Unit.Parent]
	rules := parent.Unit
	i := slices.IndexFunc(r.siblings.bundles, func(b *bundle.Bundle) bool { return b.Spec.Name == parent.Spec.Name })
	switch {
	case i >= 0 && r.siblings.bundles[i].Err != nil:
		return Unknown
	case i >= 0 && r.siblings.bundles[i].Unit != nil:
		rules = r.siblings.bundles[i].Unit
	case !parent.Unit.Expanded():
		return Keep
	default:
		if fate := r.fateOf(parent); fate != Prune {
			return fate
		}
	}
	for _, o := range parent.Unit.Defines {
		if o.ID() == old.Unit.ID {
			return foreignPrune(rules, parent, o, i < 0).Action
		}
	}
	return Unknown
}

// warnOfSameRelease is for a chart in git that has changed under the same version.
func warnOfSameRelease(p *Plan, old *bundle.Bundle) {
	writes := slices.ContainsFunc(slices.Concat(p.Steps, p.Prunes), (*Step).Pending)
	if writes && old.Unit != nil && len(old.Charts) == 1 && sameRelease(p.Bundle, old.Charts[0], old.Unit.Spec) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("the chart keeps the version %s and its values, so Flux will not upgrade it: "+
			"raise the version, or set reconcileStrategy: Revision", old.Charts[0].Version))
	}
}
