package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// immutablePhrases are how validation says that a valid value cannot be changed to.
var immutablePhrases = []string{
	"immutable", "may not change", "may not be changed", "cannot change", "cannot be changed", "oldself",
	"updates to statefulset spec", "may not add or remove containers", "updates to parameters are forbidden",
	"updates to provisioner are forbidden", "updates to reclaimpolicy are forbidden",
}

func immutableCause(c metav1.StatusCause) bool {
	verdict := verdictOf(c)
	return slices.ContainsFunc(immutablePhrases, func(phrase string) bool { return strings.Contains(verdict, phrase) })
}

// immutable returns what an update is refused for that a new object would not be, or
// nil. It names the fields only: the server's message quotes whole structs.
func (p *pass) immutable(ctx context.Context, d *draft, before *unstructured.Unstructured, refusal error) error {
	if errors.Is(refusal, errHeadless) {
		return refusal
	}
	custom := !object.Builtin(d.ID.Group)
	if len(causes(refusal)) == 0 || custom && p.crdChanges(ctx, d) {
		return nil
	}
	var names, reasons []string
	for _, c := range causes(refusal) {
		if immutableCause(c) {
			names = append(names, c.Field)
		}
	}
	// A CRD's rule may say anything, and a StatefulSet's names only spec.
	if custom && denialOf(refusal) == nil || slices.Contains(names, "spec") {
		if merged, err := p.merge(ctx, *d.request(), before); err == nil {
			found := predict.Immutable(before, merged)
			if custom {
				found = p.local.Transitions(ctx, before, merged)
			}
			if len(found) > 0 {
				names = fieldNames(found)
			}
			for _, e := range found {
				if custom && !d.Masked {
					reasons = append(reasons, e.Detail)
				}
			}
		}
	}
	return immutableError(names, reasons)
}

func fieldNames(errs field.ErrorList) []string {
	var names []string
	for _, e := range errs {
		names = append(names, e.Field)
	}
	return names
}

func immutableError(names, reasons []string) error {
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	text := strings.Join(slices.Compact(names), ", ") + " is immutable, and git changes it"
	if len(reasons) > 0 {
		return fmt.Errorf("%s (%s)", text, strings.Join(slices.Compact(reasons), "; "))
	}
	return errors.New(text)
}

// crdChanges reports whether git is about to change the rules that a custom resource is judged by.
func (p *pass) crdChanges(ctx context.Context, d *draft) bool {
	crd := p.Siblings.crds[d.ID.GroupKind()]
	return crd != nil && (p.schemasChange(ctx, crd) || p.view.RecentlyRedefined(d.ID.Group))
}
