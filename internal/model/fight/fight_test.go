package fight

import (
	"slices"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestLimitReached(t *testing.T) {
	limit := Limit{Times: 2, Window: 10 * time.Minute}
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	for _, c := range []struct {
		name  string
		times []time.Time
		want  time.Time
	}{
		{"never", nil, time.Time{}},
		{"too few", []time.Time{at(9)}, time.Time{}},
		{"one has just run out", []time.Time{at(0), at(9)}, time.Time{}},
		{"enough", []time.Time{at(1), at(9)}, at(11)},
		{"more than enough", []time.Time{at(1), at(2), at(9)}, at(12)},
	} {
		until, reached := limit.Reached(c.times, at(10))
		if !until.Equal(c.want) || reached == c.want.IsZero() {
			t.Errorf("%s: %v, %t; want %v", c.name, until, reached, c.want)
		}
	}
}

func TestRepairsOfWhatIsNeverGivenUpSlowDown(t *testing.T) {
	var f Fight
	var pauses []int
	now := start
	for range 12 {
		var repairAt time.Time
		f, repairAt = f.With(Strike{At: now})
		pause := max(repairAt.Sub(now), 0).Round(time.Second)
		pauses = append(pauses, int(pause.Seconds()))
		if f.Contested(now) {
			t.Fatalf("contested after %v", pauses)
		}
		now = now.Add(time.Millisecond)
	}
	if want := []int{0, 0, 0, 1, 2, 4, 8, 16, 32, 60, 60, 60}; !slices.Equal(pauses, want) {
		t.Errorf("pauses of %v seconds, want %v", pauses, want)
	}
	if len(f.Seen) > mostSeen {
		t.Errorf("%d times are stored", len(f.Seen))
	}
	if _, repairAt := f.With(Strike{At: now, Run: 1}); !repairAt.IsZero() {
		t.Errorf("the first pass of a sync is held until %v", repairAt)
	}
}

func TestTrucesDouble(t *testing.T) {
	var f Fight
	var days []int
	now := start
	for range 7 {
		for !f.Contested(now) {
			now = now.Add(time.Second)
			f, _ = f.With(Strike{At: now, Contestable: true})
		}
		days = append(days, int(f.Until.Sub(now).Hours())/24)
		now = f.Until
	}
	if want := []int{1, 2, 4, 8, 16, 32, 32}; !slices.Equal(days, want) {
		t.Errorf("truces of %v days, want %v", days, want)
	}
	if f.Over(now.Add(longestTruce-time.Second)) || !f.Over(now.Add(longestTruce)) {
		t.Error("the rounds are not remembered for exactly the longest truce")
	}
}

func TestOnePassIsOneStrike(t *testing.T) {
	var f Fight
	for range Drift.Times {
		f, _ = f.With(Strike{At: start, Contestable: true})
	}
	if len(f.Seen) != 1 {
		t.Errorf("got %+v, want one strike", f)
	}
}
