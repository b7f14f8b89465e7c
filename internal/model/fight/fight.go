// Package fight is the one limiter of writes that undo someone else's. Two
// controllers that each put back their own value would otherwise do so for ever.
package fight

import (
	"cmp"
	"slices"
	"time"
)

// Limit is how often something may happen within a window of time.
type Limit struct {
	Times  int
	Window time.Duration
}

// Recent returns those of the times, which are in order, that still count.
func (l Limit) Recent(times []time.Time, now time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(times), func(t time.Time) bool { return now.Sub(t) >= l.Window })
}

// Reached reports whether the times have used up the limit, and if so until when.
func (l Limit) Reached(times []time.Time, now time.Time) (until time.Time, reached bool) {
	recent := l.Recent(times, now)
	if len(recent) < l.Times {
		return time.Time{}, false
	}
	return recent[len(recent)-l.Times].Add(l.Window), true
}

// Drift is the limit on one field. It also counts as reached when that many
// syncs in a row find the field changed, however far apart they are.
var Drift = Limit{Times: 3, Window: 10 * time.Minute}

const (
	// A contested field is left alone for a truce, which doubles each time.
	firstTruce   = 24 * time.Hour
	longestTruce = 32 * firstTruce
	// A field that may not be given up is repaired ever more slowly instead.
	firstPause   = time.Second
	longestPause = time.Minute
	// mostSeen is how many changes of a field are stored: enough to reach longestPause.
	mostSeen = 10
)

// Fight is the recent history of one field. The inventory stores it.
type Fight struct {
	// Path is empty when it is the whole object that keeps being deleted.
	Path  string `json:"path"`
	Rival string `json:"rival,omitempty"`
	// Value is a digest of our value for the field. A new value starts a new Fight.
	Value string      `json:"value,omitempty"`
	Seen  []time.Time `json:"seen,omitempty"`
	// Runs counts the consecutive syncs that found the field changed.
	Runs int `json:"runs,omitempty"`
	// Until is when a contested field is tried again, and Rounds how often it
	// has been contested.
	Until  time.Time `json:"until,omitzero"`
	Rounds int       `json:"rounds,omitempty"`
}

// Strike is one sighting of a field that someone else has changed.
type Strike struct {
	At time.Time
	// Rival is the field manager that changed it, if that is known.
	Rival string
	// Contestable is set if the field may be left to the rival.
	Contestable bool
	// Run is the number of syncs in a row that have found it so, this one
	// included. It is 0 in any pass but the first of a sync.
	Run int
}

// Contested reports whether the field is being left to its rival.
func (f Fight) Contested(now time.Time) bool { return now.Before(f.Until) }

// Over reports whether the history can no longer affect a decision.
func (f Fight) Over(now time.Time) bool {
	return len(Drift.Recent(f.Seen, now)) == 0 && f.Runs == 0 && !now.Before(f.Until.Add(longestTruce))
}

// With returns the history after a strike, and when the field may be repaired:
// at once if that time is zero, and not at all if the history is now Contested.
func (f Fight) With(s Strike) (_ Fight, repairAt time.Time) {
	now := s.At.UTC()
	if f.Contested(now) && s.Contestable || slices.ContainsFunc(f.Seen, now.Equal) {
		return f, time.Time{}
	}
	earlier := Drift.Recent(f.Seen, now)
	f.Rival = cmp.Or(s.Rival, f.Rival)
	f.Seen = append(earlier[max(0, len(earlier)-mostSeen+1):], now)
	_, reached := Drift.Reached(f.Seen, now)
	if s.Contestable {
		f.Runs = cmp.Or(s.Run, f.Runs)
	}
	switch {
	case s.Contestable && (reached || f.Runs >= Drift.Times):
		f.Until = now.Add(doubled(firstTruce, f.Rounds, longestTruce)).Truncate(time.Second)
		f.Seen = nil
		f.Runs = 0
		f.Rounds++
	case len(earlier) >= Drift.Times && s.Run == 0:
		// A sync's first pass is not held up: whoever started it is waiting.
		return f, earlier[len(earlier)-1].Add(doubled(firstPause, len(earlier)-Drift.Times, longestPause))
	}
	return f, time.Time{}
}

// doubled works from a stored count, which a stateful backoff cannot.
func doubled(first time.Duration, times int, longest time.Duration) time.Duration {
	return min(first<<min(times, 8), longest)
}
