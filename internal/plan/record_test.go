package plan

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
)

func TestCleared(t *testing.T) {
	owning := func(set string) []metav1.ManagedFieldsEntry {
		return []metav1.ManagedFieldsEntry{{Manager: "evenkeel/app", Operation: metav1.ManagedFieldsOperationApply, FieldsV1: metav1.NewFieldsV1(set)}}
	}
	git := &unstructured.Unstructured{}
	git.SetLabels(map[string]string{"tier": "web"})
	for _, c := range []struct {
		name       string
		generation int64
		change     func(*metav1.ObjectMeta)
		want       bool
	}{
		{"untouched", 0, func(m *metav1.ObjectMeta) { m.ResourceVersion = "1" }, true},
		{"touched, with no generation to go by", 0, func(*metav1.ObjectMeta) {}, false},
		{"a new status", 1, func(*metav1.ObjectMeta) {}, true},
		{"another's label", 1, func(m *metav1.ObjectMeta) { m.Labels["other"] = "x" }, true},
		{"our label", 1, func(m *metav1.ObjectMeta) { m.Labels["tier"] = "x" }, false},
		{"a new spec", 1, func(m *metav1.ObjectMeta) { m.Generation++ }, false},
		{"a field was taken", 1, func(m *metav1.ObjectMeta) { m.ManagedFields = owning(`{}`) }, false},
		{"made anew", 1, func(m *metav1.ObjectMeta) { m.UID = "b" }, false},
	} {
		meta := &metav1.ObjectMeta{
			UID: "a", ResourceVersion: "1", Generation: c.generation,
			Labels: map[string]string{"tier": "web"}, ManagedFields: owning(`{"f:spec":{}}`),
		}
		r := &record{entry: noEntry, wanted: &wanted{bundleName: "app", object: &bundle.Object{Unstructured: git}}}
		r.entry = r.inSync(meta)
		meta.ResourceVersion = "2"
		c.change(meta)
		if got := r.cleared(meta); got != c.want {
			t.Errorf("%s: cleared is %t", c.name, got)
		}
	}
}
