package order

import (
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Makers returns the custom resources from which a controller is likely to make
// a workload's missing inputs, and those that they need in turn.
//
// It follows names, and so knows no API in particular. A Certificate names its
// Secret and its Issuer, and a CA Issuer names the Secret of another Certificate.
// An ExternalSecret names its target and its store. A SealedSecret has the name
// of its Secret.
func (g *Graph) Makers(workload int, missing []object.ID) map[int]bool {
	if len(missing) == 0 {
		return nil
	}
	byName := map[string][]int{}
	for i, id := range g.IDs {
		if object.Builtin(id.Group) || g.OnlyFor(workload, id.GroupKind()) {
			continue
		}
		for _, name := range append(namesIn(g.objects[i].Object["spec"]), id.Name) {
			byName[name] = append(byName[name], i)
		}
	}
	makers := map[int]bool{}
	var follow func(namespace, name string)
	follow = func(namespace, name string) {
		for _, i := range g.meantBy(byName[name], namespace, name) {
			if makers[i] {
				continue
			}
			makers[i] = true
			for _, next := range namesIn(g.objects[i].Object["spec"]) {
				follow(g.IDs[i].Namespace, next)
			}
		}
	}
	for _, id := range missing {
		follow(id.Namespace, id.Name)
	}
	return makers
}

// meantBy narrows the objects that have or mention a name to those that can stand
// behind it. Every user of an Issuer mentions it, but only to refer to it.
func (g *Graph) meantBy(candidates []int, namespace, name string) []int {
	return slices.DeleteFunc(slices.Clone(candidates), func(i int) bool {
		id := g.IDs[i]
		if namespace != "" && id.Namespace != "" && id.Namespace != namespace {
			return true
		}
		return id.Name != name && !slices.Contains(namesIn(withoutRefs(g.objects[i].Object["spec"])), name)
	})
}

// withoutRefs returns a spec less its fields such as issuerRef and secretStoreRef.
// One that refers to a Secret stays: writeConnectionSecretToRef names what is made.
func withoutRefs(spec any) object.Map {
	fields, _ := spec.(object.Map)
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(key string, _ any) bool {
		return strings.HasSuffix(key, "Ref") && !strings.HasSuffix(key, "ToRef")
	})
	return fields
}

// namesIn returns the values of the fields that are called name, or end in Name.
func namesIn(value any) []string {
	var names []string
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			names = append(names, namesIn(item)...)
		}
	case object.Map:
		for key, field := range v {
			if name, ok := field.(string); ok && (key == "name" || strings.HasSuffix(key, "Name")) {
				names = append(names, name)
			}
			names = append(names, namesIn(field)...)
		}
	}
	return names
}
