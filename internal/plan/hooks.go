package plan

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/release"
)

// hooks is a bundle's release with all its hooks, and the objects without them.
type hooks struct {
	release  *bundle.Release
	ordinary []bundle.Object
	warnings []string
	// graph has the hooks beside the objects. It is made when first needed.
	graph *order.Graph
}

// splitHooks takes the hooks out of the objects. A bundle that is no chart, and
// has never had a hook, is left without a release.
func (p *pass) splitHooks(ctx context.Context) error {
	d := &p.desired
	if d.hooks == nil {
		r, err := p.newRelease(ctx)
		if r == nil || err != nil {
			return err
		}
		d.hooks = d.split(r)
	}
	p.objects = d.hooks.ordinary
	return nil
}

// newRelease returns a release with its digests. Those are taken before
// namespaces are resolved, which depends on the kinds served just now.
func (p *pass) newRelease(ctx context.Context) (*bundle.Release, error) {
	b := p.Bundle
	if b.Release != nil {
		r := *b.Release
		objects := slices.Clone(b.Objects)
		for _, o := range b.Omitted {
			objects = append(objects, o.Object) // Stored digests cover all that a chart renders.
		}
		r.Digest = release.Digest(objects, &r)
		return &r, nil
	}
	if p.Inventory.Release == nil && !slices.ContainsFunc(b.Objects, func(o bundle.Object) bool { return len(bundle.MarkedEvents(o.Object)) > 0 }) {
		return nil, nil
	}
	r := &bundle.Release{Plain: true, Revision: p.Inventory.Release.Clone().Revision}
	public, secrets := withoutSecrets(b.Objects)
	r.Digest = release.Digest(public, r)
	if len(secrets) > 0 {
		key, err := p.key(ctx)
		if err != nil {
			return nil, err
		}
		r.Secrets.Key = key.Digest(nil)
		r.Secrets.Digest = key.Digest(release.Digest(secrets, r))
	}
	return r, nil
}

// withoutSecrets returns the objects with each Secret emptied, and the Secrets.
func withoutSecrets(objects []bundle.Object) (public, secrets []bundle.Object) {
	public = slices.Clone(objects)
	for i, o := range objects {
		if o.ID().Is(object.Secret) {
			secrets = append(secrets, o)
			content := maps.Clone(o.Object)
			delete(content, "data")
			delete(content, "stringData")
			public[i].Unstructured = &unstructured.Unstructured{Object: content}
		}
	}
	return public, secrets
}

func (d *desired) split(r *bundle.Release) *hooks {
	r.Hooks = slices.Clone(r.Hooks)
	for i, h := range r.Hooks {
		namespace := cmp.Or(h.GetNamespace(), d.bundle.DefaultNamespace())
		if namespaced, known := d.namespaced[h.GroupVersionKind()]; known && !namespaced {
			namespace = ""
		}
		r.Hooks[i].Object = h.InNamespace(namespace)
	}
	ordinary, warnings := release.Split(d.objects, r)
	return &hooks{release: r, ordinary: ordinary, warnings: warnings}
}

// hookAttempt is a key of Planner.facts.
type hookAttempt struct{}

// currentRelease returns the release to plan. A failed hook stands until the nonce
// changes. A chart has one for each render; other bundles get one for each
// process, commit and full pass, which is when a chart is rendered.
func (p *pass) currentRelease() *bundle.Release {
	r := *p.desired.hooks.release
	if r.Plain {
		attempt, _ := remember(p.Planner, hookAttempt{}, func() (string, error) { return rand.Text(), nil })
		r.Nonce = inventory.Key(attempt).Digest(p.Bundle.Revision)
	}
	return &r
}

// lacks returns the objects that a hook's pod names, and that git has yet to create.
func (p *pass) lacks(ctx context.Context, hook object.ID) []object.ID {
	isNew := func(d *draft) bool { return d.Action == Create }
	if !bundle.Runs(hook) || !slices.ContainsFunc(p.steps, isNew) {
		return nil
	}
	h := p.desired.hooks
	if h.graph == nil {
		objects := slices.Clone(h.ordinary)
		for _, hook := range h.release.Hooks {
			if hook.Runs() && hook.Dialect != bundle.Helm {
				hook.OutsideWaves = true
				objects = append(objects, hook.Object)
			}
		}
		var err error
		if h.graph, err = p.order(ctx, objects); err != nil {
			return nil // The hook then runs as it would in Argo CD, with nothing ahead of it.
		}
	}
	node, _ := h.graph.Index(hook)
	var ids []object.ID
	for _, e := range h.graph.Edges[node] {
		if e.Bond != order.Requires && e.Bond != order.Uses {
			continue
		}
		if i, ok := p.graph.Index(h.graph.IDs[e.To]); ok && isNew(p.steps[i]) {
			ids = append(ids, p.steps[i].ID)
		}
	}
	return ids
}

// changedInGit reports whether a step is for anything but what the inventory records.
func changedInGit(d *draft) bool { return d.Cause != Repair && d.Pending() }

// recordedHooks returns release.Input.Recorded.
func (p *pass) recordedHooks(ctx context.Context) func(bundle.Hook) (inventory.Entry, bool) {
	changed := slices.ContainsFunc(p.steps, func(d *draft) bool { return changedInGit(d) && d.Action.Writes() })
	return func(h bundle.Hook) (inventory.Entry, bool) {
		e, _ := p.Inventory.Get(h.ID())
		if changed || e.UID == "" {
			return e, false
		}
		// A preview may lack the key to a Secret's digest.
		return e, h.Stays || h.ID().Is(object.Secret) && p.secretsOptional || p.want(ctx, &h.Object).digest == e.Digest
	}
}

// retainHooks keeps from pruning what was applied as an ordinary object, and is a
// hook now. Its entry goes once the hook's next run has replaced it.
func (p *pass) retainHooks(ctx context.Context) error {
	if p.desired.hooks == nil {
		return nil
	}
	p.retained = map[object.ID]bool{}
	for _, h := range p.desired.hooks.release.Hooks {
		e, recorded := p.Inventory.Get(h.ID())
		if !recorded || h.Stays || h.Dialect == bundle.Helm {
			continue
		}
		p.retained[e.ID] = true
		resource, err := p.view.AnyVersion(ctx, e.GroupKind(), e.Version)
		if err != nil {
			continue // It stays until it can be looked for.
		}
		found := p.view.Find(ctx, []*live.Ref{{ID: e.ID, Resource: resource}})[0]
		gone := found.Err == nil && (found.Meta == nil || found.Meta.UID != e.UID)
		// The entry is the only proof that the hook has run, and behind the gate no other is stored.
		if gone && p.Gate() == nil {
			p.plan.Changes.Delete = append(p.plan.Changes.Delete, e.ID)
		}
	}
	return nil
}

// behindStalled reports whether the node at i is, or waits for, a workload that
// lacks an input or does not get ready. A hook may be what that is waiting for.
func (p *pass) behindStalled(ctx context.Context, i int, seen map[int]bool) bool {
	if seen[i] {
		return false
	}
	seen[i] = true
	if i < len(p.steps) && !p.steps[i].Pending() {
		if _, runsPods := object.PodTemplatePath(p.steps[i].ID.GroupKind()); !runsPods {
			return false
		}
		s := p.startupOf(ctx, i)
		return s.stalled && (s.running || s.starved())
	}
	return slices.ContainsFunc(p.graph.Edges[i], func(e order.Edge) bool { return p.behindStalled(ctx, e.To, seen) })
}
