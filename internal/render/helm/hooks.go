package helm

import (
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// dropUnknownHooks leaves out the objects of templates that Helm skips. Charts
// that also serve Helm 2 rely on it: they repeat crds/ as crd-install hooks.
func (r *renderer) dropUnknownHooks(b *bundle.Bundle) {
	inCRDs := map[object.ID]bool{}
	for _, o := range r.crds {
		inCRDs[r.id(o)] = true
	}
	b.Objects = slices.DeleteFunc(b.Objects, func(o bundle.Object) bool {
		event, unknown := bundle.UnknownEvent(o.Object)
		if !unknown || inCRDs[r.id(o)] {
			return unknown
		}
		if o.Masked != nil {
			event, _ = bundle.UnknownEvent(o.Masked.Object)
		}
		r.warnf("%s: %s is left out, as it is by Helm, which knows no hook %q; to have it installed, remove its helm.sh/hook annotation", o.Origin, o.ID(), event)
		if b.Release != nil {
			b.Release.Keep = append(b.Release.Keep, r.id(o))
		}
		return true
	})
}

// installOnly returns the hooks that stay and that an upgrade does not render.
func (r *renderer) installOnly(install, upgrade output) []object.ID {
	rendered := map[object.ID]bool{}
	for _, o := range upgrade.objects() {
		rendered[r.id(o)] = true
	}
	var ids []object.ID
	for _, o := range install.objects() {
		if bundle.HelmHookOf(o).Stays && !rendered[r.id(o)] {
			ids = append(ids, r.id(o))
		}
	}
	return ids
}

// setTwinsAside moves into the Release the hooks that share their identity with
// another object. Helm allows that, and a bundle's objects must be distinct.
func (r *renderer) setTwinsAside(b *bundle.Bundle) {
	taken := map[object.ID]bool{}
	for _, o := range b.Objects {
		taken[r.id(o)] = taken[r.id(o)] || !o.IsHelmHook()
	}
	b.Objects = slices.DeleteFunc(b.Objects, func(o bundle.Object) bool {
		id := r.id(o)
		switch {
		case !o.IsHelmHook():
			return false
		case !taken[id]:
			taken[id] = true
			return false
		case b.Release == nil:
			r.warnf("%s: the hook %s is left out, since another object has its name", o.Origin, o.ID())
		default:
			b.Release.Hooks = append(b.Release.Hooks, bundle.HelmHookOf(o))
		}
		return true
	})
}
