package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
)

// Verb is what became of an object, in kubectl's words where it has one.
type Verb string

// The verbs.
const (
	Created    Verb = "created"
	Configured Verb = "configured"
	Replaced   Verb = "replaced"
	Unchanged  Verb = "unchanged"
	Pruned     Verb = "pruned"
	Kept       Verb = "kept"
	Released   Verb = "released"
	Skipped    Verb = "skipped"
	Waiting    Verb = "waiting"
	Failed     Verb = "failed"
	// Performed is for a task that has finished, and Working for news of one that has not.
	Performed Verb = "performed"
	Working   Verb = "working"
)

var verbs = map[plan.Action]Verb{
	plan.Create: Created, plan.Update: Configured, plan.Replace: Replaced, plan.Unchanged: Unchanged,
	plan.Skip: Skipped, plan.Unknown: Skipped, plan.Perform: Performed,
	plan.Prune: Pruned, plan.Keep: Kept, plan.Move: Kept, plan.Release: Released,
}

// Event is something that was done.
type Event struct {
	Bundle, Revision string
	Object           object.ID
	Verb             Verb
	Detail           string
	// Repair is set if drift was the cause, and Task if a task did it.
	Repair bool
	Task   task.Kind
}

func (e Event) String() string {
	switch {
	case e.Task != "":
		return fmt.Sprintf("%s %s", e.Object, e.Detail)
	case e.Detail != "":
		return fmt.Sprintf("%s %s (%s)", e.Object, e.Verb, e.Detail)
	}
	return fmt.Sprintf("%s %s", e.Object, e.Verb)
}

// Health is whether a bundle has rolled out.
type Health string

// The kinds of health.
const (
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
	// Unjudged is for a bundle that was not waited for.
	Unjudged Health = "unknown"
)

// Report is where a bundle stands after a pass.
type Report struct {
	Bundle, Revision string
	State            inventory.State
	Health           Health
	// Elsewhere is set while another process holds the bundle's Lease.
	Elsewhere bool
	// Retrying is set if the last of Errors may pass, and Deleted once a bundle is gone.
	Retrying, Deleted bool
	// Errors and Waiting each name their object.
	Errors, Waiting []error
	Unready         []Unready
	// Settling is set if all is ready, but has not yet been for this long.
	Settling time.Duration
	// Unpruned are the objects whose deletion waits for the rest to be in and healthy.
	Unpruned        []object.ID
	Warnings, Notes []string
	Contested       []plan.Contest
	Certificates    []certs.Status
	// FailedTasks are the kinds of the tasks among Errors.
	FailedTasks []task.Kind
	// Done of Total objects are applied and, if they are waited for, ready.
	Done, Total int
	// Wrote is set if the pass changed the cluster, and Took is how long it took.
	Wrote bool
	Took  time.Duration
	// Inventory is the metadata of the bundle's stored inventory.
	Inventory metav1.ObjectMeta
	// Objects has every object's outcome, in the report that ends a sync.
	Objects []Outcome

	// hopeful is set if waiting may still change something.
	hopeful bool
}

// Unready is an object that has not rolled out.
type Unready struct {
	ID     object.ID
	Reason string
	ref    live.Ref
}

func (u Unready) String() string { return fmt.Sprintf("%s is not ready: %s", u.ID, u.Reason) }

// Outcome is what became of one object in a sync.
type Outcome struct {
	object.ID
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Verb   Verb   `json:"result"`
	Detail string `json:"detail,omitempty"`
	// Unready is why the object had not rolled out when the sync ended.
	Unready string `json:"unready,omitempty"`
}

// Converged reports whether nothing has failed, waits or is unready.
func (r *Report) Converged() bool { return r.State == inventory.Synced && r.Health != Unhealthy }

// Superseded reports whether the bundle was left alone because the source has moved on.
func (r *Report) Superseded() bool { return errors.Is(errors.Join(r.Waiting...), ErrSuperseded) }

// add files an error as a failure or a wait.
func (r *Report) add(err error) {
	switch {
	case err == nil:
	case problem.Waiting(err):
		r.Waiting = append(r.Waiting, err)
		r.hopeful = r.hopeful || !errors.Is(err, plan.ErrBehindFailure) && !errors.Is(err, ErrSuperseded)
	default:
		r.Errors = append(r.Errors, problem.Split(err)...)
	}
}

func (r *Report) addSteps(steps []*plan.Step) {
	for _, s := range steps {
		if r.add(s.Problem()); s.Task != nil && s.Err != nil && !problem.Waiting(s.Err) {
			r.FailedTasks = append(r.FailedTasks, s.Task.Kind)
		}
	}
}

func (r *Report) state() inventory.State {
	switch {
	case len(r.Errors) > 0:
		return inventory.Failed
	case len(r.Waiting) > 0 || len(r.Unpruned) > 0:
		return inventory.Waiting
	}
	return inventory.Synced
}

// status is the part of the report that is stored. It leaves out health, so that
// being unready causes no write.
func (r *Report) status(completed *string) inventory.Status {
	s := inventory.Status{Revision: r.Revision, State: r.State, Completed: completed, Warnings: abridge(r.Warnings)}
	if r.Converged() {
		s.Completed = &r.Revision
	}
	waiting := messages(r.Waiting)
	for _, id := range r.Unpruned {
		waiting = append(waiting, id.String()+" waits to be pruned until the rest is applied and healthy")
	}
	s.Errors, s.Waiting = abridge(messages(r.Errors)), abridge(waiting)
	return s
}

func messages(errs []error) []string {
	var texts []string
	for _, err := range errs {
		texts = append(texts, err.Error())
	}
	return texts
}

// abridge keeps a list small enough to store.
func abridge(texts []string) []string {
	const most, longest = 50, 1000
	var short []string
	for _, text := range texts[:min(len(texts), most)] {
		if runes := []rune(text); len(runes) > longest {
			text = string(runes[:longest]) + "..."
		}
		short = append(short, text)
	}
	if len(texts) > most {
		short = append(short, fmt.Sprintf("and %d more", len(texts)-most))
	}
	return short
}

func eventOf(s *plan.Step) Event {
	e := Event{Object: s.ID, Verb: verbs[s.Action], Repair: s.Cause == plan.Repair, Detail: strings.TrimPrefix(s.Note, "is ")}
	switch {
	case s.Task != nil:
		e.Task, e.Detail = s.Task.Kind, s.Task.Done
	case s.Action == plan.Keep:
		e.Verb, e.Detail = Released, ""
	case len(s.Drift) > 0:
		e.Detail = "drift: " + plan.DescribeDrift(s.Drift)
	case e.Repair && s.Action == plan.Create:
		e.Detail = "drift: it was deleted"
	}
	return e
}

// outcomes lists every object of the last plan, with what earlier passes did to it.
func (w *worker) outcomes(r *Report) []Outcome {
	var all []Outcome
	at := map[object.ID]int{}
	var steps []*plan.Step
	if w.plan != nil && w.plan.Refusal == nil {
		steps = slices.Concat(w.plan.Steps, w.plan.Prunes)
	}
	for _, s := range steps {
		o := Outcome{ID: s.ID, File: s.Object.Origin.File, Line: s.Object.Origin.Line, Verb: verbs[s.Action], Detail: s.Note}
		switch {
		case problem.Waiting(s.Err):
			o.Verb, o.Detail = Waiting, s.Err.Error()
		case s.Err != nil:
			o.Verb, o.Detail = Failed, s.Err.Error()
		case s.Pending():
			o.Verb = Waiting
		}
		at[s.ID], all = len(all), append(all, o)
	}
	for _, e := range w.history {
		i, ok := at[e.Object]
		if !ok {
			i, at[e.Object], all = len(all), len(all), append(all, Outcome{ID: e.Object})
		}
		if o := &all[i]; o.Verb != Failed && o.Verb != Created && (o.Verb != Waiting || o.Detail == "") {
			if o.Verb, o.Detail = e.Verb, e.Detail; e.Task != "" && i < len(steps) {
				o.Verb = Configured
			}
		}
	}
	for _, u := range r.Unready {
		if i, ok := at[u.ID]; ok {
			all[i].Unready = u.Reason
		}
	}
	return all
}
