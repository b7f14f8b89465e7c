package plan

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// rejected handles an update that cannot be made: a replacement may still do.
func (p *pass) rejected(ctx context.Context, d *draft, before *unstructured.Unstructured, err error) {
	d.Err = err
	d.refused = new(d.request)
	immutable := p.immutable(ctx, d, before, err)
	if immutable == nil {
		return
	}
	d.Err = d.irreplaceable(immutable)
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
	case d.Cause == Repair && p.reportsDrift():
		d.reportDrift("someone has made it anew, with other immutable fields")
	case d.Cause == FromGit && d.entry.Digest == "" && d.ID.Is(object.Job):
		d.Err = problem.Hint(immutable, "the inventory does not say what this Job ran for; delete the Job to have it run again")
	default:
		d.request = write.Request{Bundle: p.name, Resource: d.Resource, Content: p.successor(ctx, d, before)}
		d.Err = p.replaceable(ctx, d, before)
		if d.Err == nil {
			d.replace(before)
		}
	}
}

// replace has the object deleted and created again, with as little as possible going with it.
func (d *draft) replace(before *unstructured.Unstructured) {
	d.Action = Replace
	d.entry.Rules = ""
	d.entry.Dropped = nil
	next := predict.Normalize(d.request.Body())
	d.Preview.Restarts = replacementRestarts(d.ID, before, next)
	if _, adopts := object.Adopted(d.ID.GroupKind()); adopts {
		d.succeed(before, next)
	} else if !object.Builtin(d.ID.Group) {
		// What an operator has made for it may hold data.
		d.removal = LeaveDependents
		d.entry.Replacement = &inventory.Replacement{}
	}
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
func (s *Step) irreplaceable(immutable error) error {
	// Only a new content runs a Job again; one that is being taken over may be mid-run.
	rerun := s.ID.Is(object.Job) && s.Cause == FromGit
	switch {
	case holdsData(s.ID):
		return problem.Hint(immutable, "a %s is never replaced, since its data would go with it: undo the change, or move the data and delete it yourself", s.ID.Kind)
	case !rerun && !s.mayReplace():
		return problem.Hint(immutable, "undo the change, or have the object deleted and created again: annotate it in git with %s: \"true\", "+
			"or give its bundle in evenkeel.yaml %s", object.ReplaceAnnotation, replacePatch(s.ID))
	}
	return nil
}

func (s *Step) mayReplace() bool { return owner.MayReplace(owner.Marks(s.Object.Unstructured), s.Live) }

// replacePatch returns the config that gives an object the replace annotation, on one line.
func replacePatch(id object.ID) string {
	target := fmt.Sprintf("kind: %s, name: %q", id.Kind, regexp.QuoteMeta(id.Name))
	if id.Namespace != "" {
		target += fmt.Sprintf(", namespace: %q", id.Namespace)
	}
	return fmt.Sprintf(`patches: [{target: {%s}, patch: 'metadata: {annotations: {%s: "true"}}'}]`, target, object.ReplaceAnnotation)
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
