package node_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/node"
)

func TestLacksNamesEachProgram(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	want := []string{"containerd on the PATH", "runc on the PATH", "iproute2", "kubelet and kube-scheduler"}
	if runtime.GOOS != "linux" {
		want = []string{"Linux"}
	}
	lacks := strings.Join(node.Lacks(t.Context()), "\n")
	for _, text := range want {
		if !strings.Contains(lacks, text) {
			t.Errorf("%q is not in:\n%s", text, lacks)
		}
	}
}
