package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// modeSwitch is a field of spec with a mode, and a member that is valid in one
// mode only. An apply that changes the mode is refused while the member is there,
// and cannot remove it if it was defaulted or someone else owns a part of it.
type modeSwitch struct {
	kind                schema.GroupKind
	field, mode, member string
	// memberMode is the mode that the member belongs to, and unset is the mode
	// that git means when it gives none.
	memberMode, unset string
}

var modeSwitches = []modeSwitch{
	{object.Deployment, "strategy", "type", "rollingUpdate", "RollingUpdate", "RollingUpdate"},
	{object.StatefulSet, "updateStrategy", "type", "rollingUpdate", "RollingUpdate", "RollingUpdate"},
	{object.CRD, "conversion", "strategy", "webhook", "Webhook", "None"},
}

// companions returns the fields of built-in kinds that are known to have to go with
// one that the request changes.
func companions(r write.Request, live *unstructured.Unstructured) []fields.Location {
	// fromGit reports whether git sets a field, or did at the last apply.
	fromGit := func(path ...string) bool {
		field := fields.Field(path...)
		return field.Value(r.Content) != nil || slices.Contains(fields.OwnersOf(r.Live.ManagedFields).Of(live.Object, field), r.Manager())
	}
	kind := live.GroupVersionKind().GroupKind()
	var locations []fields.Location
	for _, sw := range modeSwitches {
		want := object.MapAt(r.Content, "spec", sw.field)
		leaves := kind == sw.kind && cmp.Or(object.StringAt(want, sw.mode), sw.unset) != sw.memberMode && want[sw.member] == nil
		// A conversion webhook that git never set is the operator's own.
		if leaves && object.At(live.Object, "spec", sw.field, sw.member) != nil && fromGit("spec", sw.field, sw.mode) {
			locations = append(locations, fields.LocationOf("spec", sw.field, sw.member), fields.LocationOf("spec", sw.field, sw.mode))
		}
	}
	if template, runsPods := object.PodTemplatePath(kind); runsPods {
		locations = append(locations, accountCompanions(r.Content, live.Object, append(template, "spec"), fromGit)...)
	}
	return locations
}

// accountCompanions sees to a pod's two names for its account. The server keeps them
// equal: serviceAccountName wins, but if it is empty the deprecated name restores it.
func accountCompanions(want, live object.Map, pod []string, fromGit func(path ...string) bool) []fields.Location {
	name := append(slices.Clip(pod), "serviceAccountName")
	alias := append(slices.Clip(pod), "serviceAccount")
	account := cmp.Or(object.StringAt(want, name...), object.StringAt(want, alias...))
	switch current := object.StringAt(live, name...); {
	case current == "" || current == account || object.StringAt(want, name...) != "":
	case fromGit(name...) && account == "":
		return []fields.Location{fields.LocationOf(alias...)}
	case fromGit(alias...):
		return []fields.Location{fields.LocationOf(name...)}
	}
	return nil
}
