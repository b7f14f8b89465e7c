// Package node runs the suite's control plane with one real node: a kubelet,
// containerd and a scheduler. It needs no registry, and runs only inside the
// namespaces that the command isolate makes.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

const (
	// Name is the node's name, and the host name inside the namespaces.
	Name = "evenkeel-node"
	// Address is the node's. Pods reach a test's servers there.
	Address = "10.244.0.1"
	// IsolatedVariable is set in the environment of what isolate runs.
	IsolatedVariable = "EVENKEEL_TEST_ISOLATED"

	bridge      = "pods0"
	podCIDR     = "10.244.0.0/24"
	serviceCIDR = "10.96.0.0/16"
	// apiService is the address of the Service "kubernetes", which the kubelet gives to each pod.
	apiService = "10.96.0.1"
	// dir is on a tmpfs of the namespaces' own.
	dir    = "/run/node"
	socket = dir + "/containerd.sock"
)

// Start starts a control plane and its node, with images loaded. They run until the
// namespaces end, so call it once in a process.
func Start(t controlplane.T, images ...Image) *controlplane.ControlPlane {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("node: %v", err)
		}
	}
	if os.Getenv(IsolatedVariable) == "" {
		t.Fatalf("a node changes the network and mounts that it runs in: use make test-node")
	}
	ctx := context.Background()
	check(makeNetwork(ctx))
	check(writeConfig())
	// With no kube-proxy, the API server must call webhooks at their pods.
	cp, err := controlplane.Start(ctx, controlplane.Options{ServiceCIDR: serviceCIDR, APIServerFlags: []string{"--enable-aggregator-routing"}})
	check(err)
	proxy.NewTCPAt(untilExit{t}, apiService+":443", cp.URL)
	check(startContainerd(ctx, cp, images))
	scheduler := command(filepath.Join(cp.Bin, "kube-scheduler"),
		"--kubeconfig="+cp.Admin(t, "system:kube-scheduler").Kubeconfig, "--secure-port=0", "--leader-elect=false")
	check(cp.Run(ctx, scheduler, func(context.Context) error { return nil }))
	kubelet := command(filepath.Join(cp.Bin, "kubelet"),
		"--kubeconfig="+cp.Admin(t, "system:node:"+Name).Kubeconfig, "--config="+kubeletFile, "--node-ip="+Address)
	nodes := corev1client.NewForConfigOrDie(cp.Config).Nodes()
	check(cp.Run(ctx, kubelet, func(ctx context.Context) error { return takesPods(ctx, nodes) }))
	return cp
}

// untilExit keeps what the first test starts for those that follow.
type untilExit struct{ controlplane.T }

func (untilExit) Cleanup(func()) {}

// command keeps the PATH, on which containerd finds its shim and runc.
func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

func run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}

// makeNetwork makes the bridge that pods are on. It leads nowhere else.
func makeNetwork(ctx context.Context) error {
	for _, args := range [][]string{
		{"link", "set", "lo", "up"},
		// Left to itself, a bridge changes its hardware address as pods come and go.
		{"link", "add", bridge, "address", "02:00:00:00:00:01", "type", "bridge"},
		{"address", "add", Address + "/24", "dev", bridge},
		{"address", "add", apiService + "/32", "dev", "lo"},
		{"link", "set", bridge, "up"},
	} {
		if err := run(ctx, "ip", args...); err != nil {
			return err
		}
	}
	return nil
}

func startContainerd(ctx context.Context, cp *controlplane.ControlPlane, images []Image) error {
	err := cp.Run(ctx, command("containerd", "--config="+containerdFile), func(ctx context.Context) error { return ctr(ctx, "version") })
	if err != nil {
		return err
	}
	workload, err := buildWorkload(ctx)
	if err != nil {
		return err
	}
	for _, image := range append([]Image{workload}, images...) {
		if err := image.load(ctx); err != nil {
			return err
		}
	}
	return nil
}

func ctr(ctx context.Context, args ...string) error {
	return run(ctx, "ctr", append([]string{"--address=" + socket, "--namespace=k8s.io"}, args...)...)
}

func takesPods(ctx context.Context, nodes corev1client.NodeInterface) error {
	n, err := nodes.Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if !ready || len(n.Spec.Taints) > 0 {
		return errors.New("the node is not ready")
	}
	return nil
}
