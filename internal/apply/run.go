package apply

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// run performs jobs in parallel, each once those it follows have succeeded. finish
// is called on the caller's goroutine for each step that has ended, and says
// what its error is. run returns those errors, and why other steps were not performed.
func run(
	ctx context.Context, jobs []*plan.Job,
	perform func(context.Context, *plan.Job) outcome, finish func(*plan.Step, outcome) error,
) map[*plan.Step]error {
	type ending struct {
		job *plan.Job
		outcome
	}
	q := newQueue(jobs)
	due := make(chan *plan.Job)
	defer close(due)
	endings := make(chan ending)
	// A goroutine for each job would have to grow its stack anew each time.
	for range min(len(jobs), plan.Concurrency) {
		go func() {
			for job := range due {
				endings <- ending{job, perform(ctx, job)}
			}
		}()
	}
	for running := 0; running > 0 || len(q.ready) > 0; {
		if len(q.ready) == 0 || running == plan.Concurrency {
			e := <-endings
			running--
			if e.job.Stage == nil || e.err != nil {
				e.err = finish(e.job.Step, e.outcome)
			}
			q.end(e.job, e.err)
			continue
		}
		job := q.ready[0]
		q.ready = q.ready[1:]
		switch {
		case q.errs[job] != nil || job.Step == nil:
			q.end(job, q.errs[job])
		case ctx.Err() != nil:
			q.end(job, plan.ErrInterrupted)
		default:
			running++
			due <- job
		}
	}
	errs := map[*plan.Step]error{}
	for _, job := range jobs {
		if err := q.errs[job]; err != nil && job.Step != nil && errs[job.Step] == nil {
			errs[job.Step] = err
		}
	}
	return errs
}

// queue hands out jobs as those before them end.
type queue struct {
	ready     []*plan.Job
	unmet     map[*plan.Job]int
	followers map[*plan.Job][]*plan.Job
	errs      map[*plan.Job]error
}

func newQueue(jobs []*plan.Job) *queue {
	q := &queue{unmet: make(map[*plan.Job]int, len(jobs)), followers: map[*plan.Job][]*plan.Job{}, errs: map[*plan.Job]error{}}
	for _, job := range jobs {
		for _, before := range slices.Concat(job.Follows, job.Trails) {
			q.followers[before] = append(q.followers[before], job)
			q.unmet[job]++
		}
		if q.unmet[job] == 0 {
			q.ready = append(q.ready, job)
		}
	}
	return q
}

// end passes a job's error on to those that needed it to succeed.
func (q *queue) end(job *plan.Job, err error) {
	if err != nil {
		q.errs[job] = err
		// The end of a wave hands on the wait for one of its members, which names it.
		if job.Step != nil {
			err = plan.Behind(err, job.Step.ID.String())
		}
	}
	for _, next := range q.followers[job] {
		if err != nil && q.errs[next] == nil && slices.Contains(next.Follows, job) {
			q.errs[next] = err
		}
		q.unmet[next]--
		if q.unmet[next] == 0 {
			q.ready = append(q.ready, next)
		}
	}
}
