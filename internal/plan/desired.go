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
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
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
	// graph is that of the objects in inOrder.
	graph   *order.Graph
	inOrder []*wanted

	// hooks is set once those have been split off the objects.
	hooks *hooks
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
	id          object.ID
	bundleName  string
	kindVersion string
	object      *bundle.Object
	digest      string
	key         inventory.Key
	ignore      []fields.Rule
	warnings    []string
	err         error
	restraint
	// nulls is set for a custom resource that has a key with no value.
	nulls bool
	// clearedAt is a resourceVersion at which the metadata showed no drift.
	clearedAt string
}

func (w *wanted) gvk() schema.GroupVersionKind { return w.id.GroupKind().WithVersion(w.kindVersion) }

// resolve gives git's objects the namespaces that they will have.
func (p *pass) resolve(ctx context.Context) error {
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
			return info.err
		}
		d.kinds[gvk] = info
		if info.resource.Kind != "" {
			namespaced[gvk] = info.resource.Namespaced
		} else if crd := p.Siblings.crds[gvk.GroupKind()]; crd != nil {
			namespaced[gvk] = object.StringAt(crd.Object, "spec", "scope") != "Cluster"
		}
	}
	if d.objects == nil || !maps.Equal(namespaced, d.namespaced) {
		d.place(namespaced)
	}
	p.objects = d.objects
	return nil
}

// place starts again from git's objects, now that it is known which kinds have namespaces.
func (d *desired) place(namespaced map[schema.GroupVersionKind]bool) {
	d.namespaced = namespaced
	d.graph = nil
	d.hooks = nil
	d.objects = bundle.Revise(d.bundle.Objects, func(o bundle.Object) (bundle.Object, bool) {
		has, known := namespaced[o.GroupVersionKind()]
		namespace := ""
		if has {
			namespace = cmp.Or(o.GetNamespace(), d.bundle.DefaultNamespace())
		}
		if known && namespace != o.GetNamespace() {
			o = o.InNamespace(namespace)
		}
		return o, true
	})
}

func (p *pass) findKind(ctx context.Context, gvk schema.GroupVersionKind) kindInfo {
	r, err := p.view.Resource(ctx, gvk.GroupKind(), gvk.Version)
	if errors.Is(err, cluster.ErrNotServed) {
		r, _ = p.cluster.Resource(ctx, gvk.GroupKind(), "") // Empty if no version is served.
	}
	return kindInfo{r, err}
}

// prepare makes a step for each object, and their graph.
func (p *pass) prepare(ctx context.Context) error { return p.prepareWith(ctx, p.want) }

// prepareWith calls want for each object that the last pass did not have.
func (p *pass) prepareWith(ctx context.Context, want func(context.Context, *bundle.Object) *wanted) error {
	d := &p.desired
	all := make([]*wanted, len(p.objects))
	parallel.Each(len(all), func(i int) {
		all[i] = d.wanted[p.objects[i].Unstructured]
		if all[i] == nil {
			all[i] = want(ctx, &p.objects[i])
		}
	})
	d.wanted = make(map[*unstructured.Unstructured]*wanted, len(all))
	var errs []error
	for i, w := range all {
		if w.err != nil {
			errs = append(errs, fmt.Errorf("%s (%s): %w", w.id, w.object.Origin, w.err))
		} else {
			d.wanted[p.objects[i].Unstructured] = w
		}
		for _, warning := range w.warnings {
			p.warn(w.id, warning)
		}
	}
	err := errors.Join(errs...)
	if err == nil && (d.graph == nil || !slices.EqualFunc(d.graph.IDs, all, func(id object.ID, w *wanted) bool { return id == w.id })) {
		d.graph, err = p.order(ctx, p.objects)
	}
	if cluster.Transient(err) {
		return err
	}
	if err != nil {
		return faultInGit{err}
	}
	p.graph = d.graph
	d.inOrder = all
	p.steps = make([]*draft, len(all))
	for i, w := range all {
		p.steps[i] = p.newDraft(w)
	}
	return nil
}

// newDraft returns the step of an object that has not been looked for yet.
func (p *pass) newDraft(w *wanted) *draft {
	ref := live.Ref{ID: w.id, Resource: p.desired.kinds[w.gvk()].resource}
	d := draftOf(Step{Ref: ref, Object: w.object, Action: Unchanged, version: w.digest})
	d.wanted = w
	return d
}

func (p *pass) order(ctx context.Context, objects []bundle.Object) (*order.Graph, error) {
	g, err := order.Build(objects, func(namespace string) map[string]string {
		if meta, _ := p.view.Metadata(ctx, object.NewID(object.Namespace, "", namespace)); meta != nil {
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

// identify returns an object that will not be compared.
func (p *pass) identify(o *bundle.Object) *wanted {
	return &wanted{
		id: o.ID(), bundleName: p.name, kindVersion: o.GroupVersionKind().Version, object: o,
		restraint: restraintOf(p.Bundle, o.Unstructured),
	}
}

// want brings an object into the form in which it is compared and applied.
func (p *pass) want(ctx context.Context, o *bundle.Object) *wanted {
	w := p.identify(o)
	if o.Encrypted {
		return w
	}
	rewritten := *o
	if rewritten.Unstructured, w.warnings, w.err = normal.Object(o.Unstructured); w.err != nil {
		return w
	}
	if o.Masked != nil {
		if masked, _, err := normal.Object(o.Masked); err == nil {
			rewritten.Masked = masked
		}
	}
	if rewritten.Unstructured != o.Unstructured || rewritten.Masked != o.Masked {
		w.object = new(rewritten)
	}
	if w.ignore, w.err = ignoreRules(p.Bundle, *w.object); w.err != nil {
		return w
	}
	w.nulls = !object.Builtin(w.id.Group) && normal.HasNull(w.object.Object)
	if o.Masked != nil || w.id.Is(object.Secret) {
		w.key, w.err = p.key(ctx)
	}
	w.digest = w.key.Digest(w.object.Object)
	return w
}
