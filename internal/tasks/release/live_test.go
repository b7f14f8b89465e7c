package release

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// partOf makes a part of "Kind" if it is absent, or else of "Kind mark...".
func partOf(spec string) part {
	words := strings.Fields(spec)
	groups := map[string]string{"Deployment": "apps", "ClusterRole": object.ClusterRole.Group, "CustomResourceDefinition": object.CRD.Group}
	p := part{id: object.ID{Group: groups[words[0]], Kind: words[0], Name: "x"}}
	if !object.ClusterScoped(p.id.GroupKind()) {
		p.id.Namespace = "shop"
	}
	if len(words) > 1 {
		p.live = &metav1.ObjectMeta{Labels: map[string]string{}, Annotations: map[string]string{}}
	}
	for _, mark := range words[1:] {
		tool, name, _ := strings.Cut(mark, "=")
		switch tool {
		case "helm":
			p.live.Annotations["meta.helm.sh/release-name"] = name
			p.live.Annotations["meta.helm.sh/release-namespace"] = "shop"
		case "keep":
			p.live.Annotations["helm.sh/resource-policy"] = "keep"
		case "argo":
			p.live.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}
		case "bundle":
			p.live.Labels[object.BundleLabel] = name
			p.live.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: object.Manager(name), Operation: metav1.ManagedFieldsOperationApply}}
		}
	}
	return p
}

func TestIsLive(t *testing.T) {
	for _, c := range []struct {
		name, parts string
		want        bool
	}{
		{"nothing", "Deployment, Secret", false},
		{"a workload", "Deployment unmarked, Secret, Service", true},
		{"an object of ours", "Deployment, Secret bundle=app keep, Service", true},
		{"an object of the release", "Deployment, ClusterRole helm=app, Service", true},
		{"most of it", "Secret unmarked, Service unmarked, ConfigMap", true},
		{"half of it, from a tool", "Secret argo, ConfigMap", true},
		{"all of a chart with no namespaced object", "ClusterRole bundle=old", true},
		{"a Secret made beforehand", "Secret unmarked, Deployment", false},
		{"an object that moves in from another bundle", "ConfigMap bundle=base, Service, Deployment", false},
		{"what releases share", "Namespace helm=app, CustomResourceDefinition bundle=other, ClusterRole helm=other, Secret", false},
		{"a CRD alone", "CustomResourceDefinition bundle=other", false},
		{"what an uninstall has left", "Secret helm=app keep, PersistentVolumeClaim helm=app, Deployment", false},
	} {
		var parts []part
		for spec := range strings.SplitSeq(c.parts, ",") {
			parts = append(parts, partOf(spec))
		}
		if got := isLive(parts, types.NamespacedName{Namespace: "shop", Name: "app"}, "app"); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
