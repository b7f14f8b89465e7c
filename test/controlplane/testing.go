package controlplane

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"testing"
)

// T is what this package needs of a test. Programs supply their own.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("control plane: %v", err)
	}
}

// SkipIfShort skips a test under go test -short, which starts no control plane.
// Shared, New and NewWith call it. Outside a test binary it does nothing.
func SkipIfShort(t T) {
	t.Helper()
	if !testing.Testing() || !testing.Short() {
		return
	}
	if test, ok := t.(interface{ Skip(...any) }); ok {
		test.Skip("needs a control plane: run without -short")
	}
	t.Fatalf("-short starts no control plane, and a %T cannot skip: call controlplane.SkipIfShort with the test first", t)
}

var shared struct {
	opts *Options
	once sync.Once
	cp   *ControlPlane
	err  error
}

// Main is the body of a TestMain whose tests call Shared.
func Main(m *testing.M) { MainWith(m, Options{}) }

// MainWith is Main with options for the shared control plane. It returns, and
// the test binary then exits with the tests' result. Under -short it leaves out
// the package's Examples, since an Example cannot skip itself.
func MainWith(m *testing.M, opts Options) {
	flag.Parse()
	if testing.Short() {
		skipExamples()
	}
	shared.opts = &opts
	// Code that looks for a cluster by itself must not find the user's.
	_ = os.Setenv("KUBECONFIG", os.DevNull)
	_ = os.Unsetenv("KUBERNETES_SERVICE_HOST")
	m.Run()
	if shared.cp != nil {
		if err := shared.cp.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the control plane:", err)
		}
	}
}

// skipExamples adds Examples to the pattern of go test -skip.
func skipExamples() {
	skip := flag.Lookup("test.skip").Value
	pattern := "^Example"
	if given := skip.String(); given != "" {
		pattern += "|" + given
	}
	_ = skip.Set(pattern) // A string flag takes any value.
}

// Shared returns the test binary's control plane, which the first call starts.
func Shared(t T) *ControlPlane {
	t.Helper()
	SkipIfShort(t)
	if shared.opts == nil {
		t.Fatalf("controlplane.Shared needs a TestMain that calls controlplane.Main")
	}
	shared.once.Do(func() { shared.cp, shared.err = Start(context.Background(), *shared.opts) })
	check(t, shared.err)
	return shared.cp
}

// New starts a control plane for one test.
func New(t T) *ControlPlane {
	t.Helper()
	return NewWith(t, Options{})
}

// NewWith is New with options.
func NewWith(t T, opts Options) *ControlPlane {
	t.Helper()
	SkipIfShort(t)
	cp, err := Start(context.Background(), opts)
	if test, ok := t.(testing.TB); ok && opts.OldEtcd && errors.Is(err, fs.ErrNotExist) {
		test.Skip("needs the old etcd of conda-forge's control plane: put micromamba on the PATH")
	}
	check(t, err)
	t.Cleanup(func() { check(t, cp.Stop()) })
	return cp
}
