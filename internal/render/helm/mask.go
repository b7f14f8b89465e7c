package helm

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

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
