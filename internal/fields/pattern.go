// Package fields answers questions about the fields of one object: which
// differ, who owns them, and how to apply the rest while leaving some alone.
//
// It needs no schema. What a schema would say (which lists have keys, which
// values are atomic) is already spelt out in the object's managedFields.
package fields

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/object"
	"github.com/evenkeel-dev/evenkeel/internal/problem"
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

// ParsePatterns reads a comma-separated list of patterns.
func ParsePatterns(text string) ([]Pattern, error) {
	var patterns []Pattern
	for _, part := range splitOutside(text, ",\n") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		p, err := ParsePattern(part)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

// ParsePattern reads one pattern. It also takes a JSON pointer, as Argo CD's
// ignoreDifferences has them.
func ParsePattern(text string) (Pattern, error) {
	parse := parseDotted
	if strings.HasPrefix(text, "/") {
		parse = parsePointer
	}
	p, err := parse(strings.TrimPrefix(text, "."))
	if err == nil && (len(p) == 0 || p[0].item) {
		err = errors.New("it must start with a field name")
	}
	if err != nil {
		return nil, problem.Hint(fmt.Errorf("field path %q: %w", text, err),
			`write it like spec.replicas, spec.containers[name=app].image, webhooks[*].rules or metadata.annotations["example.com/key"]`)
	}
	return p, nil
}

func parsePointer(text string) (Pattern, error) {
	var p Pattern
	for _, part := range strings.Split(text[1:], "/") {
		if part == "" {
			return nil, errors.New("a field name is empty")
		}
		s := segment{name: strings.NewReplacer("~1", "/", "~0", "~").Replace(part)}
		if n, err := strconv.Atoi(part); err == nil && n >= 0 && !p.atFlatMap() {
			s = segment{item: true, index: n}
		}
		p = append(p, s)
	}
	return p, nil
}

func parseDotted(rest string) (Pattern, error) {
	var p Pattern
	for rest != "" {
		if rest[0] == '[' {
			inside := splitOutside(rest[1:], "]")[0]
			if len(inside) == len(rest)-1 {
				return nil, errors.New("a [ is not closed")
			}
			s, err := parseBracket(strings.TrimSpace(inside))
			if err != nil {
				return nil, err
			}
			p, rest = append(p, s), rest[len(inside)+2:]
			continue
		}
		if len(p) > 0 {
			var dot bool
			if rest, dot = strings.CutPrefix(rest, "."); !dot {
				return nil, errors.New("a . or [ must follow ]")
			}
		}
		end := strings.IndexAny(rest, ".[")
		if end < 0 || p.atFlatMap() {
			end = len(rest)
		}
		if name := rest[:end]; name == "" || strings.ContainsAny(name, "[] \t\r\n\"'=,") {
			return nil, fmt.Errorf("%q is no field name", name)
		}
		p, rest = append(p, segment{name: rest[:end]}), rest[end:]
	}
	return p, nil
}

// atFlatMap reports whether p ends at labels or annotations. Their values are
// strings, so dots after them can only be part of a key.
func (p Pattern) atFlatMap() bool {
	n := len(p)
	return n >= 2 && p[n-2].name == "metadata" && (p[n-1].name == "labels" || p[n-1].name == "annotations")
}

func parseBracket(inside string) (segment, error) {
	s := segment{item: true, index: -1}
	if inside == "*" {
		return s, nil
	}
	if n, err := strconv.Atoi(inside); err == nil && n >= 0 {
		s.index = n
		return s, nil
	}
	if quoted(inside) {
		name, err := unquote(inside)
		return segment{name: name}, err
	}
	for _, pair := range splitOutside(inside, ",") {
		name, value, ok := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !ok || !plainName.MatchString(name) {
			return s, fmt.Errorf("[%s] is not *, a position, a quoted name or key=value", inside)
		}
		value, err := unquote(strings.TrimSpace(value))
		if err != nil {
			return s, err
		}
		s.keys = append(s.keys, key{name, value})
	}
	return s, nil
}

func quoted(text string) bool { return strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") }

func unquote(text string) (string, error) {
	if !quoted(text) {
		return text, nil
	}
	if len(text) > 1 && text[0] == '\'' && strings.HasSuffix(text, "'") {
		return text[1 : len(text)-1], nil
	}
	plain, err := strconv.Unquote(text)
	if err != nil {
		return "", fmt.Errorf("%s is badly quoted", text)
	}
	return plain, nil
}

// splitOutside splits text at the separators that are outside quotes and brackets.
func splitOutside(text, separators string) []string {
	var parts []string
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote == '"' && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case depth == 0 && strings.IndexByte(separators, c) >= 0:
			parts, start = append(parts, text[start:i]), i+1
		case c == '[':
			depth++
		case c == ']':
			depth--
		}
	}
	return append(parts, text[start:])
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
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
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
