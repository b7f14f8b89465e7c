package reconcile

import (
	"errors"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

func TestCollectorAddsUpPasses(t *testing.T) {
	id := object.ID{Kind: "Thing", Name: "a"}
	passOf := func(action plan.Action, err error) *pass {
		s := &plan.Step{Object: new(bundle.Object), Action: action, Err: err}
		s.ID = id
		p := &pass{plan: &plan.Plan{Steps: []*plan.Step{s}}}
		if err == nil && action != plan.Unchanged {
			p.events = []result.Event{eventOf(s)}
		}
		return p
	}
	created := passOf(plan.Create, nil)
	updated := passOf(plan.Update, nil)
	unchanged := passOf(plan.Unchanged, nil)
	waiting := passOf(plan.Update, problem.Waitf("waits"))
	failed := passOf(plan.Update, errors.New("refused"))
	pruned := passOf(plan.Prune, nil)
	migrated := &pass{plan: &plan.Plan{}, events: []result.Event{{Object: id, Verb: result.Performed, Task: task.Migration}}}
	for _, c := range []struct {
		name   string
		passes []*pass
		want   result.Verb
	}{
		{"nothing to do", []*pass{unchanged}, result.Unchanged},
		{"created, and then changed", []*pass{created, updated, unchanged}, result.Created},
		{"after a wait", []*pass{waiting, updated, unchanged}, result.Configured},
		{"a failure has the last word", []*pass{created, failed}, result.Failed},
		{"so has a wait", []*pass{updated, waiting}, result.Waiting},
		{"a pass without a plan has none", []*pass{failed, {}}, result.Failed},
		{"gone from the last plan", []*pass{pruned, {plan: &plan.Plan{}}}, result.Pruned},
		{"written by a task", []*pass{migrated, unchanged}, result.Configured},
	} {
		var passes collector
		for _, p := range c.passes {
			passes.add(p)
		}
		var r Report
		passes.complete(&r)
		if len(r.Objects) != 1 || r.Objects[0].Verb != c.want {
			t.Errorf("%s: got %+v, want %s", c.name, r.Objects, c.want)
		}
	}
}
