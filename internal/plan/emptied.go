package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// planEmptying handles the maps of a custom resource from which git has taken the
// last field. An apply makes such a map null, which the server then refuses. So
// one that has defaults is sent with them, and any other is cleared by a patch.
func (p *pass) planEmptying(ctx context.Context, d *draft, before *unstructured.Unstructured) error {
	r := d.request()
	paths := emptied(r.Content, before.Object, fields.OwnersOf(r.Live.ManagedFields), r.Manager(), nil)
	r.Switch = nil
	if len(paths) == 0 {
		return nil
	}
	after, err := p.local.Merge(ctx, before, r.Body(), r.Manager())
	if err != nil {
		return err
	}
	r.Content = runtime.DeepCopyJSON(r.Content)
	for _, path := range paths {
		target := r.Content
		value := object.MapAt(after.Object, path...)
		if len(value) == 0 {
			if r.Switch == nil {
				r.Switch = object.Map{}
			}
			target = r.Switch
			value = object.Map{}
			for name := range object.MapAt(before.Object, path...) {
				value[name] = nil
			}
		}
		if err := unstructured.SetNestedField(target, value, path...); err != nil {
			return err
		}
	}
	return nil
}

// emptied returns the maps at or below path that are empty in want, and whose
// live fields only manager has set.
func emptied(want, live object.Map, owners fields.Owners, manager string, path []string) [][]string {
	var paths [][]string
	here := object.MapAt(want, path...)
	for name := range object.MapAt(live, path...) {
		below := append(slices.Clip(path), name)
		if len(here) > 0 {
			if object.MapAt(here, name) != nil && below[0] != "metadata" {
				paths = append(paths, emptied(want, live, owners, manager, below)...)
			}
			continue
		}
		// A map that is owned as one piece is replaced, and needs no help.
		field := fields.Field(below...)
		if len(owners.Of(live, field)) > 0 && len(owners.Whole(manager, live, field)) == len(field) &&
			slices.Equal(owners.Of(live, fields.Field(path...)), []string{manager}) {
			return [][]string{path}
		}
	}
	return paths
}
