package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// crdRisks says which versions and fields a CRD's users would lose.
func crdRisks(before, after object.Map) []string {
	versions := map[string]object.Map{}
	for _, v := range object.MapsAt(after, "spec", "versions") {
		versions[object.StringAt(v, "name")] = v
	}
	var risks []string
	for _, old := range object.MapsAt(before, "spec", "versions") {
		name := object.StringAt(old, "name")
		now := versions[name]
		switch {
		case now == nil:
			risks = append(risks, "version "+name+" goes away")
		case old["served"] == true && now["served"] != true:
			risks = append(risks, "version "+name+" is no longer served")
		default:
			var l losses
			l.compare("", object.MapAt(old, "schema", "openAPIV3Schema"), object.MapAt(now, "schema", "openAPIV3Schema"))
			if n := len(l.fields); n > 0 {
				risks = append(risks, fmt.Sprintf("version %s loses %d %s: %s", name, n, plural(n, "field"), abridge(l.fields, 20)))
			}
			if len(l.closed) > 0 {
				risks = append(risks, fmt.Sprintf("version %s stops keeping undeclared fields in %s", name, abridge(l.closed, 20)))
			}
		}
	}
	return risks
}

// losses is what one schema keeps and the next prunes.
type losses struct {
	// fields are the outermost fields that go, and closed the maps that took any key.
	fields, closed []string
}

func (l *losses) compare(path string, before, after object.Map) {
	const keepsUnknown = "x-kubernetes-preserve-unknown-fields"
	if before == nil || after == nil {
		return
	}
	below := func(name string) string {
		if path == "" {
			return name
		}
		return path + "." + name
	}
	open := after[keepsUnknown] == true || after["additionalProperties"] != nil
	for _, name := range slices.Sorted(maps.Keys(object.MapAt(before, "properties"))) {
		if now := object.MapAt(after, "properties", name); now != nil {
			l.compare(below(name), object.MapAt(before, "properties", name), now)
		} else if implicit := path == "" && (name == "apiVersion" || name == "kind" || name == "metadata"); !open && !implicit {
			l.fields = append(l.fields, below(name))
		}
	}
	if !open && (before[keepsUnknown] == true || before["additionalProperties"] != nil) {
		l.closed = append(l.closed, cmp.Or(path, "the top level"))
	}
	l.compare(path+"[*]", object.MapAt(before, "items"), object.MapAt(after, "items"))
	l.compare(below("*"), object.MapAt(before, "additionalProperties"), object.MapAt(after, "additionalProperties"))
}
