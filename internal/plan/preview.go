package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// These stages are a preview's own. They make up for its having no right to
// write, and no later pass in which an earlier write has taken effect.

// showSides keeps an object as it is and as it would be.
func (p *pass) showSides(ctx context.Context, d *draft, before *unstructured.Unstructured) {
	if d.Action == Unchanged {
		return
	}
	d.Preview.Before = before
	d.Preview.Copies = d.entry.Copies
	d.Preview.After = d.predicted
	if r := d.refused; r != nil {
		merged, _ := p.merge(ctx, *r, before) // Without it, git's object is shown.
		d.Preview.After = cmp.Or(merged, r.Body())
	}
}

// excuseUnreadable lets a reader go without the right to read Secrets, or what is to be pruned.
func (p *pass) excuseUnreadable(context.Context) error {
	for _, d := range p.steps {
		if d.Action == Unknown && d.ID.Is(object.Secret) && apierrors.IsForbidden(d.Err) {
			d.Err = nil
			d.Note = "may not be read, and is not compared"
			p.warn(d.ID, d.Note)
		}
	}
	for _, d := range p.prunes {
		if d.Live == nil && deniedByRBAC(d.Err) {
			d.Err = nil
		}
	}
	return nil
}

// showCreates has new objects validated. A sync need not: its write does that.
func (p *pass) showCreates(ctx context.Context) error {
	var g errgroup.Group
	g.SetLimit(Concurrency)
	for _, d := range p.steps {
		switch {
		case !d.Action.Writes() || d.Err != nil:
		case p.desired.kinds[d.wanted.gvk()].err != nil:
			d.Preview.After = d.request().Body()
			d.Preview.Unchecked = "its kind is not served yet"
		case d.Live == nil:
			d.Preview.After = d.request().Body()
			g.Go(func() error {
				d.Preview.Unchecked, d.Err = p.tryCreate(ctx, d)
				return nil
			})
		}
	}
	return g.Wait()
}

// tryCreate returns why a new object could not be checked, or why it was refused.
func (p *pass) tryCreate(ctx context.Context, d *draft) (unchecked string, _ error) {
	const noNamespace = "its namespace does not exist yet"
	if d.ID.Namespace != "" {
		if missing, _ := p.view.Missing(ctx, object.NewID(object.Namespace, "", d.ID.Namespace)); missing {
			return noNamespace, nil
		}
	}
	_, tried, err := p.dryRuns.apply(ctx, d.ID, *d.request())
	switch {
	case !tried:
		return NoDryRun, nil
	case apierrors.IsNotFound(err):
		return noNamespace, nil
	}
	return "", err
}

// showPrunes reads the objects that are to be deleted, of which planning needs only the metadata.
func (p *pass) showPrunes(ctx context.Context) error {
	var g errgroup.Group
	g.SetLimit(Concurrency)
	for _, d := range p.prunes {
		if d.Action == Prune && d.Live != nil && !d.Masked {
			recorded, _ := p.Inventory.Get(d.ID)
			d.Preview.Copies = recorded.Copies
			g.Go(func() error {
				// One that cannot be read is shown by name.
				d.Preview.Before, _ = p.cluster.Client(d.Resource, d.ID.Namespace).Get(ctx, d.ID.Name, metav1.GetOptions{})
				return nil
			})
		}
	}
	return g.Wait()
}

// checkAgainstIncomingCRDs validates custom resources against the CRDs that the server does not have yet.
func (p *pass) checkAgainstIncomingCRDs(context.Context) error {
	for _, d := range p.steps {
		crd := p.Siblings.crds[d.ID.GroupKind()]
		if crd == nil || !d.Action.Writes() {
			continue
		}
		if i, ours := p.graph.Index(object.IDOf(crd)); !ours || p.steps[i].Action.Writes() {
			d.Err = cmp.Or(fitsCRD(crd, &d.Step), d.Err)
		}
	}
	return nil
}

func fitsCRD(crd *unstructured.Unstructured, s *Step) error {
	err := validate.Object(crd, s.Object.Unstructured)
	if err == nil {
		return nil
	}
	if s.Masked {
		err = errors.New("the reason is withheld, since it may quote a secret")
	}
	// Not wrapped: it must not pass for an answer of the server's, which the new CRD might change.
	return fmt.Errorf("does not fit the incoming CRD: %s", err.Error())
}

// excuseEarlyRefusals sets aside what the server refused for lack of a change that a sync would make first.
func (p *pass) excuseEarlyRefusals(ctx context.Context) error {
	for i, d := range p.steps {
		first := p.askedTooEarly(i, func(crd *unstructured.Unstructured) bool { return p.schemasChange(ctx, crd) })
		if policy := p.relaxing(i); policy != nil {
			first = &policy.ID
		}
		if first != nil {
			d.Preview.Unchecked = "it depends on " + first.String() + ", which changes too"
			d.Err = nil
		}
	}
	return nil
}

// excusePlaceholders sets aside what was refused of an object whose real values are not known.
func (p *pass) excusePlaceholders(context.Context) error {
	for _, d := range p.steps {
		if d.Action.Writes() && d.Err != nil && !problem.Waiting(d.Err) && p.Bundle.Unit.HoldsPlaceholder(*d.Object) {
			d.Preview.Unchecked = "it holds a value that is not known"
			d.Err = nil
		}
	}
	return nil
}

// showExpectedRefusals takes for certain what a sync would first make sure of.
func (p *pass) showExpectedRefusals(context.Context) error {
	for _, d := range p.tasks {
		d.Err = cmp.Or(d.Err, d.Task.Expected)
	}
	return nil
}

// schemasChange reports whether another bundle's CRD may differ from the live one in what it accepts.
func (p *pass) schemasChange(ctx context.Context, crd *unstructured.Unstructured) bool {
	current, _ := p.view.Get(ctx, object.IDOf(crd)) // One that cannot be read may differ.
	return current == nil || !fields.Equal(
		object.At(predict.Normalize(current).Object, "spec", "versions"), object.At(predict.Normalize(crd).Object, "spec", "versions"))
}
