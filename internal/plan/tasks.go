package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// addTask puts a task in the plan.
func (p *pass) addTask(t task.Task) *Step {
	s := &Step{ID: t.Object, Action: Perform, Task: &t}
	if t.Refusal != nil {
		s.Err = standing{t.Refusal}
	}
	p.plan.Tasks = append(p.plan.Tasks, s)
	return s
}

// planCertificates returns the objects with their CAs injected.
func (p *pass) planCertificates(ctx context.Context, objects []bundle.Object) ([]bundle.Object, error) {
	plan := certs.Plan
	if p.Options.Assist {
		plan = certs.Assist
	}
	result, err := plan(ctx, certs.Input{
		Bundle: p.name, Objects: objects, Cluster: p.Cluster, Reader: p.View, Now: p.now,
		CertManagerComing: p.Siblings.certManager, Writing: !p.Options.Preview, Options: p.Options.Certs,
	})
	if err != nil {
		return nil, err
	}
	for _, t := range result.Tasks {
		p.addTask(t)
	}
	p.plan.Notes, p.plan.Certificates = append(p.plan.Notes, result.Notes...), result.Certificates
	p.View.WakeAt(result.Wake)
	if len(result.Objects) < len(objects) {
		p.standIns = map[object.ID]bool{}
		for _, o := range objects {
			p.standIns[o.ID()] = true
		}
		for _, o := range result.Objects {
			delete(p.standIns, o.ID())
		}
	}
	return result.Objects, nil
}

// watchCRDs stands in for inspect under Assist, where only CRDs are of interest.
func (p *pass) watchCRDs(ctx context.Context) {
	for _, s := range p.plan.Steps {
		if s.ID.Is(object.CRD) && !s.Object.Encrypted {
			s.Live, s.Err = p.View.Metadata(ctx, s.ID)
		}
	}
}

// migration is what a change to a CRD was found to take. It holds while basis
// does, but not for long if it depends on the objects' values.
type migration struct {
	basis  string
	at     time.Time
	until  time.Time
	pause  time.Duration
	result migrate.Result
}

func (p *pass) planMigrations(ctx context.Context) {
	for i, s := range p.plan.Steps {
		if !s.ID.Is(object.CRD) || s.Live == nil || s.Err != nil || s.Action != Update && s.Action != Unchanged ||
			s.Live.Annotations[object.PausedAnnotation] == "true" {
			continue
		}
		result, err := p.migration(ctx, i)
		if err != nil {
			s.Err = fmt.Errorf("checking what the change does to stored objects: %w", err)
			continue
		}
		if s.Migration = result; result == nil {
			continue
		}
		for _, warning := range result.Warnings {
			p.warn(s.ID, warning)
		}
		if result.Task == nil {
			continue
		}
		t := *result.Task
		t.Holds = append(slices.Clip(t.Holds), s.ID)
		for _, j := range p.graph.Operator(i) {
			// What does not exist yet has no old version to keep.
			if dependant := p.plan.Steps[j]; dependant.Live != nil || !dependant.ID.IsRBAC() {
				t.Holds = append(t.Holds, dependant.ID)
			}
			// An OLM operator's CRDs are one release: while it stays old, so do they.
			for _, n := range p.plan.Steps[j].Object.Needs {
				if t.Refusal != nil && n.Object.Is(object.CRD) && !slices.Contains(t.Holds, n.Object) {
					t.Holds = append(t.Holds, n.Object)
				}
			}
		}
		step := p.addTask(t)
		step.Migration, step.wanted, step.Object.Origin = result, s.wanted, s.Object.Origin
	}
}

func (p *pass) migration(ctx context.Context, i int) (*migrate.Result, error) {
	s := p.plan.Steps[i]
	unfinished, err := migrate.Unfinished(ctx, p.View, p.Cluster.StateNamespace, s.ID.Name)
	if err != nil || s.Action == Unchanged && !unfinished && !p.Options.Assist {
		return nil, err
	}
	basis := fmt.Sprint(s.basis(), unfinished, p.Bundle.Spec.AllowDataLoss)
	m, ok := p.migrations[s.ID]
	// While the CRD waits for its turn, an object can gain a value that it would drop.
	aged := m.result.Task == nil && s.Action == Update && p.setbackOf(s) == nil
	if !ok || m.basis != basis || aged || !m.until.IsZero() && p.now.After(m.until) {
		if err := p.setbackOf(s); err != nil {
			return nil, err
		}
		m = migration{basis: basis, pause: m.pause}
		if m.result, err = p.checkMigration(ctx, i, unfinished); err != nil {
			return nil, err
		}
		if m.at = time.Now(); m.result.Task != nil && m.result.Task.Refusal != nil {
			m.pause = min(max(2*m.pause, 2*time.Second), time.Minute)
			m.until = p.now.Add(m.pause)
		}
		if p.migrations == nil {
			p.migrations = map[object.ID]migration{}
		}
		p.migrations[s.ID] = m
	}
	p.View.WakeAt(m.until)
	return &m.result, nil
}

func (p *pass) checkMigration(ctx context.Context, i int, unfinished bool) (migrate.Result, error) {
	s := p.plan.Steps[i]
	current, err := p.Cluster.Get(ctx, s.ID)
	if err != nil || current == nil {
		return migrate.Result{}, err
	}
	in := migrate.Input{
		Cluster: p.Cluster, Live: current, Incoming: s.Object.Unstructured, Unfinished: unfinished,
		AllowDataLoss: slices.Contains(p.Options.AllowDataLoss, s.ID.Name) || slices.Contains(p.Bundle.Spec.AllowDataLoss, s.ID.Name),
	}
	for _, j := range p.graph.ConversionBackend(i) {
		in.Backend = append(in.Backend, p.graph.IDs[j])
	}
	if p.Options.Assist {
		return migrate.Assist(ctx, in)
	}
	in.Incoming, in.Apply = incoming(s), p.applyCRD(s.ID, s.Write)
	return migrate.Plan(ctx, in)
}

// incoming is the CRD as it will be: git's, with the fields that others own.
func incoming(s *Step) *unstructured.Unstructured {
	u := s.Write.Body()
	if s.predicted != nil {
		u.Object["spec"] = s.predicted.Object["spec"]
	}
	return u
}

// applyCRD returns a function that applies a CRD over whatever a migration has made of it.
func (pl *Planner) applyCRD(id object.ID, planned write.Request) func(context.Context) error {
	return func(ctx context.Context) error {
		current, err := pl.Cluster.Get(ctx, id)
		if err != nil {
			return err
		}
		r := planned
		if r.Live, r.Pinned, r.Switch, r.TakeOver = nil, false, nil, true; current != nil {
			r.Live = write.Metadata(current)
			if sw, switching := findSwitch(id, r.Content, current.Object); switching && (planned.Switch != nil || sw.fromGit(r, current)) {
				r.Switch = sw.patch(r.Content)
			}
		}
		_, err = r.Apply(ctx, pl.Cluster)
		return err
	}
}
