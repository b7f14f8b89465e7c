package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Plan works out what must happen before in.Incoming is applied. It only reads,
// and what it cannot read is reported as not checked. Whatever is wrong with the
// change is the Task's Refusal, so that it holds only what depends on this CRD.
func Plan(ctx context.Context, in Input) (Result, error) {
	id := object.IDOf(in.Incoming)
	t := &task.Task{Kind: task.Migration, Object: id, Writes: []object.ID{id}, Summary: "cannot be changed"}
	t.Traits = task.Traits{AppliesObject: true, Costly: true, NeedsLatestSource: in.Assist}
	p := &planner{Input: in, Result: Result{Task: t}}
	if err := p.plan(ctx); err != nil {
		t.Refusal = fmt.Errorf("%s: %w", id, err)
	}
	return p.Result, ctx.Err()
}

// Assist is Plan for a CRD that another tool applies, and its operator with it.
func Assist(ctx context.Context, in Input) (Result, error) {
	in.Assist = true
	return Plan(ctx, in)
}

type planner struct {
	Input
	Result
	route  *route
	found  *findings
	record *record
	// unread is why the objects could not all be read, if they could not.
	unread error
	staged bool // the live CRD already suits the check
}

func (p *planner) plan(ctx context.Context) error {
	live, err := define(p.Live)
	if err != nil {
		return err
	}
	next, err := define(p.Incoming)
	if err != nil {
		return err
	}
	if err := newRoute(live, next, terms{assist: p.Assist}).obstacle(); err != nil {
		return err
	}
	if p.Unfinished {
		// Run meets the same error, if it lasts.
		p.record, _ = loadRecord(ctx, p.Cluster, live.Name)
	}
	p.look(ctx, live, next)
	p.Dropped, p.RemovedFields = p.route.dropped, p.route.removed
	p.Objects, p.Losses, p.Warnings = p.found.objects, p.found.losses(), p.found.warnings()
	if p.route.blind {
		p.Unchecked = true
		p.Warnings = append(p.Warnings, "will store objects as "+next.storage()+", and loss was not checked: only the incoming operator can convert them")
	}
	if !p.hasWork() {
		p.Task = nil
		return nil
	}
	p.describe()
	return p.arm()
}

// look reads what can be read without changing the CRD.
func (p *planner) look(ctx context.Context, live, next *definition) {
	r, err := findRoute(ctx, p.Cluster, live, next, terms{assist: p.Assist})
	p.route, p.found, p.unread, p.staged = r, newFindings(), err, r.forCheck() == nil
	p.Unchecked = err != nil
	if err != nil || (!r.rewrite && !r.lossy() && !r.reshapes()) {
		return
	}
	versions := slices.DeleteFunc(r.reads(), func(version string) bool {
		return !live.serves(version) || (r.needsOperator() && !p.staged && !live.stores(version))
	})
	p.found, p.unread = check{route: r, versions: versions, validates: true}.run(ctx, p.Cluster)
	p.Unchecked = (r.lossy() && (p.unread != nil || !p.staged)) || (r.firstHop && next.hasWebhook())
}

func (p *planner) hasWork() bool {
	r := p.route
	if r.rewrite || (len(p.Losses) > 0 && !p.AllowDataLoss) || (p.Assist && r.dropsWebhook()) {
		return true
	}
	if p.Assist && p.record != nil && p.record.For == r.next.fingerprint() && !r.arrived() && len(p.record.gone(r.live)) == 0 {
		p.Warnings = append(p.Warnings, "is ready for the new CRD, which the neighbour has yet to apply")
		return false
	}
	return p.Unfinished || r.live.mark != nil || len(p.Losses) > 0 || !p.staged || (p.Unchecked && p.unread != nil)
}

func (p *planner) describe() {
	r, t := p.route, p.Task
	objects := "its objects"
	if p.unread == nil && (p.staged || p.Objects > 0) {
		objects = count(p.Objects)
	}
	target := r.target
	if r.firstHop && !r.next.has(target) {
		target = r.next.storage()
	}
	from := r.next.lacks(r.sources)
	if len(from) == 0 {
		from = slices.DeleteFunc(slices.Clone(r.sources), func(version string) bool { return version == target })
	}
	switch {
	case r.rewrite && (r.stale || len(from) == 0):
		t.Summary = fmt.Sprintf("migrates %s, since managedFields name %s", objects, cmp.Or(strings.Join(r.dropped, " or "), "other versions"))
		t.Done = "migrated to " + target
	case r.rewrite:
		t.Summary = fmt.Sprintf("migrates %s from %s to %s", objects, strings.Join(from, " and "), target)
		t.Done = fmt.Sprintf("migrated from %s to %s", strings.Join(from, " and "), target)
	case len(p.Losses) > 0 && p.AllowDataLoss:
		t.Summary, t.Done = "backs up "+count(p.found.losing.count), "backed up"
	case p.Unfinished || (r.live.mark != nil && !r.lossy()):
		t.Summary, t.Done = "finishes its migration", "migration finished"
	case r.dropsWebhook() && !r.lossy():
		t.Summary, t.Done = "drops its conversion webhook, which the neighbour cannot", "conversion webhook dropped"
	default:
		t.Summary, t.Done = "checks "+objects+" for loss", "checked for loss"
	}
	if r.rewrite && target != r.live.storage() {
		t.Details = append(t.Details, fmt.Sprintf("an interim CRD has both %s and %s meanwhile", r.live.storage(), target))
	}
	if p.AllowDataLoss && len(p.Losses) > 0 {
		if r.rewrite {
			t.Details = append(t.Details, "backs up "+count(p.found.losing.count)+" first")
		}
		p.Warnings = append(p.Warnings, p.found.lossWarnings(r.live.Name)...)
	} else if p.awaitsOperator() {
		t.Details = append(t.Details, p.found.lossLines("would lose")...)
	}
	if why := p.whyUnchecked(); why != "" {
		t.Details = append(t.Details, "loss was not checked: "+why)
	}
}

func (p *planner) whyUnchecked() string {
	r := p.route
	unserved := slices.DeleteFunc(r.reads(), r.live.serves)
	switch {
	case !p.Unchecked:
		return ""
	case p.unread != nil:
		return p.unread.Error()
	case r.needsOperator() || (r.firstHop && r.next.hasWebhook()):
		return "only the incoming operator can convert to " + r.next.storage() + "; sync starts it first, and checks then"
	case len(unserved) > 0:
		return strings.Join(unserved, " and ") + " is not served; sync serves it, and checks then"
	}
	return ""
}

// awaitsOperator reports whether the task needs the incoming operator ready. That
// may need the new version served before it can start, so it is not asked for sooner.
func (p *planner) awaitsOperator() bool {
	return p.route.needsOperator() && p.staged && len(p.Backend) > 0
}

// arm gives the task its needs and its work, and returns its refusal.
func (p *planner) arm() error {
	r, t := p.route, p.Task
	if p.awaitsOperator() {
		for _, id := range p.Backend {
			t.Needs = append(t.Needs, task.Need{Object: id, State: task.Ready})
		}
	}
	in, warns := p.Input, p.Unchecked || p.unread != nil
	t.Run = func(ctx context.Context, progress func(string)) (task.Result, error) {
		m := &migration{
			cluster: in.Cluster, name: r.live.Name, next: r.next, terms: terms{assist: in.Assist},
			allowLoss: in.AllowDataLoss, operatorDue: len(t.Needs) < len(in.Backend), warns: warns,
			apply: in.Apply, progress: progress,
		}
		err := m.run(ctx)
		if errors.Is(err, errLoss) {
			err = fmt.Errorf("%s: %w", t.Object, err)
		}
		return task.Result{}, err
	}
	// Until the incoming operator is ready, the old one may have been answering.
	if p.AllowDataLoss || p.awaitsOperator() {
		return nil
	}
	return p.found.refusal(r)
}

// obstacle returns why a route cannot be taken, whatever the objects hold.
func (r *route) obstacle() error {
	live, next := r.live.Spec, r.next.Spec
	switch {
	case live.Scope != next.Scope:
		return problem.Hint(fmt.Errorf("its scope cannot change from %s to %s", live.Scope, next.Scope),
			"give the new kind another name, or save the objects, delete the CRD and create them again")
	case live.Names.Kind != next.Names.Kind:
		return problem.Hint(fmt.Errorf("its kind cannot change from %s to %s", live.Names.Kind, next.Names.Kind),
			"give the new kind a CRD of its own")
	case r.live.DeletionTimestamp != nil && r.rewrite:
		return problem.Hint(errors.New("it is being deleted, so its objects cannot be migrated"), "sync again once it has gone")
	case r.assist && r.next.hasWebhook() && (r.switches || r.firstHop):
		return problem.Hint(
			fmt.Errorf("only the incoming operator can convert its objects to %s, and --assist does not start operators", r.next.storage()),
			"first commit a release whose CRD has both %s and %s, or suspend the neighbour and sync once without --assist",
			r.live.storage(), r.next.storage())
	}
	return nil
}
