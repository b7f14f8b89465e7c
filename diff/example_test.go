package diff_test

import (
	"log"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/render"
)

func ExampleRevisions() {
	shop := func(greeting string) []render.Bundle {
		settings := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap",
			"metadata": map[string]any{"name": "settings"},
			"data":     map[string]any{"greeting": greeting},
		}}
		return []render.Bundle{{Name: "shop", Namespace: "shop", Objects: []render.Object{{Unstructured: settings, File: "settings.yaml"}}}}
	}

	plan := diff.Revisions(shop("hello"), shop("welcome"))
	if err := plan.WriteText(os.Stdout, diff.TextOptions{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Plan for shop (two revisions, no cluster)
	// 1 to update
	//
	//   update  shop/ConfigMap/settings
	//
	// --- shop/ConfigMap/settings
	// +++ shop/ConfigMap/settings (settings.yaml)
	// @@ -1,6 +1,6 @@ data
	//  apiVersion: v1
	//  data:
	// -  greeting: hello
	// +  greeting: welcome
	//  kind: ConfigMap
	//  metadata:
	//    name: settings
}
