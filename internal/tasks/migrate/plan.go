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

// Plan works out what must happen before evenkeel applies in.Incoming. It only
// reads, and what it cannot read is reported as not checked. Whatever is wrong with
// the change is the Task's Refusal, so that it holds only what depends on this CRD.
func Plan(ctx context.Context, in Input) (Result, error) {
	p := newPlanner(in, facts{})
	p.Task.Traits = task.Traits{AppliesObject: true, Costly: true}
	err := p.inspect(ctx)
	switch {
	case err != nil:
	case p.blocksApply() || p.hasLooseEnds():
		err = p.schedule(applyWith(in.Apply))
	default:
		p.Task = nil
	}
	return p.result(err), ctx.Err()
}

// Assist is Plan for a CRD that another tool, the neighbour, applies along with
// its operator. The task clears the way, and a later one confirms the outcome.
func Assist(ctx context.Context, in Input) (Result, error) {
	p := newPlanner(in, facts{keepsOperator: true, nextIsPartial: true})
	// If the neighbour is ahead of us, a migration would move storage backwards.
	p.Task.Traits = task.Traits{AppliesObject: true, Costly: true, NeedsLatestSource: true}
	err := p.inspect(ctx)
	switch {
	case err != nil:
	case p.blocksApply() || p.route.dropsWebhook():
		err = p.schedule(handOver)
	case p.handedOver(ctx):
		p.Warnings = append(p.Warnings, "is ready for the new CRD, which the neighbour has yet to apply")
		p.Task = nil
	case p.hasLooseEnds():
		err = p.schedule(handOver)
	default:
		p.Task = nil
	}
	return p.result(err), ctx.Err()
}

// planner is one call of Plan or Assist.
type planner struct {
	Input
	Result
	facts facts
	route *route
	found *findings
	// unread is why the objects could not all be read, if they could not.
	unread error
	// checkable says that the check needs no interim CRD.
	checkable bool
}

func newPlanner(in Input, f facts) *planner {
	id := object.IDOf(in.Incoming)
	t := &task.Task{Kind: task.Migration, Object: id, Writes: []object.ID{id}, Summary: "cannot be changed"}
	return &planner{Input: in, Result: Result{Task: t}, facts: f}
}

// result returns the Result, with refusal in its Task unless that is nil.
func (p *planner) result(refusal error) Result {
	if refusal != nil {
		p.Task.Refusal = fmt.Errorf("%s: %w", p.Task.Object, refusal)
	}
	return p.Result
}

// inspect finds the route and what it would do to the objects. Its error is a refusal.
func (p *planner) inspect(ctx context.Context) error {
	live, err := define(p.Live)
	if err != nil {
		return err
	}
	next, err := define(p.Incoming)
	if err != nil {
		return err
	}
	if err := newRoute(live, next, p.facts).obstacle(); err != nil {
		return err
	}
	p.readObjects(ctx, live, next)
	p.Dropped = p.route.dropped
	p.RemovedFields = p.route.removed
	p.Objects = p.found.objects
	p.Losses = p.found.losses()
	p.Warnings = p.found.warnings()
	if p.route.unverifiable {
		p.Unchecked = true
		p.Warnings = append(p.Warnings, "will store objects as "+next.storage()+", and loss was not checked: only the incoming operator can convert them")
	}
	return nil
}

// readObjects reads what can be read without changing the CRD.
func (p *planner) readObjects(ctx context.Context, live, next *definition) {
	r, err := findRoute(ctx, p.Cluster, live, next, p.facts)
	p.route = r
	p.found = newFindings()
	p.unread = err
	p.checkable = r.forCheck() == nil
	p.Unchecked = err != nil
	if err != nil || (!r.rewrite && !r.lossy() && !r.reshapes()) {
		return
	}
	versions := slices.DeleteFunc(r.reads(), func(version string) bool {
		return !live.serves(version) || (r.needsOperator() && !p.checkable && !live.stores(version))
	})
	p.found, p.unread = check{route: r, versions: versions, validates: true}.run(ctx, p.Cluster)
	p.Unchecked = (r.lossy() && (p.unread != nil || !p.checkable)) || (r.firstHop && next.hasWebhook())
}

// blocksApply reports whether the server would refuse the incoming CRD, or we must.
func (p *planner) blocksApply() bool {
	return p.route.rewrite || (len(p.Losses) > 0 && !p.AllowDataLoss)
}

// hasLooseEnds reports whether a migration has yet to be confirmed, a backup to
// be taken, or a check to be made that planning could not.
func (p *planner) hasLooseEnds() bool {
	return p.Unfinished || p.route.live.mark != nil || len(p.Losses) > 0 || !p.checkable || (p.Unchecked && p.unread != nil)
}

// handedOver reports whether an earlier task has done all that can be done
// until the neighbour applies this very CRD.
func (p *planner) handedOver(ctx context.Context) bool {
	if !p.Unfinished {
		return false
	}
	r := p.route
	rec, _ := loadRecord(ctx, p.Cluster, r.live.Name) // The task meets the same error, if it lasts.
	return rec != nil && rec.For == r.next.fingerprint() && !r.complete() && len(rec.gone(r.live)) == 0
}

// describe gives the task its words.
func (p *planner) describe() {
	r := p.route
	t := p.Task
	objects := "its objects"
	if p.unread == nil && (p.checkable || p.Objects > 0) {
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
	case r.rewrite && (r.staleEntries || len(from) == 0):
		t.Summary = fmt.Sprintf("migrates %s, since managedFields name %s", objects, cmp.Or(strings.Join(r.dropped, " or "), "other versions"))
		t.Done = "migrated to " + target
	case r.rewrite:
		t.Summary = fmt.Sprintf("migrates %s from %s to %s", objects, strings.Join(from, " and "), target)
		t.Done = fmt.Sprintf("migrated from %s to %s", strings.Join(from, " and "), target)
	case len(p.Losses) > 0 && p.AllowDataLoss:
		t.Summary = "backs up " + count(p.found.losing.count)
		t.Done = "backed up"
	case p.Unfinished || (r.live.mark != nil && !r.lossy()):
		t.Summary = "finishes its migration"
		t.Done = "migration finished"
	case r.dropsWebhook() && !r.lossy():
		t.Summary = "drops its conversion webhook, which the neighbour cannot"
		t.Done = "conversion webhook dropped"
	default:
		t.Summary = "checks " + objects + " for loss"
		t.Done = "checked for loss"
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
	return p.route.needsOperator() && p.checkable && len(p.Backend) > 0
}

// schedule gives the task its words, its needs and its work, and returns its refusal.
func (p *planner) schedule(finish finisher) error {
	p.describe()
	if p.awaitsOperator() {
		for _, id := range p.Backend {
			p.Task.Needs = append(p.Task.Needs, task.Need{Object: id, State: task.Ready})
		}
	}
	p.Task.Run = func(ctx context.Context, progress func(string)) (task.Result, error) {
		err := p.newUpgrade(finish, progress).run(ctx)
		if errors.Is(err, errLoss) {
			err = fmt.Errorf("%s: %w", p.Task.Object, err)
		}
		return task.Result{}, err
	}
	// Until the incoming operator is ready, the old one may have been answering.
	if p.AllowDataLoss || p.awaitsOperator() {
		return nil
	}
	return p.found.refusal(p.route)
}

func (p *planner) newUpgrade(finish finisher, progress func(string)) *upgrade {
	m := &migration{cluster: p.Cluster, name: p.route.live.Name, allowLoss: p.AllowDataLoss, progress: progress}
	if p.Unchecked || p.unread != nil {
		// Planning did not see the objects, so the warnings about them are news.
		m.report = func(found *findings) {
			for _, line := range m.warnings(found) {
				progress(line)
			}
		}
	}
	return &upgrade{
		migration:   m,
		next:        p.route.next,
		facts:       p.facts,
		operatorDue: len(p.Backend) > 0 && !p.awaitsOperator(),
		finish:      finish,
	}
}

// obstacle returns why a route cannot be taken, whatever the objects hold.
func (r *route) obstacle() error {
	live := r.live.Spec
	next := r.next.Spec
	switch {
	case live.Scope != next.Scope:
		return problem.Hint(fmt.Errorf("its scope cannot change from %s to %s", live.Scope, next.Scope),
			"give the new kind another name, or save the objects, delete the CRD and create them again")
	case live.Names.Kind != next.Names.Kind:
		return problem.Hint(fmt.Errorf("its kind cannot change from %s to %s", live.Names.Kind, next.Names.Kind),
			"give the new kind a CRD of its own")
	case r.live.DeletionTimestamp != nil && r.rewrite:
		return problem.Hint(errors.New("it is being deleted, so its objects cannot be migrated"), "sync again once it has gone")
	case r.keepsOperator && r.next.hasWebhook() && (r.switchesConversion || r.firstHop):
		return problem.Hint(
			fmt.Errorf("only the incoming operator can convert its objects to %s, and --assist does not start operators", r.next.storage()),
			"first commit a release whose CRD has both %s and %s, or suspend the neighbour and sync once without --assist",
			r.live.storage(), r.next.storage())
	}
	return nil
}
