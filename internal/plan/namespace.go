package plan

import (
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
	id := object.NewID(object.Namespace, "", p.Bundle.Spec.Namespace)
	idle := len(p.tasks) == 0 && !slices.ContainsFunc(p.steps, (*draft).Pending)
	if id.Name == "" || p.Siblings.claims[id] != "" || idle {
		return nil
	}
	// If it cannot be read, the objects that need it say so.
	if missing, err := p.view.Missing(ctx, id); missing && err == nil {
		p.namespace = p.newNamespace(ctx, id)
	}
	return nil
}

func (p *pass) newNamespace(ctx context.Context, id object.ID) *draft {
	resource, _ := p.cluster.Resource(ctx, object.Namespace, "") // Looking for the object has just found it.
	u := &unstructured.Unstructured{Object: object.Map{"apiVersion": "v1", "kind": id.Kind, "metadata": object.Map{"name": id.Name}}}
	d := &draft{request: write.Request{Resource: resource, Content: u.Object}}
	d.Step = Step{
		Ref: live.Ref{ID: id, Resource: resource}, Object: bundle.Object{Unstructured: u}, Preview: Preview{After: u},
		Action: Create, Cause: Implied, Note: "is the bundle's namespace, and is never pruned",
	}
	d.Err = p.earlierError(d)
	return d
}
