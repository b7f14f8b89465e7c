// Command demo shows evenkeel at work on a throwaway control plane, and checks
// each thing that it claims. With -playground it only keeps that control plane
// running. Run it from the root of the checkout.
package main

import (
	"flag"
	"fmt"
	"path/filepath"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/standalone"
)

func main() {
	playground := flag.Bool("playground", false, "keep an empty cluster running until interrupted")
	binary := flag.String("evenkeel", "bin/evenkeel", "the binary to show")
	flag.Parse()
	standalone.Main(func(t *standalone.T) {
		evenkeel, err := filepath.Abs(*binary)
		t.Check(err)
		fmt.Println("Starting etcd, kube-apiserver and kube-controller-manager on loopback.")
		cp := controlplane.New(t)
		kubelet.Start(t.Context(), cp.Config, "")
		if !*playground {
			runStory(t, cp, evenkeel)
			return
		}
		fmt.Printf(`
The cluster is ready. It has no nodes: pods are marked ready, and nothing runs in
them. In another terminal:

  export KUBECONFIG=%s
  export PATH=%s:%s:$PATH
  evenkeel sync examples/demo/v1 --name shop -n shop
  evenkeel status
  kubectl get all -n shop

Ctrl-C stops the cluster and discards it.
`, cp.Kubeconfig, filepath.Dir(evenkeel), cp.Bin)
		<-t.Context().Done()
	})
}
