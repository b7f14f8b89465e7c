package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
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

// tallies has a tally for each field.
type tallies map[string]*tally

func (t tallies) add(field, name string) {
	if t[field] == nil && len(t) >= maxFields {
		field = "other fields"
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
	// losing has the objects with any field in lost.
	losing tally

	// lost values refuse the change. The others are warnings.
	lost tallies
	// defaulted values are dropped too, but equal their defaults.
	defaulted tallies
	// untraced values went into a conversion webhook, and may have come out in another form.
	untraced tallies
	// invalid fields are those that only the new schema rejects.
	invalid tallies
}

func newFindings() *findings {
	return &findings{lost: tallies{}, defaulted: tallies{}, untraced: tallies{}, invalid: tallies{}}
}

func (f *findings) losses() []Loss {
	var losses []Loss
	for _, field := range f.lost.fields() {
		losses = append(losses, Loss{Field: field, Objects: f.lost[field].count, Examples: f.lost[field].examples})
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

// lossLines has one line for each lost field.
func (f *findings) lossLines(verb string) []string {
	var lines []string
	for _, field := range f.lost.fields() {
		lines = append(lines, fmt.Sprintf("%s %s in %s: %s", verb, field, f.share(f.lost[field]), f.lost[field]))
	}
	return lines
}

// lossWarnings report losses that are allowed.
func (f *findings) lossWarnings(crdName string) []string {
	lines := f.lossLines("loses")
	if len(lines) > 0 {
		lines[len(lines)-1] += " (saved first, for `evenkeel migrate " + crdName + " --show-backup`)"
	}
	return lines
}

var errLoss = errors.New("would lose")

// refusal is the error for losses that are not allowed, or nil if there are none.
func (f *findings) refusal(r *route) error {
	fields := f.lost.fields()
	if len(fields) == 0 {
		return nil
	}
	what := fields[0]
	lines := []string{f.losing.String()}
	if len(fields) > 1 {
		what = fmt.Sprintf("%d fields", len(fields))
		lines = nil
		for _, field := range fields {
			lines = append(lines, field+": "+f.lost[field].String())
		}
	}
	if m := r.live.mark; m.incoming() {
		lines = append(lines, "the incoming operator was started to convert the objects, and is left running")
	} else if m != nil && len(m.Served) > 0 {
		lines = append(lines, strings.Join(m.Served, " and ")+" is left served, so that the values can be read")
	}
	err := fmt.Errorf("%s %w %s in %s\n  %s", r.cause(), errLoss, what, f.share(&f.losing), strings.Join(lines, "\n  "))
	return problem.Hint(err, "move those values first, or pass --allow-data-loss=%s (a backup is taken)", r.live.Name)
}
