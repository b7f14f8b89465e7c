package migrate

import (
	"maps"
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// implicit reports whether a field of a resource is outside any schema's reach.
func implicit(name string) bool { return name == "apiVersion" || name == "kind" || name == "metadata" }

// anything stands for the schema of a value that is kept whole.
var anything = &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}

// fieldOf returns the schema that s gives a key, or nil if s prunes the key.
func fieldOf(s *structural.Structural, key string) *structural.Structural {
	if s == nil {
		return nil
	}
	if property, ok := s.Properties[key]; ok {
		return &property
	}
	switch more := s.AdditionalProperties; {
	case more != nil && more.Structural != nil:
		return more.Structural
	case more != nil:
		return &structural.Structural{}
	case s.XPreserveUnknownFields:
		return anything
	}
	return nil
}

func itemsOf(s *structural.Structural) *structural.Structural {
	switch {
	case s == nil:
		return nil
	case s.Items == nil && s.XPreserveUnknownFields:
		return anything
	case s.Items == nil:
		return &structural.Structural{}
	case s.XPreserveUnknownFields:
		// The server hands a list's leniency down to its items.
		items := *s.Items
		items.XPreserveUnknownFields = true
		return &items
	}
	return s.Items
}

// removedFields returns the fields that can hold a value under from, and that
// to would prune.
func removedFields(from, to *structural.Structural) []string {
	var removed []string
	var walk func(from, to *structural.Structural, path string)
	walk = func(from, to *structural.Structural, path string) {
		if to == nil {
			removed = append(removed, path)
			return
		}
		if to == anything {
			return
		}
		keys := map[string]bool{"*": true}
		for _, s := range []*structural.Structural{from, to} {
			for key := range s.Properties {
				keys[key] = true
			}
		}
		for key := range keys {
			if implicit(key) && (path == "" || to.XEmbeddedResource) {
				continue
			}
			if field := fieldOf(from, key); field != nil {
				walk(field, fieldOf(to, key), join(path, key))
			}
		}
		if from.XEmbeddedResource && !to.XEmbeddedResource && fieldOf(to, "metadata") != anything {
			removed = append(removed, join(path, "metadata"))
		}
		if from.Items != nil || (from.Type == "" && from.XPreserveUnknownFields && to.Items != nil) {
			walk(itemsOf(from), itemsOf(to), path+"[*]")
		}
	}
	walk(from, to, "")
	slices.Sort(removed)
	return slices.Compact(removed)
}

// schemaAt returns the schema that s gives a path, or nil if s prunes it.
func schemaAt(s *structural.Structural, path fields.Pattern) *structural.Structural {
	for name, isItem := range path.Steps() {
		if isItem {
			s = itemsOf(s)
		} else {
			s = fieldOf(s, name)
		}
	}
	return s
}

// declares reports whether s knows a path, as opposed to keeping whatever is there.
func declares(s *structural.Structural, path fields.Pattern) bool {
	at := schemaAt(s, path)
	return at != nil && at != anything
}

// eachField visits every field that a schema declares at or under path.
func eachField(s *structural.Structural, path fields.Pattern, visit func(fields.Pattern, *structural.Structural)) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		visit(path.Child(name), fieldOf(s, name))
		eachField(fieldOf(s, name), path.Child(name), visit)
	}
	if s.Items != nil {
		eachField(s.Items, path.Items(), visit)
	}
	if more := s.AdditionalProperties; more != nil && more.Structural != nil {
		eachField(more.Structural, path.Child("*"), visit)
	}
}

// defaultsNull reports whether to would put a default where from allows a null.
func defaultsNull(from, to *structural.Structural) bool {
	found := false
	eachField(from, nil, func(path fields.Pattern, old *structural.Structural) {
		if now := schemaAt(to, path); old.Nullable && now != nil && !now.Nullable && now.Default.Object != nil {
			found = true
		}
	})
	return found
}

// storedUnder returns a copy of an object as a server with a schema would store it.
func storedUnder(s *validate.Schema, content object.Map) object.Map {
	content = runtime.DeepCopyJSON(content)
	s.Prune(content)
	s.Default(content)
	return content
}
