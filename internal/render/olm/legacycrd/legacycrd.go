// Package legacycrd converts apiextensions.k8s.io/v1beta1 CustomResourceDefinitions,
// which Kubernetes stopped serving in 1.22, into v1 ones that keep the same data.
package legacycrd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Is reports whether u is a CRD that needs converting.
func Is(u *unstructured.Unstructured) bool {
	return u.GroupVersionKind() == v1beta1.SchemeGroupVersion.WithKind(object.CRD.Kind)
}

// Convert returns the v1 form of a v1beta1 CRD. It accepts, and keeps whole,
// every object that the original did. Where that takes giving up a schema, a
// warning says so; warnings read on from the CRD's name.
func Convert(old *unstructured.Unstructured) (crd *unstructured.Unstructured, warnings []string, err error) {
	var in v1beta1.CustomResourceDefinition
	if err := recode(object.Map{"spec": old.Object["spec"]}, &in); err != nil {
		return nil, nil, fmt.Errorf("not a valid v1beta1 CRD: %w", err)
	}
	// Stating the default would make us fight an operator that sets up its own conversion.
	statesConversion := in.Spec.Conversion != nil
	v1beta1.SetObjectDefaults_CustomResourceDefinition(&in)
	prunes := !*in.Spec.PreserveUnknownFields

	var hub apiextensions.CustomResourceDefinitionSpec
	if err := v1beta1.Convert_v1beta1_CustomResourceDefinitionSpec_To_apiextensions_CustomResourceDefinitionSpec(&in.Spec, &hub, nil); err != nil {
		return nil, nil, err
	}
	var spec v1.CustomResourceDefinitionSpec
	if err := v1.Convert_apiextensions_CustomResourceDefinitionSpec_To_v1_CustomResourceDefinitionSpec(&hub, &spec, nil); err != nil {
		return nil, nil, err
	}
	spec.PreserveUnknownFields = false
	if !statesConversion {
		spec.Conversion = nil
	}
	warnings = convertSchemas(spec.Versions, prunes)

	crd = &unstructured.Unstructured{}
	if err := recode(object.Map{"metadata": old.Object["metadata"], "spec": spec}, &crd.Object); err != nil {
		return nil, nil, err
	}
	crd.SetGroupVersionKind(v1.SchemeGroupVersion.WithKind(object.CRD.Kind))
	// Only v1 demands that a group under k8s.io says whether it was reviewed.
	if apihelpers.IsProtectedCommunityGroup(spec.Group) && object.Annotation(crd.Object, v1.KubeAPIApprovedAnnotation) == "" {
		err = unstructured.SetNestedField(crd.Object, "unapproved, converted from v1beta1", "metadata", "annotations", v1.KubeAPIApprovedAnnotation)
	}
	return crd, warnings, err
}

// convertSchemas gives every version a schema that v1 accepts.
func convertSchemas(versions []v1.CustomResourceDefinitionVersion, prunes bool) (warnings []string) {
	var faults []string
	opened := map[string][]string{}
	for i := range versions {
		version := &versions[i]
		schema, fault := convertSchema(version.Schema, prunes)
		if fault != "" {
			schema = &v1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
			if opened[fault] == nil {
				faults = append(faults, fault)
			}
			opened[fault] = append(opened[fault], version.Name)
		}
		version.Schema = &v1.CustomResourceValidation{OpenAPIV3Schema: schema}
	}
	for _, fault := range faults {
		warnings = append(warnings, fmt.Sprintf("gets an open schema, which validates nothing, for %s: %s", strings.Join(opened[fault], ", "), fault))
	}
	return warnings
}

// convertSchema returns the schema for v1, or else why there is none.
func convertSchema(old *v1.CustomResourceValidation, prunes bool) (schema *v1.JSONSchemaProps, fault string) {
	if old == nil || old.OpenAPIV3Schema == nil {
		return nil, "the v1beta1 CRD has none"
	}
	schema = old.OpenAPIV3Schema.DeepCopy() // Versions may share one.
	if !prunes {
		metadata, declared := schema.Properties["metadata"]
		delete(schema.Properties, "metadata") // It is never pruned, and may not carry the marker.
		keepUnknown(schema)
		if declared {
			schema.Properties["metadata"] = metadata
		}
	}
	if err := check(schema); err != nil {
		return nil, fmt.Sprintf("its v1beta1 schema is not structural (%v)", err)
	}
	return schema, ""
}

// keepUnknown marks every object node, because the marker is not inherited:
// pruning starts again inside each property that the schema names.
func keepUnknown(s *v1.JSONSchemaProps) {
	if s.Type == "object" {
		s.XPreserveUnknownFields = new(true)
	}
	for name, property := range s.Properties {
		keepUnknown(&property)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		keepUnknown(s.Items.Schema)
	}
	switch more := s.AdditionalProperties; {
	case more == nil:
	case more.Schema != nil:
		keepUnknown(more.Schema)
	case more.Allows:
		// Under "additionalProperties: true" the server empties nested objects, marker or not.
		s.AdditionalProperties = nil
	}
}

// check asks the API server's own validation whether a v1 CRD may have the
// schema, and returns its outermost objection.
func check(schema *v1.JSONSchemaProps) error {
	var hub apiextensions.JSONSchemaProps
	if err := v1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, &hub, nil); err != nil {
		return err
	}
	errs := validation.ValidateCustomResourceDefinition(context.Background(), &apiextensions.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "probes.evenkeel.dev"},
		Spec: apiextensions.CustomResourceDefinitionSpec{
			Group:                 "evenkeel.dev",
			Names:                 apiextensions.CustomResourceDefinitionNames{Plural: "probes", Singular: "probe", Kind: "Probe", ListKind: "ProbeList"},
			Scope:                 apiextensions.NamespaceScoped,
			Versions:              []apiextensions.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true}},
			Validation:            &apiextensions.CustomResourceValidation{OpenAPIV3Schema: &hub},
			PreserveUnknownFields: new(false),
		},
		Status: apiextensions.CustomResourceDefinitionStatus{StoredVersions: []string{"v1"}},
	})
	if len(errs) == 0 {
		return nil
	}
	// The objections come in map order, and a render must repeat itself exactly.
	outermost := slices.MinFunc(errs, func(a, b *field.Error) int {
		return cmp.Or(cmp.Compare(len(a.Field), len(b.Field)), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Detail, b.Detail))
	})
	return fmt.Errorf("%s: %s", strings.TrimPrefix(outermost.Field, "spec.validation."), outermost.Detail)
}

func recode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
