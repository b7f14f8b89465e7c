package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
)

// ownChanges returns what a manager's write would change. A dry run starts from the object as it
// is by then, so after may also hold what others have written since before was read.
func ownChanges(manager string, before, after *unstructured.Unstructured) []fields.Change {
	changes := fields.Changes(before.Object, after.Object)
	if after.GetResourceVersion() == before.GetResourceVersion() {
		return changes
	}
	owners := fields.OwnersOf(after.GetManagedFields())
	return slices.DeleteFunc(changes, func(c fields.Change) bool {
		managers := owners.Of(after.Object, c.Path)
		return len(managers) > 0 && !slices.Contains(managers, manager)
	})
}

// drifted names the fields behind changes, and who changed them. When git has
// changed too, only a field that someone else owns is known to have drifted.
func drifted(d *draft, changes []fields.Change, before, after *unstructured.Unstructured, owners fields.Owners) []result.Drift {
	if d.Cause == Adoption {
		return nil
	}
	manager := d.request().Manager()
	ours := fields.OwnersOf(after.GetManagedFields())
	var all []result.Drift
	for _, c := range changes {
		path := ours.Whole(manager, after.Object, c.Path)
		rivals := slices.DeleteFunc(owners.Of(before.Object, path), func(m string) bool { return m == manager })
		drift := result.Drift{Path: d.spell(path)}
		if len(rivals) > 0 {
			drift.Manager = rivals[max(0, slices.IndexFunc(rivals, func(m string) bool { return !owner.Kubectl(m) }))]
		}
		if (d.Cause == Repair || drift.Manager != "") && !slices.Contains(all, drift) {
			all = append(all, drift)
		}
	}
	return all
}

// reportsDrift reports whether drift is left unrepaired. A bundle cannot overrule --drift=report.
func (p *pass) reportsDrift() bool {
	return p.options.ReportDrift || p.Bundle.Spec.Drift == config.DriftReport
}

// yields reports whether a field may ever be left to a rival.
func (p *pass) yields() bool { return p.Bundle.Spec.Drift != config.DriftEnforce }

func (d *draft) reportDrift(what string) {
	d.decide(Report, "has drifted, and is not repaired: "+what)
	d.Err = nil
}

var bundleLabelPath = fields.Field("metadata", "labels", object.BundleLabel).String()

// contestable is false where giving in would hand a rival rights or secrets, or hide the object from us.
// A path with a secret in it is not stored whole, so it cannot be given up either.
func contestable(id object.ID, path string) bool {
	if strings.Contains(path, redact.Hidden) {
		return false
	}
	return !id.IsRBAC() && path != bundleLabelPath && (!id.Is(object.Secret) || !strings.HasPrefix(path, "data"))
}
