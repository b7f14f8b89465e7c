package notify

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/reconcile"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/state/notices"
)

// A trouble is something that is announced once, and again only after it has ended.
type trouble struct {
	// key tells it from the others, and holds no secret.
	key string
	// from is when it begins to count; zero means at once.
	from   time.Time
	notice notices.Notice
	// quiet is set if another trouble says it all.
	quiet bool
}

// The keys of the two troubles that a bundle recovers from. It has at most one of them.
const (
	failedKey    = string(notices.Failed)
	unhealthyKey = string(notices.Unhealthy)
)

func isState(key string) bool { return key == failedKey || key == unhealthyKey }

// observation is what a report has to say.
type observation struct {
	troubles []trouble
	// complete is set if no other trouble can be standing.
	complete bool
	// recovered is set if the bundle is synced and healthy.
	recovered *notices.Notice
}

// subject is the revision that a notice is about.
type subject struct {
	bundle, revision string
	commit           bundle.Commit
}

func (s subject) notice(event notices.Event, what string, details ...string) notices.Notice {
	text := "Bundle " + span(s.bundle) + " " + what
	if s.revision != "" {
		text += " at " + span(bundle.Abbreviate(s.revision))
	}
	if s.commit.Subject != "" {
		text += ", " + span(s.commit.Subject)
	}
	if s.commit.Author != "" {
		text += " by " + span(s.commit.Author)
	}
	return notices.Notice{Event: event, Bundle: s.bundle, Revision: s.revision, Text: text + "." + block(details)}
}

func migrated(e result.Event) notices.Notice {
	return subject{bundle: e.Bundle, revision: e.Revision}.notice(notices.Migrated, "has ended a migration", e.String())
}

// observe reads a report. What may pass by itself counts only from patience on.
func observe(r *reconcile.Report, patience time.Time) observation {
	s := subject{r.Bundle, r.Revision, r.Commit}
	var o observation
	for _, t := range r.FailedTasks {
		if t.Kind == task.Migration {
			n := s.notice(notices.MigrationRefused, "cannot migrate a CRD", t.Err.Error())
			o.troubles = append(o.troubles, trouble{key: "migration " + t.Object.Name, notice: n})
		}
	}
	later := r.StatusAfter.LaterFailure
	suspended := r.Freeze.Suspended != nil
	switch waits := awaited(r); {
	case r.State == inventory.Failed:
		t := trouble{key: failedKey, notice: s.notice(notices.Failed, "has failed", problem.Messages(r.Errors)...), quiet: len(o.troubles) == len(r.Errors)}
		if r.Retrying {
			t.from = patience
		}
		o.troubles = append(o.troubles, t)
	case later != nil:
		n := subject{r.Bundle, later.Revision, later.Commit}.notice(notices.Failed, "has failed", later.Errors...)
		o.troubles = append(o.troubles, trouble{key: failedKey, notice: n})
	case suspended:
	case r.Converged() && r.Health == result.Unjudged:
		o.recovered = new(s.notice(notices.Recovered, "is synced again"))
	case r.Converged() && r.Freeze.Enforced():
		o.recovered = new(s.notice(notices.Recovered, "has recovered, and is pinned"))
	case r.Converged():
		o.recovered = new(s.notice(notices.Recovered, "has recovered"))
	case len(waits) > 0:
		o.troubles = append(o.troubles, trouble{key: unhealthyKey, from: patience, notice: s.notice(notices.Unhealthy, "stays unhealthy", waits...)})
	}
	for _, c := range r.Contested {
		n := subject{bundle: r.Bundle}.notice(notices.Contested, "has a contested field", c.String())
		o.troubles = append(o.troubles, trouble{key: fmt.Sprintf("contested %s %s", c.ID, c.Path), notice: n})
	}
	for _, c := range r.Certificates {
		if from := c.NearEnd(); !from.IsZero() {
			name := c.Namespace + "/" + c.Secret
			end := c.End().UTC().Format(time.RFC3339)
			n := subject{bundle: r.Bundle}.notice(notices.CertificateExpiring, "has a certificate near its end", slices.DeleteFunc([]string{
				fmt.Sprintf("%s expires at %s, and has not been renewed", name, end), c.Detail,
			}, func(line string) bool { return line == "" })...)
			o.troubles = append(o.troubles, trouble{key: "certificate " + name + " " + end, from: from, notice: n})
		}
	}
	o.complete = r.State == inventory.Synced && !suspended
	return o
}

// awaited lists what keeps a bundle from being healthy. A wait behind a failure is that failure's to announce.
func awaited(r *reconcile.Report) []string {
	if r.Superseded() {
		return nil
	}
	var lines []string
	for _, u := range r.Unready {
		lines = append(lines, u.String())
	}
	for _, err := range r.Waiting {
		if !errors.Is(err, plan.ErrBehindFailure) {
			lines = append(lines, err.Error())
		}
	}
	return lines
}

// decide returns what is news given the troubles that have been announced, and those
// that stand after it. next is when there may be more, or zero.
func (o observation) decide(standing []string, now time.Time) (news []notices.Notice, after []string, next time.Time) {
	after = slices.DeleteFunc(slices.Clone(standing), func(key string) bool {
		if isState(key) {
			return o.recovered != nil
		}
		return o.complete && !slices.ContainsFunc(o.troubles, func(t trouble) bool { return t.key == key })
	})
	if o.recovered != nil && slices.ContainsFunc(standing, isState) {
		news = append(news, *o.recovered)
	}
	for _, t := range o.troubles {
		switch {
		case slices.Contains(after, t.key):
		case now.Before(t.from):
			next = parallel.Earliest(next, t.from)
		default:
			after = slices.DeleteFunc(after, func(key string) bool { return isState(key) && isState(t.key) })
			after = append(after, t.key)
			if !t.quiet {
				news = append(news, t.notice)
			}
		}
	}
	return news, after, next
}
