package plan

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// planNamespace adds the bundle's own namespace, if nothing else will make it.
func (p *pass) planNamespace(ctx context.Context) error {
	if len(p.tasks) == 0 && !slices.ContainsFunc(p.steps, (*draft).Pending) {
		return nil
	}
	for _, name := range p.ownNamespaces() {
		id := object.NewID(object.Namespace, "", name)
		if name == "" || p.Siblings.claims[id] != "" {
			continue
		}
		// If it cannot be read, the objects that need it say so.
		if missing, err := p.view.Missing(ctx, id); missing && err == nil {
			p.namespace = p.newNamespace(ctx, id)
			break
		}
	}
	return nil
}

// ownNamespaces returns those that are made for the bundle. Under --expand, that includes
// any that its objects share with its tool's, since installing the tool would have made them.
func (p *pass) ownNamespaces() []string {
	u := p.Bundle.Unit
	if u == nil {
		return []string{p.Bundle.Spec.Namespace}
	}
	names := []string{p.Bundle.Spec.Namespace, u.ID.Namespace}
	for _, o := range u.Defines {
		if bundle.Expandable(o.ID()) && !slices.Contains(names, o.GetNamespace()) {
			names = append(names, o.GetNamespace())
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		asked := name == p.Bundle.Spec.Namespace && (u.CreatesNamespace || u.ID.Is(bundle.HelmRelease))
		return !asked && !slices.ContainsFunc(p.steps, func(d *draft) bool { return d.ID.Namespace == name })
	})
}

func (p *pass) newNamespace(ctx context.Context, id object.ID) *draft {
	resource, _ := p.cluster.Resource(ctx, object.Namespace, "") // Looking for the object has just found it.
	u := &unstructured.Unstructured{Object: object.Map{"apiVersion": "v1", "kind": id.Kind, "metadata": object.Map{"name": id.Name}}}
	d := draftOf(Step{
		Ref: live.Ref{ID: id, Resource: resource}, Object: &bundle.Object{Unstructured: u}, Preview: Preview{After: u},
		Action: Create, Cause: Implied, Note: "is made for the bundle, and never pruned",
	})
	d.toSend = &write.Request{Resource: resource, Content: u.Object}
	// Its labels may decide how pods are admitted, so a bare one will not do for now.
	d.Err = cmp.Or(p.awaitMaker(id), p.earlierError(d))
	return d
}
