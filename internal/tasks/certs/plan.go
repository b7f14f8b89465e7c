package certs

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

// planner holds what the stages of one Plan, Assist or Keep hand on to each other.
type planner struct {
	Input
	started time.Time
	result  Result

	// The bundle's objects that certificates concern.
	services, callers, workloads, certManager []bundle.Object
	secrets                                   map[object.ID]bundle.Object
	// applies has the callers and workloads that the caller of Plan goes on to
	// apply. Any other can only be patched.
	applies map[object.ID]bool
	// unapplied is set if no one applies the objects, so that nothing undoes a patch.
	unapplied bool

	// noCertManager says that the bundle relies on a cert-manager that is neither
	// installed nor coming, so its injection annotations are ours to fulfil.
	noCertManager bool
	// requests are for serving certificates, and roots for the CAs of CA Issuers.
	requests []*request
	roots    []*request
	// ceded maps each Certificate that cert-manager fulfils to its Secret.
	ceded map[object.ID]object.ID

	tasks []*task.Task
	// edited holds the copies that replace objects; a zero Object removes one.
	edited map[*unstructured.Unstructured]bundle.Object
}

// Plan decides what the certificates of a bundle that evenkeel applies need now.
// CAs and restarts go into Result.Objects. It writes nothing, and reads nothing
// for a bundle that asks for no certificate.
func Plan(ctx context.Context, in Input) (Result, error) {
	p := newPlanner(in)
	for _, o := range slices.Concat(p.callers, p.workloads) {
		p.applies[o.ID()] = true
	}
	return p.run(ctx,
		p.findCertManager,
		p.standInForCertManager,
		p.dropServedElsewhere,
		p.requestServices,
		p.planRoots,
		p.planLeaves,
		p.injectCallers,
		p.stampWorkloads,
		p.patchWorkloads,
	)
}

// Assist is Plan for a bundle whose objects another tool applies. CAs and
// restarts are patches of the live objects, and Result.Objects is unchanged.
func Assist(ctx context.Context, in Input) (Result, error) {
	p := newPlanner(in)
	return p.run(ctx,
		p.findCertManager,
		p.noteMissingCertManager,
		p.dropServedElsewhere,
		p.dropAbsentServices,
		p.requestServices,
		p.planLeaves,
		p.patchCallers,
		p.patchWorkloads,
		p.noteUnlistedWorkloads,
	)
}

// Keep is Plan for a bundle that evenkeel has applied, and is not to apply now. As in
// Assist, CAs and restarts are patches of the live objects.
func Keep(ctx context.Context, in Input) (Result, error) {
	p := newPlanner(in)
	p.unapplied = true
	return p.run(ctx,
		p.findCertManager,
		p.standInForCertManager,
		p.dropServedElsewhere,
		p.dropAbsentServices,
		p.requestServices,
		p.planRoots,
		p.planLeaves,
		p.patchCallers,
		p.patchWorkloads,
	)
}

func (p *planner) run(ctx context.Context, stages ...func(context.Context) error) (Result, error) {
	if err := p.Options.Check(); err != nil {
		return Result{}, err
	}
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return Result{}, err
		}
	}
	return p.finish(), nil
}

func newPlanner(in Input) *planner {
	p := &planner{
		Input:   in,
		started: time.Now(),
		secrets: map[object.ID]bundle.Object{},
		applies: map[object.ID]bool{},
		ceded:   map[object.ID]object.ID{},
		edited:  map[*unstructured.Unstructured]bundle.Object{},
	}
	p.Options = in.Options.withDefaults()
	if p.Now.IsZero() {
		p.Now = p.started
	}
	for _, o := range in.Objects {
		id := o.ID()
		_, runsPods := object.PodTemplatePath(id.GroupKind())
		switch {
		case id.Is(object.Secret):
			p.secrets[id] = o
		case o.Encrypted:
		case asksForCertificate(o.Unstructured):
			p.services = append(p.services, o)
		case runsPods:
			p.workloads = append(p.workloads, o)
		case id.Is(certificateKind), id.Is(issuerKind), id.Is(clusterIssuerKind):
			p.certManager = append(p.certManager, o)
		case len(endpoints(o.Unstructured)) > 0:
			p.callers = append(p.callers, o)
		}
	}
	return p
}

func (p *planner) finish() Result {
	p.result.Objects = p.Objects
	if len(p.edited) > 0 {
		p.result.Objects = make([]bundle.Object, 0, len(p.Objects))
		for _, o := range p.Objects {
			if changed, ok := p.edited[o.Unstructured]; ok {
				o = changed
			}
			if o.Unstructured != nil {
				p.result.Objects = append(p.result.Objects, o)
			}
		}
	}
	for _, t := range p.tasks {
		p.result.Tasks = append(p.result.Tasks, *t)
	}
	return p.result
}

// edit applies change to a copy of o, and of the masked form that diffs print.
func (p *planner) edit(o bundle.Object, change func(*unstructured.Unstructured)) {
	copied, ok := p.edited[o.Unstructured]
	if !ok {
		copied = o
		copied.Unstructured = o.DeepCopy()
		copied.Masked = o.Masked.DeepCopy()
		p.edited[o.Unstructured] = copied
	}
	change(copied.Unstructured)
	if copied.Masked != nil {
		change(copied.Masked)
	}
}

// add puts a task in the plan. Later stages add to its Holds through the result.
func (p *planner) add(t task.Task) *task.Task {
	t.Kind = task.Certificate
	t.Upkeep = true
	p.tasks = append(p.tasks, &t)
	return &t
}

// work makes a Task's Run of something quick that adds nothing to the inventory.
func work(do func(context.Context) error) func(context.Context, func(string)) (task.Result, error) {
	return func(ctx context.Context, _ func(string)) (task.Result, error) { return task.Result{}, do(ctx) }
}

// refuse adds a task that says why id cannot be served. As everywhere, err
// begins with the object that is at fault.
func (p *planner) refuse(id object.ID, err error) *task.Task {
	return p.add(task.Task{Object: id, Summary: "cannot be given a certificate", Refusal: err})
}

func (p *planner) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.result.Notes, note) {
		p.result.Notes = append(p.result.Notes, note)
	}
}

// due reports whether at has come, and otherwise asks to be woken then.
func (p *planner) due(at time.Time) bool {
	if !p.Now.Before(at) {
		return true
	}
	p.wakeAt(at)
	return false
}

// wakeAt asks for another plan no later than at.
func (p *planner) wakeAt(at time.Time) { p.result.Wake = parallel.Earliest(p.result.Wake, at) }

// clock is the present on the clock of Input.Now. A wait must start from the
// write that it follows, which may be long after planning.
func (p *planner) clock() time.Time { return p.Now.Add(time.Since(p.started)) }

// getIfAllowed reads a live object that planning can do without. One that may
// not be read counts as absent.
func (p *planner) getIfAllowed(ctx context.Context, id object.ID) (*unstructured.Unstructured, error) {
	u, err := p.Reader.Get(ctx, id)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return u, err
}

// readSecret returns a private copy of a live Secret, or nil.
func readSecret(ctx context.Context, reader task.Reader, id object.ID) (*corev1.Secret, error) {
	u, err := reader.Get(ctx, id)
	if u == nil || err != nil {
		return nil, err
	}
	return toSecret(u)
}

func toSecret(u *unstructured.Unstructured) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	// The converter's error may quote a value.
	if runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, secret) != nil {
		return nil, fmt.Errorf("%s: not a well-formed Secret", object.IDOf(u))
	}
	return secret, nil
}

func hold(t *task.Task, id object.ID) {
	if !slices.Contains(t.Holds, id) {
		t.Holds = append(t.Holds, id)
	}
}
