package predict

import (
	"context"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// These answer questions from a kind's schema.

func (l *Local) group(ctx context.Context, kind schema.GroupVersionKind) (*group, error) {
	return l.groups.get(kind.GroupVersion(), func() (*group, error) { return readGroup(ctx, l.cluster, kind.GroupVersion()) })
}

// resolve follows a reference to another schema.
func (g *group) resolve(s *spec.Schema) *spec.Schema {
	if s == nil {
		return nil
	}
	if len(s.AllOf) == 1 && s.AllOf[0].Ref.String() != "" {
		s = &s.AllOf[0]
	}
	if ref := s.Ref.String(); ref != "" {
		return g.resolve(g.models[path.Base(ref)])
	}
	return s
}

// field returns the schema of a field or map key, or nil if it may hold anything.
func (g *group) field(s *spec.Schema, name string) *spec.Schema {
	if property, ok := s.Properties[name]; ok {
		return g.resolve(&property)
	}
	if s.AdditionalProperties == nil {
		return nil
	}
	return g.resolve(s.AdditionalProperties.Schema)
}

func (g *group) items(s *spec.Schema) *spec.Schema {
	if s.Items == nil {
		return nil
	}
	return g.resolve(s.Items.Schema)
}

// Defaulted returns u with the defaults that it would get if it were created.
func (l *Local) Defaulted(ctx context.Context, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if scheme().Recognizes(u.GroupVersionKind()) {
		return Normalize(u), nil
	}
	g, err := l.group(ctx, u.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	u = u.DeepCopy()
	g.setDefaults(u)
	return u, nil
}

// DropNulls removes from a custom resource the nulls that its schema does not allow,
// as the server does for a create but not for an apply. It goes by crd, or if that is
// nil by what the server publishes.
func (l *Local) DropNulls(ctx context.Context, u, crd *unstructured.Unstructured) error {
	kind := u.GroupVersionKind()
	if crd == nil {
		g, err := l.group(ctx, kind)
		if err == nil {
			g.dropNulls(u.Object, g.kinds[kind])
		}
		return err
	}
	for _, version := range object.MapsAt(crd.Object, "spec", "versions") {
		var s spec.Schema
		// A schema that cannot be read is for the server to refuse.
		data, _ := json.Marshal(object.At(version, "schema", "openAPIV3Schema"))
		if version["name"] == kind.Version && json.Unmarshal(data, &s) == nil {
			new(group).dropNulls(u.Object, &s)
		}
	}
	return nil
}

func (g *group) dropNulls(value any, s *spec.Schema) {
	if s == nil {
		return
	}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			g.dropNulls(item, g.items(s))
		}
	case object.Map:
		for name, child := range v {
			inner := g.field(s, name)
			if child == nil && inner != nil && !inner.Nullable {
				delete(v, name)
			}
			g.dropNulls(child, inner)
		}
	}
}

// measures finds where a CEL rule compares the size of a value, as one about alternatives never does.
var measures = regexp.MustCompile(`self[\w.?]*(\.size\(\))?\s*[<>]|[<>]=?\s*self|size\(self`)

// Alternative reports whether a custom resource's schema makes the field at a path
// one of several of which only one may be given. That is so if its parent allows one
// property, or names it in a oneOf or a not; or if rules ask whether it is there, and
// measure nothing.
func (l *Local) Alternative(ctx context.Context, kind schema.GroupVersionKind, at fields.Pattern) bool {
	g, err := l.group(ctx, kind)
	if err != nil {
		return false
	}
	var rules []string
	var name string
	var parent *spec.Schema
	s := g.kinds[kind]
	for step, isItem := range at.Steps() {
		if s == nil {
			return false
		}
		for _, rule := range object.MapsAt(s.Extensions, "x-kubernetes-validations") {
			rules = append(rules, object.StringAt(rule, "rule"))
		}
		name = step
		parent = s
		if isItem {
			s = g.items(s)
		} else {
			s = g.field(s, name)
		}
	}
	choices, _ := json.Marshal([]any{parent.OneOf, parent.Not}) // They came from JSON.
	if ptr.Deref(parent.MaxProperties, 0) == 1 || strings.Contains(string(choices), strconv.Quote(name)) {
		return true
	}
	quoted := regexp.QuoteMeta(name)
	tests := regexp.MustCompile(`has\([\w.]*\.` + quoted + `\)|\.\?` + quoted + `\.hasValue\(\)`)
	mentions := regexp.MustCompile(`\.\??` + quoted + `\b`)
	rules = slices.DeleteFunc(rules, func(rule string) bool { return !mentions.MatchString(rule) })
	return len(rules) > 0 && !slices.ContainsFunc(rules, func(rule string) bool {
		return measures.MatchString(rule) || mentions.MatchString(tests.ReplaceAllString(rule, ""))
	})
}

// Transitions lists what is wrong with an update of a custom resource only because
// of what the object was before: the breaches of its CRD's rules about oldSelf.
func (l *Local) Transitions(ctx context.Context, before, after *unstructured.Unstructured) field.ErrorList {
	s := l.custom(ctx, before.GroupVersionKind())
	if s == nil {
		return nil
	}
	anyway := s.Check(ctx, after.Object, nil)
	return slices.DeleteFunc(s.Check(ctx, after.Object, before.Object), func(e *field.Error) bool {
		return slices.ContainsFunc(anyway, func(other *field.Error) bool { return other.Error() == e.Error() })
	})
}
