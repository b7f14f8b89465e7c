package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// planValues returns the task that saves new generated values, if there are any.
// It is a refusal if values that were never ours to change would be replaced.
func (in Input) planValues(ctx context.Context) ([]task.Task, error) {
	r := in.Release
	pending := r.Unsaved && in.State.Saved != r.Nonce
	lost := pending && in.State.Generated && !r.Values.Stored()
	if pending && !r.Values.Stored() {
		in.State.ValuesFrom = r.Values.From
	}
	first, clashes, err := in.clashes(ctx, lost)
	if err != nil {
		return nil, err
	}
	if len(clashes) > 0 && pending && !r.Values.Stored() {
		// If another sync has stored values since the render, saving will say so.
		stored, err := in.Cluster.State.Get(ctx, r.Values.Secret)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			clashes = nil
		}
	}
	t := in.newTask(task.Generated, save)
	switch {
	case len(clashes) > 0:
		t.Object = first
		t.Summary = "would get new generated values"
		t.Refusal = refusal(clashes, lost, r.Values.Secret)
	case pending:
		t.Object = r.Values.Secret
		t.Summary = "keeps the chart's generated values"
		t.Done = "generated values saved"
		t.Details = r.Changes
	default:
		in.State.Generated = in.State.Generated || r.Values.Stored()
		return nil, nil
	}
	for _, o := range in.Objects {
		if t.Refusal != nil || o.Masked != nil {
			t.Holds = append(t.Holds, o.ID())
		}
	}
	return []task.Task{t}, nil
}

func save(ctx context.Context, in Input, _ func(string)) error {
	if err := SaveValues(ctx, in.Cluster, in.Release.Values); err != nil {
		return err
	}
	in.State.Saved = in.Release.Nonce
	in.State.Generated = true
	return nil
}

// clashes describes the live objects, ours too if the store is lost, that hold
// something else where the chart puts a generated value.
func (in Input) clashes(ctx context.Context, lost bool) (first object.ID, lines []string, _ error) {
	for _, o := range in.Objects {
		if o.Masked == nil {
			continue
		}
		id := o.ID()
		fields := in.generatedFields(o)
		if len(fields) == 0 || in.Ours(id) && !lost {
			continue
		}
		live, err := in.Reader.Get(ctx, id)
		if err != nil {
			return first, nil, err
		}
		if live == nil || in.inherited(live) {
			continue
		}
		have := chart.Fields(live)
		want := chart.Fields(o.Unstructured)
		changed := slices.DeleteFunc(fields, func(f string) bool { return have[f] == "" || have[f] == want[f] })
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

// inherited reports whether an object got its values from the store that ours is a copy of.
func (in Input) inherited(live *unstructured.Unstructured) bool {
	from := in.State.ValuesFrom
	return from != "" && owner.Predecessor(write.Metadata(live), in.Bundle) == object.Manager(from)
}

// generatedFields returns, sorted, the fields of an object that may hold a generated value.
func (in Input) generatedFields(o bundle.Object) []string {
	id := o.ID()
	if in.Release.Untraced && id.Is(object.Secret) {
		all := slices.Sorted(maps.Keys(chart.Fields(o.Unstructured)))
		return slices.DeleteFunc(all, func(f string) bool { return !strings.HasPrefix(f, "data.") })
	}
	id.Namespace = cmp.Or(id.Namespace, in.Namespace)
	return slices.Sorted(slices.Values(in.Release.Generated[id]))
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
