package hunk

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

func anyValue(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth == 0 || kind == 0:
		return rapid.SampledFrom([]string{"a", "b", "@@ -1 +1 @@", "one:\n  two\n\n- three\n"}).Draw(t, "text")
	case kind == 1:
		list := []any{}
		for range rapid.IntRange(0, 3).Draw(t, "items") {
			list = append(list, anyValue(t, depth-1))
		}
		return list
	}
	return anyMap(t, depth-1)
}

func anyMap(t *rapid.T, depth int) object.Map {
	m := object.Map{}
	for _, key := range []string{"name", "x", "y"} {
		if rapid.IntRange(0, 3).Draw(t, key) > 0 {
			m[key] = anyValue(t, depth)
		}
	}
	return m
}

// patch applies hunks strictly: by their line numbers, and checking their context.
func patch(t *rapid.T, text, hunks string) string {
	old := strings.SplitAfter(text, "\n")
	at := 0
	var out strings.Builder
	for line := range strings.Lines(hunks) {
		switch line[0] {
		case '@':
			var start int
			if _, err := fmt.Sscanf(line, "@@ -%d", &start); err != nil {
				t.Fatal(err)
			}
			for ; at < start-1; at++ {
				out.WriteString(old[at])
			}
		case '+':
			out.WriteString(line[1:])
		default:
			if old[at] != line[1:] {
				t.Fatalf("line %d is %q, not %q", at+1, old[at], line)
			}
			at++
			if line[0] == ' ' {
				out.WriteString(line[1:])
			}
		}
	}
	return out.String() + strings.Join(old[at:], "")
}

func TestHunksLeadFromBeforeToAfter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := anyMap(t, 5)
		after := anyMap(t, 5)
		if got, want := patch(t, string(manifest.Marshal(before)), Unified(before, after)), string(manifest.Marshal(after)); got != want {
			t.Fatalf("got\n%swant\n%s", got, want)
		}
	})
}

func TestManyChangesStillAlign(t *testing.T) {
	before := object.Map{}
	after := object.Map{}
	for i := range 900 {
		name := fmt.Sprint("field", i)
		field := object.Map{"type": "string", "format": "none"}
		before[name] = field
		after[name] = field
		if i%3 == 0 {
			after[name] = object.Map{"type": "integer", "format": "none"}
		}
	}
	if got := edits(strings.SplitAfter(strings.TrimSpace(Unified(before, after)), "\n")); got != 600 {
		t.Errorf("300 changed lines take %d lines of diff", got)
	}
}

func TestTrimmingNeverHidesAChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := anyMap(t, 2)
		after := anyMap(t, 2)
		git := anyMap(t, 2)
		differed := !fields.Equal(before, after)
		Trim(before, after, git)
		if differed && fields.Equal(before, after) {
			t.Fatalf("both became %v", before)
		}
	})
}

func TestTrimmingKeepsAChangeOfOrder(t *testing.T) {
	item := func(name string) any { return object.Map{"name": name} }
	before := object.Map{"env": []any{item("ours"), item("theirs")}}
	after := object.Map{"env": []any{item("theirs"), item("ours")}}
	Trim(before, after, object.Map{"env": []any{item("ours")}})
	if fields.Equal(before, after) {
		t.Errorf("both became %v", before)
	}
}

func TestTrimmingLeavesNoEmptyShell(t *testing.T) {
	theirs := func() object.Map {
		return object.Map{"labels": object.Map{"theirs": "x"}, "env": []any{object.Map{"name": "theirs"}}, "emptyDir": object.Map{}}
	}
	before := theirs()
	after := theirs()
	git := object.Map{"emptyDir": object.Map{}}
	object.MapAt(after, "labels")["ours"] = "y"
	after["env"] = []any{object.Map{"name": "theirs"}, object.Map{"name": "ours"}}
	Trim(before, after, git)
	if !fields.Equal(before, git) || len(after) != 3 {
		t.Errorf("before: %v\nafter: %v", before, after)
	}
}
