package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const mendHint = "mend the objects or the CRD, or fill a new field from an old one with the bundle's moves; no version was dropped"

// failure is an object that could not be rewritten.
type failure struct {
	name string
	err  error
}

// refusedWrite marks the error of a pass in which the server refused an object for
// what it holds, and not for who asked or when.
type refusedWrite struct{ error }

func (r refusedWrite) Unwrap() error { return r.error }

// refused reports whether admission or validation stood in the way of a write.
func refused(err error) bool {
	return apierrors.IsInvalid(err) || byAdmission(err)
}

// rejected reports whether the schema did.
func rejected(err error) bool { return apierrors.IsInvalid(err) && !byAdmission(err) }

func byAdmission(err error) bool {
	return err != nil && slices.ContainsFunc([]string{"admission webhook", "failed calling webhook", "AdmissionPolicy"},
		func(text string) bool { return strings.Contains(err.Error(), text) })
}

// failure sums up the objects that failed, by the gravest cause.
func (w *rewriter) failure() error {
	if len(w.failures) == 0 {
		return nil
	}
	slices.SortFunc(w.failures, func(a, b failure) int { return strings.Compare(a.name, b.name) })
	transient := func(err error) bool { return problem.Waiting(err) || cluster.Transient(err) }
	worst := w.failures[max(0, slices.IndexFunc(w.failures, func(f failure) bool { return !transient(f.err) }))]
	var names tally
	for _, f := range w.failures {
		names.add(f.name)
	}
	err := fmt.Errorf("cannot rewrite %s: %w", worst.name, withoutValues(worst.err))
	if !transient(worst.err) && (refused(worst.err) || errors.Is(worst.err, errNotKept)) {
		err = refusedWrite{err}
	}
	if names.count > 1 {
		err = fmt.Errorf("%w\n  not rewritten: %s", err, &names)
	}
	switch {
	case problem.Waiting(worst.err):
		return err
	case conversionFailed(worst.err):
		return problem.Waitf("waits for its conversion webhook: %w", err)
	case transient(worst.err):
		return problem.Waitf("waits to try again: %w", err)
	case rejected(worst.err) || errors.Is(worst.err, errCannotMove):
		return problem.Hint(err, mendHint)
	case errors.Is(worst.err, errNotKept):
		return problem.Hint(err, "have that webhook leave alone the fields that it does not know; no version was dropped")
	case refused(worst.err):
		return problem.Hint(err, "mend the objects, or have admission let through an update that changes only managedFields; no version was dropped")
	}
	return problem.Hint(err, "a migration takes the rights to get, list and patch the objects in every namespace; no version was dropped")
}

// withoutValues cuts a schema's complaints, which quote values, down to fields.
func withoutValues(err error) error {
	if !rejected(err) {
		return err
	}
	return fmt.Errorf("the new schema rejects %s", cmp.Or(strings.Join(rejectedFields(err), ", "), "it"))
}

func rejectedFields(err error) []string {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	var names []string
	for _, cause := range status.Status().Details.Causes {
		if cause.Field != "" && cause.Field != "<nil>" && !slices.Contains(names, cause.Field) {
			names = append(names, cause.Field)
		}
	}
	return names
}
