package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// mostChanges is how many of a sync's changes are listed. docs/limits.md states it.
const mostChanges = 30

// Change is something that a sync did to an object.
type Change struct {
	object.ID
	Verb   result.Verb `json:"result"`
	Detail string      `json:"detail,omitempty"`
	Task   task.Kind   `json:"task,omitempty"`
	// Restarts is set if pods were replaced.
	Restarts bool `json:"restarts,omitempty"`
	// ChangedBy are the field managers whose drift it undid.
	ChangedBy []string `json:"changedBy,omitempty"`
}

const (
	restarted = "restarted"
	migrated  = "migrated"
)

// words are those of Entry.Counts, with what a reader must not miss first.
var words = []string{migrated, string(result.Pruned), string(result.Replaced), restarted, string(result.Configured), string(result.Released), string(result.Performed), string(result.Created)}

func rank(word string) int { return slices.Index(words, word) }

func (c Change) word() string {
	switch {
	case c.Task == task.Migration:
		return migrated
	case c.Restarts && c.Verb != result.Replaced:
		return restarted
	}
	return string(c.Verb)
}

func (c Change) String() string {
	text := result.Event{Object: c.ID, Verb: c.Verb, Detail: c.Detail, Task: c.Task}.String()
	if c.Restarts && c.Task == "" {
		text += ", which restarted its pods"
	}
	return text
}

// Storable cuts a text to the length that is stored, and takes the secrets out of it.
func Storable(text string) string {
	return redact.Shorten(text, longestText)
}

// Note adds what was done to the entry.
func (e *Entry) Note(events []result.Event) {
	for _, event := range events {
		c := Change{ID: event.Object, Verb: event.Verb, Detail: Storable(event.Detail), Task: event.Task, Restarts: event.Restarts}
		for _, manager := range event.ChangedBy {
			c.ChangedBy = append(c.ChangedBy, Storable(manager))
		}
		if e.Counts == nil {
			e.Counts = map[string]int{}
		}
		e.Counts[c.word()]++
		e.Changes = append(e.Changes, c)
		// A first sync may have tens of thousands.
		if len(e.Changes) > 10*mostChanges {
			e.abridge()
		}
	}
	e.abridge()
}

// Prepend adds the changes of an earlier part of the same sync.
func (e *Entry) Prepend(earlier Entry) {
	counts := map[string]int{}
	maps.Copy(counts, earlier.Counts)
	for word, n := range e.Counts {
		counts[word] += n
	}
	e.Counts = counts
	e.Changes = slices.Concat(earlier.Changes, e.Changes)
	e.Unlisted += earlier.Unlisted
	e.abridge()
}

func (e *Entry) abridge() {
	slices.SortStableFunc(e.Changes, func(a, b Change) int { return cmp.Compare(rank(a.word()), rank(b.word())) })
	if over := len(e.Changes) - mostChanges; over > 0 {
		e.Changes = slices.Clone(e.Changes[:mostChanges])
		e.Unlisted += over
	}
}
