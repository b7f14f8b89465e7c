// Package standalone lets a program use the test tools, which expect a test.
package standalone

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// T stands in for a test.
type T struct {
	ctx    context.Context
	failed atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

// Main runs body until it ends or a signal comes, then runs the clean-ups and exits.
func Main(body func(*T)) {
	klog.SetLogger(logr.Discard()) // Watches complain when their server is stopped.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	t := &T{ctx: ctx}
	t.run(body)
	stop()
	if t.failed.Load() {
		os.Exit(1)
	}
}

// Scope runs body with clean-ups of its own, which run as it returns.
func (t *T) Scope(body func(*T)) {
	inner := &T{ctx: t.ctx}
	t.Cleanup(inner.cleanUp)
	inner.run(body)
	if inner.failed.Load() {
		t.failed.Store(true)
	}
	if inner.failed.Load() || t.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (t *T) run(body func(*T)) {
	select {
	case <-inGoroutine(func() { body(t) }):
	case <-t.ctx.Done():
	}
	t.cleanUp()
}

func (t *T) cleanUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := len(t.cleanups) - 1; i >= 0; i-- {
		<-inGoroutine(t.cleanups[i])
	}
	t.cleanups = nil
}

// inGoroutine runs f in a goroutine that Fatalf may end. The channel closes when it has ended.
func inGoroutine(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// Context ends when the program is interrupted.
func (t *T) Context() context.Context { return t.ctx }

// Helper does nothing.
func (t *T) Helper() {}

// Cleanup registers f to run at the end, before those registered earlier.
func (t *T) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// Fatalf reports a failure, unless an interrupt caused it, and ends the body.
func (t *T) Fatalf(format string, args ...any) {
	if t.ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "error: "+format+"\n", args...)
	}
	t.failed.Store(true)
	runtime.Goexit()
}

// Check is Fatalf for an error that is not nil.
func (t *T) Check(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// TempDir returns a directory that is removed at the end.
func (t *T) TempDir() string {
	dir, err := os.MkdirTemp("", "evenkeel-")
	t.Check(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
