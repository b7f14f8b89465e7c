package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/plan/normal"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// desired is the work on git's objects that need not be repeated while they stay the same.
type desired struct {
	bundle     *bundle.Bundle
	kinds      map[schema.GroupVersionKind]kindInfo
	namespaced map[schema.GroupVersionKind]bool
	objects    []bundle.Object
	wanted     map[*unstructured.Unstructured]*wanted
	graph      *order.Graph

	// release is a chart's, with its hooks split off.
	release      *bundle.Release
	hookWarnings []string
	rerendered   bool
}

// kindInfo is how the cluster serves a kind that git uses.
type kindInfo struct {
	// resource is at git's version, or if err says that this is not served, at
	// another if there is one.
	resource cluster.Resource
	err      error
}

// wanted is one object of git, ready to compare.
type wanted struct {
	id       object.ID
	gvk      schema.GroupVersionKind
	object   bundle.Object
	digest   string
	key      inventory.Key
	ignore   []fields.Rule
	warnings []string
	err      error
	// clearedAt is a resourceVersion at which the metadata showed no drift.
	clearedAt string
}

// resolve returns git's objects with the namespaces that they will have.
func (p *pass) resolve(ctx context.Context) ([]bundle.Object, error) {
	d := &p.desired
	if d.bundle != p.Bundle {
		*d = desired{bundle: p.Bundle, kinds: map[schema.GroupVersionKind]kindInfo{}}
		for _, o := range p.Bundle.Objects {
			d.kinds[o.GroupVersionKind()] = kindInfo{}
		}
	}
	namespaced := map[schema.GroupVersionKind]bool{}
	for gvk := range d.kinds {
		info := p.findKind(ctx, gvk)
		if info.err != nil && !errors.Is(info.err, cluster.ErrNotServed) && !errors.Is(info.err, cluster.ErrUnreadable) {
			return nil, info.err
		}
		d.kinds[gvk] = info
		if crd := p.Siblings.crds[gvk.GroupKind()]; info.resource.Kind == "" && crd != nil {
			namespaced[gvk] = object.StringAt(crd.Object, "spec", "scope") != "Cluster"
		} else if info.resource.Kind != "" {
			namespaced[gvk] = info.resource.Namespaced
		}
	}
	if d.objects != nil && maps.Equal(namespaced, d.namespaced) {
		return d.objects, nil
	}
	d.namespaced, d.objects, d.graph = namespaced, slices.Clone(p.Bundle.Objects), nil
	for i, o := range d.objects {
		has, known := namespaced[o.GroupVersionKind()]
		namespace := ""
		if has {
			namespace = cmp.Or(o.GetNamespace(), defaultNamespace(p.Bundle))
		}
		if known && namespace != o.GetNamespace() {
			d.objects[i].Unstructured, d.objects[i].Masked = inNamespace(o.Unstructured, namespace), inNamespace(o.Masked, namespace)
		}
	}
	p.splitHooks()
	return d.objects, nil
}

func (p *pass) findKind(ctx context.Context, gvk schema.GroupVersionKind) kindInfo {
	r, err := p.View.Resource(ctx, gvk.GroupKind(), gvk.Version)
	if errors.Is(err, cluster.ErrNotServed) {
		r, _ = p.Cluster.Resource(ctx, gvk.GroupKind(), "") // Empty if no version is served.
	}
	return kindInfo{r, err}
}

func inNamespace(u *unstructured.Unstructured, namespace string) *unstructured.Unstructured {
	if u == nil {
		return nil
	}
	moved := &unstructured.Unstructured{Object: maps.Clone(u.Object)}
	moved.Object["metadata"] = maps.Clone(object.MapAt(u.Object, "metadata"))
	moved.SetNamespace(namespace)
	return moved
}

// prepare makes a step for each object, and their graph. An error is git's, and
// stops the whole bundle, as one in rendering does.
func (p *pass) prepare(ctx context.Context, objects []bundle.Object) error {
	d := &p.desired
	all := make([]*wanted, len(objects))
	parallel.Each(len(objects), func(i int) {
		if all[i] = d.wanted[objects[i].Unstructured]; all[i] == nil {
			all[i] = p.want(ctx, objects[i])
		}
	})
	d.wanted = make(map[*unstructured.Unstructured]*wanted, len(all))
	p.plan.Steps = make([]*Step, len(all))
	steps := make([]Step, len(all))
	var errs []error
	for i, w := range all {
		if w.err != nil {
			errs = append(errs, fmt.Errorf("%s (%s): %w", w.id, w.object.Origin, w.err))
		} else {
			d.wanted[objects[i].Unstructured] = w
		}
		for _, warning := range w.warnings {
			p.warn(w.id, warning)
		}
		steps[i] = Step{ID: w.id, Object: w.object, Action: Unchanged, Resource: d.kinds[w.gvk].resource, wanted: w, key: w.key}
		p.plan.Steps[i] = &steps[i]
	}
	if len(errs) == 0 && (d.graph == nil || !slices.EqualFunc(d.graph.IDs, all, func(id object.ID, w *wanted) bool { return id == w.id })) {
		var err error
		d.graph, err = p.order(ctx, objects)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		p.plan.Steps = nil
		return err
	}
	p.graph = d.graph
	return nil
}

func (p *pass) order(ctx context.Context, objects []bundle.Object) (*order.Graph, error) {
	g, err := order.Build(objects, func(namespace string) map[string]string {
		if meta, _ := p.View.Metadata(ctx, object.NewID(object.Namespace, "", namespace)); meta != nil {
			return meta.Labels
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// Two spellings can turn out to be one object once namespaces are known.
	for i, id := range g.IDs {
		if j, _ := g.Index(id); j != i {
			return nil, problem.Hint(fmt.Errorf("%s is defined twice, at %s and %s", id, objects[i].Origin, objects[j].Origin), "remove one of them")
		}
	}
	return g, nil
}

func (p *pass) want(ctx context.Context, o bundle.Object) *wanted {
	w := &wanted{id: o.ID(), gvk: o.GroupVersionKind(), object: o}
	if o.Encrypted || p.Options.Assist && !w.id.Is(object.CRD) {
		return w
	}
	if w.object.Unstructured, w.warnings, w.err = normal.Object(o.Unstructured); w.err != nil {
		return w
	}
	if o.Masked != nil {
		if masked, _, err := normal.Object(o.Masked); err == nil {
			w.object.Masked = masked
		}
	}
	if w.ignore, w.err = ignoreRules(w.id, w.object.Object, p.Bundle.Spec.Ignore); w.err != nil {
		return w
	}
	if o.Masked != nil || w.id.Is(object.Secret) {
		w.key, w.err = p.Key(ctx)
	}
	w.digest = w.key.Digest(w.object.Object)
	return w
}
