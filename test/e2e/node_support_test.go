//go:build node

package e2e

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/node"
)

// nodeImage is evenkeel's own image on the node.
const nodeImage = "example.test/evenkeel:test"

var (
	sharedNode     *controlplane.ControlPlane
	sharedNodeOnce sync.Once
)

// newNodeEnv is newEnv on a cluster with a real node. It has no Kubelet to give policies to.
func newNodeEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	sharedNodeOnce.Do(func() { sharedNode = node.Start(t, node.Image{Name: nodeImage, Program: binary(t)}) })
	if sharedNode == nil {
		t.Fatal("the node did not start")
	}
	e := envOn(t, sharedNode, nil)
	t.Cleanup(func() {
		if t.Failed() {
			e.logNode()
		}
		// Its pods would go on taking the node's time.
		e.Delete("Namespace/$NS")
	})
	return e
}

// logNode logs the namespace's Events, and what its containers printed.
func (e *env) logNode() {
	for _, event := range e.List("Event") {
		e.T.Logf("Event %s: %v: %v", event.GetName(), event.Object["reason"], event.Object["message"])
	}
	logs, _ := filepath.Glob("/var/log/pods/" + e.Namespace + "_*/*/*.log") // The pattern is valid.
	for _, path := range logs {
		if text, err := os.ReadFile(path); err == nil && len(text) > 0 {
			e.T.Logf("%s:\n%s", path, tail(string(text)))
		}
	}
}

// nodeDeploymentYAML is deploymentYAML for test/node/workload. container has further fields of its container.
func nodeDeploymentYAML(name string, container ...string) string {
	text := deploymentYAML(name, node.WorkloadImage)
	for _, field := range container {
		text += "        " + field + "\n"
	}
	return text
}
