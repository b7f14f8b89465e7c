// Package validate checks custom resources against a CRD that the cluster may
// not have yet, with the API server's own libraries.
package validate

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Schema is one version of a CRD. It is safe for concurrent use.
type Schema struct {
	Structural *structural.Structural

	keepsUnknown bool
	openAPI      validation.SchemaValidator
	// rules is lazy because compiling CEL costs far more than the rest.
	rules func() *cel.Validator
}

// Object reports why a server with crd would refuse to create obj, as an
// Invalid error like the server's. Fields that the schema lacks count, as they
// do in a server-side apply.
func Object(crd, obj *unstructured.Unstructured) error {
	kind := obj.GroupVersionKind()
	version := versionOf(crd, kind.Version)
	if version["served"] != true {
		return fmt.Errorf("%s does not serve version %s", object.IDOf(crd), kind.Version)
	}
	s, err := Compile(crd, kind.Version)
	if err != nil {
		return err
	}
	content := obj.DeepCopy().Object
	if object.At(version, "subresources", "status") != nil {
		delete(content, "status")
	}
	var errs field.ErrorList
	for _, path := range s.Prune(content) {
		errs = append(errs, field.Forbidden(field.NewPath(path), "field not declared in schema"))
	}
	s.Default(content)
	errs = append(errs, s.Check(context.Background(), content, nil)...)
	if len(errs) > 0 {
		return apierrors.NewInvalid(kind.GroupKind(), obj.GetName(), errs)
	}
	return nil
}

func versionOf(crd *unstructured.Unstructured, name string) object.Map {
	for _, v := range object.MapsAt(crd.Object, "spec", "versions") {
		if v["name"] == name {
			return v
		}
	}
	return nil
}

// Compile reads one version's schema from an apiextensions.k8s.io/v1 CRD.
func Compile(crd *unstructured.Unstructured, version string) (*Schema, error) {
	v := versionOf(crd, version)
	if v == nil {
		return nil, fmt.Errorf("%s has no version %s", object.IDOf(crd), version)
	}
	s, err := compile(object.MapAt(v, "schema", "openAPIV3Schema"))
	if err != nil {
		return nil, fmt.Errorf("%s: schema of %s: %w", object.IDOf(crd), version, err)
	}
	s.keepsUnknown = object.At(crd.Object, "spec", "preserveUnknownFields") == true
	return s, nil
}

func compile(raw object.Map) (*Schema, error) {
	if raw == nil {
		raw = object.Map{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
	}
	var external apiextensionsv1.JSONSchemaProps
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &external); err != nil {
		return nil, err
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &props, nil); err != nil {
		return nil, err
	}
	s := &Schema{}
	var err error
	if s.Structural, err = structural.NewStructural(&props); err != nil {
		return nil, err
	}
	if err = defaulting.PruneDefaults(s.Structural); err != nil {
		return nil, err
	}
	s.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(s.Structural, true, celconfig.PerCallLimit) })
	s.openAPI, _, err = validation.NewSchemaValidator(&props)
	return s, err
}

// Prune removes from obj the fields that the schema lacks, and returns their paths.
func (s *Schema) Prune(obj object.Map) []string {
	if s.keepsUnknown {
		return nil
	}
	dropped := pruning.PruneWithOptions(obj, s.Structural, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.PruneNonNullableNullsWithoutDefaults(obj, s.Structural)
	return dropped
}

// Default sets the schema's defaults in obj.
func (s *Schema) Default(obj object.Map) { defaulting.Default(obj, s.Structural) }

// Check validates a pruned and defaulted object: as a creation if old is nil,
// and otherwise as an update, in which what has not changed may stay invalid.
func (s *Schema) Check(ctx context.Context, obj, old object.Map) field.ErrorList {
	var errs field.ErrorList
	var previous any
	var options []cel.Option
	if old == nil {
		errs = validation.ValidateCustomResource(nil, obj, s.openAPI)
	} else {
		pair := common.NewCorrelatedObject(obj, old, &model.Structural{Structural: s.Structural})
		errs = validation.ValidateCustomResourceUpdate(nil, obj, old, s.openAPI, validation.WithRatcheting(pair))
		previous = old
		options = []cel.Option{cel.WithRatcheting(pair)}
	}
	errs = append(errs, objectmeta.Validate(ctx, nil, obj, s.Structural, false)...)
	if old == nil || len(listtype.ValidateListSetsAndMaps(nil, s.Structural, old)) == 0 {
		errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s.Structural, obj)...)
	}
	if !slices.ContainsFunc(errs, breaksRules) && s.rules() != nil {
		broken, _ := s.rules().Validate(ctx, nil, s.Structural, obj, previous, celconfig.RuntimeCELCostBudget, options...)
		errs = append(errs, broken...)
	}
	return errs
}

// breaksRules reports whether err voids the types and sizes that CEL rules assume.
func breaksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong,
		field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}
