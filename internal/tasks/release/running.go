package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// stillRunning returns the Jobs and Pods that are at work for an earlier run of
// the hooks, ours or another tool's. It looks at those that the state lists, and
// with all set at those of the bundle too. The due phases are not earlier runs.
func (in Input) stillRunning(ctx context.Context, all bool, due []*phase) ([]*unstructured.Unstructured, error) {
	ids := slices.Clone(in.State.Created)
	for _, h := range in.Release.Hooks {
		if all && h.Runs() && !slices.Contains(ids, h.ID()) {
			ids = append(ids, h.ID())
		}
	}
	var running []*unstructured.Unstructured
	for _, id := range ids {
		if !bundle.Runs(id) {
			continue
		}
		live, err := in.Reader.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		if !unfinishedHook(live) || slices.ContainsFunc(due, func(p *phase) bool { return p.current(live) }) {
			continue
		}
		stuck, err := in.cannotStart(ctx, live)
		if err != nil {
			return nil, err
		}
		if !stuck {
			remember(in.State, id) // The next commit may drop it.
			running = append(running, live)
		}
	}
	return running, nil
}

func unfinishedHook(live *unstructured.Unstructured) bool {
	if live == nil || live.GetDeletionTimestamp() != nil || len(bundle.MarkedEvents(live.Object)) == 0 {
		return false
	}
	succeeded, reason := outcome(live)
	return !succeeded && reason == ""
}

// cannotStart reports whether a hook has done no work, and is kept from starting.
// Replacing it cuts nothing short, and lets a commit mend a misspelt image.
func (in Input) cannotStart(ctx context.Context, hook *unstructured.Unstructured) (bool, error) {
	if object.IDOf(hook).Is(object.Pod) {
		return podCannotStart(hook.Object), nil
	}
	status := object.MapAt(hook.Object, "status")
	if status["startTime"] == nil || status["succeeded"] != nil || status["failed"] != nil {
		return false, nil
	}
	pods, err := in.Reader.List(ctx, object.Pod, hook.GetNamespace())
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	found := false
	for _, pod := range pods {
		if !metav1.IsControlledBy(pod, hook) {
			continue
		}
		if !podCannotStart(pod.Object) {
			return false, nil
		}
		found = true
	}
	// A Job that has begun and has no pod is being refused one.
	return found || status["active"] == nil, nil
}

// startErrors are the kubelet's reasons for a container that it has failed to start.
var startErrors = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError",
}

// podCannotStart reports whether none of a pod's containers has ever run, and
// something other than time is the reason.
func podCannotStart(pod object.Map) bool {
	blocked := slices.ContainsFunc(object.MapsAt(pod, "status", "conditions"), func(c object.Map) bool {
		unmounted := c["type"] == "PodReadyToStartContainers" && c["status"] == "False"
		return unmounted || c["type"] == "PodScheduled" && c["reason"] == "Unschedulable"
	})
	for _, c := range slices.Concat(object.MapsAt(pod, "status", "initContainerStatuses"), object.MapsAt(pod, "status", "containerStatuses")) {
		if object.At(c, "state", "waiting") == nil || len(object.MapAt(c, "lastState")) > 0 {
			return false
		}
		blocked = blocked || slices.Contains(startErrors, object.StringAt(c, "state", "waiting", "reason"))
	}
	return blocked
}

// awaitTask returns the task that waits for a hook of an earlier run.
//
// A pre hook holds the whole release, as it did in its own run. A post hook holds
// only the other hooks: it may be waiting for pods that the new commit mends.
func (in Input) awaitTask(live *unstructured.Unstructured) task.Task {
	id := object.IDOf(live)
	wait := problem.Waitf("waits to finish: it is a hook of an earlier revision, and is not cut short. To give up on it: %s", deleteCommand(id))
	t := in.newTask(task.Hook, func(context.Context, Input, func(string)) error { return wait })
	t.Object = id
	t.Summary = "still runs as a hook of an earlier revision, and is left to finish"
	isPre := mayBePre(live)
	for _, o := range in.Objects {
		if (isPre || len(bundle.HookOf(o, !in.Release.Plain).Events) > 0) && !o.ID().Is(object.Namespace) {
			t.Holds = append(t.Holds, o.ID())
		}
	}
	return t
}

// mayBePre reports whether a hook may have been created by a pre phase.
func mayBePre(live *unstructured.Unstructured) bool {
	events := bundle.MarkedEvents(live.Object)
	if event := object.Annotation(live.Object, eventAnnotation); event != "" {
		events = []string{event}
	}
	return slices.ContainsFunc(events, func(event string) bool { return strings.HasPrefix(strings.ToLower(event), pre) })
}

func deleteCommand(id object.ID) string {
	return fmt.Sprintf("kubectl -n %s delete %s %s", id.Namespace, strings.ToLower(id.Kind), id.Name)
}
