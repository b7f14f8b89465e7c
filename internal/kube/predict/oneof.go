package predict

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// oneOf names the maps of a built-in kind in which only one member may be set.
type oneOf struct {
	// paths and members have spaces between them. With no members, every field but name is one.
	paths, members string
}

// containerOneOfs are by their paths in a container.
var containerOneOfs = []oneOf{
	{"env[*]", "value valueFrom"},
	{"env[*].valueFrom lifecycle.postStart lifecycle.preStop", ""},
	{"livenessProbe readinessProbe startupProbe", "exec grpc httpGet tcpSocket"},
	{"volumeMounts[*]", "subPath subPathExpr"},
}

var oneOfs = map[schema.GroupKind][]oneOf{
	{Group: "policy", Kind: "PodDisruptionBudget"}: {{"spec", "minAvailable maxUnavailable"}},
	{Group: "networking.k8s.io", Kind: "Ingress"}:  {{"spec.defaultBackend", ""}},
	object.MutatingWebhooks:                        {{"webhooks[*].clientConfig", "service url"}},
	object.ValidatingWebhooks:                      {{"webhooks[*].clientConfig", "service url"}},
}

// brokenOneOfs lists the well-known one-ofs in which an object has several members.
func brokenOneOfs(u *unstructured.Unstructured) field.ErrorList {
	var errs field.ErrorList
	check := func(prefix string, rules ...oneOf) {
		for _, rule := range rules {
			for _, path := range strings.Fields(rule.paths) {
				pattern, _ := fields.ParsePattern(prefix + path) // The tables above are well formed.
				pattern.Each(u.Object, func(at fields.Pattern, value any) {
					if m, _ := value.(object.Map); rule.count(m) > 1 {
						errs = append(errs, field.Forbidden(field.NewPath(at.String()), "may not specify more than 1 member"))
					}
				})
			}
		}
	}
	kind := u.GroupVersionKind().GroupKind()
	check("", oneOfs[kind]...)
	if template, runsPods := object.PodTemplatePath(kind); runsPods {
		pod := strings.Join(append(template, "spec"), ".") + "."
		check(pod, oneOf{"volumes[*]", ""})
		check(pod+"initContainers[*].", containerOneOfs...)
		check(pod+"containers[*].", containerOneOfs...)
	}
	return errs
}

func (o oneOf) count(m object.Map) int {
	n := 0
	for name := range m {
		if o.members == "" && name != "name" || slices.Contains(strings.Fields(o.members), name) {
			n++
		}
	}
	return n
}
