// Package fields answers questions about the fields of one object: which
// differ, who owns them, and how to apply the rest while leaving some alone.
//
// It needs no schema. What a schema would say (which lists have keys, which
// values are atomic) is already spelt out in the object's managedFields.
package fields

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Pattern selects fields, and everything under them:
//
//	spec.template.spec.containers[name=app].image
//	webhooks[*].namespaceSelector
//	metadata.annotations["example.com/*"]
//
// One without wildcards is the path of a single field.
type Pattern []segment

// segment selects map entries by name, or, with item set, list items by
// position, by keys, or all of them.
type segment struct {
	name  string
	item  bool
	index int // -1 unless the item is chosen by position
	keys  []key
}

type key struct{ name, value string }

// Field returns the path made of the given field names.
func Field(names ...string) Pattern {
	p := make(Pattern, len(names))
	for i, name := range names {
		p[i] = segment{name: name}
	}
	return p
}

func (p Pattern) with(s segment) Pattern { return append(slices.Clip(p), s) }

// WithoutKeys returns p with every list key made a wildcard, so that it quotes no value.
func (p Pattern) WithoutKeys() Pattern {
	p = slices.Clone(p)
	for i := range p {
		p[i].keys = nil
	}
	return p
}

// Root returns the top-level field that the pattern starts at.
func (p Pattern) Root() string {
	if len(p) == 0 {
		return ""
	}
	return p[0].name
}

var (
	plainName  = regexp.MustCompile(`^[\w*-]+$`)
	plainValue = regexp.MustCompile(`^[\w*./:-]+$`)
)

func (p Pattern) String() string {
	var b strings.Builder
	for i, s := range p {
		switch {
		case !s.item && plainName.MatchString(s.name) && (i == len(p)-1 || !p[:i].atFlatMap()):
			if i > 0 {
				b.WriteByte('.')
			}
			b.WriteString(s.name)
		case !s.item:
			fmt.Fprintf(&b, "[%q]", s.name)
		case s.index >= 0:
			fmt.Fprintf(&b, "[%d]", s.index)
		case len(s.keys) == 0:
			b.WriteString("[*]")
		default:
			pairs := make([]string, len(s.keys))
			for j, k := range s.keys {
				if !plainValue.MatchString(k.value) {
					k.value = strconv.Quote(k.value)
				}
				pairs[j] = k.name + "=" + k.value
			}
			fmt.Fprintf(&b, "[%s]", strings.Join(pairs, ","))
		}
	}
	return b.String()
}

func (s segment) matchesField(name string) bool { return !s.item && Glob(s.name, name) }

func (s segment) matchesItem(index int, item any) bool {
	if !s.item {
		return s.name == "*"
	}
	if s.index >= 0 {
		return s.index == index
	}
	m, _ := item.(object.Map)
	for _, k := range s.keys {
		if v, ok := m[k.name]; !ok || !Glob(k.value, fmt.Sprint(v)) {
			return false
		}
	}
	return true
}

// Glob reports whether text matches pattern, in which * stands for any run of characters.
func Glob(pattern, text string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, head)
	for ok {
		var part string
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

// Value returns the first value in m that p selects, or nil.
func (p Pattern) Value(m object.Map) any {
	var v any = m
	for _, s := range p {
		v = s.pick(v)
	}
	return v
}

func (s segment) pick(parent any) any {
	switch parent := parent.(type) {
	case object.Map:
		if !s.item {
			return parent[s.name]
		}
	case []any:
		for i, item := range parent {
			if s.matchesItem(i, item) {
				return item
			}
		}
	}
	return nil
}

// atFlatMap reports whether p ends at labels or annotations. Their values are
// strings, so dots after them can only be part of a key.
func (p Pattern) atFlatMap() bool {
	n := len(p)
	return n >= 2 && p[n-2].name == "metadata" && (p[n-1].name == "labels" || p[n-1].name == "annotations")
}
