package plan

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// scheduler decides which steps can run in this pass, and what the others wait for.
type scheduler struct {
	*pass
	// nodes are the steps by graph node. Those past the objects are the ends of
	// sync waves, and have no Action.
	nodes []*draft
	// holds are the tasks that hold each node.
	holds map[int][]*draft
	// heldPrunes has a task that holds each object that has left git, if one does.
	heldPrunes map[object.ID]*draft
	// spared are, for an object that a task acts for, the nodes that go ahead of that task.
	spared map[int]map[int]bool
	// ownWait is what such an object would wait for if no task held it.
	ownWait map[int]error
	// firstPrune is what is to be pruned before anything is applied.
	firstPrune *draft
	// obstacles are the prunes of policies that refuse git's changes.
	obstacles []*draft
}

// schedule fills the plan's Work, and gives each other pending step its Err.
func (p *pass) schedule(ctx context.Context) error {
	sc := &scheduler{
		pass: p, nodes: slices.Clone(p.steps),
		holds: map[int][]*draft{}, heldPrunes: map[object.ID]*draft{}, spared: map[int]map[int]bool{}, ownWait: map[int]error{},
	}
	for len(sc.nodes) < len(p.graph.Edges) {
		sc.nodes = append(sc.nodes, draftOf(Step{}))
	}
	sc.indexHolds()
	sc.placePrunes()
	if p.namespace != nil && p.namespace.Err == nil {
		sc.enqueue(p.namespace)
	}
	for _, i := range p.graph.Sorted {
		d := sc.nodes[i]
		switch {
		case d.endsWave():
			d.Err = sc.edges(ctx, i)
		case d.Pending():
			d.Err = sc.objectErr(ctx, i)
		}
		if d.Err == nil && (d.Action.Writes() || len(d.job.Follows) > 0) {
			sc.enqueue(d)
		}
	}
	sc.placeTasks(ctx)
	sc.retirePolicies()
	return nil
}

func (d *draft) endsWave() bool { return d.Action == "" }

func (sc *scheduler) enqueue(d *draft) {
	if !d.endsWave() {
		d.job.Step = &d.Step
	}
	sc.plan.Work = append(sc.plan.Work, &d.job)
}

// gate returns what all of git's changes wait for.
func (sc *scheduler) gate() error {
	if err := sc.askGate(); err != nil || sc.firstPrune == nil {
		return err
	}
	return problem.Waitf("waits for %s to be pruned", sc.firstPrune.ID)
}

func (sc *scheduler) placePrunes() {
	for _, d := range sc.prunes {
		if d.Err != nil && !d.beingDeleted() {
			d.Err = sc.classify(&d.Step, d.Err, sc.mayLag)
		}
		if sc.options.Prune != PruneFirst || sc.plan.PruneHold != nil || !d.Deletes() {
			continue
		}
		// The old operator may need it for as long as that is held.
		switch t := sc.heldPrunes[d.ID]; {
		case d.behind != nil:
			d.Err = cmp.Or(d.Err, Behind(d.behind.Err, d.behind.ID.String()))
		case t != nil:
			d.Err = cmp.Or(d.Err, waitForTask(d, t))
		case sc.firstPrune == nil && (d.Err == nil || problem.Waiting(d.Err)):
			sc.firstPrune = d
		}
	}
}

// beingDeleted reports whether the step waits for an object to go, which a watch will tell of.
func (d *draft) beingDeleted() bool { return d.Live != nil && d.Live.DeletionTimestamp != nil }

// objectErr returns why a step that has a write to make, or that could not be
// compared, does not run in this pass.
func (sc *scheduler) objectErr(ctx context.Context, i int) error {
	d := sc.nodes[i]
	wait := sc.objectWait(ctx, i)
	if first := sc.askedTooEarly(i, func(*unstructured.Unstructured) bool { return sc.gate() != nil }); first != nil {
		return cmp.Or(wait, problem.Waitf("waits for %s", first))
	}
	if policy := sc.relaxing(i); policy != nil {
		if policy.Action == Prune {
			sc.obstacles = append(sc.obstacles, policy)
		}
		return cmp.Or(wait, problem.Waitf("waits for %s, which refuses it, and which this commit changes too", policy.ID))
	}
	switch {
	case sc.refusedTooEarly(d), sc.denialOf(d) != nil && sc.gate() != nil:
		return wait
	case d.Err == nil:
		return wait
	case d.beingDeleted():
		return d.Err
	}
	return sc.classify(&d.Step, d.Err, sc.mayLag)
}

// objectWait returns the first thing that an object's write waits for.
//
// Putting back what we applied before needs nothing that it did not need then. So a
// repair waits for no commit, and for no task but its own or one of upkeep.
func (sc *scheduler) objectWait(ctx context.Context, i int) error {
	d := sc.nodes[i]
	repair := d.Cause == Repair
	var wait error
	if d.Action != Unchanged && d.Action != Observe && (!repair || d.Action != Update) {
		wait = cmp.Or(sc.outside(ctx, i), sc.edges(ctx, i))
	}
	if !repair {
		if d.behind != nil {
			wait = Behind(d.behind.Err, d.behind.ID.String())
		}
		wait = cmp.Or(wait, sc.gate())
		if wait == nil {
			wait = sc.awaitEndpoints(ctx, i)
		}
	}
	if sc.spared[i] != nil {
		sc.ownWait[i] = wait
	}
	for _, t := range sc.holds[i] {
		if wait == nil && (!repair || t.ID == d.ID || t.Task.Upkeep && d.Action != Update) {
			wait = waitForTask(d, t)
		}
	}
	return cmp.Or(wait, sc.slowed(d))
}

// askedTooEarly returns the object whose pending change may be why the server
// refused the one at index i. changing tells that of another bundle's CRD.
func (p *pass) askedTooEarly(i int, changing func(crd *unstructured.Unstructured) bool) *object.ID {
	d := p.steps[i]
	if d.Err == nil || !fromServer(d.Err) || Attempted(d.Err) || !d.Action.Writes() {
		return nil
	}
	admission := (apierrors.IsForbidden(d.Err) || apierrors.IsNotFound(d.Err)) && !deniedByRBAC(d.Err)
	for _, e := range p.graph.Edges[i] {
		if e.To >= len(p.steps) {
			continue // The end of a wave.
		}
		if dep := p.steps[e.To]; dep.Action.Writes() && (admission || dep.ID.Is(object.CRD) && e.Bond == order.Requires || e.Bond == order.Calls) {
			return &dep.ID
		}
	}
	if crd := p.Siblings.crds[d.ID.GroupKind()]; crd != nil {
		id := object.IDOf(crd)
		if _, ours := p.graph.Index(id); !ours && changing(crd) {
			return &id
		}
	}
	return nil
}
