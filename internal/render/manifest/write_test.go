package manifest_test

import (
	"reflect"
	"strings"
	"testing"

	yamlv3 "go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

func TestMarshal(t *testing.T) {
	got := string(manifest.Marshal(object.Map{
		"quoted": []any{"=", "<<", "yes", "0755", "2024-01-02", "12:30", "1e3", "", "a: b", "\x1b[0m"},
		"bare":   []any{"10.0.0.1", "100m", "--flag=a:b", "é", int64(1), 1.5, 1e-7, true, nil, object.Map{}, []any{}},
		"nested": []any{object.Map{"b": []any{[]any{"x", "z"}}, "a": "one\n  two\n"}},
	}))
	want := `bare:
- 10.0.0.1
- 100m
- --flag=a:b
- é
- 1
- 1.5
- 1.0e-07
- true
- null
- {}
- []
nested:
- a: |
    one
      two
  b:
  - - x
    - z
quoted:
- "="
- "<<"
- "yes"
- "0755"
- "2024-01-02"
- "12:30"
- "1e3"
- ""
- "a: b"
- "\x1b[0m"
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func checkRoundTrip(t interface{ Fatalf(string, ...any) }, value any) {
	want := object.Map{"v": value}
	text := manifest.Marshal(want)
	documents, err := manifest.Documents("out.yaml", text, manifest.Options{})
	if err != nil && strings.Contains(err.Error(), "nested") {
		return // The wrapper made it one too deep.
	}
	if err != nil || len(documents) != 1 || !reflect.DeepEqual(documents[0].Value, any(want)) {
		t.Fatalf("%#v is written as\n%s\nand read as %+v (%v)", value, text, documents, err)
	}
	if got, err := kubectlReads(string(text)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%#v is written as\n%s\nwhich kubectl reads as %#v (%v)", value, text, got, err)
	}
}

var awkward = rapid.OneOf(rapid.String(), rapid.SampledFrom(scalars), rapid.Map(
	rapid.SliceOfN(rapid.SampledFrom([]string{
		" ", "\n", "\t", "\r", "a", "0", "1", "-", "---", "...", ":", "#", ".", "e", "_", "\u0085", "\u00a0", "\u2028", "\uFEFF", "|", strings.Repeat("k", 600),
	}), 0, 8),
	func(parts []string) string { return strings.Join(parts, "") },
))

func values(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		awkward.AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil),
		rapid.Float64().Filter(func(f float64) bool { return f != float64(int64(f)) }).AsAny(),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(values(depth-1), 1, 3).AsAny(), rapid.MapOfN(awkward, values(depth-1), 0, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestMarshalReadsBack(t *testing.T) {
	generator := rapid.SliceOfN(values(3), 10, 10)
	rapid.Check(t, func(t *rapid.T) { checkRoundTrip(t, generator.Draw(t, "values")) })
}

func TestStringsStayStringsInYAML12(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(awkward, 20, 20).Draw(t, "texts") {
			var got object.Map
			if err := yamlv3.Unmarshal(manifest.Marshal(object.Map{"v": text}), &got); err != nil || got["v"] != text {
				t.Fatalf("%q is read as %#v (%v)", text, got["v"], err)
			}
		}
	})
}
