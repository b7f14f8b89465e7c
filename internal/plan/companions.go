package plan

import (
	"maps"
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

// findSwitch returns the switch that applying want to live would make, if any.
func findSwitch(id object.ID, want, live object.Map) (modeSwitch, bool) {
	for _, sw := range modeSwitches {
		if id.Is(sw.kind) && sw.wanted(want) != sw.memberMode && object.At(want, "spec", sw.field, sw.member) == nil &&
			object.At(live, "spec", sw.field, sw.member) != nil {
			return sw, true
		}
	}
	return modeSwitch{}, false
}

// fromGit reports whether git sets the mode, or did at the last apply.
func (sw modeSwitch) fromGit(r write.Request, live *unstructured.Unstructured) bool {
	mode := fields.Field("spec", sw.field, sw.mode)
	return mode.Value(r.Content) != nil || slices.Contains(fields.OwnersOf(r.Live.ManagedFields).Of(live.Object, mode), r.Manager())
}

func (sw modeSwitch) wanted(want object.Map) string {
	if mode := object.StringAt(want, "spec", sw.field, sw.mode); mode != "" {
		return mode
	}
	return sw.unset
}

func (sw modeSwitch) patch(want object.Map) object.Map {
	return object.Map{"spec": object.Map{sw.field: object.Map{sw.mode: sw.wanted(want), sw.member: nil}}}
}

// undo returns want with the field as it is in live.
func (sw modeSwitch) undo(want, live object.Map) object.Map {
	return sw.with(want, object.At(live, "spec", sw.field))
}

// redo returns predicted with the field as want has it.
func (sw modeSwitch) redo(predicted, want object.Map) object.Map {
	return sw.with(predicted, object.Map{sw.mode: sw.wanted(want)})
}

func (sw modeSwitch) with(m object.Map, value any) object.Map {
	m = maps.Clone(m)
	spec := maps.Clone(object.MapAt(m, "spec"))
	if spec == nil {
		spec = object.Map{}
	}
	spec[sw.field] = value
	m["spec"] = spec
	return m
}
