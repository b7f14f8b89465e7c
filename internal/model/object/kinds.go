package object

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	rbacGroup      = "rbac.authorization.k8s.io"
	admissionGroup = "admissionregistration.k8s.io"
)

// The built-in kinds that evenkeel treats specially.
var (
	APIService         = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	Autoscaler         = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	Claim              = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	ClusterRole        = schema.GroupKind{Group: rbacGroup, Kind: "ClusterRole"}
	ClusterRoleBinding = schema.GroupKind{Group: rbacGroup, Kind: "ClusterRoleBinding"}
	ConfigMap          = schema.GroupKind{Kind: "ConfigMap"}
	CRD                = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	CronJob            = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	DaemonSet          = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment         = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Job                = schema.GroupKind{Group: "batch", Kind: "Job"}
	MutatingWebhooks   = schema.GroupKind{Group: admissionGroup, Kind: "MutatingWebhookConfiguration"}
	MutatingPolicy     = schema.GroupKind{Group: admissionGroup, Kind: "MutatingAdmissionPolicy"}
	Namespace          = schema.GroupKind{Kind: "Namespace"}
	Pod                = schema.GroupKind{Kind: "Pod"}
	PriorityClass      = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	ReplicaSet         = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	Role               = schema.GroupKind{Group: rbacGroup, Kind: "Role"}
	RoleBinding        = schema.GroupKind{Group: rbacGroup, Kind: "RoleBinding"}
	RuntimeClass       = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	Secret             = schema.GroupKind{Kind: "Secret"}
	Service            = schema.GroupKind{Kind: "Service"}
	ServiceAccount     = schema.GroupKind{Kind: "ServiceAccount"}
	StatefulSet        = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	ValidatingBinding  = schema.GroupKind{Group: admissionGroup, Kind: "ValidatingAdmissionPolicyBinding"}
	ValidatingPolicy   = schema.GroupKind{Group: admissionGroup, Kind: "ValidatingAdmissionPolicy"}
	ValidatingWebhooks = schema.GroupKind{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"}
	Volume             = schema.GroupKind{Kind: "PersistentVolume"}
)

// IsRBAC reports whether the object is a role or a binding.
func (id ID) IsRBAC() bool { return id.Group == rbacGroup }

// IsWebhooks reports whether the object is an admission webhook configuration.
func (id ID) IsWebhooks() bool { return id.Is(ValidatingWebhooks) || id.Is(MutatingWebhooks) }

// AdmissionRules returns the rules of an admission policy, or of all the webhooks of a configuration.
func AdmissionRules(m Map) []Map {
	rules := MapsAt(m, "spec", "matchConstraints", "resourceRules")
	for _, webhook := range MapsAt(m, "webhooks") {
		rules = append(rules, MapsAt(webhook, "rules")...)
	}
	return rules
}

// builtinGroups lists the groups that kube-apiserver serves itself, each with
// its cluster-scoped kinds.
var builtinGroups = map[string]string{
	"":                             "Namespace Node PersistentVolume ComponentStatus",
	admissionGroup:                 "MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding MutatingAdmissionPolicy MutatingAdmissionPolicyBinding",
	"apiextensions.k8s.io":         "CustomResourceDefinition",
	"apiregistration.k8s.io":       "APIService",
	"apps":                         "",
	"autoscaling":                  "",
	"batch":                        "",
	"certificates.k8s.io":          "CertificateSigningRequest ClusterTrustBundle",
	"coordination.k8s.io":          "",
	"discovery.k8s.io":             "",
	"events.k8s.io":                "",
	"extensions":                   "PodSecurityPolicy",
	"flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
	"networking.k8s.io":            "IngressClass IPAddress ServiceCIDR",
	"node.k8s.io":                  "RuntimeClass",
	"policy":                       "PodSecurityPolicy",
	rbacGroup:                      "ClusterRole ClusterRoleBinding",
	"resource.k8s.io":              "DeviceClass DeviceTaintRule ResourceSlice",
	"scheduling.k8s.io":            "PriorityClass",
	"storage.k8s.io":               "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
	"storagemigration.k8s.io":      "StorageVersionMigration",
}

// Builtin reports whether Kubernetes itself serves the group.
func Builtin(group string) bool {
	_, ok := builtinGroups[group]
	return ok
}

// ClusterScoped reports whether kind is built in and has no namespace. Only a
// CRD or discovery can tell the scope of any other kind.
func ClusterScoped(kind schema.GroupKind) bool {
	return slices.Contains(strings.Fields(builtinGroups[kind.Group]), kind.Kind)
}

// PodTemplatePath returns where a workload keeps the metadata and spec of its
// pods. The path is empty for a Pod; ok is false for a kind that runs none.
func PodTemplatePath(kind schema.GroupKind) (path []string, ok bool) {
	switch kind {
	case Pod:
		return nil, true
	case Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, schema.GroupKind{Kind: "ReplicationController"}:
		return []string{"spec", "template"}, true
	case CronJob:
		return []string{"spec", "jobTemplate", "spec", "template"}, true
	}
	return nil, false
}

// Adopted returns the kind that a workload's controller takes over when nobody owns
// it and its labels match. ok is false for any other kind.
func Adopted(workload schema.GroupKind) (kind schema.GroupKind, ok bool) {
	switch workload {
	case Deployment:
		return ReplicaSet, true
	case StatefulSet, DaemonSet, ReplicaSet:
		return Pod, true
	}
	return schema.GroupKind{}, false
}
