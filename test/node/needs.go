package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// Lacks returns what keeps this machine from running a node, each with its remedy.
func Lacks(ctx context.Context) []string {
	if runtime.GOOS != "linux" {
		return []string{"Linux"}
	}
	var lacks []string
	if os.Geteuid() != 0 {
		lacks = append(lacks, "root, to make namespaces and cgroups")
	}
	for _, p := range []struct{ program, debian string }{
		{"containerd", "containerd"}, {"ctr", "containerd"}, {"runc", "runc"}, {"ip", "iproute2"},
	} {
		if _, err := exec.LookPath(p.program); err != nil {
			lacks = append(lacks, fmt.Sprintf("%s on the PATH (Debian's package %s)", p.program, p.debian))
		}
	}
	if pluginDir() == "" {
		lacks = append(lacks, fmt.Sprintf("the CNI plugins in one of %v (Debian's package containernetworking-plugins)", pluginDirs))
	}
	if _, err := os.Stat("/dev/kmsg"); err != nil {
		lacks = append(lacks, "/dev/kmsg, without which the kubelet does not start")
	}
	if err := findKubelet(ctx); err != nil {
		lacks = append(lacks, fmt.Sprintf("kubelet and kube-scheduler beside the API server: %v", err))
	}
	return lacks
}

func findKubelet(ctx context.Context) error {
	const remedy = "put micromamba on the PATH, or set KUBEBUILDER_ASSETS to a directory that has all five programs"
	// The control plane would be built from source, which takes minutes and gives no kubelet.
	if _, err := exec.LookPath("micromamba"); err != nil && os.Getenv("KUBEBUILDER_ASSETS") == "" {
		return errors.New(remedy)
	}
	bin, err := controlplane.Binaries(ctx)
	if err == nil && !holds(bin, "kubelet", "kube-scheduler") {
		return fmt.Errorf("%s does not have them; %s", bin, remedy)
	}
	return err
}

// pluginDirs are where Debian and Fedora, and the CNI project's own archive, put the plugins.
var pluginDirs = []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"}

func pluginDir() string {
	for _, dir := range pluginDirs {
		if holds(dir, "bridge", "host-local", "loopback") {
			return dir
		}
	}
	return ""
}

func holds(dir string, programs ...string) bool {
	return !slices.ContainsFunc(programs, func(name string) bool {
		_, err := exec.LookPath(filepath.Join(dir, name))
		return err != nil
	})
}
