package olm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	operators "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// addConversion replaces the spec.conversion of the CRDs that w names: as
// shipped, it points at wherever its author happened to run the operator.
func (in *install) addConversion(w operators.WebhookDescription, converted map[string]bool) error {
	if len(w.ConversionCRDs) == 0 {
		return errors.New("conversionCRDs is empty")
	}
	service, port, err := in.expose(w.DeploymentName, w.ContainerPort, w.TargetPort)
	if err != nil {
		return err
	}
	for _, name := range w.ConversionCRDs {
		id := object.NewID(object.CRD, "", name)
		crd := in.objects[id]
		if crd == nil {
			return fmt.Errorf("converts %s, which the bundle lacks", id)
		}
		if converted[name] {
			return fmt.Errorf("%s already has a conversion webhook", id)
		}
		converted[name] = true
		var versions []any
		for _, version := range w.AdmissionReviewVersions {
			versions = append(versions, version)
		}
		err := unstructured.SetNestedField(crd.Object, object.Map{
			"strategy": "Webhook",
			"webhook": object.Map{
				"conversionReviewVersions": versions,
				"clientConfig": object.Map{"service": object.Map{
					"namespace": in.namespace, "name": service, "port": int64(port), "path": *cmp.Or(w.WebhookPath, new("/")),
				}},
			},
		}, "spec", "conversion")
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		if len(in.targets) > 0 {
			in.warnf("%s is converted for the whole cluster by this install, although it watches only some namespaces", id)
		}
	}
	return nil
}

// linkConversion points a CRD's conversion at the bundle's Service of that name,
// whether or not a webhook definition names the CRD.
func (in *install) linkConversion(crd *bundle.Object) {
	client := object.MapAt(crd.Object, "spec", "conversion", "webhook", "clientConfig")
	reference := object.MapAt(client, "service")
	if reference == nil {
		return
	}
	name := object.StringAt(reference, "name")
	service := in.objects[in.local(object.Service, name)]
	if service == nil {
		in.warnf("%s is converted by %s, which is not in the bundle; other versions cannot be read unless that answers",
			crd.ID(), object.NewID(object.Service, object.StringAt(reference, "namespace"), name))
		return
	}
	reference["namespace"] = in.namespace
	if object.Annotation(service.Object, object.ServingCertAnnotation) == "" {
		in.warnf("%s is converted by %s, which no webhook definition covers, so no certificate is issued for it", crd.ID(), service.ID())
		return
	}
	delete(client, "caBundle")
	annotations := object.MapAt(crd.Object, "metadata", "annotations")
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return asksOtherIssuer(key) })
	if len(annotations) == 0 {
		crd.SetAnnotations(nil)
	}
}
