package fields

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParsePatterns(t *testing.T) {
	for text, want := range map[string]string{
		".spec.replicas":                        "[spec.replicas]",
		"a.b, c[x=1,y=2].d\n e":                 "[a.b c[x=1,y=2].d e]",
		"metadata.annotations.example.com/a.b":  `[metadata.annotations["example.com/a.b"]]`,
		`data['a,b'], data["c]"]`:               `[data["a,b"] data["c]"]]`,
		`env[ name = "A B" ].value`:             `[env[name="A B"].value]`,
		`metadata.labels["a"].b`:                `[metadata.labels["a"].b]`,
		"webhooks[*].rules[0]":                  "[webhooks[*].rules[0]]",
		"/spec/ports/0/port":                    "[spec.ports[0].port]",
		"/metadata/annotations/example.com~1a,": `[metadata.annotations["example.com/a"]]`,
	} {
		if got, err := ParsePatterns(text); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", ".", "a..b", "a.", "a[", "a[b]", "a[0]b", "[0]", `a["b]`, "a b", "a[=1]", "/a//b"} {
		if got, err := ParsePattern(text); err == nil {
			t.Errorf("%q: read as %v", text, got)
		}
	}
}

// A contested field is stored as text, so any path must read back as itself.
func TestPathsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune(`ab.[]"'\,= /é` + "\n")))
		path := Field("root")
		for range rapid.IntRange(0, 4).Draw(t, "length") {
			path = path.with(rapid.SampledFrom([]segment{
				{name: text.Draw(t, "name")}, {name: "metadata"}, {name: "labels"}, {item: true, index: 3},
				{item: true, index: -1, keys: []key{{"name", text.Draw(t, "value")}}},
			}).Draw(t, "segment"))
		}
		if got, err := ParsePattern(path.String()); err != nil || !reflect.DeepEqual(got, path) {
			t.Fatalf("%s read back as %v, %v", path, got, err)
		}
	})
}

func TestGlobAgreesWithRegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{0,6}`).Draw(t, "pattern")
		text := rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text); Glob(pattern, text) != want {
			t.Fatalf("Glob(%q, %q) is not %v", pattern, text, want)
		}
	})
}

func FuzzParsePattern(f *testing.F) {
	for _, seed := range []string{"spec.containers[name=app].image", `metadata.labels["a.b/*"]`, "/a/0/b", "a[x='1',y=\"2\"][*]", "metadata.labels.a.b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePattern(text)
		if err != nil {
			return
		}
		if again, err := ParsePattern(p.String()); err != nil || !reflect.DeepEqual(again, p) {
			t.Fatalf("%q prints as %s, which reads as %v, %v", text, p, again, err)
		}
	})
}
