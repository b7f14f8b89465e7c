package plan

import (
	"context"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
)

// leaveOutNulls treats a custom resource's keys that have no value as a create does.
// That takes its schema, so it is done only for one that is about to be sent.
func (p *pass) leaveOutNulls(ctx context.Context, d *draft) error {
	if !d.wanted.nulls {
		return nil
	}
	u := d.Object.DeepCopy()
	// With no schema to be had, the server has the last word.
	if err := p.local.DropNulls(ctx, u, p.Siblings.crds[d.ID.GroupKind()]); cluster.Transient(err) {
		return err
	}
	d.Object.Unstructured = u
	d.request.Content = u.Object
	if d.Action == Replace {
		d.request.Content = successor(d.Object, d.entry.Replacement)
	}
	return nil
}
