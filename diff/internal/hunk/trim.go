package hunk

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Content returns a copy of u without status and what tools keep for themselves.
func Content(u *unstructured.Unstructured) object.Map {
	if u == nil {
		return nil
	}
	m := u.DeepCopy().Object
	delete(m, "status")
	metadata := object.MapAt(m, "metadata")
	for _, name := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "selfLink"} {
		delete(metadata, name)
	}
	delete(object.MapAt(metadata, "annotations"), corev1.LastAppliedConfigAnnotation)
	if len(object.MapAt(metadata, "annotations")) == 0 {
		delete(metadata, "annotations")
	}
	return m
}

// Trim removes from before and after whatever they agree on and git does not
// mention: defaults, and the additions of others. It changes both in place, and
// returns what is left.
func Trim(before, after, git any) (any, any) {
	switch a := after.(type) {
	case object.Map:
		b, _ := before.(object.Map)
		g, _ := git.(object.Map)
		for key := range a {
			_, had := b[key]
			_, written := g[key]
			switch {
			case had && !written && fields.Equal(b[key], a[key]):
				delete(b, key)
				delete(a, key)
			case had:
				sizeBefore := size(b[key])
				sizeAfter := size(a[key])
				b[key], a[key] = Trim(b[key], a[key], g[key])
				// What is left empty on one side only was not empty there.
				if sizeBefore > 0 && size(b[key]) == 0 && size(a[key]) > 0 {
					delete(b, key)
				} else if sizeAfter > 0 && size(a[key]) == 0 && size(b[key]) > 0 {
					delete(a, key)
				}
			}
		}
	case []any:
		if b, ok := before.([]any); ok {
			g, _ := git.([]any)
			return trimItems(b, a, g)
		}
	}
	return before, after
}

// size counts the entries of a map or list.
func size(v any) int {
	m, _ := v.(object.Map)
	list, _ := v.([]any)
	return len(m) + len(list)
}

// trimItems is Trim for lists. It drops the unchanged, named items that git lacks.
func trimItems(before, after, git []any) (any, any) {
	// counterpart finds after[i] in another list: by its name, or else its place.
	counterpart := func(list []any, i int) int {
		if name := nameOf(after[i]); name != "" {
			return slices.IndexFunc(list, func(item any) bool { return nameOf(item) == name })
		}
		if len(list) == len(after) {
			return i
		}
		return -1
	}
	// Unless the lists pair up one to one, trimming could hide a difference.
	if repeatsName(before) || repeatsName(after) {
		return before, after
	}
	same := fields.Equal(before, after)
	theirs := map[string]bool{}
	for i := range after {
		b := counterpart(before, i)
		g := counterpart(git, i)
		switch {
		case b >= 0 && g >= 0:
			before[b], after[i] = Trim(before[b], after[i], git[g])
		case b >= 0 && nameOf(after[i]) != "" && fields.Equal(before[b], after[i]):
			theirs[nameOf(after[i])] = true
		}
	}
	ours := func(list []any) []any {
		return slices.DeleteFunc(slices.Clone(list), func(item any) bool { return theirs[nameOf(item)] })
	}
	if !same && fields.Equal(ours(before), ours(after)) {
		return before, after // Their order is the change.
	}
	return ours(before), ours(after)
}

func nameOf(item any) string {
	m, _ := item.(object.Map)
	return object.StringAt(m, "name")
}

func repeatsName(list []any) bool {
	seen := map[string]bool{}
	for _, item := range list {
		name := nameOf(item)
		if name != "" && seen[name] {
			return true
		}
		seen[name] = true
	}
	return false
}

// Applied returns the part of a live object that evenkeel applied, which is what
// git last said, without what others have added. If evenkeel never applied the
// object, that is all of its Content.
func Applied(live *unstructured.Unstructured) object.Map {
	whole := Content(live)
	for _, e := range live.GetManagedFields() {
		if !strings.HasPrefix(e.Manager, object.ManagerPrefix) || !fields.AppliedBy(e, e.Manager) {
			continue
		}
		part, ok := fields.EntryPart(e, whole)
		if !ok {
			continue
		}
		// No manager owns the fields that identify an object.
		for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
			if v := object.At(whole, path...); v != nil {
				_ = unstructured.SetNestedField(part, v, path...) // It fails only if metadata is no map.
			}
		}
		return part
	}
	return whole
}
