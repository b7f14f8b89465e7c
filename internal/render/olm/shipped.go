package olm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/olm/legacycrd"
)

// addOns are the API groups whose objects only tie an operator into a
// cluster's extras, each with whether its kinds have a namespace.
var addOns = map[string]bool{
	"autoscaling.k8s.io":    true,
	"console.openshift.io":  false,
	"monitoring.coreos.com": true,
}

// promoted are the kinds whose beta versions are gone, but had the fields of v1.
var promoted = []schema.GroupKind{
	object.ClusterRole, object.ClusterRoleBinding, object.Role, object.RoleBinding, object.PriorityClass, disruptionBudget,
}

var disruptionBudget = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}

// addShipped adds the objects that lie beside the CSV.
func (in *install) addShipped() error {
	namespaced := map[schema.GroupKind]bool{} // The kinds that the bundle defines.
	for i, o := range in.shipped {
		if legacycrd.Is(o.Unstructured) {
			crd, warnings, err := legacycrd.Convert(o.Unstructured)
			if err != nil {
				return fmt.Errorf("%s: %s: %w", o.Origin, o.ID(), err)
			}
			for _, warning := range warnings {
				in.warnf("%s %s", o.ID(), warning)
			}
			in.shipped[i].Unstructured = crd
		}
		if crd := in.shipped[i]; crd.ID().Is(object.CRD) {
			namespaced[definedKind(crd)] = object.StringAt(crd.Object, "spec", "scope") != "Cluster"
		}
	}
	for _, o := range in.shipped {
		kind := o.ID().GroupKind()
		hasNamespace, defined := namespaced[kind]
		addOnHasNamespace, addOn := addOns[kind.Group]
		switch {
		case defined:
		case addOn:
			hasNamespace = addOnHasNamespace
			o.Optional = true
		case object.Builtin(kind.Group):
			hasNamespace = !object.ClusterScoped(kind)
		default:
			// Only the cluster knows the scope. Without a namespace, the object gets the bundle's if it needs one.
			hasNamespace = o.GetNamespace() != ""
			o.Optional = strings.HasSuffix(kind.Group, ".openshift.io")
		}
		o.SetNamespace("")
		if hasNamespace {
			o.SetNamespace(in.namespace)
		}
		promote(o)
		if o.ID().IsRBAC() {
			in.relocateSubjects(o)
		}
		// A shipped Namespace replaces the one made from the CSV's template.
		if first := in.objects[o.ID()]; first != nil && first.Origin != in.csv.origin && !reflect.DeepEqual(first.Object, o.Object) {
			return fmt.Errorf("%s: %s differs from the one at %s", o.Origin, o.ID(), first.Origin)
		}
		in.objects[o.ID()] = &o
	}
	return nil
}

func definedKind(crd bundle.Object) schema.GroupKind {
	return schema.GroupKind{
		Group: object.StringAt(crd.Object, "spec", "group"),
		Kind:  object.StringAt(crd.Object, "spec", "names", "kind"),
	}
}

// promote moves an object of a promoted kind from v1beta1 to v1.
func promote(o bundle.Object) {
	gvk := o.GroupVersionKind()
	if gvk.Version != "v1beta1" || !slices.Contains(promoted, gvk.GroupKind()) {
		return
	}
	o.SetGroupVersionKind(gvk.GroupKind().WithVersion("v1"))
	// An empty selector meant no pods, and in v1 means all of them.
	selector := object.MapAt(o.Object, "spec", "selector")
	if gvk.GroupKind() == disruptionBudget && len(object.MapAt(selector, "matchLabels"))+len(object.MapsAt(selector, "matchExpressions")) == 0 {
		delete(object.MapAt(o.Object, "spec"), "selector")
	}
}

// relocateSubjects points a binding at the operator's own accounts where its
// author could only guess their namespace. Other subjects stay as written.
func (in *install) relocateSubjects(binding bundle.Object) {
	guesses := []string{"", "placeholder", in.csv.Metadata.Namespace, in.csv.Metadata.Annotations[suggestedNamespace]}
	for _, subject := range object.MapsAt(binding.Object, "subjects") {
		if object.StringAt(subject, "kind") == object.ServiceAccount.Kind &&
			slices.Contains(guesses, object.StringAt(subject, "namespace")) &&
			in.ownsAccount(object.StringAt(subject, "name")) {
			subject["namespace"] = in.namespace
		}
	}
}

func (in *install) ownsAccount(name string) bool {
	strategy := in.csv.strategy()
	for _, p := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		if accountName(p.ServiceAccountName) == name {
			return true
		}
	}
	return slices.ContainsFunc(in.shipped, func(o bundle.Object) bool { return o.ID().Is(object.ServiceAccount) && o.GetName() == name })
}
