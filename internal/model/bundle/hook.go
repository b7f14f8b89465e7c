package bundle

import (
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	eventAnnotation  = "helm.sh/hook"
	weightAnnotation = "helm.sh/hook-weight"
	policyAnnotation = "helm.sh/hook-delete-policy"
)

// The delete policies that evenkeel acts on.
const (
	DeleteOnSuccess = "hook-succeeded"
	DeleteOnFailure = "hook-failed"
)

// Hook is an object with a helm.sh/hook annotation.
type Hook struct {
	Object
	// Events and Policies are spelt as in the annotations.
	Events, Policies []string
	Weight           int
	// Stays is set if the hook is also one of the bundle's ordinary objects.
	Stays bool
}

// HookOf reads an object's hook annotations. As in Helm, a bad weight is 0.
func HookOf(o Object) Hook {
	if !o.IsHook() {
		return Hook{Object: o}
	}
	h := Hook{Object: o, Events: HookEvents(o.Object), Policies: words(object.Annotation(o.Object, policyAnnotation))}
	h.Weight, _ = strconv.Atoi(object.Annotation(o.Object, weightAnnotation))
	// Helm never deletes a CRD, and a Namespace would take its content along.
	neverDeleted := o.ID().Is(object.CRD) || o.ID().Is(object.Namespace)
	h.Stays = !h.Runs() && (neverDeleted || !slices.Contains(h.Policies, DeleteOnSuccess))
	return h
}

// Runs reports whether the hook is something to wait for.
func (h Hook) Runs() bool { return Runs(h.ID()) }

// Runs reports whether a hook of this identity is something to wait for.
func Runs(id object.ID) bool { return id.Is(object.Job) || id.Is(object.Pod) }

// IsHook reports whether a chart's object is a hook.
func (o Object) IsHook() bool { return !o.FromCRDs && len(HookEvents(o.Object)) > 0 }

// helmEvents are all that Helm knows. Helm 2's crd-install is not among them.
var helmEvents = []string{
	"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete",
	"pre-rollback", "post-rollback", "test", "test-success",
}

// UnknownEvent returns the first item of a template's hook annotation that Helm
// does not know, if there is one. It may be empty.
func UnknownEvent(m object.Map) (event string, found bool) {
	if _, annotated := object.MapAt(m, "metadata", "annotations")[eventAnnotation]; !annotated {
		return "", false
	}
	for item := range strings.SplitSeq(object.Annotation(m, eventAnnotation), ",") {
		event = strings.ToLower(strings.TrimSpace(item))
		if !slices.Contains(helmEvents, event) {
			return event, true
		}
	}
	return "", false
}

// HookEvents returns the events that an object is a hook for. An ordinary object has none.
func HookEvents(m object.Map) []string { return words(object.Annotation(m, eventAnnotation)) }

func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r <= ' ' })
}
