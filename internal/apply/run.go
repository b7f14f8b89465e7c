package apply

import (
	"context"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// run performs steps in parallel, each once those it follows have succeeded.
// finish is called on the caller's goroutine for each step that was performed.
func run(ctx context.Context, steps []*plan.Step, perform func(context.Context, *plan.Step) outcome, finish func(outcome)) {
	unmet := make(map[*plan.Step]int, len(steps))
	followers := map[*plan.Step][]*plan.Step{}
	var ready []*plan.Step
	var migration *plan.Step
	for _, s := range steps {
		follows := slices.Concat(s.Follows, s.Trails)
		// Each migration is parallel within itself, and bounds its own memory.
		if s.Task != nil && s.Task.Kind == task.Migration {
			if migration != nil {
				follows = append(follows, migration)
			}
			migration = s
		}
		for _, dep := range follows {
			followers[dep] = append(followers[dep], s)
		}
		if unmet[s] = len(follows); unmet[s] == 0 {
			ready = append(ready, s)
		}
	}
	release := func(dep *plan.Step) {
		for _, s := range followers[dep] {
			if dep.Err != nil && s.Err == nil && slices.Contains(s.Follows, dep) {
				if s.Err = dep.Err; dep.Action != "" {
					s.Err = plan.Behind(dep, dep.ID.String())
				}
			}
			if unmet[s]--; unmet[s] == 0 {
				ready = append(ready, s)
			}
		}
	}

	outcomes := make(chan outcome)
	for running := 0; running > 0 || len(ready) > 0; {
		if len(ready) == 0 || running == plan.Concurrency {
			o := <-outcomes
			running--
			finish(o)
			release(o.step)
			continue
		}
		s := ready[0]
		if ready = ready[1:]; s.Err == nil && ctx.Err() != nil {
			s.Err = plan.ErrInterrupted
		}
		if s.Err != nil || s.Action == "" {
			release(s)
			continue
		}
		running++
		go func() { outcomes <- perform(ctx, s) }()
	}
}
