package migrate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
)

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
