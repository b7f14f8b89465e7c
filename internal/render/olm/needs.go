package olm

import (
	"slices"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// needs returns what the operator's Deployments wait for. An operator that
// starts without one of its kinds exits, and one that is upgraded while its CRD
// is refused would work against the wrong schema.
func (in *install) needs() []task.Need {
	var needs []task.Need
	seen := map[task.Need]bool{}
	add := func(need task.Need) {
		if !seen[need] {
			seen[need] = true
			needs = append(needs, need)
		}
	}
	exists := func(kind schema.GroupKind, name string) {
		add(task.Need{Object: object.NewID(kind, "", name), State: task.Applied})
	}
	served := func(kind schema.GroupVersionKind) {
		if kind.Kind != "" && !in.servesAPI(kind.GroupVersion()) {
			add(task.Need{Object: object.NewID(kind.GroupKind(), "", ""), State: task.Served, Version: kind.Version})
		}
	}
	requireCRD := func(crd operators.CRDDescription) {
		exists(object.CRD, crd.Name)
		served(schema.GroupVersionKind{Group: schema.ParseGroupResource(crd.Name).Group, Version: crd.Version, Kind: crd.Kind})
	}

	for _, o := range in.shipped {
		if !o.ID().Is(object.CRD) {
			continue
		}
		exists(object.CRD, o.GetName())
		for _, version := range object.MapsAt(o.Object, "spec", "versions") {
			if version["served"] == true {
				served(definedKind(o).WithVersion(object.StringAt(version, "name")))
			}
		}
	}
	for _, crd := range in.csv.Spec.CRDs.Owned {
		if id := object.NewID(object.CRD, "", crd.Name); in.objects[id] == nil {
			in.warnf("%s owns %s, which the bundle lacks; the operator waits for it", in.csv, id)
			requireCRD(crd)
		}
	}
	for _, crd := range in.csv.Spec.CRDs.Required {
		requireCRD(crd)
	}
	for _, api := range in.csv.Spec.APIs.Required {
		if version := (schema.GroupVersion{Group: api.Group, Version: api.Version}); !in.servesAPI(version) {
			exists(object.APIService, api.GetName())
			served(version.WithKind(api.Kind))
		}
	}
	for _, kind := range in.csv.Spec.NativeAPIs {
		served(schema.GroupVersionKind(kind))
	}
	for _, d := range in.dependencies {
		if d.other == "" {
			served(d.kind)
		} else {
			in.warnf("%s depends on %s, which is neither installed nor checked; give that a bundle of its own and name it in dependsOn", in.csv, d.other)
		}
	}
	return needs
}

// servesAPI reports whether the operator itself serves an aggregated API, which
// it therefore cannot wait for.
func (in *install) servesAPI(version schema.GroupVersion) bool {
	return slices.ContainsFunc(in.csv.Spec.APIs.Owned, func(api operators.APIServiceDescription) bool {
		return api.Group == version.Group && api.Version == version.Version
	})
}
