package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

func newJob(name string, follows ...*plan.Job) *plan.Job {
	step := &plan.Step{}
	step.ID = object.ID{Kind: "Thing", Name: name}
	return &plan.Job{Step: step, Follows: follows}
}

// runTimed runs jobs that take a second each, and fail if their name says so. It
// returns for each name the second at which the job began, or why it did not.
func runTimed(ctx context.Context, jobs ...*plan.Job) map[string]string {
	start := time.Now()
	got := map[string]string{}
	perform := func(_ context.Context, job *plan.Job) outcome {
		time.Sleep(time.Second)
		if job.Step.ID.Name == "bad" {
			return outcome{err: errors.New("refused")}
		}
		return outcome{}
	}
	errs := run(ctx, jobs, perform, func(s *plan.Step, o outcome) error {
		got[s.ID.Name] = (time.Since(start) - time.Second).String()
		return o.err
	})
	for s, err := range errs {
		got[s.ID.Name] = err.Error()
	}
	return got
}

func TestJobsRunAsSoonAsTheyMay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := newJob("first")
		second := newJob("second", first)
		bad := newJob("bad")
		behind := newJob("behind", first, bad)
		trailing := newJob("trailing")
		trailing.Trails = []*plan.Job{bad}
		waveEnd := &plan.Job{Follows: []*plan.Job{second, behind}}
		got := runTimed(t.Context(), newJob("third", second), second, first, bad, behind, trailing, waveEnd, newJob("next wave", waveEnd))
		want := map[string]string{
			"first": "0s", "second": "1s", "third": "2s", "bad": "refused", "trailing": "1s",
			"behind":    "waits for Thing/bad, which is held by an error",
			"next wave": "waits for Thing/behind, which is held by an error",
		}
		if !maps.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func TestNoJobStartsAfterACancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		var jobs []*plan.Job
		for i := range 2*plan.Concurrency + 3 {
			jobs = append(jobs, newJob(strconv.Itoa(i)))
		}
		got := map[string]int{}
		for _, began := range runTimed(ctx, jobs...) {
			got[began]++
		}
		if want := map[string]int{"0s": plan.Concurrency, "1s": plan.Concurrency, plan.ErrInterrupted.Error(): 3}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAStepWithStagesEndsOnce(t *testing.T) {
	refusal := errors.New("refused")
	a := newJob("a").Step
	b := newJob("b").Step
	for _, c := range []struct {
		stageOfB error
		want     string
	}{
		{nil, "[a b] <nil> <nil>"},
		{refusal, "[b] waits for Thing/b, which is held by an error refused"},
	} {
		var jobs []*plan.Job
		add := func(s *plan.Step, stage task.Stage) {
			jobs = append(jobs, &plan.Job{Step: s, Stage: stage, Follows: slices.Clone(jobs)})
		}
		add(a, func(context.Context, func(string)) error { return nil })
		add(b, func(context.Context, func(string)) error { return c.stageOfB })
		add(a, nil)
		add(b, nil)
		perform := func(ctx context.Context, job *plan.Job) outcome {
			if job.Stage == nil {
				return outcome{}
			}
			return outcome{err: job.Stage(ctx, nil)}
		}
		var ended []string
		errs := run(t.Context(), jobs, perform, func(s *plan.Step, o outcome) error {
			ended = append(ended, s.ID.Name)
			return o.err
		})
		if got := fmt.Sprint(ended, errs[a], errs[b]); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
