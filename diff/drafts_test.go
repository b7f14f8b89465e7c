package diff

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	renderer "github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/render"
)

func byHand(name string, fields object.Map) render.Object {
	m := object.Map{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object.Map{"name": name}, "fields": fields}
	return render.Object{Unstructured: &unstructured.Unstructured{Object: m}}
}

func example(t *testing.T, name string) []render.Bundle {
	t.Helper()
	loaded, err := render.Load(t.Context(), "../examples/"+name, render.Options{CacheDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func accepted(bundles []render.Bundle) []*bundle.Bundle {
	return renderer.Accept(draftsOf(bundles)).Bundles()
}

func TestEditsAreHonoured(t *testing.T) {
	loaded := example(t, "bundles")
	shop := &loaded[1]
	shop.Objects[0].SetLabels(map[string]string{"edited": "yes"})
	shop.Objects[1] = byHand("added", object.Map{"int": 1, "list": []string{"a"}})

	got := accepted(loaded)[1]
	if got.Err != nil || len(got.Spec.Ignore) != 1 || got.Spec.DependsOn[0] != "platform" || got.Objects[0].GetLabels()["edited"] != "yes" {
		t.Fatalf("got %+v", got)
	}
	added := got.Objects[1]
	if want := (object.Map{"int": int64(1), "list": []any{"a"}}); added.ID().String() != "market/ConfigMap/added" || !reflect.DeepEqual(added.Object["fields"], any(want)) {
		t.Errorf("the added object is %#v", added.Object)
	}
	if shop.Objects[1].GetNamespace() != "" {
		t.Error("the caller's object was changed")
	}
}

func TestObjectsKeepTheirNeedsWhenReordered(t *testing.T) {
	loaded := example(t, "olm")
	slices.Reverse(loaded[0].Objects)
	objects := accepted(loaded)[0].Objects
	i := slices.IndexFunc(objects, func(o bundle.Object) bool { return o.ID().Is(object.Deployment) })
	if i < 0 || len(objects[i].Needs) == 0 {
		t.Errorf("the operator's Deployment lost what it needs: %+v", objects)
	}
}

func TestBundlesMadeByHandAreChecked(t *testing.T) {
	for want, made := range map[string][]render.Bundle{
		`invalid bundle name "A"`:            {{Name: "A"}},
		`a second bundle is named "a"`:       {{Name: "a"}, {Name: "a"}},
		"object 1: has no content":           {{Objects: []render.Object{{}}}},
		"object 2: metadata.name is missing": {{Objects: []render.Object{byHand("a", nil), byHand("", nil)}}},
		"ConfigMap/a is also in object 1":    {{Objects: []render.Object{byHand("a", nil), byHand("a", object.Map{})}}},
	} {
		if got := accepted(made)[len(made)-1]; !strings.Contains(fmt.Sprint(got.Err), want) || got.Objects != nil {
			t.Errorf("got %v with %d objects, want %s", got.Err, len(got.Objects), want)
		}
	}
}
