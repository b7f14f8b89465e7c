package plan

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/neighbour"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// A foreign bundle is applied by Flux or Argo CD. Their rules then take the place of
// our guards, both between two revisions and in a forecast.

// leaver is an object that has left a foreign unit.
type leaver struct {
	id   object.ID
	meta *metav1.ObjectMeta
	// unowned is set for a chart's hook or CRD, which is no part of its release.
	unowned bool
	// whole is set if the unit itself goes.
	whole bool
}

// decideLeaver says whether a unit's tool will really delete an object.
func decideLeaver(d *draft, u *bundle.Unit, l leaver) {
	if why := keptByTool(u, l); why != "" {
		d.decide(Keep, fmt.Sprintf("is not deleted by %s: %s", u.Tool(), why))
		return
	}
	switch {
	case !u.Expanded():
		d.decide(Prune, "is deleted if whatever applies the entry point prunes, as Flux's bootstrap does")
	case l.whole:
		d.decide(Prune, fmt.Sprintf("is deleted by %s, along with %s", u.Tool(), u.ID))
	default:
		d.decide(Prune, "is deleted by "+u.Tool())
	}
}

func keptByTool(u *bundle.Unit, l leaver) string {
	mark := owner.KeptBy(u.ID, l.whole, l.meta)
	switch {
	case u.Suspended != "":
		return u.ID.String() + " is suspended"
	case l.whole && !u.Cascades:
		return u.ID.String() + " leaves its objects behind when it goes"
	case !l.whole && !u.Prunes && u.ID.Is(bundle.Application):
		return u.ID.String() + " does not prune by itself"
	case !l.whole && !u.Prunes:
		return u.ID.String() + " does not prune"
	case mark != "":
		return "it is marked " + mark
	case l.unowned && u.ID.Is(bundle.HelmRelease):
		return "Helm leaves hooks and the files of crds/ behind"
	case l.whole && l.id.Is(object.CRD) && u.ID.Is(bundle.Application):
		return "CRDs outlast their Application"
	}
	return ""
}

// rulesInForce returns git's rules, with what the cluster adds to them.
func rulesInForce(git bundle.Unit, live neighbour.Unit) bundle.Unit {
	// Under a suspended parent a Kustomization keeps its spec, and goes on applying its files.
	if now := live.Rules(); now.ID.Is(bundle.Kustomization) && git.Suspended != "" && git.Spec["suspend"] != true {
		git.Suspended = now.Suspended
		git.Prunes = now.Prunes
	}
	git.Suspended = cmp.Or(git.Suspended, live.SuspendedByHand(git.Spec))
	return git
}

// beforeItsSpec returns the rules of a Kustomization that reads a revision before its parent has applied
// it, and the setting that then comes too late, if any. A new revision wakes both at once.
func beforeItsSpec(git bundle.Unit, now *bundle.Unit) (_ bundle.Unit, late string) {
	if !now.ID.Is(bundle.Kustomization) || now.Suspended != "" {
		return git, ""
	}
	if now.Prunes && !git.Prunes {
		git.Prunes = true
		late = "prune: false"
	}
	if git.Suspended != "" {
		git.Suspended = ""
		git.Prunes = now.Prunes
		late = "suspend: true"
	}
	return git, late
}

// tooLate is the warning about such a setting, to follow the unit's name.
func tooLate(setting string) string {
	return "gets " + setting + " from the same revision as these changes, and Flux may make them first: merge that by itself beforehand"
}

const reinstallNote = "is deleted and created again: Flux uninstalls a release whose name, namespace, storageNamespace or chart name changes"

// isHook reports whether a bundle's tool makes the object anew at each run.
func isHook(b *bundle.Bundle, o bundle.Object) bool {
	return len(bundle.HookOf(o, b.Spec.Format == config.Helm).Events) > 0
}

// wedge returns why a unit's tool will get no further, unless it replaces the object.
func wedge(b *bundle.Bundle, s *Step, immutable error) error {
	u := b.Unit
	if u.Force || owner.ForcedBy(u.ID, owner.Marks(s.Object.Unstructured)) || isHook(b, *s.Object) {
		return nil
	}
	err := fmt.Errorf("%w, so %s will fail to apply it", immutable, u.Tool())
	switch {
	case u.ID.Is(bundle.Kustomization):
		return problem.Hint(fmt.Errorf("%w, and all of %s with it", err, u.ID),
			"undo the change, delete the object, or annotate it with kustomize.toolkit.fluxcd.io/force: enabled")
	case u.ID.Is(bundle.Application):
		return problem.Hint(err, "undo the change, delete the object, or annotate it with argocd.argoproj.io/sync-options: Force=true,Replace=true")
	}
	return problem.Hint(err, "undo the change, or delete the object")
}

// sameRelease reports whether helm-controller would see no reason to upgrade. It
// goes by the chart's version and the values, and not by what they render.
func sameRelease(b *bundle.Bundle, chart bundle.Chart, spec object.Map) bool {
	differs := func(field string) bool { return !fields.Equal(spec[field], b.Unit.Spec[field]) }
	return b.Unit.ID.Is(bundle.HelmRelease) && len(b.Charts) == 1 && b.Charts[0] == chart &&
		!slices.ContainsFunc([]string{"postRenderers", "commonMetadata", "releaseName", "targetNamespace", "storageNamespace"}, differs)
}

// helmAction is what helm-controller will do with a release.
type helmAction int

const (
	notHelm helmAction = iota
	helmRests
	helmInstalls
	helmUpgrades
	// helmReinstalls is an uninstall, and then an install.
	helmReinstalls
)

func nextHelmAction(b *bundle.Bundle, live neighbour.Unit) helmAction {
	u := b.Unit
	deployed := live.Charts()
	switch {
	case !u.ID.Is(bundle.HelmRelease) || len(b.Charts) != 1:
		return notHelm
	case len(deployed) == 0:
		return helmInstalls
	case uninstallsFirst(b, live.Target()):
		return helmReinstalls
	case live.IsDeployed() && sameRelease(b, deployed[0], live.Spec()):
		return helmRests
	}
	return helmUpgrades
}

// targetOf returns the target of a HelmRelease's bundle, which has one chart.
func targetOf(b *bundle.Bundle) neighbour.Target {
	return neighbour.Target{
		Release: b.Spec.ReleaseName, Namespace: b.Spec.Namespace, Chart: b.Charts[0].Name,
		Storage: cmp.Or(object.StringAt(b.Unit.Spec, "storageNamespace"), b.Unit.ID.Namespace),
	}
}

// uninstallsFirst reports whether Flux takes a HelmRelease for another release than the one that is deployed.
func uninstallsFirst(b *bundle.Bundle, deployed neighbour.Target) bool {
	next := targetOf(b)
	if object.StringAt(b.Unit.Spec, "upgrade", "chartNameChangeStrategy") == "InPlaceUpdate" {
		next.Chart = deployed.Chart
	}
	return next != deployed
}

// leavesCRD reports whether a file of a chart's crds/ goes unapplied. live may be nil.
func (a helmAction) leavesCRD(u *bundle.Unit, live *metav1.ObjectMeta) bool {
	policy := object.StringAt(u.Spec, "install", "crds")
	if a == helmUpgrades {
		policy = object.StringAt(u.Spec, "upgrade", "crds")
	}
	// Under server-side apply, the policy Create overwrites a CRD too.
	_, clientSide := owner.Applier(u.ID, live)
	return a != notHelm && (a == helmRests || policy == "Skip" || clientSide && policy != "CreateReplace")
}
