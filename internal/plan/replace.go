package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// rejected handles an update that cannot be made: a replacement may still do.
func (p *pass) rejected(ctx context.Context, d *draft, before *unstructured.Unstructured, err error) {
	d.Err = err
	d.refused = new(*d.request())
	immutable := p.immutable(ctx, d, before, err)
	if immutable == nil {
		return
	}
	d.Err = d.irreplaceable(p.Bundle, immutable)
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
		d.Err = p.replace(ctx, d, before)
	}
}

// replace has the object deleted and created again, with as little as possible going with it.
func (p *pass) replace(ctx context.Context, d *draft, before *unstructured.Unstructured) error {
	rules, err := p.rules(ctx, d)
	if err != nil {
		return err
	}
	r := &inventory.Replacement{}
	var counted bool
	r.Replicas, counted = replicas.Value(before.Object).(int64)
	unset := replicas.Value(d.Object.Object) == nil
	ours := slices.Contains(fields.OwnersOf(d.Live.ManagedFields).Of(before.Object, replicas), d.request().Manager())
	ignored := slices.ContainsFunc(rules, func(rule fields.Rule) bool { return rule.Manager == "" && rule.Path.Covers(before.Object, replicas) })
	r.KeepsReplicas = counted && (ignored || unset && !ours)

	d.toSend = &write.Request{Bundle: p.name, Resource: d.Resource, Content: successor(d.Object, r)}
	if err := p.replaceable(ctx, d, before); err != nil {
		return err
	}
	next := predict.Normalize(d.request().Body())
	d.removal = removalOf(d.ID, before, next, r)
	relabelled, err := p.relabelling(ctx, d.ID, r)
	if err != nil {
		return err
	}
	r.Note = strings.Trim(relabelled+"; "+r.Note, "; ")
	d.Action = Replace
	d.Note = cmp.Or(r.Note, d.Note)
	d.Preview.Restarts = replacementRestarts(d.ID, before, next)
	e := d.amend()
	e.Rules = ""
	e.Dropped = nil
	e.Scaled = r.KeepsReplicas && unset
	e.Replacement = r
	return nil
}

// successor returns the object that is created: git's, at the size that someone else has chosen.
func successor(git *bundle.Object, r *inventory.Replacement) object.Map {
	if !r.KeepsReplicas || object.MapAt(git.Object, "spec") == nil {
		return git.Object
	}
	next := git.DeepCopy().Object
	replicas.Set(next, r.Replicas)
	return next
}

// irreplaceable returns why a change to an immutable field is refused, or nil if
// the object may be deleted and created again.
func (s *Step) irreplaceable(b *bundle.Bundle, immutable error) error {
	if b.Unit.IsForeign() {
		return wedge(b, s, immutable)
	}
	forced := b.Unit.Expanded() && (b.Unit.Force || owner.ForcedBy(b.Unit.ID, owner.Marks(s.Object.Unstructured)))
	// Only a new content runs a Job again; one that is being taken over may be mid-run.
	rerun := s.ID.Is(object.Job) && s.Cause == FromGit
	switch {
	case holdsData(s.ID):
		return problem.Hint(immutable, "a %s is never replaced, since its data would go with it: undo the change, or move the data and delete it yourself", s.ID.Kind)
	case !rerun && !forced && !s.mayReplace():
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

// etcdLimit is the most that etcd takes in one request, unless it is told otherwise.
const etcdLimit = 1536 << 10

var errTooLarge = problem.Hint(errors.New("is too large to be stored"),
	"etcd takes about 1.5 MB for an object and its managedFields: split the object, or keep its data elsewhere")

// replaceable returns why the new object could not be created once the old is gone.
func (p *pass) replaceable(ctx context.Context, d *draft, before *unstructured.Unstructured) error {
	// A dry run does not reach etcd. An old object that is larger still shows that its limit was raised.
	next, _ := d.request().Body().MarshalJSON() // Both came from JSON.
	old, _ := before.MarshalJSON()
	if len(next) > max(etcdLimit, len(old)) {
		return errTooLarge
	}
	if p.dryRuns.skipped() {
		d.Preview.Unchecked = NoDryRun
		return nil
	}
	err := d.request().DryCreate(ctx, p.cluster)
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
