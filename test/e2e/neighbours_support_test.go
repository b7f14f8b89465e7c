//go:build neighbours

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/child"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/node"
)

// These tests run the real controllers. docs/testing.md says what their directory must hold.

const isReady = `.status.conditions[?(@.type=="Ready")].status`

var loopbackUp = sync.OnceValue(func() error { return exec.Command("ip", "link", "set", "lo", "up").Run() })

// newRealEnv returns an env on a control plane of its own, with the CRDs of some API groups.
func newRealEnv(t *testing.T, groups ...string) *env {
	t.Helper()
	// Some of the controllers listen on every address, whatever they are told.
	if os.Getenv(node.IsolatedVariable) == "" || os.Getenv("EVENKEEL_NEIGHBOURS") == "" {
		t.Fatal("run these tests with: EVENKEEL_NEIGHBOURS=DIR make test-neighbours")
	}
	if err := loopbackUp(); err != nil {
		t.Fatal(err)
	}
	e := newPrivateEnv(t, controlplane.Options{})
	names, err := filepath.Glob(filepath.Join(os.Getenv("EVENKEEL_NEIGHBOURS"), "crds", "*.yaml"))
	e.must(err)
	for _, name := range names {
		text := readFile(e.T, name)
		for _, group := range groups {
			if strings.Contains(text, group+"\n") {
				e.Apply("install", text)
				break
			}
		}
	}
	return e
}

func neighbourProgram(e *env, name string) string {
	e.T.Helper()
	path := filepath.Join(os.Getenv("EVENKEEL_NEIGHBOURS"), name)
	if _, err := os.Stat(path); err != nil {
		e.T.Skipf("needs %s in EVENKEEL_NEIGHBOURS", name)
	}
	return path
}

// serve runs a program as an administrator of its own until the test ends.
func serve(e *env, name, path string, variables []string, args ...string) {
	e.T.Helper()
	kubeconfig := e.CP.Admin(e.T, name).Kubeconfig
	cmd := exec.Command(path)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "$KUBECONFIG", kubeconfig))
	}
	cmd.Env = append([]string{"KUBECONFIG=" + kubeconfig, "HOME=" + e.T.TempDir(), "TMPDIR=" + e.T.TempDir(), "PATH=" + filepath.Dir(path) + ":" + os.Getenv("PATH")}, variables...)
	var log buffer
	cmd.Stdout = &log
	cmd.Stderr = cmd.Stdout
	cmd.WaitDelay = time.Second
	process, err := child.Start(cmd)
	e.must(err)
	e.T.Cleanup(func() {
		select {
		case <-process.Done():
			e.T.Errorf("%s has ended: %s", name, cmd.ProcessState)
		default:
		}
		process.Kill()
		if e.T.Failed() {
			text := log.String()
			e.T.Logf("%s:\n%s", name, text[max(0, len(text)-3000):])
		}
	})
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func startFlux(e *env) {
	e.CreateNamespace("flux-system")
	storage := e.FreeAddress()
	for name, args := range map[string][]string{
		"source-controller":    {"--storage-path=" + e.T.TempDir(), "--storage-addr=" + storage, "--storage-adv-addr=" + storage},
		"kustomize-controller": {"--requeue-dependency=1s"},
		"helm-controller":      {"--requeue-dependency=1s"},
	} {
		serve(e, name, neighbourProgram(e, name), []string{"RUNTIME_NAMESPACE=flux-system"}, append(args, "--metrics-addr=0", "--health-addr="+e.FreeAddress())...)
	}
}

func startCertManager(e *env) {
	common := []string{"--kubeconfig=$KUBECONFIG", "--leader-elect=false"}
	serve(e, "cert-manager", neighbourProgram(e, "cert-manager-controller"), nil,
		append(common, "--metrics-listen-address="+e.FreeAddress(), "--internal-healthz-listen-address="+e.FreeAddress())...)
	serve(e, "cainjector", neighbourProgram(e, "cert-manager-cainjector"), nil, append(common, "--metrics-listen-address="+e.FreeAddress())...)
}

// fluxSource serves the repository, and makes the GitRepository flux-system for it.
func fluxSource(e *env) {
	server := gitserver.NewHTTPS(e.T, e.Repo)
	ca := readFile(e.T, server.CAFile)
	e.Apply("flux", fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: git, password: %s, ca.crt: %q}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system}, spec: {url: %q, interval: 1h, ref: {branch: main}, secretRef: {name: git}}}
`, gitserver.Token, ca, server.URL))
}

// reconcileNow is `flux reconcile`. It returns once Flux has had its go.
func reconcileNow(e *env, ref string) {
	e.T.Helper()
	token := time.Now().Format(time.RFC3339Nano)
	e.Patch("flux", ref, "{metadata: {annotations: {reconcile.fluxcd.io/requestedAt: '"+token+"'}}}")
	e.AwaitField(ref, ".status.lastHandledReconcileAt", token)
}

// push commits files, and has Flux fetch them.
func push(e *env, changes files) (revision string) {
	e.T.Helper()
	revision = "main@sha1:" + e.Repo.Commit(changes)
	reconcileNow(e, gitRef+"flux-system")
	return revision
}

// startArgoCD runs it in the env's namespace, with evenkeel as a plugin. It returns the directory of trusted CAs.
func startArgoCD(e *env, settings string) (authorities string) {
	argocd := neighbourProgram(e, "argocd")
	redis, err := exec.LookPath("redis-server")
	if err != nil {
		e.T.Skip("needs redis-server on the PATH")
	}
	e.Apply("install", `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}, data: {`+settings+`}}
---
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}, stringData: {server.secretkey: test}}
---
{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default}, spec: {sourceRepos: ['*'],
  destinations: [{server: '*', namespace: '*'}], clusterResourceWhitelist: [{group: '*', kind: '*'}]}}
`)
	cache := e.FreeAddress()
	repoServer := e.FreeAddress()
	authorities = e.T.TempDir()
	// The path of a socket must be short.
	sockets, err := os.MkdirTemp("", "argo")
	e.must(err)
	as := func(name string) []string {
		return []string{
			"ARGOCD_BINARY_NAME=" + name, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false", "ARGOCD_TLS_DATA_PATH=" + authorities,
			"ARGOCD_PLUGINSOCKFILEPATH=" + sockets, "ARGOCD_ASK_PASS_SOCK=" + filepath.Join(sockets, "askpass"),
			"PATH=" + filepath.Dir(argocd) + ":" + filepath.Dir(binary(e.T)) + ":" + os.Getenv("PATH"),
		}
	}
	plugin, err := filepath.Abs(filepath.Join(checkout, "manifests", "argocd-plugin"))
	e.must(err)
	config := readFile(e.T, plugin, "plugin.yaml")
	plugin = e.T.TempDir()
	e.must(os.WriteFile(filepath.Join(plugin, "plugin.yaml"), []byte(strings.Replace(config, "/tmp/cache", e.T.TempDir(), 1)), 0o644))
	serve(e, "redis", redis, nil, "--bind", "127.0.0.1", "--port", port(cache), "--save", "")
	serve(e, "cmp-server", argocd, as("argocd-cmp-server"), "--config-dir-path", plugin)
	serve(e, "repo-server", argocd, as("argocd-repo-server"), "--redis", cache, "--address", "127.0.0.1", "--port", port(repoServer),
		"--metrics-address", "127.0.0.1", "--metrics-port", port(e.FreeAddress()), "--disable-tls", "--client-ca-path=")
	serve(e, "application-controller", argocd, as("argocd-application-controller"), "--redis", cache, "--repo-server", repoServer, "--repo-server-plaintext",
		"--metrics-port", port(e.FreeAddress()), "--namespace", e.Namespace, "--loglevel", "warn",
		// A CRD has no tracking mark, so Argo CD notices a change to one only at a resync.
		"--app-resync=2", "--app-resync-jitter=0")
	return authorities
}
