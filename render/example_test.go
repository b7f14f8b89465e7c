package render_test

import (
	"context"
	"fmt"
	"log"
	"path"

	"github.com/evenkeel-dev/evenkeel/render"
)

func ExampleLoad() {
	bundles, err := render.Load(context.Background(), "../examples/bundles", render.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, b := range bundles {
		if b.Err != nil {
			log.Fatal(b.Err)
		}
		fmt.Println(b.Name)
		for _, o := range b.Objects {
			fmt.Printf("  %s/%s from %s:%d\n", o.GetKind(), o.GetName(), path.Base(o.File), o.Line)
		}
	}
	// Output:
	// platform
	//   Namespace/market from cluster.yaml:1
	//   PriorityClass/market-critical from cluster.yaml:6
	// shop
	//   Deployment/web from web.yaml:1
	//   ResourceQuota/pods from quota.yaml:1
}
