package generated

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// Input is a rendered chart, and what is known of the cluster.
type Input struct {
	Release *bundle.Release
	// State is the inventory's. Plan and the task update it.
	State *chart.State
	// Objects are the bundle's ordinary objects, and Namespace the release's.
	Objects   []bundle.Object
	Namespace string
	// Ours reports whether the bundle has applied an object before.
	Ours    func(object.ID) bool
	Reader  task.Reader
	Cluster *cluster.Cluster
}

// Plan returns the task that saves new values, or nil if there are none. The
// task is a refusal if values that were never ours to change would be replaced.
func Plan(ctx context.Context, in Input) (*task.Task, error) {
	r := in.Release
	pending := r.Unsaved != nil && !r.Unsaved.Saved.Load()
	lost := pending && in.State.Generated && !r.Stored
	first, clashes, err := in.clashes(ctx, lost)
	if err != nil {
		return nil, err
	}
	if len(clashes) > 0 && pending && !r.Stored {
		// If another sync has stored values since the render, Save will say so.
		if now, err := in.Cluster.State.Get(ctx, r.Store); err != nil {
			return nil, err
		} else if now != nil {
			clashes = nil
		}
	}
	t := &task.Task{Kind: task.Generated, Object: r.Store}
	switch {
	case len(clashes) > 0:
		t.Summary, t.Refusal = "would get new generated values", refusal(clashes, lost, r.Store)
		t.Object = first
	case pending:
		t.Summary, t.Done, t.Details = "keeps the chart's generated values", "generated values saved", r.Unsaved.Details
		t.Run = func(ctx context.Context, _ func(string)) (task.Result, error) {
			if err := r.Unsaved.Save(ctx); err != nil {
				return task.Result{}, err
			}
			r.Unsaved.Saved.Store(true)
			in.State.Generated = true
			return task.Result{}, nil
		}
	default:
		in.State.Generated = in.State.Generated || r.Stored
		return nil, nil
	}
	for _, o := range in.Objects {
		if t.Refusal != nil || o.Masked != nil {
			t.Holds = append(t.Holds, o.ID())
		}
	}
	return t, nil
}

// clashes describes the live objects, ours too if the store is lost, that hold
// something else where the chart puts a generated value.
func (in Input) clashes(ctx context.Context, lost bool) (first object.ID, lines []string, _ error) {
	for _, o := range in.Objects {
		id := o.ID()
		key := id
		key.Namespace = cmp.Or(id.Namespace, in.Namespace)
		fields := in.Release.Generated[key]
		blind := in.Release.Untraced && id.Is(object.Secret)
		if o.Masked == nil || len(fields) == 0 && !blind || in.Ours(id) && !lost {
			continue
		}
		live, err := in.Reader.Get(ctx, id)
		if err != nil {
			return first, nil, err
		}
		if live == nil {
			continue
		}
		have, want := Fields(live), Fields(o.Unstructured)
		if blind {
			fields = slices.DeleteFunc(slices.Collect(maps.Keys(want)), func(f string) bool { return !strings.HasPrefix(f, "data.") })
		}
		changed := slices.DeleteFunc(slices.Sorted(slices.Values(fields)), func(f string) bool { return have[f] == "" || have[f] == want[f] })
		if n := len(changed); n > 3 {
			changed = append(changed[:3], fmt.Sprintf("and %d more", n-3))
		}
		if len(changed) > 0 {
			first = cmp.Or(first, id)
			lines = append(lines, fmt.Sprintf("  %s: %s", id, strings.Join(changed, ", ")))
		}
	}
	return first, lines, nil
}

func refusal(clashes []string, lost bool, store object.ID) error {
	const explicit = "pass the live values explicitly, with --values or --set"
	list := strings.Join(clashes, "\n")
	if !lost {
		return problem.Hint(fmt.Errorf("taking over would change values that the chart generates, in:\n%s", list), explicit)
	}
	return problem.Hint(fmt.Errorf("%s held the chart's generated values and is gone; new ones would replace those in:\n%s", store, list),
		"restore it from a backup, or %s. To accept new values: kubectl -n %s create secret generic %s", explicit, store.Namespace, store.Name)
}
