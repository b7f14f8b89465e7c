package plan

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// planShares records this bundle's copy of each CRD that it shares. A copy that is
// refused is recorded too: that is how the others learn that it has moved on.
func (p *pass) planShares(context.Context) error {
	trespasses := sync.OnceValue(func() bool {
		return slices.ContainsFunc(p.steps, func(d *draft) bool { return !d.disputed && p.belongsToAnother(d) })
	})
	for _, d := range p.steps {
		compared := d.Action == Unchanged || d.Action == Update || d.disputed
		if !d.ID.Is(object.CRD) || d.Live == nil || !compared {
			continue
		}
		// A bundle has no say if its copy has never been in place, or its release is another's.
		if d.sharedFrom != "" && !p.hasShare(d) && (d.entry.UID == "" || trespasses()) {
			continue
		}
		if patch := p.wantedShares(d).Patch(d.Live, false); patch != nil {
			t := p.shareTask(d, patch)
			t.Summary = "gets a record of the bundles that ship it"
			t.Done = "shares recorded"
			t.Holds = []object.ID{d.ID}
			p.addTask(t, d.Live.ResourceVersion)
		}
	}
	return nil
}

func (p *pass) wantedShares(d *draft) owner.Shares {
	shares := owner.SharesOf(d.Live)
	maps.DeleteFunc(shares, func(name, _ string) bool { return p.Siblings.rendered[name] && !p.Siblings.ships(name, d.ID) })
	ours := bundle.Definition(d.Object.Object)
	// The others may not be synced for a long time, so we speak for those known to agree.
	agreed := slices.Clone(p.Siblings.shippers[d.ID])
	if d.sharedFrom != "" && d.Action == Unchanged {
		agreed = append(agreed, d.sharedFrom)
	}
	for _, name := range agreed {
		if shares[name] == "" {
			shares[name] = ours
		}
	}
	shares[p.name] = ours
	if len(shares) == 1 && (owner.Applied(d.Live, p.name) || !p.hasShare(d)) {
		return nil
	}
	return shares
}

// leaveShared gives up the bundle's part in a shared CRD that has left git, and
// reports whether there is one. The next pass finds it no longer ours to prune,
// unless no other bundle ships it.
func (p *pass) leaveShared(d *draft) bool {
	if !d.ID.Is(object.CRD) || owner.LeftAlone(d.Live) != "" {
		return false
	}
	others := owner.SharesOf(d.Live)
	delete(others, p.name)
	patch := others.Patch(d.Live, len(others) > 0 && owner.Applied(d.Live, p.name))
	if patch == nil {
		return false
	}
	t := p.shareTask(d, patch)
	t.Summary = "is no longer shared by this bundle"
	t.Done = "no longer shared"
	if len(others) > 0 {
		t.Done = "left to bundle " + strings.Join(slices.Sorted(maps.Keys(others)), " and bundle ")
		t.Summary = "is " + t.Done
	}
	p.addTask(t, d.Live.ResourceVersion)
	d.Action = Move
	return true
}

func (p *pass) shareTask(d *draft, patch []byte) task.Task {
	client := p.cluster.Client(d.Resource, "")
	id := d.ID
	return task.Task{
		Kind: task.Share, Object: id, Writes: []object.ID{id},
		// Only a CRD in the inventory has its share taken back.
		Traits: task.Traits{NeedsSavedState: true},
		Run: func(ctx context.Context, _ func(string)) (task.Result, error) {
			_, err := client.Patch(ctx, id.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: object.StateManager})
			return task.Result{}, err
		},
	}
}
