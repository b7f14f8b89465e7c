package apply_test

import (
	"context"
	"fmt"
	"log"

	"github.com/evenkeel-dev/evenkeel/apply"
	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/render"
)

func Example() {
	ctx := context.Background()
	cfg := clusterConfig() // from clientcmd, or rest.InClusterConfig

	bundles, err := render.Load(ctx, "testdata/shop.yaml", render.Options{Name: "shop", Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := diff.Compute(ctx, cfg, bundles, diff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	results, err := apply.Run(ctx, cfg, plan, apply.Options{})
	for _, r := range results {
		fmt.Println(r.Object.Kind, r.Object.Name, r.Outcome)
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// ConfigMap settings created
	// Namespace shop created
}
