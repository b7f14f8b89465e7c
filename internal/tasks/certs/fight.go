package certs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/fight"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// replacements limits the new certificates that age does not explain. An
// operator that writes its own certificate as it starts would otherwise
// overwrite ours, be restarted for our next one, and so on for ever.
var replacements = fight.Limit{Times: 10, Window: 24 * time.Hour}

// replacedAnnotation, on the CA Secret, holds the times that count against replacements.
const replacedAnnotation = "evenkeel.dev/replaced-at"

// checkFight refuses a replacement that is one too many, and has any other counted.
func (s *step) checkFight() error {
	rec := s.record
	if !s.reissue || s.leaf.stored == nil || rec.stored == nil {
		return nil
	}
	// Unlike in other fights, a bundle that applies the Secret is a rival too.
	owners := ownersOf(fields.OwnersOf(s.leaf.stored.ManagedFields), nil, fields.Field("data", corev1.TLSCertKey))
	rivals := slices.DeleteFunc(owners, func(manager string) bool { return manager == object.StateManager })
	// A renewal counts if a rival keeps putting back a certificate that is old.
	if s.renewal && len(rivals) == 0 {
		return nil
	}
	s.markReplaced = true
	until, reached := replacements.Reached(rec.replacedAt, s.Now)
	if !reached {
		return nil
	}
	s.wakeAt(until)
	return refusal{problem.Hint(
		fmt.Errorf("%s: its certificate was replaced %d times in a day, and %s has overwritten it again",
			s.leaf.id, len(replacements.Recent(rec.replacedAt, s.Now)), cmp.Or(cmp.Or(rivals...), "something else")),
		"let only one of the two fill this Secret; to try again at once: kubectl -n %s annotate secret %s %s-",
		rec.id.Namespace, rec.id.Name, replacedAnnotation)}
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
