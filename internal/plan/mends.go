package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// When someone else drops a version that was served but never stored, objects can be
// left with managedFields that name it. Nothing then shows but a 500 for every apply.

// mend is what a look at the objects of a CRD has found. It holds while basis does.
type mend struct {
	task  *task.Task
	err   error
	basis string
}

// planMends adds a task for each CRD whose objects have such managedFields. They are
// looked at once for each generation of a CRD of the bundle, and for any other CRD if
// an object of the bundle shows the fault.
func (p *pass) planMends(ctx context.Context) error {
	stale := p.staleResources(ctx)
	scanned := map[string]string{}
	for _, d := range p.steps {
		if !d.ID.Is(object.CRD) || d.Live == nil {
			continue
		}
		name := d.ID.Name
		stamp := fmt.Sprintf("%s/%d", d.Live.UID, d.Live.Generation)
		asItStays := d.Action == Unchanged || d.Action == Report || d.Action == Observe
		switch {
		case !asItStays || d.Err != nil || d.sharedFrom != "" || p.hasTask(d.ID) || d.leftAlone() != "":
			delete(stale, name)
		case d.Live.Generation == 1 || stale[name] != nil: // The first has never had another version.
		case p.Inventory.Scanned[name] == stamp && !p.Verify, p.addMend(ctx, name, stamp, nil):
			scanned[name] = stamp
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stale)) {
		p.addMend(ctx, name, stale[name][0].Live.ResourceVersion, stale[name])
	}
	if !maps.Equal(scanned, p.Inventory.Scanned) {
		p.plan.Changes.Scanned = scanned
	}
	return nil
}

func (p *pass) hasTask(id object.ID) bool {
	return slices.ContainsFunc(p.tasks, func(t *draft) bool { return t.ID == id && t.Task.ActsForObject })
}

// staleResources returns, by the name of their CRD, the bundle's objects whose
// managedFields name a version that the CRD lacks.
func (p *pass) staleResources(ctx context.Context) map[string][]*draft {
	stale := map[string][]*draft{}
	for _, d := range p.steps {
		if d.Live == nil || d.Action == Skip || object.Builtin(d.ID.Group) {
			continue
		}
		name := d.Resource.GroupResource().String()
		if slices.ContainsFunc(d.Live.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return p.lacksVersion(ctx, d, path.Base(e.APIVersion)) }) {
			stale[name] = append(stale[name], d)
		}
	}
	return stale
}

// lacksVersion reports whether the CRD of an object is known to lack a version.
func (p *pass) lacksVersion(ctx context.Context, d *draft, version string) bool {
	if version == d.Resource.Version {
		return false
	}
	if _, err := p.cluster.Resource(ctx, d.ID.GroupKind(), version); !errors.Is(err, cluster.ErrNotServed) {
		return false
	}
	crd, _ := p.view.Get(ctx, object.NewID(object.CRD, "", d.Resource.GroupResource().String())) // If it may not be read, nor may it be mended.
	return crd != nil && !slices.ContainsFunc(object.MapsAt(crd.Object, "spec", "versions"), func(v object.Map) bool { return v["name"] == version })
}

// addMend looks at the objects of a CRD, and reports whether there is no more to
// do about them. resources are those of the bundle that are known to need mending.
func (p *pass) addMend(ctx context.Context, crd, basis string, resources []*draft) (done bool) {
	id := object.NewID(object.CRD, "", crd)
	m, known := p.mends[id]
	if !known || m.basis != basis {
		m.basis = basis
		m.task, m.err = p.findMend(ctx, id)
		p.mends[id] = m
	}
	switch {
	case m.err != nil && len(resources) > 0:
		p.warn(resources[0].ID, fmt.Sprintf("cannot be applied until `evenkeel migrate %s` has mended its managedFields: %v", crd, m.err))
		return false
	case m.task == nil:
		// Without the right to list the objects, asking again will tell no more.
		return m.err == nil || deniedByRBAC(m.err)
	}
	t := *m.task
	t.Sets = &task.Field{Value: inventory.Key(nil).Digest(t.Done)}
	for _, d := range resources {
		t.Holds = append(t.Holds, d.ID)
		if d.Action == Update && cluster.Transient(d.Err) {
			d.Err = nil
			d.Preview.Unchecked = "its managedFields are mended first"
		}
	}
	p.addTask(t, "")
	return false
}

func (p *pass) findMend(ctx context.Context, id object.ID) (*task.Task, error) {
	terms, err := p.terms(id.Name)
	if err != nil {
		return nil, err
	}
	crd, err := p.cluster.Get(ctx, id)
	if err != nil || crd == nil {
		return nil, err
	}
	return migrate.Mend(ctx, migrate.Input{Cluster: p.cluster, Live: crd, Terms: terms})
}
