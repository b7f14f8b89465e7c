package migrate

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
)

// A move copies a value under an interim CRD whose schemas have room for both
// paths, so the old operator goes on finding it at the old one. That goes only
// when the incoming CRD prunes it.

// findMoves returns those of the user's moves that this change calls for. The
// others are for an upgrade that is over, or has yet to come.
func (r *route) findMoves() []fields.Move {
	final := r.next.schemas[r.next.storage()].Structural
	var active []fields.Move
	for _, m := range r.terms.Moves {
		mayHaveValue := slices.ContainsFunc(active, func(earlier fields.Move) bool { return earlier.To.Overlaps(m.From) })
		isNew := declares(final, m.To)
		for _, version := range r.mayStore() {
			s := r.live.schemas[version].Structural
			mayHaveValue = mayHaveValue || schemaAt(s, m.From) != nil
			isNew = isNew && (!declares(s, m.To) || r.live.mark.grafted(m.To) || !r.live.stores(version))
		}
		if mayHaveValue && (schemaAt(final, m.From) == nil || isNew) {
			active = append(active, m)
		}
	}
	return active
}

// carries reports whether this route's rewrite makes the moves. A first hop does not.
func (r *route) carries() bool { return r.unmoved && r.target == r.next.storage() }

// graft gives the versions of an interim CRD room for both ends of each move. A
// version that a webhook converts to keeps its own shape.
func (r *route) graft(i *interim) {
	final := r.next.storage()
	if !r.carries() {
		return
	}
	for _, m := range r.activeMoves {
		for _, version := range r.sources {
			if r.convertsByWebhook(version, final) {
				continue
			}
			if graftPath(versionOf(i.crd, version), versionOf(r.next.crd, final), m.To) && !i.mark.grafted(m.To) {
				i.mark.Grafted = append(i.mark.Grafted, graft{From: m.From.String(), To: m.To.String()})
			}
			graftPath(versionOf(i.crd, final), versionOf(r.live.crd, version), m.From)
		}
	}
}

// graftPath copies the schema for a path into a version that would prune it, and
// reports whether it did.
func graftPath(into, from *crdVersion, path fields.Pattern) bool {
	if into == nil || into.Schema == nil || from.Schema == nil {
		return false
	}
	return graftSchema(into.Schema.OpenAPIV3Schema, from.Schema.OpenAPIV3Schema, path)
}

func graftSchema(into, from *apiextensionsv1.JSONSchemaProps, path fields.Pattern) bool {
	if into == nil || from == nil {
		return false
	}
	if len(path) == 0 {
		widen(into, from)
		return false
	}
	name := path.Root()
	property, declared := into.Properties[name]
	donor := propertyOf(from, name)
	switch {
	case into.Items != nil && from.Items != nil:
		return graftSchema(into.Items.Schema, from.Items.Schema, path[1:])
	case into.AdditionalProperties != nil:
		return graftSchema(into.AdditionalProperties.Schema, donor, path[1:])
	case declared:
		grafted := graftSchema(&property, donor, path[1:])
		into.Properties[name] = property
		return grafted
	case donor == nil || into.Type != "object" || ptr.Deref(into.XPreserveUnknownFields, false):
		return false
	}
	property = *donor.DeepCopy()
	property.Default = nil // It would give every object a value there.
	if into.Properties == nil {
		into.Properties = map[string]apiextensionsv1.JSONSchemaProps{}
	}
	into.Properties[name] = property
	return true
}

// widen gives a schema room for all that another has.
func widen(into, from *apiextensionsv1.JSONSchemaProps) {
	for name := range from.Properties {
		graftSchema(into, from, fields.Field(name))
	}
	if into.Items != nil || into.AdditionalProperties != nil {
		graftSchema(into, from, fields.Field("*"))
	}
	if into.Type == "object" && into.AdditionalProperties == nil && ptr.Deref(from.XPreserveUnknownFields, false) {
		into.XPreserveUnknownFields = new(true)
	}
}

// propertyOf is fieldOf for a schema as a CRD spells it.
func propertyOf(s *apiextensionsv1.JSONSchemaProps, name string) *apiextensionsv1.JSONSchemaProps {
	if property, ok := s.Properties[name]; ok {
		return &property
	}
	switch {
	case s.AdditionalProperties != nil:
		return s.AdditionalProperties.Schema
	case ptr.Deref(s.XPreserveUnknownFields, false):
		return &apiextensionsv1.JSONSchemaProps{XPreserveUnknownFields: new(true)}
	}
	return nil
}
