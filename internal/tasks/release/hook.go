// Package release runs a chart's install and upgrade hooks, once for each change
// of the rendered release.
//
// A hook that is no Job or Pod, and that its policy does not delete, is an
// ordinary object of the bundle: it is updated in place, repaired and pruned.
// Here it only takes its turn. All other hooks are created and deleted here.
package release

import (
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	eventAnnotation  = "helm.sh/hook"
	weightAnnotation = "helm.sh/hook-weight"
	policyAnnotation = "helm.sh/hook-delete-policy"

	onSuccess = "hook-succeeded"
	onFailure = "hook-failed"

	install = "install"
	upgrade = "upgrade"
)

// Events returns the events that an object is a hook for. An ordinary object has none.
func Events(m object.Map) []string { return words(object.Annotation(m, eventAnnotation)) }

func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r <= ' ' })
}

// Of reads an object's hook annotations. As in Helm, a bad weight is 0.
func Of(o bundle.Object) bundle.Hook {
	h := bundle.Hook{Object: o, Events: Events(o.Object), Policies: words(object.Annotation(o.Object, policyAnnotation))}
	h.Weight, _ = strconv.Atoi(object.Annotation(o.Object, weightAnnotation))
	// Helm never deletes a CRD, and a Namespace would take its content along.
	precious := o.ID().Is(object.CRD) || o.ID().Is(object.Namespace)
	h.Stays = len(h.Events) > 0 && !runs(h) && (precious || !slices.Contains(h.Policies, onSuccess))
	return h
}

// runs reports whether the hook is something to wait for.
func runs(h bundle.Hook) bool { return h.ID().Is(object.Job) || h.ID().Is(object.Pod) }
