package generated

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// maxSize leaves room for metadata in a Secret's one mebibyte.
const maxSize = 900 << 10

// Store holds the generated values of one bundle.
type Store struct {
	// Changes describe the values made or renewed so far, and hold none.
	Changes  []string
	Warnings []string

	now     time.Time
	entries []*entry
	slots   map[Call]*slot
	dirty   bool
}

// entry is one stored value.
type entry struct {
	Call
	value
	Inputs   string   `json:"inputs,omitempty"`
	Days     int      `json:"days,omitempty"`
	Fields   []string `json:"fields,omitempty"`
	Contexts []string `json:"contexts,omitempty"`

	// claimed is set once a call has the entry, and used once a render has its value.
	claimed, used bool
}

// Open reads what Encode wrote. Without data the store is empty.
func Open(data []byte, now time.Time) (*Store, error) {
	s := &Store{now: now, slots: map[Call]*slot{}}
	// The decoder's own errors quote the input.
	if len(data) > 0 && (json.Unmarshal(data, &s.entries) != nil || slices.Contains(s.entries, nil)) {
		return nil, fmt.Errorf("%s is damaged", chart.ValuesKey)
	}
	return s, nil
}

// Session returns the Session for the real render.
func (s *Store) Session() *Session {
	return &Session{store: s, variants: map[Call][]string{}}
}

// Changed reports whether the store differs from what it was opened with.
func (s *Store) Changed() bool { return s.dirty }

// Encode returns the store's content. Values that the chart no longer asks for
// stay, so that a revert brings them back, until their room is needed.
func (s *Store) Encode() ([]byte, error) {
	entries := slices.Clone(s.entries)
	for {
		data, err := json.Marshal(entries)
		if err != nil || len(data) <= maxSize {
			return data, err
		}
		oldest := slices.IndexFunc(entries, func(e *entry) bool { return !e.used })
		if oldest < 0 {
			return nil, problem.Hint(fmt.Errorf("the chart's generated values take more than %d KiB", maxSize>>10),
				"pass some of them as values, or split the chart")
		}
		entries = slices.Delete(entries, oldest, oldest+1)
	}
}

func (s *Store) answer(call Call, r recipe) (value, error) {
	e := s.entryFor(call, r.inputs)
	e.used = true
	verb := "new"
	switch {
	case e.Text == "":
	case e.Inputs != r.inputs:
		verb = "new arguments"
	case s.due(e):
		verb = "renewed"
	default:
		return e.value, nil
	}
	v, err := r.make(e.value)
	if err != nil || v.Text == "" {
		return v, err
	}
	e.value = v
	e.Inputs = r.inputs
	e.Days = r.days
	s.note(verb, e)
	return v, nil
}

func (s *Store) note(verb string, e *entry) {
	s.dirty = true
	if line := verb + ": " + e.describe(); !slices.Contains(s.Changes, line) {
		s.Changes = append(s.Changes, line)
	}
}

func (s *Store) warn(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(s.Warnings, line) {
		s.Warnings = append(s.Warnings, line)
	}
}
