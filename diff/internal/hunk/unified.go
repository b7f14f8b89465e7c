// Package hunk makes the hunks of a unified diff between two states of an object.
// Content or Applied picks each side, Trim drops the context that git does not
// mention, and Unified compares their YAML. It hides nothing: pass both sides
// through package mask first.
package hunk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	anchored "github.com/rogpeppe/go-internal/diff"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// exactEdits is about where udiff stops looking for the shortest diff.
const exactEdits = 50

// Unified returns the hunks between two objects, either of which may be nil.
// Each hunk's header ends with the YAML path of its first change.
func Unified(before, after object.Map) string {
	old := outlineOf(before)
	now := outlineOf(after)
	lines := hunkLines(udiff.Unified("a", "b", strings.Join(old.lines, ""), strings.Join(now.lines, "")))
	if before != nil && after != nil && edits(lines) > exactEdits {
		// A CRD repeats the same few lines thousands of times. With its path in
		// front most are unique, which an anchored diff aligns well at any size.
		other := hunkLines(string(anchored.Diff("a", old.qualified(), "b", now.qualified())))
		for i, line := range other {
			if _, text, ok := strings.Cut(line, "\x00"); ok {
				other[i] = line[:1] + text
			}
		}
		if edits(other) < edits(lines) {
			lines = other
		}
	}
	for i, line := range lines {
		if line[0] == '@' {
			if path := firstChange(lines[i:], old, now); path != "" {
				lines[i] = strings.TrimSuffix(line, "\n") + " " + path + "\n"
			}
		}
	}
	return strings.Join(lines, "")
}

// hunkLines splits a unified diff, leaving out the names of the files.
func hunkLines(text string) []string {
	_, hunks, found := strings.Cut(text, "\n@@")
	if !found {
		return nil
	}
	return slices.Collect(strings.Lines("@@" + hunks))
}

// edits counts the added and removed lines.
func edits(lines []string) int {
	n := 0
	for _, line := range lines {
		if line[0] == '+' || line[0] == '-' {
			n++
		}
	}
	return n
}

// firstChange returns the path above the first changed line of a hunk.
func firstChange(hunk []string, old, now outline) string {
	context := slices.IndexFunc(hunk[1:], func(line string) bool { return line[0] != ' ' })
	header := strings.Fields(hunk[0]) // As in "@@ -3,7 +3,8 @@".
	side := old
	span := header[1]
	if hunk[1+context][0] == '+' {
		side = now
		span = header[2]
	}
	var start int
	if _, err := fmt.Sscanf(span[1:], "%d", &start); err != nil || start < 1 || start+context > len(side.paths) {
		return ""
	}
	return side.paths[start-1+context]
}

// outline is an object's YAML, with the keys that enclose each line.
type outline struct{ lines, paths []string }

// opening matches a line that opens a map, a list or a block of text.
var opening = regexp.MustCompile(`^[ -]*([\w./-]+):( \|\S*)?\n`)

func outlineOf(m object.Map) outline {
	var o outline
	if m == nil {
		return o
	}
	type level struct {
		indent int
		path   string
		text   bool
	}
	open := []level{{indent: -1}}
	for line := range strings.Lines(string(manifest.Marshal(m))) {
		indent := len(line) - len(strings.TrimLeft(line, " -"))
		for line != "\n" && open[len(open)-1].indent >= indent {
			open = open[:len(open)-1]
		}
		parent := open[len(open)-1]
		o.lines = append(o.lines, line)
		o.paths = append(o.paths, parent.path)
		if key := opening.FindStringSubmatch(line); key != nil && !parent.text {
			open = append(open, level{indent, strings.TrimPrefix(parent.path+"."+key[1], "."), key[2] != ""})
		}
	}
	return o
}

// qualified returns the YAML with each line's path and a NUL in front of it.
func (o outline) qualified() []byte {
	var out []byte
	for i, line := range o.lines {
		out = append(out, o.paths[i]+"\x00"+line...)
	}
	return out
}
