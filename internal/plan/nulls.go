package plan

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// leaveOutNulls treats a custom resource's keys that have no value as a create does.
// That takes its schema, so it is done only for one that is about to be sent.
func (p *pass) leaveOutNulls(ctx context.Context, d *draft) error {
	if !d.wanted.nulls {
		return nil
	}
	// The schema that the server publishes lags behind a new CRD, so it is only for those who may not read one.
	crd, _ := p.definitionOf(ctx, d)
	u := d.Object.DeepCopy()
	// With no schema to be had, the server has the last word.
	if err := p.local.DropNulls(ctx, u, crd); cluster.Transient(err) {
		return err
	}
	d.Object = new(*d.Object)
	d.Object.Unstructured = u
	d.request().Content = u.Object
	if d.Action == Replace {
		d.request().Content = successor(d.Object, d.entry.Replacement)
	}
	return nil
}

// definitionOf returns the CRD of a custom resource as git has it, or else as the cluster has. It may be nil.
func (p *pass) definitionOf(ctx context.Context, d *draft) (*unstructured.Unstructured, error) {
	if crd := p.Siblings.crds[d.ID.GroupKind()]; crd != nil || d.Resource.Kind == "" || object.Builtin(d.ID.Group) {
		return crd, nil
	}
	return p.view.Get(ctx, object.NewID(object.CRD, "", d.Resource.GroupResource().String()))
}
