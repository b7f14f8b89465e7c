package plan

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
)

// These stages work out what Flux or Argo CD will do with a bundle.

// dropHooks leaves out what is made anew at each run, and so is never compared.
func (p *pass) dropHooks(context.Context) error {
	p.objects = slices.DeleteFunc(slices.Clone(p.objects), func(o bundle.Object) bool { return isHook(p.Bundle, o) })
	return nil
}

// forecast compares each object as the unit's tool would apply it.
func (p *pass) forecast(ctx context.Context) error {
	unit, err := p.liveUnit(ctx, p.Bundle.Unit.ID)
	if err != nil {
		return err
	}
	p.plan.ChartsBefore = unit.Charts()
	next := nextHelmAction(p.Bundle, unit)
	if next == helmRests && !unit.CorrectsDrift() {
		return nil
	}
	var g errgroup.Group
	g.SetLimit(Concurrency)
	for _, d := range p.steps {
		g.Go(func() error {
			p.forecastObject(ctx, d, next)
			return nil
		})
	}
	_ = g.Wait() // Errors are in the steps.
	rules := rulesInForce(*p.Bundle.Unit, unit)
	early, late := beforeItsSpec(rules, unit.Rules())
	if err := p.forecastPrunes(ctx, &early, unit, 0); err != nil {
		return err
	}
	writes := func(d *draft) bool { return d.Action.Writes() }
	prunes := func(d *draft) bool { return d.Action == Prune }
	if late != "" && (slices.ContainsFunc(p.prunes, prunes) || early.Suspended != rules.Suspended && slices.ContainsFunc(p.steps, writes)) {
		p.warn(rules.ID, tooLate(late))
		rules = early
	}
	shown := *p.Bundle
	shown.Unit = &rules
	p.plan.Bundle = &shown
	if rules.Suspended != "" {
		p.suspend(&rules)
	}
	return nil
}

// suspend shows the writes that will not be made for now.
func (p *pass) suspend(u *bundle.Unit) {
	for _, d := range p.steps {
		if d.Action.Writes() {
			d.Err = nil
			d.Preview = Preview{}
			d.decide(Skip, "differs from git, and is left alone while "+u.ID.String()+" is suspended")
		}
	}
}

func (p *pass) forecastObject(ctx context.Context, d *draft, next helmAction) {
	d.Cause = FromGit
	d.Masked = d.Object.Masked != nil
	d.toSend = &write.Request{Resource: d.Resource, Content: d.Object.Object}
	d.request().As, _ = owner.Applier(p.Bundle.Unit.ID, nil)
	if d.Object.Encrypted {
		d.decide(Unknown, "is encrypted, and not compared")
		return
	}
	if d.wanted.handsOff != "" {
		d.decide(Skip, "is marked "+d.wanted.handsOff+", and left alone")
		return
	}
	if err := p.desired.kinds[d.wanted.gvk()].err; err != nil {
		p.unserved(d, err)
		return
	}
	before, err := p.cluster.Client(d.Resource, d.ID.Namespace).Get(ctx, d.ID.Name, metav1.GetOptions{})
	if err == nil {
		d.Live = write.Metadata(before)
	}
	switch {
	case d.Object.FromCRDs && next.leavesCRD(p.Bundle.Unit, d.Live):
		d.Action = Unchanged
	case apierrors.IsNotFound(err):
		d.Action = Create
	case err != nil:
		d.fail(err)
	case next == helmReinstalls && !d.Object.FromCRDs && owner.KeptBy(p.Bundle.Unit.ID, true, d.Live) == "":
		d.decide(Replace, reinstallNote)
		d.Preview.Restarts = replacementRestarts(d.ID, before, d.request().Body())
		p.compared(ctx, d, before)
	default:
		p.forecastUpdate(ctx, d, before)
	}
}

func (p *pass) forecastUpdate(ctx context.Context, d *draft, before *unstructured.Unstructured) {
	if mark := owner.HandsOffMark(d.Live); mark != "" && p.Bundle.Unit.ID.Is(bundle.Kustomization) {
		d.decide(Skip, "is marked "+mark+", and left alone")
		return
	}
	manager, clientSide := owner.Applier(p.Bundle.Unit.ID, d.Live)
	d.request().As = manager
	d.request().Content = d.Object.Marked(owner.NeighbourMarks(d.Live)).Object
	if rules := d.wanted.ignore; len(rules) > 0 {
		d.request().Content = fields.Yield(d.request().Content, before.Object, fields.OwnersOf(d.Live.ManagedFields), manager, rules)
	}
	simulate := p.simulate
	if clientSide {
		simulate = p.simulatePatch
	}
	after, err := simulate(ctx, *d.request(), before)
	d.Action = Update
	switch {
	case err != nil && holdsPlaceholder(d.Object.Object):
		d.decide(Unknown, "holds a value that is not known, and is not compared")
	case err != nil:
		d.Err = err
		d.refused = new(*d.request())
		if immutable := p.immutable(ctx, d, before, err); immutable != nil {
			d.Err = wedge(p.Bundle, &d.Step, immutable)
		}
		if d.Err == nil {
			d.Action = Replace
			d.Preview.Restarts = replacementRestarts(d.ID, before, d.request().Body())
		}
	default:
		d.weighForecast(before, after)
	}
	if d.Action.Writes() {
		p.compared(ctx, d, before)
	}
}

func (d *draft) weighForecast(before, after *unstructured.Unstructured) {
	changes := fields.Changes(before.Object, after.Object)
	known := func(c fields.Change) bool { return !holdsPlaceholder(c.After) }
	switch {
	case len(changes) == 0:
		d.Action = Unchanged
	case !slices.ContainsFunc(changes, known):
		d.decide(Unknown, "can differ only in a value that is not known")
	default:
		d.predicted = after
		d.Preview.Restarts = restarts(d.ID, before, after)
	}
}

func holdsPlaceholder(v any) bool { return bundle.HasPlaceholder(fmt.Sprint(v)) }

// simulatePatch is simulate for a tool that patches, and so removes what it has set before and sets no longer.
func (p *pass) simulatePatch(ctx context.Context, r write.Request, before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	entries := before.GetManagedFields()
	for i, e := range entries {
		if e.Manager == r.As && e.Subresource == "" {
			entries[i].Operation = metav1.ManagedFieldsOperationApply
		}
	}
	applied := before.DeepCopy()
	applied.SetManagedFields(entries)
	after, err := p.local.Apply(ctx, applied, r.Body(), r.As)
	if err != nil {
		return nil, err
	}
	if stored, tried, err := p.dryRuns.change(ctx, r, before, after); tried {
		return stored, err
	}
	return after, nil
}
