package owner

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	fluxLabel      = "kustomize.toolkit.fluxcd.io/name"
	helmAnnotation = "meta.helm.sh/release-name"
)

var web = object.NewID(object.Deployment, "shop", "web")

// appliedByApp returns the metadata of an object of which bundle app applied the fields in set.
func appliedByApp(set string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{
		Labels:      map[string]string{object.BundleLabel: "app"},
		Annotations: map[string]string{},
		ManagedFields: []metav1.ManagedFieldsEntry{{
			Manager: object.Manager("app"), Operation: metav1.ManagedFieldsOperationApply, FieldsV1: metav1.NewFieldsV1(set),
		}},
	}
}

func TestAMarkCountsUnlessItCameFromGit(t *testing.T) {
	const (
		label      = `{"f:metadata":{"f:labels":{"f:` + fluxLabel + `":{}}}}`
		annotation = `{"f:metadata":{"f:annotations":{"f:` + helmAnnotation + `":{}}}}`
	)
	for name, tc := range map[string]struct{ set, label, annotation, want string }{
		"no mark":                  {set: "{}"},
		"Flux's label":             {set: "{}", label: "apps", want: "Flux (Kustomization apps)"},
		"a label from git":         {set: label, label: "apps"},
		"git labels only its pods": {set: `{"f:spec":{"f:template":` + label + `}}`, label: "apps", want: "Flux (Kustomization apps)"},
		"Helm's annotation":        {set: "{}", annotation: "web", want: "Helm (release web)"},
		"an annotation from git":   {set: annotation, annotation: "web"},
	} {
		meta := appliedByApp(tc.set)
		meta.Labels[fluxLabel] = tc.label
		meta.Annotations[helmAnnotation] = tc.annotation
		if got := Other(web, meta, "app").Name; got != tc.want {
			t.Errorf("%s: the owner is %q, want %q", name, got, tc.want)
		}
	}
}

// Other runs for every object in every pass, and parsing a field set allocates.
func TestAnUnmarkedObjectCostsNoParsing(t *testing.T) {
	meta := appliedByApp(`{"f:spec":{"f:replicas":{}}}`)
	if n := testing.AllocsPerRun(10, func() { Other(web, meta, "app") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
