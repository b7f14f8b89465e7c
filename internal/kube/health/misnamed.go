package health

import (
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// misnamedImage is a container whose image the kubelet has refused, since it is not a
// valid name. Of all that keeps a pod from starting, only that cannot be mended outside the pod's spec.
type misnamedImage struct {
	owner     podOwner
	container string
	// message quotes the image. The status may already name a new one, beside the old refusal.
	message string
}

func misnamedImages(pod *corev1.Pod) []misnamedImage {
	var found []misnamedImage
	for _, c := range containerStatuses(pod) {
		if c.State.Waiting != nil && c.State.Waiting.Reason == "InvalidImageName" && !ending(pod) {
			found = append(found, misnamedImage{ownerOf(pod), c.Name, c.State.Waiting.Message})
		}
	}
	return found
}

// in reports whether a spec still asks for the image.
func (m misnamedImage) in(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return c.Name == m.container && strings.Contains(m.message, strconv.Quote(c.Image))
	})
}

// neverStarts returns a container of an unready object that no wait will start, or "".
func (c *Checker) neverStarts(ctx context.Context, u *unstructured.Unstructured) string {
	if pod := podOf(u); pod != nil {
		for _, m := range misnamedImages(pod) {
			if m.in(&pod.Spec) {
				return m.container
			}
		}
		return ""
	}
	for _, m := range c.misnamedIn(ctx, u.GetNamespace()) {
		if w := workloadOf(u); w != nil && w.owns(m.owner) && m.in(&w.Spec.Template.Spec) {
			return m.container
		}
	}
	return ""
}

func (c *Checker) misnamedIn(ctx context.Context, namespace string) []misnamedImage {
	c.pods.mu.Lock()
	defer c.pods.mu.Unlock()
	ns := c.pods.namespace(namespace)
	if ns.misnamed != nil {
		return ns.misnamed
	}
	ns.misnamed = []misnamedImage{}
	pending, _ := c.View.PendingPods(ctx, namespace) // Without them, the wait lasts until its timeout.
	for _, u := range pending {
		if pod := podOf(u); pod != nil {
			ns.misnamed = append(ns.misnamed, misnamedImages(pod)...)
		}
	}
	return ns.misnamed
}
