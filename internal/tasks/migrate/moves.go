package migrate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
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
	for _, m := range r.moves {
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
				i.mark.Grafted = append(i.mark.Grafted, m.To.String())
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
	if len(path) == 0 || into == nil || from == nil {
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

// likelyMove returns a move of a lost field to one that only the new schema has,
// if just one has the same shape and the likest name.
func (r *route) likelyMove(lost fields.Pattern) (fields.Move, bool) {
	var old *structural.Structural
	for _, version := range r.sources {
		old = cmp.Or(old, schemaAt(r.live.schemas[version].Structural, lost))
	}
	var best []fields.Move
	nearest := unlike
	eachField(r.next.schemas[r.next.storage()].Structural, nil, func(path fields.Pattern, s *structural.Structural) {
		m, err := fields.NewMove(lost, path)
		if err != nil || !sameShape(old, s) {
			return
		}
		known := slices.ContainsFunc(r.sources, func(version string) bool {
			return declares(r.live.schemas[version].Structural, path) && declares(r.live.schemas[version].Structural, lost)
		})
		switch d := distance(lost, path); {
		case known && d > 0 || d > nearest || d == unlike:
		case d < nearest:
			nearest = d
			best = []fields.Move{m}
		default:
			best = append(best, m)
		}
	})
	if len(best) != 1 {
		return fields.Move{}, false
	}
	return best[0], true
}

// sameShape reports whether two schemas may be of the same thing: they have one
// type, and the new has most of the old one's fields.
func sameShape(old, now *structural.Structural) bool {
	if old == nil || now == nil || old.Type == "" || now.Type == "" {
		return true
	}
	kept := 0
	for name := range old.Properties {
		if fieldOf(now, name) != nil {
			kept++
		}
	}
	return old.Type == now.Type && 2*kept >= len(old.Properties) && sameShape(old.Items, now.Items)
}

// unlike is the distance between two fields of which one is no likely name for the other.
const unlike = 1000

// distance says how far apart two paths are, apart from case and punctuation. So
// spec.tlsSecret is next to spec.tls.secret.
func distance(from, to fields.Pattern) int {
	letters := func(p fields.Pattern) string {
		return strings.NewReplacer(".", "", "_", "", "-", "").Replace(strings.ToLower(p.String()))
	}
	oldName := letters(from[len(from)-1:])
	newName := letters(to[len(to)-1:])
	edits := levenshtein.ComputeDistance(oldName, newName)
	siblings := from[:len(from)-1].String() == to[:len(to)-1].String()
	const shortestStem = 4
	related := 3*edits <= max(len(oldName), len(newName)) ||
		min(len(oldName), len(newName)) >= shortestStem && (strings.Contains(oldName, newName) || strings.Contains(newName, oldName))
	switch {
	case letters(from) == letters(to):
		return 0
	case edits == 0:
		return 1
	case siblings && related:
		return 1 + edits
	}
	return unlike
}
