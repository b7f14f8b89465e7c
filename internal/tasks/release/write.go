package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const (
	// runAnnotation says which bundle, release and attempt made a hook object.
	runAnnotation = "evenkeel.dev/hook-run"
	// eventAnnotation says for which of its events it was made.
	eventAnnotation = "evenkeel.dev/hook-event"
	ttlField        = "ttlSecondsAfterFinished"
)

func (p *phase) mark() string {
	return fmt.Sprintf("%s/%.8s/%d", p.Bundle, cmp.Or(p.state.Began, p.State.Digest), p.state.Run)
}

// current reports whether this attempt created live.
func (p *phase) current(live *unstructured.Unstructured) bool {
	return live != nil && live.GetDeletionTimestamp() == nil && object.Annotation(live.Object, runAnnotation) == p.mark()
}

// create creates a hook, in place of the one that an earlier run has left.
func (p *phase) create(ctx context.Context, h bundle.Hook, old *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	kind := h.GroupVersionKind()
	resource, err := p.Cluster.Resource(ctx, kind.GroupKind(), kind.Version)
	if errors.Is(err, cluster.ErrNotServed) {
		p.Cluster.Rediscover()
		return nil, problem.Waitf("waits for the kind %s", kind.GroupKind())
	} else if err != nil {
		return nil, err
	}
	if old != nil {
		if err := p.checkReplaceable(ctx, old); err != nil {
			return nil, err
		}
		if err := remove(ctx, p.Cluster, old); err != nil {
			return nil, err
		}
	}
	u := h.DeepCopy()
	// A Job that removed itself could not be seen to have succeeded.
	unstructured.RemoveNestedField(u.Object, "spec", ttlField)
	err = errors.Join(
		unstructured.SetNestedField(u.Object, p.Bundle, "metadata", "labels", object.BundleLabel),
		unstructured.SetNestedField(u.Object, p.mark(), "metadata", "annotations", runAnnotation),
		unstructured.SetNestedField(u.Object, p.event, "metadata", "annotations", eventAnnotation))
	if err != nil {
		return nil, err
	}
	remember(p.State, h.ID())
	created, err := p.Cluster.Client(resource, u.GetNamespace()).Create(ctx, u,
		metav1.CreateOptions{FieldManager: object.Manager(p.Bundle), FieldValidation: metav1.FieldValidationStrict})
	if apierrors.IsAlreadyExists(err) {
		return nil, problem.Waitf("waits for the hook's earlier object to go")
	}
	return created, err
}

// checkReplaceable refuses to delete an object that only has a hook's name.
func (p *phase) checkReplaceable(ctx context.Context, old *unstructured.Unstructured) error {
	const rename = "delete that object, or give the hook another name"
	taken := errors.New("an object of the hook's name exists, and is no hook of this bundle")
	owner := old.GetLabels()[object.BundleLabel]
	switch {
	case object.Paused(old.Object):
		return problem.Hint(errors.New("the hook's earlier object is paused, and would have to be deleted"), "remove its %s annotation", object.PausedAnnotation)
	// Helm and Argo CD leave their hooks without our label.
	case owner == p.Bundle || owner == "" && len(bundle.MarkedEvents(old.Object)) > 0:
		return nil
	case owner == "" || !createdBy(old, owner):
		return problem.Hint(taken, rename)
	}
	allowed, err := p.MayTakeOver(ctx, owner)
	if err != nil || allowed {
		return err
	}
	return problem.Hint(taken, "it is one of bundle %s: pass --adopt if this bundle takes its place; otherwise %s", owner, rename)
}

func (p *phase) restoreTTL(ctx context.Context, h bundle.Hook) error {
	ttl, ok := object.At(h.Unstructured.Object, "spec", ttlField).(int64)
	if !ok || !h.ID().Is(object.Job) {
		return nil
	}
	jobs, err := p.Cluster.Resource(ctx, object.Job, "")
	if err != nil {
		return err
	}
	_, err = p.Cluster.Client(jobs, h.GetNamespace()).Patch(ctx, h.GetName(), types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{%q:%d}}`, ttlField, ttl), metav1.PatchOptions{FieldManager: object.Manager(p.Bundle)})
	return cluster.IgnoreAbsent(err)
}

// discard deletes a hook object, if it is still one that the bundle created, and
// takes it off the state's list.
func discard(ctx context.Context, c *cluster.Cluster, bundleName string, state *chart.State, id object.ID) error {
	live, err := c.Get(ctx, id)
	if err == nil && createdBy(live, bundleName) && !object.Paused(live.Object) {
		err = remove(ctx, c, live)
	}
	if err != nil {
		return fmt.Errorf("deleting the hook %s: %w", id, err)
	}
	forget(state, id)
	return nil
}

func createdBy(live *unstructured.Unstructured, bundleName string) bool {
	return live != nil && live.GetLabels()[object.BundleLabel] == bundleName && object.Annotation(live.Object, runAnnotation) != ""
}

func remember(state *chart.State, id object.ID) {
	if !slices.Contains(state.Created, id) {
		state.Created = append(state.Created, id)
	}
}

func forget(state *chart.State, id object.ID) {
	state.Created = slices.DeleteFunc(state.Created, func(other object.ID) bool { return other == id })
}

func remove(ctx context.Context, c *cluster.Cluster, live *unstructured.Unstructured) error {
	resource, err := c.Resource(ctx, live.GroupVersionKind().GroupKind(), "")
	if err != nil || live.GetDeletionTimestamp() != nil {
		return err
	}
	// A Job would otherwise leave its pods behind.
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(live.GetUID())}, PropagationPolicy: new(metav1.DeletePropagationBackground)}
	return cluster.IgnoreAbsent(c.Client(resource, live.GetNamespace()).Delete(ctx, live.GetName(), options))
}
