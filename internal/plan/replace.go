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
func (p *pass) rejected(ctx context.Context, s *Step, before *unstructured.Unstructured, err error) {
	if s.Err = err; p.Options.Preview {
		if s.After, _ = p.Local.Merge(ctx, before, s.Write.Body(), s.Write.Manager()); s.After == nil {
			s.After = s.Write.Body()
		}
	}
	if !slices.ContainsFunc(causes(err), immutableCause) {
		return
	}
	switch s.Err = s.irreplaceable(err); {
	case s.Cause == Repair && s.Live.UID == s.Entry.UID:
		// Git is the same and the field cannot have changed: a webhook rewrote it at creation.
		if p.cleared(s) {
			s.Action, s.Err, s.Before, s.After = Unchanged, nil, nil, nil
		} else {
			s.Err = problem.Hint(fmt.Errorf("has drifted, and cannot be repaired: %w", err),
				"name the field that a webhook rewrites in %s", object.IgnoreAnnotation)
		}
	case s.Err != nil:
	case s.Cause == Repair && p.Options.ReportDrift:
		s.reportDrift("someone has made it anew, with other immutable fields")
	case s.Cause == FromGit && s.Entry.Digest == "" && s.ID.Is(object.Job):
		s.Err = problem.Hint(immutableError(err), "the inventory does not say what this Job ran for; delete the Job to have it run again")
	default:
		s.Write = write.Request{Bundle: p.name, Resource: s.Resource, Content: p.successor(ctx, s, before)}
		if s.Err = p.replaceable(ctx, s, before); s.Err == nil {
			_, s.Restarts = object.PodTemplatePath(s.ID.GroupKind())
			s.Action, s.Entry.Rules = Replace, ""
		}
	}
}

// successor returns the object that replaces before: git's, at the size that an autoscaler chose.
func (p *pass) successor(ctx context.Context, s *Step, before *unstructured.Unstructured) object.Map {
	count := object.At(before.Object, "spec", "replicas")
	if path, _ := p.autoscaled(ctx, s); path == nil || count == nil || object.MapAt(s.Object.Object, "spec") == nil {
		return s.Object.Object
	}
	next := s.Object.DeepCopy().Object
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
	case guarded(s.ID):
		return problem.Hint(err, "a %s is never replaced, since its data would go with it: undo the change, or move the data and delete it yourself", s.ID.Kind)
	case !rerun && object.Annotation(s.Object.Object, object.ReplaceAnnotation) != "true":
		return problem.Hint(err, `undo the change, or annotate the object with %s: "true" to have it deleted and created again`, object.ReplaceAnnotation)
	}
	return nil
}

// replaceable returns why the new object could not be created once the old is gone.
func (p *pass) replaceable(ctx context.Context, s *Step, before *unstructured.Unstructured) error {
	if p.Options.ReadOnly || p.readOnly.Load() {
		s.Unchecked = NoDryRun
		return nil
	}
	err := s.Write.DryCreate(ctx, p.Cluster)
	all := causes(err)
	if len(all) > 0 && s.ID.Is(object.Service) && !slices.ContainsFunc(all, func(c metav1.StatusCause) bool { return !heldBy(c, before) }) {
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
