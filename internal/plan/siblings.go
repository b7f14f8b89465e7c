package plan

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// Siblings is what all the bundles of one config want at one revision.
type Siblings struct {
	bundles  []*bundle.Bundle
	rendered map[string]bool // by name; false if the render failed
	failed   []string
	// claims names the bundle of each object.
	claims      map[object.ID]string
	crds        map[schema.GroupKind]*unstructured.Unstructured
	certManager bool
	// scaled are the workloads that an autoscaler of the config targets.
	scaled map[object.ID]bool
}

// NewSiblings indexes the bundles of a config.
func NewSiblings(bundles []*bundle.Bundle) *Siblings {
	s := &Siblings{bundles: bundles, scaled: map[object.ID]bool{}, rendered: map[string]bool{}, claims: map[object.ID]string{}, crds: map[schema.GroupKind]*unstructured.Unstructured{}}
	for _, b := range bundles {
		s.rendered[b.Spec.Name] = b.Err == nil
		if b.Err != nil {
			s.failed = append(s.failed, b.Spec.Name)
		}
		s.certManager = s.certManager || certs.HasCertManager(b.Objects)
		for _, o := range b.Objects {
			id := o.ID()
			if id.Is(object.CRD) {
				s.crds[order.DefinedKind(o.Object)] = o.Unstructured
			}
			// Whether the kind has namespaces is the cluster's to say; only one of these can exist.
			id.Namespace = cmp.Or(id.Namespace, b.DefaultNamespace())
			s.claims[id] = b.Spec.Name
			if id.Is(object.Autoscaler) || id.Is(scaledObject) {
				s.scaled[scaleTarget(o.Object, id.Namespace)] = true
			}
			if !object.Builtin(id.Group) || object.ClusterScoped(id.GroupKind()) {
				id.Namespace = ""
				s.claims[id] = b.Spec.Name
			}
		}
	}
	return s
}

// AllRendered reports whether every bundle of the config has rendered.
func (s *Siblings) AllRendered() bool { return len(s.failed) == 0 }
