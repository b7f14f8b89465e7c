package live

import (
	"context"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// This file has what health is judged by, besides an object's status.

// StatusReadAt returns a time, by our clock, at which the server already had the
// version that Status has returned.
func (v *View) StatusReadAt(ctx context.Context, ref Ref) time.Time {
	f, err := v.openWide(ctx, feedKey{resource: ref.Resource, namespace: ref.ID.Namespace, ours: true, depth: statusDepth})
	if it := f.get(ref.ID); err == nil && it != nil {
		return it.readAt
	}
	return time.Now()
}

// PendingPods returns the pods of a namespace that have yet to start.
func (v *View) PendingPods(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	r, err := v.Resource(ctx, object.Pod, "")
	if err != nil {
		return nil, err
	}
	f, err := v.open(ctx, feedKey{resource: r, namespace: namespace, fields: "status.phase=Pending", depth: statusDepth})
	if err != nil {
		return nil, cluster.IgnoreAbsent(err)
	}
	return f.contents(), nil
}

// Redefining reports whether a group's CRDs are changing, so that one may yet give up a name.
func (v *View) Redefining(ctx context.Context, group string) bool {
	r, err := v.Resource(ctx, object.CRD, "")
	if err != nil {
		return true
	}
	f, err := v.open(ctx, feedKey{resource: r})
	if err != nil && !unlistable(err) || v.RecentlyRedefined(group) {
		return true
	}
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	for _, crd := range f.items {
		if _, of, _ := strings.Cut(crd.Name, "."); of == group && crd.DeletionTimestamp != nil {
			return true
		}
	}
	return false
}

// podFacts are the parts of an object's bulk that tell what to expect of its pods.
type podFacts struct {
	// statusWrites are the entries of managedFields that say when the status was written.
	statusWrites []any
	// spec has the name, image, restart policy and readiness probe of each container of the template.
	spec object.Map
}

func podFactsOf(u *unstructured.Unstructured) (facts podFacts, runsPods bool) {
	if _, runsPods := object.PodTemplatePath(u.GroupVersionKind().GroupKind()); !runsPods {
		return podFacts{}, false
	}
	for _, entry := range object.MapsAt(u.Object, "metadata", "managedFields") {
		if entry["subresource"] == "status" {
			facts.statusWrites = append(facts.statusWrites, pick(entry, "subresource", "time"))
		}
	}
	template := object.MapAt(u.Object, "spec", "template", "spec")
	if template == nil {
		return facts, true
	}
	facts.spec = object.Map{}
	for _, list := range []string{"initContainers", "containers"} {
		var containers []any
		for _, container := range object.MapsAt(template, list) {
			containers = append(containers, pick(container, "name", "image", "restartPolicy", "readinessProbe"))
		}
		facts.spec[list] = containers
	}
	return facts, true
}

// restore puts the facts back where they were, in an object that has lost its bulk.
func (f podFacts) restore(u *unstructured.Unstructured) {
	object.MapAt(u.Object, "metadata")["managedFields"] = f.statusWrites
	if f.spec != nil {
		object.MapAt(u.Object, "spec")["template"] = object.Map{"spec": f.spec}
	}
}

func pick(m object.Map, keys ...string) object.Map {
	picked := object.Map{}
	for _, key := range keys {
		if value, ok := m[key]; ok {
			picked[key] = value
		}
	}
	return picked
}
