package plan

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Each letter of a story is one pass: x finds the field changed, and . does not.
// The answer has r for a repair, s for one that must wait, c while the field is
// contested, and . for nothing.
type story struct {
	name         string
	syncs        bool
	every        time.Duration
	rival        string
	events, want string
}

var stories = []story{
	{"three times in ten minutes", false, 4 * time.Minute, "operator", "xxxx", "rrcc"},
	{"slower than that", false, 6 * time.Minute, "operator", "xxxxx", "rrrrr"},
	{"a removal names no rival", false, time.Minute, "", "xxxx", "rrcc"},
	{"a person is no rival", false, time.Second, "kubectl-edit", "xxxxxx", "rrrrrr"},
	{"three syncs in a row", true, time.Hour, "operator", "xxxx", "rrcc"},
	{"a quiet sync starts the count anew", true, time.Hour, "operator", "xx.xxx", "rr.rrc"},
	{"the truce ends, and then doubles", true, 13 * time.Hour, "operator", "xxxxxxxxxxx", "rrccrrccccr"},
}

// tell makes a pass for each event, and checks the letters that do returns.
func (s story) tell(t *testing.T, inv *inventory.Inventory, do func(p *pass, changed bool) byte) {
	t.Helper()
	now := time.Now()
	var got []byte
	for _, event := range s.events {
		now = now.Add(s.every)
		p := &pass{Planner: &Planner{view: &live.View{}}, Input: Input{Bundle: &bundle.Bundle{}, Inventory: inv, NewRun: s.syncs}, plan: &Plan{}, now: now}
		got = append(got, do(p, event == 'x'))
	}
	if string(got) != s.want {
		t.Errorf("%s: %s, want %s", s.name, got, s.want)
	}
}

func TestFightsOverObjects(t *testing.T) {
	w := &wanted{object: &bundle.Object{Unstructured: &unstructured.Unstructured{Object: object.Map{"a": "b"}}}}
	for _, s := range stories {
		inv := inventory.New("app")
		s.tell(t, inv, func(p *pass, changed bool) byte {
			recorded, _ := inv.Get(object.ID{})
			d := &draft{record: record{wanted: w, entry: &inventory.Entry{Fights: p.age(recorded.Fights, w)}}}
			defer func() { inv.Set(d.entry) }()
			switch {
			case len(d.entry.Fights) > 0 && d.entry.Fights[0].Contested(p.now):
				return 'c'
			case !changed:
				return '.'
			case p.strike(d, result.Drift{Path: "a", Manager: s.rival}, true):
				return 'c'
			}
			return 'r'
		})
	}
}

// runTask plans a task that sets a field, and records what carrying out the plan would.
func runTask(t *testing.T, p *pass, sets *task.Field) byte {
	t.Helper()
	if sets != nil {
		p.addTask(task.Task{Object: object.ID{Kind: "Thing", Name: "a"}, Sets: sets}, "")
	}
	if err := p.limitTasks(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.Inventory.Apply(p.plan.Changes)
	switch {
	case len(p.plan.Contested) > 0 && len(p.tasks) == 0:
		return 'c'
	case len(p.tasks) == 0:
		return '.'
	case p.slowed(p.tasks[0]) != nil:
		return 's'
	}
	p.Inventory.Apply(inventory.Changes{TaskFights: []inventory.TaskFight{*p.tasks[0].Task.Fight}})
	return 'r'
}

func TestFightsOverTasksAreLimitedAlike(t *testing.T) {
	slowed := story{"what is never given up slows down", false, 300 * time.Millisecond, "operator", "xxxxxxxx", "rrrsssrs"}
	for _, s := range append(stories, slowed) {
		inv := inventory.New("app")
		sets := &task.Field{Path: "caBundle", Value: "ours", Rival: s.rival, Contestable: s != slowed}
		story{name: "the first write", events: "x", want: "r"}.tell(t, inv, func(p *pass, _ bool) byte { return runTask(t, p, sets) })
		s.tell(t, inv, func(p *pass, changed bool) byte {
			if !changed {
				return runTask(t, p, nil)
			}
			return runTask(t, p, sets)
		})
	}
}

func TestANewValueEndsATaskFight(t *testing.T) {
	values := []string{"old", "old", "old", "old", "new"}
	s := story{name: "a rotation", every: time.Second, events: "xxxxx", want: "rrrcr"}
	s.tell(t, inventory.New("app"), func(p *pass, _ bool) byte {
		sets := &task.Field{Path: "caBundle", Value: values[0], Rival: "operator", Contestable: true}
		values = values[1:]
		return runTask(t, p, sets)
	})
}
