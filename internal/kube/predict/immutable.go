package predict

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// immutableRule names fields that an update may not change.
type immutableRule struct {
	// paths are dotted, with spaces between them.
	paths string
	// when, if set, says whether the rule holds for this update.
	when func(before, after object.Map) bool
}

var immutableRules = map[schema.GroupKind][]immutableRule{
	object.Deployment: {{paths: "spec.selector"}},
	object.DaemonSet:  {{paths: "spec.selector"}},
	object.ReplicaSet: {{paths: "spec.selector"}},
	object.StatefulSet: {
		{paths: "spec.selector spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy"},
	},
	object.Job: {
		{paths: "spec.selector spec.completionMode spec.podFailurePolicy spec.backoffLimitPerIndex spec.managedBy spec.successPolicy"},
		{"spec.template", func(before, _ object.Map) bool { return object.At(before, "spec", "suspend") != true }},
		{"spec.completions", func(before, _ object.Map) bool { return object.At(before, "spec", "completionMode") != "Indexed" }},
	},
	object.Service: {{"spec.clusterIP", bothSet("spec", "clusterIP")}},
	object.Secret:  {{paths: "type"}, {"data immutable", markedImmutable}},
	object.ConfigMap: {
		{"data binaryData immutable", markedImmutable},
	},
	object.Claim: {
		{paths: "spec.accessModes spec.selector spec.volumeMode spec.dataSource"},
		{"spec.storageClassName", bothSet("spec", "storageClassName")},
		{"spec.volumeName", bothSet("spec", "volumeName")},
	},
	object.Volume:             {{paths: "spec.volumeMode spec.csi.driver spec.csi.volumeHandle spec.hostPath spec.local spec.nfs"}},
	object.RoleBinding:        {{paths: "roleRef"}},
	object.ClusterRoleBinding: {{paths: "roleRef"}},
	object.CRD:                {{paths: "spec.scope spec.names.kind"}},
	object.PriorityClass:      {{paths: "value preemptionPolicy"}},
	object.RuntimeClass:       {{paths: "handler"}},

	{Kind: "ResourceQuota"}:                            {{paths: "spec.scopes"}},
	{Group: "storage.k8s.io", Kind: "StorageClass"}:    {{paths: "provisioner parameters reclaimPolicy volumeBindingMode"}},
	{Group: "storage.k8s.io", Kind: "CSIDriver"}:       {{paths: "spec.attachRequired spec.volumeLifecycleModes"}},
	{Group: "networking.k8s.io", Kind: "IngressClass"}: {{paths: "spec.controller"}},
	{Group: "discovery.k8s.io", Kind: "EndpointSlice"}: {{paths: "addressType"}},
}

func markedImmutable(before, _ object.Map) bool { return before["immutable"] == true }

func bothSet(path ...string) func(before, after object.Map) bool {
	return func(before, after object.Map) bool {
		return object.StringAt(before, path...) != "" && object.StringAt(after, path...) != ""
	}
}

// Immutable lists the well-known immutable fields in which two stored or
// normalized states of an object differ. The errors hold no values.
func Immutable(before, after *unstructured.Unstructured) field.ErrorList {
	var errs field.ErrorList
	for _, rule := range immutableRules[before.GroupVersionKind().GroupKind()] {
		if rule.when != nil && !rule.when(before.Object, after.Object) {
			continue
		}
		for _, name := range strings.Fields(rule.paths) {
			path := strings.Split(name, ".")
			if !reflect.DeepEqual(object.At(before.Object, path...), object.At(after.Object, path...)) {
				errs = append(errs, field.Invalid(field.NewPath(path[0], path[1:]...), field.OmitValueType{}, validation.FieldImmutableErrorMsg))
			}
		}
	}
	return errs
}
