package diff

import (
	"fmt"
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/object"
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
			if gone := goneFields("", object.MapAt(old, "schema", "openAPIV3Schema"), object.MapAt(now, "schema", "openAPIV3Schema")); len(gone) > 0 {
				risks = append(risks, fmt.Sprintf("version %s loses %d %s: %s", name, len(gone), plural(len(gone), "field"), abridge(gone, 20)))
			}
		}
	}
	return risks
}

// goneFields lists the outermost fields that one schema keeps and the next prunes.
func goneFields(path string, before, after object.Map) []string {
	const keepsUnknown = "x-kubernetes-preserve-unknown-fields"
	if before == nil || after == nil {
		return nil
	}
	below := func(name string) string {
		if path == "" {
			return name
		}
		return path + "." + name
	}
	var gone []string
	open := after[keepsUnknown] == true || after["additionalProperties"] != nil
	for _, name := range slices.Sorted(maps.Keys(object.MapAt(before, "properties"))) {
		if now := object.MapAt(after, "properties", name); now != nil {
			gone = append(gone, goneFields(below(name), object.MapAt(before, "properties", name), now)...)
		} else if implicit := path == "" && (name == "apiVersion" || name == "kind" || name == "metadata"); !open && !implicit {
			gone = append(gone, below(name))
		}
	}
	if !open && (before[keepsUnknown] == true || before["additionalProperties"] != nil) {
		gone = append(gone, below("*"))
	}
	gone = append(gone, goneFields(path+"[*]", object.MapAt(before, "items"), object.MapAt(after, "items"))...)
	return append(gone, goneFields(below("*"), object.MapAt(before, "additionalProperties"), object.MapAt(after, "additionalProperties"))...)
}
