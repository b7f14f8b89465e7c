package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

const (
	condaVersion = "1.34"
	// These must match fromsource/go.mod.
	etcdVersion   = "3.7"
	sourceMinor   = "37"
	sourceVersion = "v1." + sourceMinor + ".2"
)

// oldEtcd is the name of conda-forge's etcd, 3.4.16. It reports no progress, so an API server
// sends it every list and has no bookmarks, which is not how current clusters behave.
const oldEtcd = "etcd-old"

// Binaries returns a directory that holds etcd, kube-apiserver and
// kube-controller-manager: KUBEBUILDER_ASSETS if it has them, else conda-forge's
// Kubernetes if micromamba is on the PATH, else a build from Go modules. The last two are
// cached, come with kubectl, and build their etcd. CONTROL_PLANE=source insists on the last.
func Binaries(ctx context.Context) (string, error) {
	if os.Getenv("CONTROL_PLANE") != "source" {
		if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && holdsPrograms(dir) {
			return filepath.Abs(dir)
		}
		if _, err := exec.LookPath("micromamba"); err == nil {
			dir, err := cached(ctx, "conda-"+condaVersion+"-etcd-"+etcdVersion, installFromConda)
			if err == nil || ctx.Err() != nil {
				return dir, err
			}
			fmt.Fprintln(os.Stderr, "conda-forge did not provide a control plane:", err)
		}
	}
	return cached(ctx, "source-"+sourceVersion, buildFromSource)
}

func holdsPrograms(dir string) bool {
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// cached returns the bin directory of a cache entry, which install fills if need
// be. Parallel test binaries wait for one install, and never see half of one.
func cached(ctx context.Context, name string, install func(ctx context.Context, prefix string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(root, "evenkeel-test", name)
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(prefix + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	bin := filepath.Join(prefix, "bin")
	complete := filepath.Join(prefix, "complete")
	if _, err := os.Stat(complete); err == nil && holdsPrograms(bin) {
		return bin, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	if err := install(ctx, prefix); err != nil {
		return "", err
	}
	return bin, os.WriteFile(complete, nil, 0o644)
}

func installFromConda(ctx context.Context, prefix string) error {
	fmt.Fprintf(os.Stderr, "Installing Kubernetes %s from conda-forge into %s, and building etcd.\n"+
		"This happens once, and takes about a minute on 2 cores.\n", condaVersion, prefix)
	_, err := output(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+condaVersion, "kubernetes-client="+condaVersion, "etcd=3.4.16"))
	if err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(prefix, "bin", "etcd"), filepath.Join(prefix, "bin", oldEtcd)); err != nil {
		return err
	}
	return build(ctx, prefix, "./etcd")
}

func buildFromSource(ctx context.Context, prefix string) error {
	fmt.Fprintf(os.Stderr, "Building Kubernetes %s and etcd from Go modules into %s.\n"+
		"This happens once, and takes about 8 minutes on 2 cores.\n", sourceVersion, prefix)
	return build(ctx, prefix, "./...")
}

// build puts the programs of fromsource that a pattern matches into prefix/bin.
func build(ctx context.Context, prefix, pattern string) error {
	root, err := ModuleRoot(ctx)
	if err != nil {
		return err
	}
	flags := "-s -w"
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags += fmt.Sprintf(" -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", pkg, sourceVersion, sourceMinor)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags", flags, "-o", filepath.Join(prefix, "bin")+string(filepath.Separator), pattern)
	cmd.Dir = filepath.Join(root, "test", "controlplane", "fromsource")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err = output(cmd)
	return err
}

// ModuleRoot returns the checkout that the working directory is in.
func ModuleRoot(ctx context.Context) (string, error) {
	return output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/evenkeel-dev/evenkeel"))
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
