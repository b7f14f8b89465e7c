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

// HelmHookOf reads an object's annotations as Helm does.
func HelmHookOf(o Object) Hook {
	if !o.IsHelmHook() {
		return Hook{Object: o}
	}
	h := Hook{Object: o, Events: HelmEvents(o.Object), Policies: words(object.Annotation(o.Object, policyAnnotation)), Weight: helmWeight(o.Object)}
	h.Stays = h.stays()
	return h
}

// helmWeight is 0 for a weight that is no number, as in Helm.
func helmWeight(m object.Map) int {
	weight, _ := strconv.Atoi(object.Annotation(m, weightAnnotation))
	return weight
}

// IsHelmHook reports whether a chart's object is a hook to Helm.
func (o Object) IsHelmHook() bool { return !o.FromCRDs && len(HelmEvents(o.Object)) > 0 }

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

// HelmEvents returns the events in Helm's annotation. An ordinary object has none.
func HelmEvents(m object.Map) []string { return words(object.Annotation(m, eventAnnotation)) }
