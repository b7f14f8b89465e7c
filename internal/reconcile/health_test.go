package reconcile

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Each letter is a second: r if the bundle is ready, and h if it counts as healthy.
func TestSettling(t *testing.T) {
	for _, c := range []struct {
		enough      time.Duration
		ready, want string
	}{
		{0, "r.rr", "h.hh"},
		{2 * time.Second, "rrrr", "..hh"},
		{2 * time.Second, "rr.rrr.r", ".....h.."},
	} {
		synctest.Test(t, func(t *testing.T) {
			var s settling
			got := []byte(strings.Repeat(".", len(c.ready)))
			for i, letter := range c.ready {
				if s.observe(letter == 'r', c.enough).IsZero() && letter == 'r' {
					got[i] = 'h'
				}
				time.Sleep(time.Second)
			}
			if string(got) != c.want {
				t.Errorf("%s, for %s: got %s, want %s", c.ready, c.enough, got, c.want)
			}
		})
	}
}
