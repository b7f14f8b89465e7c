package bundle

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
)

func TestReviseLeavesItsInputAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fates := rapid.SliceOfN(rapid.SampledFrom([]string{"same", "same", "same", "moved", "dropped"}), 0, 6).Draw(t, "fates")
		var objects []Object
		var want []string
		for _, fate := range fates {
			u := new(unstructured.Unstructured)
			u.SetNamespace(fate)
			objects = append(objects, Object{Unstructured: u})
			if fate != "dropped" {
				want = append(want, map[string]string{"same": "same", "moved": "elsewhere"}[fate])
			}
		}
		revised := Revise(objects, func(o Object) (Object, bool) {
			if o.GetNamespace() == "moved" {
				o = o.InNamespace("elsewhere")
			}
			return o, o.GetNamespace() != "dropped"
		})
		_ = append(revised, Object{Unstructured: new(unstructured.Unstructured)})

		if got := namespacesOf(revised); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := namespacesOf(objects); !slices.Equal(got, fates) {
			t.Errorf("the input has become %q", got)
		}
		if len(fates) > 0 && slices.Equal(want, fates) && &revised[0] != &objects[0] {
			t.Error("objects that are all the same were copied")
		}
	})
}

func namespacesOf(objects []Object) (namespaces []string) {
	for _, o := range objects {
		namespaces = append(namespaces, o.GetNamespace())
	}
	return namespaces
}
