package certs

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/pki"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
)

// This file builds Task.Sets, by which the planner limits the repairs of a
// field. Path and Value must depend only on what evenkeel wants. If they varied
// with what a rival wrote, each repair would count as the first.

// caBundleField describes the patch that gives the stale endpoints of a live
// caller their CAs. suppliers are those of all its endpoints, stale or not. It
// returns nil for a step of a rotation, which undoes nobody's write.
func caBundleField(live *unstructured.Unstructured, stale []staleEndpoint, suppliers []*request) *task.Field {
	trust := map[string][]byte{}
	for _, r := range suppliers {
		trust[r.secret.String()] = r.trust
	}
	field := &task.Field{Value: digest(trust), Contestable: true}
	owners := fields.OwnersOf(live.GetManagedFields())
	rotating := true
	for _, e := range stale {
		path := e.caBundlePath()
		field.Path = path.WithoutKeys().String()
		managers := ownersOf(owners, live.Object, path)
		if field.Rival == "" {
			field.Rival = firstRival(managers)
		}
		// An empty caBundle fails every call, so it is never left as it is.
		if len(e.caBundle()) == 0 {
			field.Contestable = false
		}
		sharesCA := slices.ContainsFunc(pki.ParsePool(e.caBundle()), pki.ParsePool(e.trust).Has)
		rotating = rotating && sharesCA && slices.Equal(managers, []string{object.StateManager})
	}
	if rotating {
		return nil
	}
	return field
}

// stampsField describes the patch that turns a live workload into next.
func stampsField(live, next *unstructured.Unstructured) *task.Field {
	annotation := func(key string) fields.Pattern {
		return fields.Field("spec", "template", "metadata", "annotations", key)
	}
	stamps := maps.Clone(object.MapAt(podOf(next), "metadata", "annotations"))
	maps.DeleteFunc(stamps, func(key string, _ any) bool { return !strings.HasPrefix(key, stampPrefix) })
	owners := fields.OwnersOf(live.GetManagedFields())
	var managers []string
	for _, key := range slices.Sorted(maps.Keys(stamps)) {
		if object.Annotation(podOf(live), key) != stamps[key] {
			managers = append(managers, ownersOf(owners, live.Object, annotation(key))...)
		}
	}
	return &task.Field{
		Path:        annotation(stampPrefix + "*").String(),
		Value:       digest(stamps),
		Rival:       firstRival(managers),
		Contestable: true,
	}
}

// secretField describes the write that turns stored into next and keeps its
// certificate. It is not contestable, since renewal depends on what it restores.
func secretField(r *request, stored, next *corev1.Secret) *task.Field {
	var changed []fields.Pattern
	if !bytes.Equal(stored.Data[caCertKey], next.Data[caCertKey]) {
		changed = append(changed, fields.Field("data", caCertKey))
	}
	for _, key := range changedKeys(stored.Labels, next.Labels) {
		changed = append(changed, fields.Field("metadata", "labels", key))
	}
	for _, key := range changedKeys(stored.Annotations, next.Annotations) {
		changed = append(changed, fields.Field("metadata", "annotations", key))
	}
	if len(stored.OwnerReferences) > 0 {
		changed = append(changed, fields.Field("metadata", "ownerReferences"))
	}
	return &task.Field{
		Value: digest([]any{r.trust, r.labels, r.annotations}),
		Rival: secretRival(stored.ManagedFields, changed...),
	}
}

// changedKeys returns the keys of before that have another value, or none, in after.
func changedKeys(before, after map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(key string) bool {
		value, kept := after[key]
		return kept && value == before[key]
	})
}

// secretRival returns the rival that owns one of a Secret's fields, or "".
func secretRival(entries []metav1.ManagedFieldsEntry, paths ...fields.Pattern) string {
	owners := fields.OwnersOf(entries)
	var managers []string
	for _, path := range paths {
		// The object is needed only to find list items, and these paths name none.
		managers = append(managers, ownersOf(owners, nil, path)...)
	}
	return firstRival(managers)
}

// ownersOf returns the managers of the very field at path. Whoever created a map
// goes on owning the map after losing its last key, which Owners.Of cannot tell
// from owning it whole. No map that this package writes to is atomic.
func ownersOf(owners fields.Owners, content object.Map, path fields.Pattern) []string {
	return slices.DeleteFunc(owners.Of(content, path), func(manager string) bool {
		return len(owners.Whole(manager, content, path)) < len(path)
	})
}

// firstRival returns the first of managers that is not evenkeel's, or "".
func firstRival(managers []string) string {
	for _, manager := range managers {
		if manager != object.StateManager && !strings.HasPrefix(manager, object.ManagerPrefix) {
			return manager
		}
	}
	return ""
}

// digest is not keyed, so it must be given public content only.
func digest(public any) string {
	text, _ := json.Marshal(public) // Strings, bytes and maps of them always marshal.
	return fmt.Sprintf("%.10x", sha256.Sum256(text))
}
