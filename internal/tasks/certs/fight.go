package certs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// An operator that writes its own certificate as it starts would overwrite
// ours, be restarted for our next one, and so on for ever. So there is a limit
// to the replacements that age does not explain.
const (
	fightLimit  = 10
	fightWindow = 24 * time.Hour

	replacedAnnotation = "evenkeel.dev/replaced-at"
)

// checkFight refuses a replacement that is one too many, and has any other counted.
func (s *step) checkFight() error {
	rec := s.record
	if !s.reissue || s.leaf.stored == nil || rec.stored == nil {
		return nil
	}
	var rival string
	for _, entry := range s.leaf.stored.ManagedFields {
		if entry.Manager != object.StateManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:tls.crt"`) {
			rival = entry.Manager
		}
	}
	// A rival can also keep putting back a certificate that is old.
	if s.renewal && rival == "" {
		return nil
	}
	s.markReplaced = true
	recent := s.recent(rec.replacedAt)
	if len(recent) < fightLimit || s.due(recent[0].Add(fightWindow)) {
		return nil
	}
	return refusal{problem.Hint(
		fmt.Errorf("%s: its certificate was replaced %d times in a day, and %s has overwritten it again",
			s.leaf.id, len(recent), cmp.Or(rival, "something else")),
		"let only one of the two fill this Secret; to try again at once: kubectl -n %s annotate secret %s %s-",
		rec.id.Namespace, rec.id.Name, replacedAnnotation)}
}

func (p *planner) recent(times []time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(times), func(t time.Time) bool { return p.Now.Sub(t) >= fightWindow })
}

func parseTimes(text string) []time.Time {
	var times []time.Time
	for word := range strings.FieldsSeq(text) {
		times = append(times, parseTime(word))
	}
	return times
}

func formatTimes(times []time.Time) string {
	var words []string
	for _, t := range times {
		words = append(words, formatTime(t))
	}
	return strings.Join(words, " ")
}
