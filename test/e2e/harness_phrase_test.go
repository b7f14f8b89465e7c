package e2e

import (
	"regexp"
	"strings"
	"testing"
)

var (
	startsWithWord = regexp.MustCompile(`^[\pL\pN_]`)
	endsWithWord   = regexp.MustCompile(`[\pL\pN_]$`)
)

// hasPhrase reports whether text holds phrase as whole words, so that "healthy"
// is not found in "unhealthy", nor "1 created" in "11 created". A hyphen between
// letters or digits is part of a word, as it is in the names of objects. An end
// of the phrase that is punctuation or space may touch anything.
func hasPhrase(text, phrase string) bool {
	if phrase == "" || !strings.Contains(text, phrase) {
		return false
	}
	pattern := regexp.QuoteMeta(phrase)
	if startsWithWord.MatchString(phrase) {
		pattern = `(?:^|[^\pL\pN_-])-*` + pattern
	}
	if endsWithWord.MatchString(phrase) {
		pattern += `-*(?:$|[^\pL\pN_-])`
	}
	return regexp.MustCompile(pattern).MatchString(text)
}

func TestHasPhrase(t *testing.T) {
	for _, tc := range []struct {
		text, phrase string
		want         bool
	}{
		{"healthy", "healthy", true},
		{"app: synced, healthy.\n", "healthy", true},
		{"level=info msg=healthy bundle=app", "healthy", true},
		{"unhealthy", "healthy", false},
		{"unhealthy, then healthy", "healthy", true},
		{"unsynced", "synced", false},
		{"unready", "ready", false},
		{"readyz", "ready", false},
		{"(1 created)", "1 created", true},
		{"(11 created)", "1 created", false},
		{"a.yaml:12: bad", "a.yaml:1", false},
		{"a.yaml:1: bad", "a.yaml:1", true},
		{"axyaml", "a.yaml", false},
		{"2 objects", "2 object", false},
		{"shop/Deployment/web created", "Deployment/web", true},
		{"Deployment/web-canary", "Deployment/web", false},
		{"pre-install hook", "install hook", false},
		{"pass --adopt", "adopt", true},
		{"pass --adopt", "--adopt", true},
		{"not_ready", "ready", false},
		{"déjà", "j", false},
		{"Secret/db", "Secret/", true},
		{"one\ntwo\n", "one\ntwo", true},
		{"anything", "", false},
	} {
		if got := hasPhrase(tc.text, tc.phrase); got != tc.want {
			t.Errorf("hasPhrase(%q, %q) = %t, want %t", tc.text, tc.phrase, got, tc.want)
		}
	}
}
