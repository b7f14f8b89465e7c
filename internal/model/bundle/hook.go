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
	h := Hook{Object: o, Events: HookEvents(o.Object), Policies: words(object.Annotation(o.Object, policyAnnotation))}
	h.Weight, _ = strconv.Atoi(object.Annotation(o.Object, weightAnnotation))
	// Helm never deletes a CRD, and a Namespace would take its content along.
	neverDeleted := o.ID().Is(object.CRD) || o.ID().Is(object.Namespace)
	h.Stays = len(h.Events) > 0 && !h.Runs() && (neverDeleted || !slices.Contains(h.Policies, DeleteOnSuccess))
	return h
}

// Runs reports whether the hook is something to wait for.
func (h Hook) Runs() bool { return h.ID().Is(object.Job) || h.ID().Is(object.Pod) }

// HookEvents returns the events that an object is a hook for. An ordinary object has none.
func HookEvents(m object.Map) []string { return words(object.Annotation(m, eventAnnotation)) }

func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r <= ' ' })
}
