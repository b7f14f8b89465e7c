package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// immutablePhrases are how validation says that a valid value cannot be changed to.
var immutablePhrases = []string{
	"immutable", "may not change", "may not be changed", "cannot change", "cannot be changed",
	"updates to statefulset spec", "may not add or remove containers", "updates to parameters are forbidden",
	"updates to provisioner are forbidden", "updates to reclaimpolicy are forbidden",
}

func immutableCause(c metav1.StatusCause) bool {
	verdict := strings.ToLower(c.Message)
	// An invalid value is quoted first, and may hold any words.
	if end := strings.LastIndex(verdict, `": `); c.Type == metav1.CauseTypeFieldValueInvalid && end >= 0 {
		verdict = verdict[end:]
	}
	return slices.ContainsFunc(immutablePhrases, func(phrase string) bool { return strings.Contains(verdict, phrase) })
}

// immutableError names the fields only: the server's message quotes whole structs.
func immutableError(err error) error {
	var names []string
	for _, c := range causes(err) {
		if immutableCause(c) && !slices.Contains(names, c.Field) {
			names = append(names, c.Field)
		}
	}
	return fmt.Errorf("%s is immutable, and git changes it", strings.Join(names, ", "))
}

// rejected handles an update that the server refuses: a replacement may still do.
func (p *pass) rejected(ctx context.Context, d *draft, before *unstructured.Unstructured, err error) {
	d.Err = err
	d.refused = new(d.request)
	if !slices.ContainsFunc(causes(err), immutableCause) {
		return
	}
	d.Err = d.irreplaceable(err)
	switch {
	case d.Cause == Repair && d.Live.UID == d.entry.UID:
		// Git is the same and the field cannot have changed: a webhook rewrote it at creation.
		if d.cleared(d.Live) {
			d.Action = Unchanged
			d.Err = nil
		} else {
			d.Err = problem.Hint(fmt.Errorf("has drifted, and cannot be repaired: %w", err),
				"name the field that a webhook rewrites in %s", object.IgnoreAnnotation)
		}
	case d.Err != nil:
	case d.Cause == Repair && p.options.ReportDrift:
		d.reportDrift("someone has made it anew, with other immutable fields")
	case d.Cause == FromGit && d.entry.Digest == "" && d.ID.Is(object.Job):
		d.Err = problem.Hint(immutableError(err), "the inventory does not say what this Job ran for; delete the Job to have it run again")
	default:
		d.request = write.Request{Bundle: p.name, Resource: d.Resource, Content: p.successor(ctx, d, before)}
		d.Err = p.replaceable(ctx, d, before)
		if d.Err == nil {
			d.replace()
			d.entry.Rules = ""
		}
	}
}

func (s *Step) replace() {
	s.Action = Replace
	_, s.Preview.Restarts = object.PodTemplatePath(s.ID.GroupKind())
}

// successor returns the object that replaces before: git's, at the size that an autoscaler chose.
func (p *pass) successor(ctx context.Context, d *draft, before *unstructured.Unstructured) object.Map {
	count := object.At(before.Object, "spec", "replicas")
	if path, _ := p.autoscaled(ctx, d); path == nil || count == nil || object.MapAt(d.Object.Object, "spec") == nil {
		return d.Object.Object
	}
	next := d.Object.DeepCopy().Object
	object.MapAt(next, "spec")["replicas"] = count
	return next
}

// irreplaceable returns why a change to an immutable field is refused, or nil if
// the object may be deleted and created again.
func (s *Step) irreplaceable(invalid error) error {
	err := immutableError(invalid)
	// Only a new content runs a Job again; one that is being taken over may be mid-run.
	rerun := s.ID.Is(object.Job) && s.Cause == FromGit
	switch {
	case holdsData(s.ID):
		return problem.Hint(err, "a %s is never replaced, since its data would go with it: undo the change, or move the data and delete it yourself", s.ID.Kind)
	case !rerun && object.Annotation(s.Object.Object, object.ReplaceAnnotation) != "true":
		return problem.Hint(err, `undo the change, or annotate the object with %s: "true" to have it deleted and created again`, object.ReplaceAnnotation)
	}
	return nil
}

// replaceable returns why the new object could not be created once the old is gone.
func (p *pass) replaceable(ctx context.Context, d *draft, before *unstructured.Unstructured) error {
	if p.dryRuns.skipped() {
		d.Preview.Unchecked = NoDryRun
		return nil
	}
	err := d.request.DryCreate(ctx, p.cluster)
	all := causes(err)
	if len(all) > 0 && d.ID.Is(object.Service) && !slices.ContainsFunc(all, func(c metav1.StatusCause) bool { return !heldBy(c, before) }) {
		return nil
	}
	return err
}

// heldBy reports whether a cause is only that the Service being replaced still has a port or address.
func heldBy(c metav1.StatusCause, service *unstructured.Unstructured) bool {
	held := object.StringsAt(service.Object, "spec", "clusterIPs")
	for _, port := range object.MapsAt(service.Object, "spec", "ports") {
		held = append(held, fmt.Sprint(port["nodePort"]))
	}
	return strings.Contains(c.Message, "already allocated") &&
		slices.ContainsFunc(held, func(v string) bool { return strings.Contains(c.Message, " "+v+":") })
}
