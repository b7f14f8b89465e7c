package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
)

// makeRoom does all that comes before the creation of an object's replacement. What
// takes time ends it with a wait, and a later pass goes on from there.
func (x Executor) makeRoom(ctx context.Context, s *plan.Step) error {
	if s.Live != nil {
		// Once the workload is deleted, it is too late to find that its pods cannot be handed on.
		if err := x.relabel(ctx, s, metav1.DryRunAll); err != nil {
			return err
		}
		if err := x.remove(ctx, s); err != nil {
			return err
		}
	}
	return x.relabel(ctx, s)
}

// remove deletes an object that is being replaced, and returns nil once it is gone.
func (x Executor) remove(ctx context.Context, s *plan.Step) error {
	propagation := metav1.DeletePropagationBackground
	switch s.Write.Removal {
	case plan.RetainClaims:
		patch := fmt.Sprintf(`{"metadata": {"uid": %q}, "spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}`, s.Live.UID)
		options := metav1.PatchOptions{FieldManager: s.Write.Manager()}
		if _, err := x.client(s).Patch(ctx, s.ID.Name, types.MergePatchType, []byte(patch), options); err != nil {
			return err
		}
		return problem.Waitf("waits for its controller to let go of its claims")
	case plan.LeaveDependents:
		propagation = metav1.DeletePropagationOrphan
	case plan.WithDependents:
	}
	if err := x.deleteWith(ctx, s, propagation); err != nil {
		return err
	}
	// Orphaning takes a moment. It is waited for here, so that a sync seldom ends with neither object.
	var err error
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, orphaningTime, true, func(context.Context) (bool, error) {
		var old *unstructured.Unstructured
		old, err = x.client(s).Get(ctx, s.ID.Name, metav1.GetOptions{})
		return err != nil || !slices.Contains(old.GetFinalizers(), metav1.FinalizerOrphanDependents), nil
	})
	if err == nil {
		return problem.Waitf("waits for its deletion to finish")
	}
	return cluster.IgnoreAbsent(err)
}

const orphaningTime = 5 * time.Second

// relabel gives what a workload has left the labels by which its successor will adopt it.
func (x Executor) relabel(ctx context.Context, s *plan.Step, dryRun ...string) error {
	kind, adopts := object.Adopted(s.ID.GroupKind())
	if !adopts || s.Write.Replacement == nil || !s.Write.Replacement.Relabel {
		return nil
	}
	resource, err := x.Cluster.Resource(ctx, kind, "")
	if err != nil {
		return err
	}
	client := x.Cluster.Metadata.Resource(resource.GroupVersionResource).Namespace(s.ID.Namespace)
	left, err := client.List(ctx, metav1.ListOptions{LabelSelector: s.Write.Replacement.Selector})
	if err != nil {
		return err
	}
	// A key that the selector asks about and the template lacks becomes null, which removes it.
	labels := object.Map{}
	requirements, _ := object.SelectorAt(s.Write.Content, "spec", "selector").Requirements()
	for _, r := range requirements {
		labels[r.Key()] = object.At(s.Write.Content, "spec", "template", "metadata", "labels", r.Key())
	}
	if s.ID.Is(object.DaemonSet) {
		// The successor counts from 1 again, and would take an old pod of that generation for its own.
		labels["pod-template-generation"] = nil
	}
	for _, item := range left.Items {
		controller := metav1.GetControllerOf(&item)
		others := controller != nil && (s.Live == nil || controller.UID != s.Live.UID)
		if others || !object.MadeBy(s.ID.Name, item.ObjectMeta) {
			continue
		}
		patch, _ := json.Marshal(object.Map{"metadata": object.Map{"uid": item.UID, "labels": labels}}) // Strings only.
		_, err := client.Patch(ctx, item.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: object.StateManager, DryRun: dryRun})
		if cluster.IgnoreAbsent(err) != nil {
			return fmt.Errorf("handing on %s %s: %w", kind.Kind, item.Name, err)
		}
	}
	return nil
}
