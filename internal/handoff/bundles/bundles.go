// Package bundles converts between render.Bundle and the internal bundle, for
// the public packages and the commands that take the former.
package bundles

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/evenkeel-dev/evenkeel/internal/handoff"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	renderer "github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/render/configfile"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/render"
)

// Wrap lends internal bundles to a public function. Unwrap returns the same
// pointers, at no cost; only the name and the error are visible in between.
func Wrap(internal []*bundle.Bundle) []render.Bundle {
	public := make([]render.Bundle, len(internal))
	for i, b := range internal {
		public[i] = render.Bundle{Name: b.Spec.Name, Namespace: b.Spec.Namespace, Revision: b.Revision, Warnings: b.Warnings, Err: b.Err}
		handoff.Put(&public[i], &handoff.Bundle{Bundle: b, Sealed: true})
	}
	return public
}

// Unwrap returns the internal form of bundles that were wrapped, loaded, edited
// or made by hand. What the user can see comes from the public fields, and is
// checked as files are: a fault becomes that bundle's Err. The input is not changed.
func Unwrap(public []render.Bundle) []*bundle.Bundle {
	internal := make([]*bundle.Bundle, len(public))
	var fresh, settled []*bundle.Bundle
	names := map[string]bool{}
	for i, p := range public {
		if carried := handoff.Get[handoff.Bundle](p); carried != nil && carried.Sealed {
			internal[i], settled = carried.Bundle, append(settled, carried.Bundle)
			continue
		}
		b := convert(p)
		if names[p.Name] && p.Name != "" {
			b.Err = fmt.Errorf("a second bundle is named %q", p.Name)
		}
		if names[p.Name] = true; b.Err != nil {
			b.Objects = nil
		}
		internal[i], fresh = b, append(fresh, b)
	}
	renderer.Settle(fresh, settled)
	return internal
}

func convert(p render.Bundle) *bundle.Bundle {
	b := new(bundle.Bundle)
	if carried := handoff.Get[handoff.Bundle](p); carried != nil {
		*b = *carried.Bundle
	}
	b.Spec.Name, b.Spec.Namespace, b.Revision, b.Warnings = p.Name, p.Namespace, p.Revision, append([]string(nil), p.Warnings...)
	b.Objects = make([]bundle.Object, len(p.Objects))
	errs := make([]error, len(p.Objects))
	parallel.Each(len(p.Objects), func(i int) {
		b.Objects[i], errs[i] = convertObject(p.Objects[i], bundle.Origin{File: cmp.Or(p.Objects[i].File, fmt.Sprintf("object %d", i+1)), Line: p.Objects[i].Line})
	})
	b.Err = cmp.Or(p.Err, configfile.Validate(b.Spec), errors.Join(errs...))
	return b
}

func convertObject(p render.Object, origin bundle.Origin) (bundle.Object, error) {
	var o bundle.Object
	if carried := handoff.Get[bundle.Object](p); carried != nil {
		o = *carried
	}
	if o.Origin = origin; p.Unstructured == nil {
		return o, fmt.Errorf("%s: has no content", origin)
	}
	// A trip through JSON copies, and turns an int or a []string into what the rest expects.
	var content object.Map
	data, err := json.Marshal(p.Object)
	if err == nil {
		err = json.Unmarshal(data, &content)
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", origin, err)
	}
	objects, err := manifest.Made(content, origin).Objects(manifest.Options{})
	if err == nil && (len(objects) != 1 || content["metadata"] == nil) {
		err = fmt.Errorf("%s: is a list, not one object", origin)
	}
	if err != nil {
		return o, err
	}
	o.Unstructured = objects[0].Unstructured
	if o.Masked != nil && object.IDOf(o.Masked) != o.ID() {
		o.Masked, _ = manifest.Identity(content)
	}
	return o, nil
}
