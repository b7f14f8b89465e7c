package reconcile

import (
	"cmp"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// pace is how soon an error is first tried again, and the longest that it is ever
// left. The zero pace is never.
type pace struct{ first, longest time.Duration }

// paces says how a mode retries each sort of error.
type paces struct {
	// passing is for a step's error that may pass by itself, and lasting for one that will not.
	passing, lasting pace
	// refusal is for a task that is refused over what the cluster holds just now.
	refusal pace
	// lease is for a bundle that another process has.
	lease pace
}

// outage is the pace when a whole pass fails with an error that may pass.
var outage = pace{100 * time.Millisecond, 5 * time.Second}

// oneRunPaces leave a failure to the next run: nobody will mend its cause during this one.
var oneRunPaces = paces{
	passing: pace{50 * time.Millisecond, 3 * time.Second},
	lease:   pace{100 * time.Millisecond, time.Second},
}

func loopPaces(leaseDuration time.Duration) paces {
	return paces{
		passing: pace{50 * time.Millisecond, 30 * time.Second},
		lasting: pace{2 * time.Second, 5 * time.Minute},
		refusal: pace{2 * time.Second, time.Minute},
		lease:   pace{leaseDuration / 5, leaseDuration / 5},
	}
}

// of returns the pace for the error of a step.
func (p paces) of(s *plan.Step, err error) pace {
	switch {
	case problem.Waiting(err):
		return p.passing
	case s.Task != nil && s.Task.Refusal != nil:
		return p.refusal
	}
	return p.lasting
}

// failure is an attempt that did not succeed.
type failure struct {
	err  error
	pace pace
	at   time.Time
}

// wholePass stands for the attempt of a pass as a whole.
var wholePass plan.Attempt

// backoff is a bundle's one timer for trying again. Until it is due, the steps that
// have failed are left as they are, while all else goes on. The delay doubles with
// each round, and starts afresh when something new fails.
type backoff struct {
	failures map[plan.Attempt]failure
	delays   wait.Backoff
	due      time.Time
	// retrying is set during a pass that began when the backoff was due.
	retrying bool
}

// begin starts a pass, and returns the errors that stand in it.
func (b *backoff) begin() map[plan.Attempt]error {
	now := time.Now()
	b.retrying = !b.due.IsZero() && !now.Before(b.due)
	stood := map[plan.Attempt]error{}
	for attempt, f := range b.failures {
		if !b.retries(f, now) {
			stood[attempt] = f.err
		}
	}
	return stood
}

// retries reports whether a round takes in a failure. The quick rounds for an
// error that may pass must not hammer the server with those that will not.
func (b *backoff) retries(f failure, now time.Time) bool {
	return b.retrying && f.pace != pace{} && now.Sub(f.at) >= f.pace.first
}

// end takes the failures of a pass in which the given errors stood, and returns
// when to try again. That is zero for never.
func (b *backoff) end(failures map[plan.Attempt]failure, stood map[plan.Attempt]error) time.Time {
	now := time.Now()
	if _, cutShort := failures[wholePass]; cutShort {
		// It says nothing of the steps, which stay as they were.
		for attempt, f := range b.failures {
			if _, has := failures[attempt]; !has {
				failures[attempt] = f
			}
		}
	}
	var quickest pace
	news := false
	for attempt, f := range failures {
		before, known := b.failures[attempt]
		f.at = now
		if stood[attempt] != nil {
			f.at = before.at
		}
		failures[attempt] = f
		if f.pace == (pace{}) {
			continue
		}
		news = news || !known || before.pace != f.pace
		quickest.first = min(f.pace.first, cmp.Or(quickest.first, f.pace.first))
		quickest.longest = min(f.pace.longest, cmp.Or(quickest.longest, f.pace.longest))
	}
	b.failures = failures
	switch {
	case quickest == pace{}:
		b.due = time.Time{}
	case news || b.retrying:
		if news || b.delays.Duration < quickest.first {
			b.delays = wait.Backoff{Duration: quickest.first, Factor: 2, Steps: math.MaxInt, Cap: time.Hour}
		}
		b.due = now.Add(min(b.delays.Step(), quickest.longest))
	}
	return b.due
}
