package reconcile

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel-dev/evenkeel/internal/kube/health"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// judge fills in the bundle's health. applied says that nothing is left to write.
func (p *pass) judge(applied bool) {
	r := p.report
	final := false
	for _, u := range p.plan.Unready {
		r.Unready = append(r.Unready, result.Unready{ID: u.ID, Reason: u.Reason})
		final = final || u.Final
	}
	r.Total = len(p.plan.Steps)
	r.Done = -len(r.Unready)
	for _, s := range p.plan.Steps {
		// What was written in this pass has yet to be judged.
		if p.errOf(s) == nil && (!p.plan.Judged || !s.Pending()) {
			r.Done++
		}
	}
	ready := p.plan.Judged && applied && len(r.Unready) == 0
	until := p.settling.observe(ready, p.opts.Settle)
	switch {
	case len(r.Unready) > 0:
		r.Health = result.Unhealthy
		r.hopeful = r.hopeful || applied && !final
	case !until.IsZero():
		p.alarm.set(until)
		r.Health = result.Unhealthy
		r.Settling = p.opts.Settle
		r.hopeful = true
	case ready:
		r.Health = result.Healthy
	}
}

// settling measures for how long a bundle has been ready without a break.
type settling struct{ since time.Time }

// observe returns when a bundle that is ready will have been so for long enough,
// or zero if it has, or is not ready.
func (s *settling) observe(ready bool, enough time.Duration) (until time.Time) {
	if !ready {
		s.since = time.Time{}
		return time.Time{}
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	if time.Since(s.since) >= enough {
		return time.Time{}
	}
	return s.since.Add(enough)
}

// explain adds to each unready object of the report the cause that its pods or Events show.
func (p *pass) explain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var g errgroup.Group
	g.SetLimit(plan.Concurrency)
	for i := range p.report.Unready {
		g.Go(func() error {
			u := &p.report.Unready[i]
			if live, _, _ := p.view.Status(ctx, p.plan.Unready[i].Ref); live != nil {
				u.Reason = health.Explain(ctx, p.conn, live, p.plan.Unready[i].Masked, u.Reason)
			}
			return nil
		})
	}
	_ = g.Wait() // A cause that cannot be found is left out.
}
