package live

import (
	"errors"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestWatchBackoff(t *testing.T) {
	type watches struct {
		lasted time.Duration
		err    error
		// pauses has the milliseconds after each such watch, before jitter.
		pauses []time.Duration
	}
	failed := errors.New("failed")
	for name, story := range map[string][]watches{
		"grows to its cap":             {{0, failed, []time.Duration{50, 125, 312, 781, 1953, 4882, 5000, 5000}}},
		"also without an error":        {{healthyWatch, nil, []time.Duration{50, 125, 312}}},
		"starts over after a good one": {{0, failed, []time.Duration{50, 125}}, {healthyWatch + 1, failed, []time.Duration{0}}, {0, failed, []time.Duration{50}}},
		"stays short during an outage": {{0, io.EOF, []time.Duration{50, 125, 312, 781, 1000, 1000, 1000}}, {0, failed, []time.Duration{2500, 5000}}, {0, io.EOF, []time.Duration{1000}}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newWatchBackoff()
			for _, w := range story {
				for _, least := range w.pauses {
					got := b.after(w.lasted, w.err).Milliseconds()
					if got < int64(least) || got > int64(least+1)*12/10 {
						t.Fatalf("after %v: %d ms, want %d and up to a fifth more", w.err, got, least)
					}
				}
			}
		})
	}
}

func TestHowAFeedGoesOnAfterItsWatch(t *testing.T) {
	resource := configMaps.GroupResource()
	forbidden := apierrors.NewForbidden(resource, "", errors.New("no"))
	for name, tc := range map[string]struct {
		err, listErr error
		want         string
	}{
		"a clean end":            {want: "resumes"},
		"a lost connection":      {err: io.ErrUnexpectedEOF, want: "resumes"},
		"a busy server":          {err: apierrors.NewTooManyRequests("busy", 1), want: "resumes"},
		"a version that is gone": {err: apierrors.NewResourceExpired("too old"), want: "lists"},
		"no right to watch":      {err: forbidden, want: "lists"},
		"no right to list":       {err: forbidden, listErr: forbidden, want: "is dropped"},
		"a deleted CRD":          {err: apierrors.NewNotFound(resource, ""), want: "is dropped"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOffline(t, feedKey{resource: configMaps})
			f.replace(parseState("10 a@5"))
			f.forbidden = tc.listErr
			f.watchEnded(tc.err)
			var got, woken string
			switch {
			case len(f.cache.feeds) == 0:
				got = "is dropped"
				woken = "one two"
			case f.current && f.version == "10":
				got = "resumes"
			case !f.current && f.version == "":
				got = "lists"
			}
			if got != tc.want {
				t.Errorf("the feed %q, want %q", got, tc.want)
			}
			f.wantWoken(t, woken)
		})
	}
}
