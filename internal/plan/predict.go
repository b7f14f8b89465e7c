package plan

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// predict completes the step's request, and returns the object as that would leave it.
//
// An apply removes only what it alone owned, and that is not always all that must
// go for the object to be as git says. The request takes ownership of the rest, so that it goes
// in the same write, and a workload rolls out once.
func (p *pass) predict(ctx context.Context, d *draft, before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	d.request().Remove = companions(*d.request(), before)
	if !object.Builtin(d.ID.Group) {
		if err := p.planEmptying(ctx, d, before); err != nil {
			return nil, err
		}
	}
	after, err := p.simulate(ctx, *d.request(), before)
	if err != nil {
		after, err = p.displaceRivals(ctx, d, before, err)
	}
	if err != nil {
		return nil, err
	}
	return p.clearDropped(ctx, d, before, after)
}

// simulate returns the object as a request would leave it, by a dry run if there can be one.
func (p *pass) simulate(ctx context.Context, r write.Request, before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	id := object.IDOf(before)
	var after *unstructured.Unstructured
	var tried bool
	var err error
	switch {
	case r.Switch != nil:
		// A dry run cannot follow a patch.
	case len(r.Remove) == 0:
		after, tried, err = p.dryRuns.apply(ctx, id, r)
	default:
		// Nor can it follow a change of owners, so it is asked about the outcome.
		if after, err = p.merge(ctx, r, before); err != nil {
			return nil, err
		}
		after, tried, err = p.dryRuns.change(ctx, r, before, after)
	}
	if !tried || id.Is(object.CRD) && onlyAbout(err, "status.storedVersions") {
		return p.local.Apply(ctx, r.Prepared(before), r.Body(), r.Manager())
	}
	return after, err
}

// merge is simulate without the server's judgement or admission.
func (p *pass) merge(ctx context.Context, r write.Request, before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return p.local.Merge(ctx, r.Prepared(before), r.Body(), r.Manager())
}
