package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/predict"
	"github.com/evenkeel-dev/evenkeel/internal/kube/validate"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan/order"
)

// scheduler decides which steps can run in this pass, and what the others wait for.
type scheduler struct {
	*pass
	// nodes are the steps by graph node, the ends of sync waves included.
	nodes []*Step
	// holds are the tasks that hold each node.
	holds map[int][]*Step
	// spared are, for a CRD under migration, the nodes that the migration itself needs.
	spared map[int]map[int]bool
	// ownWait is what a CRD would wait for if no migration held it.
	ownWait   map[object.ID]error
	namespace *Step
	// firstPrune is what is to be pruned before anything is applied.
	firstPrune *Step
}

func (sc *scheduler) gate() error {
	if err := sc.Gate(); err != nil || sc.firstPrune == nil {
		return err
	}
	return problem.Waitf("waits for %s to be pruned", sc.firstPrune.ID)
}

func (p *pass) schedule(ctx context.Context) {
	sc := &scheduler{pass: p, nodes: slices.Clone(p.plan.Steps), ownWait: map[object.ID]error{}}
	if p.Options.Prune == PruneFirst && p.plan.PruneHold == nil {
		if i := slices.IndexFunc(p.plan.Prunes, func(s *Step) bool { return s.Action == Prune && (s.Err == nil || problem.Waiting(s.Err)) }); i >= 0 {
			sc.firstPrune = p.plan.Prunes[i]
		}
	}
	sc.indexHolds()
	sc.planNamespace(ctx)
	for len(sc.nodes) < len(p.graph.Edges) {
		sc.nodes = append(sc.nodes, &Step{})
	}
	for _, i := range p.graph.Sorted {
		s := sc.nodes[i]
		switch {
		case s.Action == "":
			s.Err = sc.edges(ctx, i)
		case s.Pending():
			sc.place(ctx, i)
		}
		if s.Err == nil && (s.Action.Writes() || len(s.Follows) > 0) {
			p.plan.Work = append(p.plan.Work, s)
		}
	}
	for _, t := range p.plan.Tasks {
		if t.Err == nil {
			t.Err = sc.taskWait(ctx, t)
		}
		if t.Err == nil {
			p.plan.Work = append(p.plan.Work, t)
		}
	}
	// A task can also turn out to be behind the failure of an object that it needs.
	for i, tasks := range sc.holds {
		s := sc.nodes[i]
		if j := slices.IndexFunc(tasks, func(t *Step) bool { return hopeless(t.Err) }); j >= 0 && s.Err != nil && !hopeless(s.Err) && s.Cause != Repair {
			s.Err = waitForTask(s, tasks[j])
		}
	}
	switch {
	case p.Options.Assist:
		p.plan.Steps = slices.DeleteFunc(p.plan.Steps, func(s *Step) bool { return s.Err == nil })
	case sc.namespace != nil:
		p.plan.Steps = append([]*Step{sc.namespace}, p.plan.Steps...)
	}
}

// planNamespace adds the bundle's own namespace, if nothing else will make it.
func (sc *scheduler) planNamespace(ctx context.Context) {
	id := object.NewID(object.Namespace, "", sc.Bundle.Spec.Namespace)
	if id.Name == "" || sc.Siblings.claims[id] != "" || sc.Options.Assist ||
		len(sc.plan.Tasks) == 0 && !slices.ContainsFunc(sc.plan.Steps, (*Step).Pending) {
		return
	}
	if missing, err := sc.View.Missing(ctx, id); !missing || err != nil {
		return
	}
	s := &Step{ID: id, Action: Create, Cause: FromGit, Implicit: true, Note: "is the bundle's namespace, and is never pruned"}
	s.Resource, _ = sc.Cluster.Resource(ctx, object.Namespace, "") // Missing has just found it.
	s.Write.Resource, s.Write.Content = s.Resource, object.Map{"apiVersion": "v1", "kind": id.Kind, "metadata": object.Map{"name": id.Name}}
	s.Object.Unstructured = unstructuredOf(s.Write.Content)
	if s.After, s.Err = s.Object.Unstructured, sc.setbackOf(s); s.Err == nil {
		sc.plan.Work = append(sc.plan.Work, s)
	}
	sc.namespace = s
}

// place decides on a step that has a write to make, or that could not be compared.
func (sc *scheduler) place(ctx context.Context, i int) {
	s := sc.nodes[i]
	// Putting back what we applied before needs nothing that it did not need then.
	repair := s.Cause == Repair && s.Action == Update
	var wait error
	if !repair && s.Action != Unchanged {
		wait = firstOf(sc.outside(ctx, i), sc.edges(ctx, i))
	}
	if s.Cause != Repair {
		wait = firstOf(wait, sc.gate())
	}
	sc.ownWait[s.ID] = firstOf(s.Err, wait)
	for _, t := range sc.holds[i] {
		if !repair || t.ID == s.ID {
			wait = firstOf(wait, waitForTask(s, t))
		}
	}
	if sc.now.Before(s.notBefore) {
		sc.View.WakeAt(s.notBefore)
		wait = firstOf(wait, problem.Waitf("waits before its next repair, since something keeps changing or deleting it"))
	}
	if sc.Options.Preview {
		sc.checkLocally(i)
	}
	switch early := sc.askedTooEarly(ctx, i); {
	case early != nil && sc.Options.Preview:
		s.Unchecked, s.Err = "it depends on "+early.String()+", which changes too", wait
	case early != nil:
		s.Err = firstOf(wait, problem.Waitf("waits for %s", early))
	case s.Err != nil && s.Live != nil && s.Live.DeletionTimestamp != nil:
	case s.Err != nil:
		sc.Settle(s, s.Err)
	default:
		s.Err = wait
	}
}

// askedTooEarly returns the object whose pending change may be why the server refused this one.
func (sc *scheduler) askedTooEarly(ctx context.Context, i int) *object.ID {
	s := sc.nodes[i]
	if statusOf(s.Err).Code == 0 || errors.As(s.Err, new(standing)) || !s.Action.Writes() {
		return nil
	}
	admission := (apierrors.IsForbidden(s.Err) || apierrors.IsNotFound(s.Err)) && !deniedByRBAC(s.Err)
	for _, e := range sc.graph.Edges[i] {
		if dep := sc.nodes[e.To]; dep.Action.Writes() && (admission || dep.ID.Is(object.CRD) && e.Bond == order.Requires || e.Bond == order.Calls) {
			return &dep.ID
		}
	}
	if crd := sc.Siblings.crds[s.ID.GroupKind()]; crd != nil && (sc.Options.Preview || sc.gate() != nil) {
		id := object.IDOf(crd)
		if _, ours := sc.graph.Index(id); !ours && (!sc.Options.Preview || sc.schemasChange(ctx, crd)) {
			return &id
		}
	}
	return nil
}

// schemasChange reports whether another bundle's CRD may differ from the live one in what it accepts.
func (sc *scheduler) schemasChange(ctx context.Context, crd *unstructured.Unstructured) bool {
	current, _ := sc.View.Get(ctx, object.IDOf(crd)) // One that cannot be read may differ.
	return current == nil || !fields.Equal(
		object.At(predict.Normalize(current).Object, "spec", "versions"), object.At(predict.Normalize(crd).Object, "spec", "versions"))
}

// checkLocally validates a custom resource against a CRD that the server does not have yet.
func (sc *scheduler) checkLocally(i int) {
	s := sc.nodes[i]
	crd := sc.Siblings.crds[s.ID.GroupKind()]
	if crd == nil || !s.Action.Writes() {
		return
	}
	if j, ours := sc.graph.Index(object.IDOf(crd)); ours && !sc.nodes[j].Action.Writes() {
		return
	}
	s.Err = firstOf(fitsCRD(crd, s), s.Err)
}

func fitsCRD(crd *unstructured.Unstructured, s *Step) error {
	err := validate.Object(crd, s.Object.Unstructured)
	if err == nil {
		return nil
	}
	if s.Masked {
		err = errors.New("the reason is withheld, since it may quote a secret")
	}
	// Not wrapped: it must not pass for an answer of the server's, which the new CRD might change.
	return fmt.Errorf("does not fit the incoming CRD: %s", err.Error())
}

func firstOf(errs ...error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}
