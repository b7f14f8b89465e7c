package certs

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const (
	// reloadsAnnotation, on a workload or its pods, says that the server reads
	// a changed certificate by itself and need not be restarted.
	reloadsAnnotation = "evenkeel.dev/reloads-certs"
	// stampPrefix and a Secret's name make the pod annotation that holds its leaf's serial.
	stampPrefix = "certs.evenkeel.dev/"
)

// rollingKinds replace their pods when the template changes.
var rollingKinds = []schema.GroupKind{object.Deployment, object.StatefulSet, object.DaemonSet}

func stampKey(secret object.ID) string { return stampPrefix + shorten(secret.Name, 63) }

// podOf returns a workload's pod template, or a Pod itself.
func podOf(u *unstructured.Unstructured) object.Map {
	if u == nil {
		return nil
	}
	path, _ := object.PodTemplatePath(u.GroupVersionKind().GroupKind())
	return object.MapAt(u.Object, path...)
}

func stampOf(u *unstructured.Unstructured, secret object.ID) string {
	return object.Annotation(podOf(u), stampKey(secret))
}

func reloads(u *unstructured.Unstructured) bool {
	return object.Annotation(u.Object, reloadsAnnotation) == "true" || object.Annotation(podOf(u), reloadsAnnotation) == "true"
}

// mounts reports whether a workload's pods get a Secret, as files or as variables.
func mounts(u *unstructured.Unstructured, secret object.ID) bool {
	if u.GetNamespace() != secret.Namespace {
		return false
	}
	names := func(path ...string) func(object.Map) bool {
		return func(m object.Map) bool { return secret.Name != "" && object.StringAt(m, path...) == secret.Name }
	}
	spec := object.MapAt(podOf(u), "spec")
	for _, volume := range object.MapsAt(spec, "volumes") {
		if names("secret", "secretName")(volume) || slices.ContainsFunc(object.MapsAt(volume, "projected", "sources"), names("secret", "name")) {
			return true
		}
	}
	for _, container := range slices.Concat(object.MapsAt(spec, "containers"), object.MapsAt(spec, "initContainers")) {
		if slices.ContainsFunc(object.MapsAt(container, "env"), names("valueFrom", "secretKeyRef", "name")) ||
			slices.ContainsFunc(object.MapsAt(container, "envFrom"), names("secretRef", "name")) {
			return true
		}
	}
	return false
}

// selects reports whether pod is one of workload's.
func selects(workload, pod *unstructured.Unstructured) bool {
	var stated metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.MapAt(workload.Object, "spec", "selector"), &stated) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&stated)
	return err == nil && selector.Matches(labels.Set(pod.GetLabels()))
}

// liveWorkloads returns the live workloads that mount a Secret, in whatever
// bundle or none. Where they may not be listed, denied says so.
func (p *planner) liveWorkloads(ctx context.Context, secret object.ID) (found []*unstructured.Unstructured, denied, err error) {
	for _, kind := range rollingKinds {
		live, forbidden, err := listOrGet(ctx, p.Reader, kind, secret.Namespace, p.workloads)
		if err != nil {
			return nil, nil, err
		}
		if forbidden != nil {
			denied = forbidden
		}
		for _, u := range live {
			if mounts(u, secret) && u.GetDeletionTimestamp() == nil {
				found = append(found, u)
			}
		}
	}
	slices.SortFunc(found, func(a, b *unstructured.Unstructured) int { return object.Compare(object.IDOf(a), object.IDOf(b)) })
	return found, denied, nil
}

// stalePods returns the running pods that were given the Secret before since,
// and do not say that they have its present leaf. seen is false if pods may not
// be listed.
func (p *planner) stalePods(ctx context.Context, leaf *serving, since time.Time) (stale []*unstructured.Unstructured, seen bool, err error) {
	pods, err := p.Reader.List(ctx, object.Pod, leaf.id.Namespace)
	if apierrors.IsForbidden(err) {
		return nil, false, nil
	}
	for _, pod := range pods {
		phase := object.StringAt(pod.Object, "status", "phase")
		if phase != "Succeeded" && phase != "Failed" && mounts(pod, leaf.id) && !reloads(pod) &&
			stampOf(pod, leaf.id) != leaf.pair.Serial() && !pod.GetCreationTimestamp().After(since) {
			stale = append(stale, pod)
		}
	}
	return stale, true, err
}

// unrolled returns the workloads, and the pods of none, that may still serve a
// leaf from before the switch to a new CA.
func (p *planner) unrolled(ctx context.Context, leaf *serving, switched time.Time) ([]object.ID, error) {
	if !leaf.replaced() {
		return nil, nil
	}
	if issued := leaf.issuedAt(); issued.Before(switched) {
		switched = issued
	}
	workloads, _, err := p.liveWorkloads(ctx, leaf.id)
	if err != nil {
		return nil, err
	}
	pods, seen, err := p.stalePods(ctx, leaf, switched)
	if err != nil {
		return nil, err
	}
	var ids []object.ID
	for _, w := range workloads {
		before := len(pods)
		pods = slices.DeleteFunc(pods, func(pod *unstructured.Unstructured) bool { return selects(w, pod) })
		stale := len(pods) < before
		if stampOf(w, leaf.id) == leaf.pair.Serial() {
			stale = stale || !rolledOut(w)
		} else if !seen {
			stale = !w.GetCreationTimestamp().After(switched)
		}
		if stale && !reloads(w) {
			ids = append(ids, object.IDOf(w))
		}
	}
	for _, pod := range pods {
		ids = append(ids, object.IDOf(pod))
	}
	slices.SortFunc(ids, object.Compare)
	return ids, nil
}

func rolledOut(workload *unstructured.Unstructured) bool {
	result, err := status.Compute(workload)
	return err == nil && result.Status == status.CurrentStatus
}
