package reconcile

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// tries lets steps fail for a while, with a pass whenever the backoff is due, and
// returns the times at which each was tried.
func tries(steps map[string]pace, during time.Duration) map[string][]time.Duration {
	var b backoff
	got := map[string][]time.Duration{}
	start := time.Now()
	for time.Since(start) <= during {
		stood := b.begin()
		failures := map[plan.Attempt]failure{}
		for name, pace := range steps {
			attempt := plan.Attempt{Version: name}
			if stood[attempt] == nil {
				got[name] = append(got[name], time.Since(start))
			}
			failures[attempt] = failure{err: errors.New(name), pace: pace}
		}
		due := b.end(failures, stood)
		if due.IsZero() {
			break
		}
		time.Sleep(time.Until(due))
	}
	return got
}

func TestBackoff(t *testing.T) {
	quick := pace{time.Second, 4 * time.Second}
	slow := pace{10 * time.Second, time.Minute}
	for _, c := range []struct {
		name  string
		steps map[string]pace
		want  string
	}{
		{"it doubles up to the longest", map[string]pace{"a": quick}, "map[a:[0s 1s 3s 7s 11s 15s 19s 23s]]"},
		{"never", map[string]pace{"a": {}}, "map[a:[0s]]"},
		{"a slow failure sits out quick rounds", map[string]pace{"a": quick, "b": slow}, "map[a:[0s 1s 3s 7s 11s 15s 19s 23s] b:[0s 11s 23s]]"},
		{"never, beside another", map[string]pace{"a": slow, "b": {}}, "map[a:[0s 10s] b:[0s]]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := fmt.Sprint(tries(c.steps, 25*time.Second)); got != c.want {
				t.Errorf("%s: tried at %s, want %s", c.name, got, c.want)
			}
		})
	}
}

func TestBackoffIgnoresPassesInBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b backoff
		step := plan.Attempt{Version: "a"}
		failed := failure{err: errors.New("refused"), pace: pace{time.Minute, time.Hour}}
		due := b.end(map[plan.Attempt]failure{step: failed}, b.begin())

		time.Sleep(time.Second)
		stood := b.begin()
		if next := b.end(map[plan.Attempt]failure{step: failed}, stood); stood[step] == nil || !next.Equal(due) {
			t.Errorf("an early pass has the errors %v, and moves the retry by %s", stood, next.Sub(due))
		}
		b.end(map[plan.Attempt]failure{wholePass: {err: errors.New("down"), pace: outage}}, b.begin())
		if b.begin()[step] == nil {
			t.Error("a pass that was cut short has cleared a step's failure")
		}
		if next := b.end(map[plan.Attempt]failure{}, nil); !next.IsZero() {
			t.Errorf("with no failure left, a retry is due at %v", next)
		}
	})
}
