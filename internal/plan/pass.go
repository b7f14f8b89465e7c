package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// pass is the making of one Plan.
type pass struct {
	*Planner
	Input
	plan *Plan
	now  time.Time
	name string

	// These are how Plan and Preview differ within a stage.
	local   *predict.Local
	dryRuns dryRuns
	// secretsOptional is set if a Secret that may not be read is no refusal.
	secretsOptional bool
	// compared is given each object that has been read whole.
	compared func(ctx context.Context, d *draft, before *unstructured.Unstructured)
	// mayLag reports whether the server may have refused for not yet knowing of our own writes.
	mayLag func(*Step, error) bool

	// objects are git's, as the stages so far have left them.
	objects []bundle.Object
	graph   *order.Graph
	// steps are by the index of their object.
	steps, tasks, prunes []*draft
	// namespace is the step that creates the bundle's namespace, if one is needed.
	namespace *draft
	// retained are the inventory's objects that have become hooks, and are not pruned.
	retained map[object.ID]bool
	// standIns are git's objects that a task fulfils in place of an apply.
	standIns    map[object.ID]bool
	autoscalers autoscalers
	// followed has the unit of each CRD, under --assist with no SOURCE.
	followed map[object.ID]*followed
}

func (pl *Planner) newPass(in Input) *pass {
	if in.Verify {
		pl.forget()
	}
	pl.health.Begin()
	return &pass{
		Planner: pl, Input: in, now: time.Now(), name: in.Bundle.Spec.Name,
		plan:     &Plan{Bundle: in.Bundle, SourcesBefore: in.Inventory.Status.Sources, Warnings: slices.Clone(in.Bundle.Warnings)},
		dryRuns:  dryRuns{cluster: pl.cluster},
		compared: func(context.Context, *draft, *unstructured.Unstructured) {},
		mayLag:   func(*Step, error) bool { return false },
	}
}

// faultInGit is an error of a stage that stops the whole bundle, as one in rendering does.
type faultInGit struct{ error }

func (p *pass) run(ctx context.Context, stages []stage) (*Plan, error) {
	for _, stage := range stages {
		err := stage(p, ctx)
		if fault := (faultInGit{}); errors.As(err, &fault) {
			p.plan.Refusal = errors.Join(p.plan.Refusal, fault.error)
			break
		}
		if err != nil {
			return nil, p.lackOfRights(err)
		}
	}
	return p.finish(), ctx.Err()
}

// finish turns the drafts into the plan's steps.
func (p *pass) finish() *Plan {
	steps := p.steps
	if p.namespace != nil {
		steps = append([]*draft{p.namespace}, steps...)
	}
	for _, d := range steps {
		if d.Action.Writes() {
			d.Write = &Write{Request: d.request(), Removal: d.removal, Replacement: d.entry.Replacement, record: &d.record}
		}
		if d.Action != Observe || d.Err != nil {
			p.plan.Steps = append(p.plan.Steps, &d.Step)
		}
	}
	for _, d := range p.tasks {
		p.plan.Tasks = append(p.plan.Tasks, &d.Step)
	}
	for _, d := range p.prunes {
		p.plan.Prunes = append(p.plan.Prunes, &d.Step)
	}
	p.recordChanges()
	p.plan.ReadOnly = p.dryRuns.skipped()
	return p.plan
}

// addTask puts a task in the plan. version is as in Step.
func (p *pass) addTask(t task.Task, version string) *draft {
	d := draftOf(Step{Ref: live.Ref{ID: t.Object}, Action: Perform, Task: &Task{Task: t}, Masked: t.Secret, Err: t.Refusal, version: version})
	d.plannedAt = p.now
	p.tasks = append(p.tasks, d)
	return d
}

func (p *pass) warn(id object.ID, text string) {
	p.plan.Warnings = append(p.plan.Warnings, id.String()+" "+text)
}

// warnOnce is warn, for what will no longer be so once this plan is carried out.
func (p *pass) warnOnce(id object.ID, text string) {
	p.warn(id, text)
	p.plan.OneOff = append(p.plan.OneOff, id.String()+" "+text)
}
