package helm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	hooks "github.com/evenkeel-dev/evenkeel/internal/tasks/release"
)

// public renders with lookup empty and placeholders. Its output can be printed.
func (r *renderer) public(ctx context.Context, revision chart.Revision) output {
	return r.execute(ctx, revision, generated.Placeholders(generated.Call{}), nil)
}

func (r *renderer) bundle(ctx context.Context) (*bundle.Bundle, error) {
	install := r.public(ctx, firstInstall)
	if overLimit(install.err) {
		return nil, install.err
	}
	b := &bundle.Bundle{Spec: r.Spec}
	var err error
	if r.Cluster == nil {
		err = r.offline(ctx, b, install)
	} else {
		err = r.online(ctx, b, install)
	}
	if err != nil {
		return nil, err
	}
	b.Objects = slices.Concat(r.crds, b.Objects)
	r.setTwinsAside(b)
	b.Warnings = r.warnings
	return b, manifest.CheckCount(len(b.Objects))
}

func (r *renderer) offline(ctx context.Context, b *bundle.Bundle, public output) error {
	if r.Options.Placeholders || len(public.calls) == 0 {
		b.Objects = public.objects()
		return public.err
	}
	store, err := generated.Open(nil, r.Options.Now())
	if err != nil {
		return err
	}
	actual := r.execute(ctx, firstInstall, store.Session(), nil)
	if actual.err != nil {
		return printable(actual, public)
	}
	if b.Objects = r.mask(actual, public); slices.ContainsFunc(b.Objects, isMasked) {
		r.warnf("%s: with no cluster, generated values are new at every render; sync and run keep them, or pass them as values", r.Path)
	}
	return nil
}

func (r *renderer) online(ctx context.Context, b *bundle.Bundle, install output) error {
	upgrade := r.public(ctx, firstUpgrade)
	if overLimit(upgrade.err) {
		return upgrade.err
	}
	release, err := r.revise(ctx, r.shape(install, upgrade))
	if err != nil {
		return err
	}
	b.Release = release
	for _, crd := range r.crds {
		release.CRDs = append(release.CRDs, crd.ID())
	}
	public := install
	if revision := release.Revision; revision.Upgrade {
		if public = upgrade; revision.Number != firstUpgrade.Number {
			public = r.public(ctx, revision)
		}
		release.Keep = r.installOnly(install, upgrade)
	}
	if len(public.calls) == 0 && len(public.queries) == 0 {
		b.Objects = public.objects()
		return public.err
	}

	blind := func() error {
		if public.err != nil {
			public = install
		}
		b.Objects, release.Blind = public.objects(), true
		return public.err
	}
	secret, err := generated.Load(ctx, r.Cluster, r.Spec.Name, r.Options.Now())
	if r.Options.Preview && apierrors.IsForbidden(err) {
		return blind()
	}
	if err != nil {
		return err
	}
	look := &lookups{cluster: r.Cluster, store: secret.Store, answers: map[query]object.Map{}}
	probe, err := r.trace(ctx, release, public, look)
	if err != nil {
		return err
	}
	secret.Match(probe)
	actual := r.execute(ctx, release.Revision, secret.Session(), look)
	if denied := new(lookupError); r.Options.Preview && errors.As(actual.err, &denied) && denied.query.kind == "Secret" && apierrors.IsForbidden(denied.cause) {
		return blind()
	}
	if actual.err != nil {
		return printable(actual, public)
	}
	if public.err != nil {
		public = install // Many charts refuse an upgrade in which lookup finds no password.
	}
	b.Objects, b.Stale = r.mask(actual, public), secret.NextRenewal()
	r.warnings = append(r.warnings, secret.Warnings...)
	release.Store, release.Stored, release.Key = secret.ID, secret.Exists, secret.Key()
	if secret.Unsaved() && (secret.Changed() || slices.ContainsFunc(b.Objects, isMasked)) {
		release.Unsaved = &bundle.Unsaved{Details: secret.Changes, Save: secret.Save}
	}
	return nil
}

// printable returns the error of the real render in a form that holds no secret.
func printable(actual, public output) error {
	var lookup *lookupError
	switch {
	case overLimit(actual.err):
		return actual.err
	case errors.As(actual.err, &lookup):
		return lookup.explain(actual.where, slices.Contains(public.queries, lookup.query))
	case public.err != nil && public.where == actual.where:
		return public.err
	}
	return problem.Hint(fmt.Errorf("%s: fails with the real looked-up and generated values; the message is withheld, as it may hold one", actual.where),
		"to read it, run `helm template --dry-run=server` where secrets may be shown")
}

func isMasked(o bundle.Object) bool { return o.Masked != nil }

// id is an object's identity, with the release's namespace if it names none.
// Scope is not known here, so cluster-scoped objects get one too.
func (r *renderer) id(o bundle.Object) object.ID {
	id := o.ID()
	if id.Namespace == "" {
		id.Namespace = r.namespace
	}
	return id
}

// mask returns the real objects, giving each that differs from its public
// version that version, or its bare identity, to be printed in its place.
func (r *renderer) mask(actual, public output) []bundle.Object {
	versions := map[object.ID][]*unstructured.Unstructured{}
	for _, o := range public.objects() {
		versions[r.id(o)] = append(versions[r.id(o)], o.Unstructured)
	}
	objects := actual.objects()
	for i, o := range objects {
		id := r.id(o)
		if len(versions[id]) == 0 {
			objects[i].Masked, _ = manifest.Identity(o.Object)
			continue
		}
		if u := versions[id][0]; u != o.Unstructured && !reflect.DeepEqual(u.Object, o.Object) {
			objects[i].Masked = u
		}
		versions[id] = versions[id][1:]
	}
	return objects
}

// installOnly returns the hooks that stay and that an upgrade does not render.
func (r *renderer) installOnly(install, upgrade output) []object.ID {
	rendered := map[object.ID]bool{}
	for _, o := range upgrade.objects() {
		rendered[r.id(o)] = true
	}
	var ids []object.ID
	for _, o := range install.objects() {
		if hooks.Of(o).Stays && !rendered[r.id(o)] {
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
		taken[r.id(o)] = taken[r.id(o)] || len(hooks.Events(o.Object)) == 0
	}
	b.Objects = slices.DeleteFunc(b.Objects, func(o bundle.Object) bool {
		id := r.id(o)
		switch {
		case len(hooks.Events(o.Object)) == 0:
			return false
		case !taken[id]:
			taken[id] = true
			return false
		case b.Release == nil:
			r.warnf("%s: the hook %s is left out, since another object has its name", o.Origin, o.ID())
		default:
			b.Release.Hooks = append(b.Release.Hooks, hooks.Of(o))
		}
		return true
	})
}
