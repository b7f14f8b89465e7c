package generated

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const maxBeside = 16

// Place is a field that a call's value ends up in.
type Place struct {
	Object object.ID
	Field  string
	// before is the text in front of the value, which tells apart several
	// values in one field, such as a configuration file.
	before string
	// beside are the other fields of a list item that has no name to go by.
	beside []string
	// checksum is set for a label or annotation that holds a digest. That depends on
	// every value of the file that it covers, so it identifies none of them.
	checksum bool
}

var (
	position  = regexp.MustCompile(`\[\d+\]`)
	markField = regexp.MustCompile(`metadata\.(annotations|labels)\.`)
	hexDigest = regexp.MustCompile(`^(sha\d+.)?[0-9a-f]{6,}$`)
)

// Places returns the fields in which two renders of the object id differ.
func Places(id object.ID, base, changed *unstructured.Unstructured) []Place {
	was := chart.Fields(base)
	is := chart.Fields(changed)
	var places []Place
	names := slices.Sorted(maps.Keys(was))
	for _, field := range names {
		a := was[field]
		b, ok := is[field]
		if ok && a == b {
			continue
		}
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		p := Place{Object: id, Field: field, before: a[:same], checksum: markField.MatchString(field) && hexDigest.MatchString(a)}
		if at := position.FindAllStringIndex(field, -1); at != nil {
			item := field[:at[len(at)-1][1]]
			for i, _ := slices.BinarySearch(names, item); i < len(names) && strings.HasPrefix(names[i], item) && len(p.beside) < maxBeside; i++ {
				if other := names[i]; was[other] == is[other] {
					p.beside = append(p.beside, other[len(item):]+"="+was[other])
				}
			}
		}
		places = append(places, p)
	}
	return places
}

// Key names the object and the field, without positions in lists: they shift.
func (p Place) Key() string {
	return p.Object.String() + " " + position.ReplaceAllString(p.Field, "[]")
}

// marks reduces places to what is stored: the fields, and digests of what is
// beside the value and of several stretches of the text in front of it.
func marks(places []Place) (fields, contexts []string) {
	own := slices.DeleteFunc(slices.Clone(places), func(p Place) bool { return p.checksum })
	if len(own) == 0 {
		own = places
	}
	for _, p := range own {
		fields = append(fields, p.Key())
		for _, other := range p.beside {
			contexts = append(contexts, digest(p.Key(), other)[:8])
		}
		for _, n := range []int{8, 16, 32, 64} {
			if p.before != "" {
				contexts = append(contexts, digest(p.Key(), n, p.before[max(len(p.before)-n, 0):])[:8])
			}
		}
	}
	slices.Sort(fields)
	slices.Sort(contexts)
	return slices.Compact(fields), slices.Compact(contexts)
}
