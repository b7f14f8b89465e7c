package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

// checkout is the root of the repository under test.
const checkout = "../.."

// binary returns the path of evenkeel, which the first call builds. It skips
// the test under -short.
func binary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds and runs the binary: run without -short")
	}
	path, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildBinary = sync.OnceValues(func() (string, error) {
	// go test caches a result until a file that the test has looked at changes.
	for _, dir := range []string{"cmd", "internal", "render", "diff", "apply"} {
		_ = filepath.WalkDir(filepath.Join(checkout, dir), func(path string, _ fs.DirEntry, _ error) error {
			_, _ = os.Stat(path)
			return nil
		})
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return build(".", "./cmd/evenkeel", "evenkeel-race", "-race")
	}
	return build(".", "./cmd/evenkeel", "evenkeel")
})

// build builds a command of a module in the checkout. The output has a lasting
// path, so an unchanged program is not linked again.
func build(module, pkg, name string, flags ...string) (string, error) {
	path, err := filepath.Abs(filepath.Join(checkout, "bin", "e2e", name))
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(context.Background(), "go", slices.Concat([]string{"build", "-o", path}, flags, []string{pkg})...)
	cmd.Dir = filepath.Join(checkout, module)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return path, nil
}

// corpus returns a path among the real projects' manifests, or skips the test.
func corpus(t testing.TB, path string) string {
	t.Helper()
	root := os.Getenv("EVENKEEL_CORPUS")
	if root == "" {
		t.Skip("needs real manifests: set EVENKEEL_CORPUS to a directory of them")
	}
	return filepath.Join(root, path)
}

// needPrograms skips the test unless they are all on the PATH.
func needPrograms(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s: put it on the PATH", program)
		}
	}
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
