package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

type files = gitrepo.Files

// env is one test's world: a repository, a namespace and a user of its own.
//
//	e := newEnv(t)
//	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
//	e.Sync().Exit(0).Says("Deployment/web created").Prints("1 created")
//	e.Patch("kubectl-edit", "Deployment/web", `{spec: {replicas: 3}}`)
//	e.Sync().Exit(0).Wrote(1)
//	e.WantField("Deployment/web", ".spec.replicas", "1")
//
// In committed files, YAML, references, arguments and expected output, $NS,
// $STATE and $GROUP stand for Namespace, State and Group. Start the names of
// cluster-wide objects with $NS.
type env struct {
	// Client acts as an administrator other than User. Its Namespace exists.
	*kube.Client
	T       *testing.T
	CP      *controlplane.ControlPlane
	Kubelet *kubelet.Kubelet
	Repo    *gitrepo.Repo
	// State is the state namespace, which does not exist yet; Group is an API group.
	State, Group string

	// The rest shapes later commands, and a test may change it.

	// User is whom evenkeel runs as; at first an administrator.
	User *controlplane.Identity
	// Bundle is the --name of Sync, Diff and Run. With "", they pass neither that nor -n.
	Bundle string
	// Home is evenkeel's working and home directory, with its cache in .cache.
	Home string
	// Env holds further environment variables, as KEY=value.
	Env []string
	// Binary is the path of another evenkeel to run in place of this checkout's.
	Binary string
}

var (
	sharedKubelet     *kubelet.Kubelet
	sharedKubeletOnce sync.Once
	envCount          atomic.Int32
)

// newEnv marks the test parallel, and gives it a share of the shared control plane.
func newEnv(t *testing.T) *env {
	t.Helper()
	t.Parallel()
	cp := controlplane.Shared(t)
	sharedKubeletOnce.Do(func() { sharedKubelet = kubelet.Start(context.Background(), cp.Config, "") })
	return envOn(t, cp, sharedKubelet)
}

// newPrivateEnv is newEnv on a control plane of its own, which costs seconds.
func newPrivateEnv(t *testing.T, opts controlplane.Options) *env {
	t.Helper()
	t.Parallel()
	cp := controlplane.NewWith(t, opts)
	return envOn(t, cp, kubelet.Start(t.Context(), cp.Config, ""))
}

// Another returns a further env on the same control plane, for t or a subtest.
func (e *env) Another(t *testing.T) *env {
	t.Helper()
	return envOn(t, e.CP, e.Kubelet)
}

func envOn(t *testing.T, cp *controlplane.ControlPlane, k *kubelet.Kubelet) *env {
	t.Helper()
	topic := regexp.MustCompile(`[^a-z0-9]`).ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	return envNamed(t, cp, k, fmt.Sprintf("t%d-%.12s", envCount.Add(1), topic))
}

// envNamed returns an env whose names all derive from namespace.
func envNamed(t *testing.T, cp *controlplane.ControlPlane, k *kubelet.Kubelet, namespace string) *env {
	t.Helper()
	e := &env{
		Client: kube.New(t, cp.Config, namespace), T: t, CP: cp, Kubelet: k, Repo: gitrepo.New(t),
		State: namespace + "-state", Group: namespace + ".example.com",
		User: cp.Admin(t, namespace), Bundle: "app", Home: t.TempDir(),
	}
	e.Vars = strings.NewReplacer("$NS", namespace, "$STATE", e.State, "$GROUP", e.Group)
	e.Repo.Vars = e.Vars
	e.CreateNamespace(namespace)
	return e
}

// must ends the test if there is an error.
func (e *env) must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Eventually waits until condition holds; what says it in words.
func (e *env) Eventually(what string, condition func() bool) {
	e.T.Helper()
	kube.Eventually(e.T, what, condition)
}

// Pods sets what becomes of the namespace's pods, present and future.
func (e *env) Pods(policy kubelet.Policy) { e.Kubelet.Set(e.Namespace, policy) }

// Mark returns the present, for Requests and Writes.
func (e *env) Mark() controlplane.Mark { return e.CP.Mark() }

// Requests returns all that User has asked of the API server since a mark.
func (e *env) Requests(since controlplane.Mark) controlplane.Requests {
	e.T.Helper()
	return e.CP.Requests(e.T, since, e.User.Name)
}

// Writes returns User's real writes since a mark, evenkeel's own state apart.
func (e *env) Writes(since controlplane.Mark) controlplane.Requests {
	e.T.Helper()
	return e.Requests(since).Where(e.writesObject)
}

func (e *env) writesObject(r controlplane.Request) bool {
	state := r.Namespace == e.State || r.Resource == "namespaces" && r.Name == e.State
	return r.IsWrite() && !state && r.Resource != "events"
}

// configMapYAML returns a ConfigMap whose key "value" has a value.
func configMapYAML(name, value string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: ConfigMap
metadata:
  name: %s
data:
  value: %q
`, name, value)
}

// deploymentYAML returns a Deployment of one replica, whose container is "main".
// The text ends inside the pod's spec, so more of that can be appended.
func deploymentYAML(name, image string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
spec:
  replicas: 1
  selector:
    matchLabels: {app: %[1]s}
  template:
    metadata:
      labels: {app: %[1]s}
    spec:
      containers:
      - name: main
        image: %[2]s
`, name, image)
}
