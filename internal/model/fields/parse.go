package fields

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// ParsePatterns reads a comma-separated list of patterns.
func ParsePatterns(text string) ([]Pattern, error) {
	var patterns []Pattern
	for _, part := range splitOutside(text, ",\n") {
		part = strings.TrimSpace(part)
		if part == "" {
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
			p = append(p, s)
			rest = rest[len(inside)+2:]
			continue
		}
		if len(p) > 0 {
			if rest[0] != '.' {
				return nil, errors.New("a . or [ must follow ]")
			}
			rest = rest[1:]
		}
		end := strings.IndexAny(rest, ".[")
		if end < 0 || p.atFlatMap() {
			end = len(rest)
		}
		if name := rest[:end]; name == "" || strings.ContainsAny(name, "[] \t\r\n\"'=,") {
			return nil, fmt.Errorf("%q is no field name", name)
		}
		p = append(p, segment{name: rest[:end]})
		rest = rest[end:]
	}
	return p, nil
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
		name = strings.TrimSpace(name)
		if !ok || !plainName.MatchString(name) {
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
	var depth, start int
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
			parts = append(parts, text[start:i])
			start = i + 1
		case c == '[':
			depth++
		case c == ']':
			depth--
		}
	}
	return append(parts, text[start:])
}
