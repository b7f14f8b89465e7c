// Package kustomize builds untrusted kustomizations in process, and applies
// kustomize-style patches to objects of any origin.
//
// Kustomize's loader fetches any URL and runs git for anything that resembles
// one, with no way to turn that off. So it never sees a repository. A build has
// three steps: stage follows every path that the kustomizations name and takes a
// snapshot of those files; vet reads them as strictly as plain manifests; and
// kustomize runs on the snapshot alone. The snapshot's digest keys the cache.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/source/diskcache"
)

// Options says what a build may do.
type Options struct {
	// CacheDir is evenkeel's cache directory. Empty means the user's.
	CacheDir string
	// AllowRemote fetches bases that are git URLs.
	AllowRemote bool
	// KeepEncrypted returns what SOPS has encrypted as Encrypted objects.
	KeepEncrypted bool
	// Dispensable, if set, says whether a document, or a whole kustomization,
	// with this text may be left out with a warning when it cannot be read. It
	// must be the same pure function in every call: its answers are cached.
	Dispensable func(text []byte) bool
}

// Result is the output of `kustomize build`, in its order.
type Result struct {
	Objects  []bundle.Object
	Warnings []string
	// Floating is set if a remote base follows a branch or tag, so that the same
	// tree may build differently later.
	Floating bool
}

// ErrComponent is the refusal to build a Component by itself.
var ErrComponent = errors.New("is a Component, which only changes the kustomization that includes it")

// Detect reports whether dir holds a kustomization.
func Detect(fsys fs.FS, dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		_, err := fs.Stat(fsys, path.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist) // A broken link must not make it plain.
	})
}

// A build is cached under the digest of its snapshot, so an entry is never out
// of date. docs/rendering.md states these limits.
var cachePolicy = diskcache.Policy{MaxBytes: 256 << 20, MaxEntries: 4096, Batch: true}

// builds joins callers to a running build of the same snapshot. Kustomize cannot
// be interrupted, so one that ran out of time must not be started again and again.
var builds singleflight.Group

// Build builds the kustomization in dir. It returns when ctx ends, even if
// kustomize is still busy.
func Build(ctx context.Context, tree *source.Tree, dir string, opts Options) (Result, error) {
	return detached(ctx, func() (Result, error) {
		s, err := stage(ctx, tree, dir, opts)
		if err != nil {
			return Result{}, err
		}
		key := s.digest()
		cache := diskcache.In(opts.CacheDir, "kustomize", cachePolicy)
		if result, err := decode(cache.Get(key)); err == nil {
			result.Floating = s.floating
			return result, nil
		}
		data, err, _ := builds.Do(key, func() (any, error) {
			data, err := guarded(s.build)
			if err == nil {
				cache.Put(key, data)
			}
			return data, err
		})
		if err != nil {
			return Result{}, err
		}
		result, err := decode(data.([]byte))
		result.Floating = s.floating
		return result, err
	})
}

// abandonAfter is when a build's reads start to fail, which is the only way to end one.
const abandonAfter = 30 * time.Minute

// detached runs work that cannot be interrupted, and stops waiting when ctx ends.
func detached[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = guarded(work)
	}()
	select {
	case <-done:
		return value, err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

// guarded turns a panic into an error. Only a runtime error's text is kept,
// since kustomize's own panics may quote the input.
func guarded[T any](work func() (T, error)) (value T, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ RuntimeError() }:
			err = fmt.Errorf("kustomize crashed: %v", cause)
		default:
			err = problem.Hint(errors.New("kustomize crashed on this input"), "`kustomize build` shows the details, which may include Secret values")
		}
	}()
	return work()
}
