package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// These bound both memory and the length of messages.
const (
	maxExamples = 5
	maxFields   = 50
)

// tally counts objects, and names the first few. One that is added several
// times in a row counts once.
type tally struct {
	count    int
	examples []string
	last     string
}

func (t *tally) add(name string) {
	if name == t.last {
		return
	}
	t.count++
	t.last = name
	if len(t.examples) < maxExamples {
		t.examples = append(t.examples, name)
	}
}

func (t *tally) String() string {
	text := strings.Join(t.examples, ", ")
	if more := t.count - len(t.examples); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// otherFields stands for those past maxFields.
const otherFields = "other fields"

// tallies has a tally for each field.
type tallies map[string]*tally

func (t tallies) add(field, name string) {
	if t[field] == nil && len(t) >= maxFields {
		field = otherFields
	}
	if t[field] == nil {
		t[field] = &tally{}
	}
	t[field].add(name)
}

func (t tallies) fields() []string { return slices.Sorted(maps.Keys(t)) }

// findings are what a check saw. They hold no values.
type findings struct {
	objects int
	// losing has the objects with any field in lost, and saved counts those that a backup takes.
	losing tally
	saved  int

	// lost values refuse the change, and so do moves that are unmovable.
	lost, unmovable tallies
	// allowed values are lost with the user's leave.
	allowed tallies
	// defaulted values are dropped too, but equal their defaults.
	defaulted tallies
	// untraced values went into a conversion webhook, and may have come out in another form.
	untraced tallies
	// invalid fields are those that only the new schema rejects.
	invalid tallies

	// moved has the moves that are yet to be made, and unmoved says that any is unfinished.
	moved   tallies
	unmoved bool

	// suspects are by name, and rejected has those that the schema is expected to refuse.
	suspects      map[string]suspect
	rejected      tallies
	lastNamespace string
}

func newFindings() *findings {
	return &findings{
		lost: tallies{}, unmovable: tallies{}, allowed: tallies{}, defaulted: tallies{}, untraced: tallies{}, invalid: tallies{},
		moved: tallies{}, rejected: tallies{}, suspects: map[string]suspect{},
	}
}

func (f *findings) losses() []Loss {
	var losses []Loss
	for _, t := range []tallies{f.lost, f.allowed} {
		for _, field := range t.fields() {
			losses = append(losses, Loss{Field: field, Objects: t[field].count, Examples: t[field].examples})
		}
	}
	return losses
}

// share gives a tally as "3 of 40 objects".
func (f *findings) share(t *tally) string {
	return fmt.Sprintf("%d of %s", t.count, count(f.objects))
}

func count(objects int) string {
	if objects == 1 {
		return "1 object"
	}
	return fmt.Sprintf("%d objects", objects)
}

func (f *findings) warnings() []string {
	var lines []string
	for _, kind := range []struct {
		tallies
		format string
	}{
		{f.defaulted, "drops %s from %s, where it only has its default value: %s"},
		{f.untraced, "may lose %s in %s, where it cannot be traced through the conversion webhook: %s"},
		{f.invalid, "makes %s invalid in %s: %s"},
	} {
		for _, field := range kind.fields() {
			lines = append(lines, fmt.Sprintf(kind.format, field, f.share(kind.tallies[field]), kind.tallies[field]))
		}
	}
	return lines
}

// lines has one line for each field of some tallies.
func (f *findings) lines(verb string, t tallies) []string {
	var lines []string
	for _, field := range t.fields() {
		lines = append(lines, fmt.Sprintf("%s %s in %s: %s", verb, field, f.share(t[field]), t[field]))
	}
	return lines
}

// lossWarnings report losses that are allowed.
func (f *findings) lossWarnings(crdName string) []string {
	lines := f.lines("loses", f.allowed)
	if len(lines) > 0 {
		lines[len(lines)-1] += " (saved first, for `evenkeel migrate " + crdName + " --show-backup`)"
	}
	return lines
}
