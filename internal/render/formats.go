package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/kustomize"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/olm"
)

// remoteRefresh is how long a render stands whose remote base follows a branch.
const remoteRefresh = 5 * time.Minute

func (l *loader) detect(name string) config.Format {
	info, err := fs.Stat(l.tree.FS, name)
	switch {
	case helm.Detect(l.tree.FS, name):
		return config.Helm
	case err == nil && !info.IsDir():
		if manifest.IsKustomization(path.Base(name)) {
			return config.Kustomize
		}
	case olm.Detect(l.tree.FS, name):
		return config.OLM
	case kustomize.Detect(l.tree.FS, name):
		return config.Kustomize
	}
	return config.Plain
}

// checkSettings refuses a setting that the format would pass over.
func checkSettings(spec config.Bundle, root string) error {
	var err error
	switch {
	case spec.Format != config.Helm && len(spec.Values)+len(spec.Set)+len(spec.ReleaseName) > 0:
		err = fmt.Errorf("%s: values, set and a release name are for charts, and the format here is %s", root, spec.Format)
	case spec.Format != config.OLM && len(spec.WatchNamespaces) > 0:
		err = fmt.Errorf("%s: watch namespaces are for OLM bundles, and the format here is %s", root, spec.Format)
	}
	return problem.Hint(err, "remove the setting, or check the path")
}

// add reads the files at name into the recipe.
func (r *recipe) add(ctx context.Context, name string, format config.Format) error {
	switch format {
	case config.Kustomize:
		return r.addKustomization(ctx, name)
	case config.OLM:
		return r.addOLM(name)
	case config.Helm:
		return r.addChart(name)
	}
	return r.addPlain(ctx, name)
}

func (r *recipe) addResource(ctx context.Context, name string) error {
	resolved, err := r.resolve(name)
	if err != nil {
		return fmt.Errorf("resources: %w", err)
	}
	format := r.detect(resolved)
	if format == config.Helm || format == config.OLM {
		return problem.Hint(fmt.Errorf("resources: %s has the format %s", resolved, format),
			"give it a bundle of its own: resources takes plain manifests and kustomizations")
	}
	return r.add(ctx, resolved, format)
}

func (r *recipe) addOLM(name string) error {
	b, err := olm.Render(r.tree.FS, name, r.base.Spec)
	if err == nil {
		r.base = b
	}
	return err
}

func (r *recipe) addChart(name string) (err error) {
	in := helm.Input{FS: r.tree.FS, Path: name, Dir: r.dir, Spec: r.base.Spec, Options: r.opts.Chart}
	if r.config == "" {
		in = withLocalValues(in, r.tree)
		_, r.readsLocal = in.FS.(withLocal)
	}
	r.chart, err = helm.Load(in)
	return err
}

func (r *recipe) addKustomization(ctx context.Context, name string) error {
	if info, err := fs.Stat(r.tree.FS, name); err == nil && !info.IsDir() {
		if !manifest.IsKustomization(path.Base(name)) {
			return fmt.Errorf("%s: is a file, not a directory with a kustomization", name)
		}
		name = path.Dir(name)
	}
	opts := kustomize.Options{CacheDir: r.opts.CacheDir, AllowRemote: r.opts.AllowRemoteBases, KeepEncrypted: r.opts.KeepEncrypted}
	result, err := kustomize.Build(ctx, r.tree, name, r.policy.kustomize(opts))
	if err != nil {
		return err
	}
	r.base.Objects = append(r.base.Objects, result.Objects...)
	r.base.Warnings = append(r.base.Warnings, result.Warnings...)
	if result.Floating {
		r.base.ExpireBy(time.Now().Add(remoteRefresh))
	}
	return nil
}

func (r *recipe) addPlain(ctx context.Context, name string) error {
	opts := manifest.Options{KeepEncrypted: r.opts.KeepEncrypted, Budget: &r.used}
	// A patch beside the manifests is no manifest.
	for _, patch := range r.base.Spec.Patches {
		opts.Except = append(opts.Except, path.Join(r.dir, patch.Path))
	}
	opts.Enter = func(dir string, entries []fs.DirEntry) (bool, error) {
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		return r.policy.enter(ctx, r, dir, entries)
	}
	objects, err := manifest.Read(r.tree.FS, name, r.policy.plain(r.base, opts))
	r.base.Objects = append(r.base.Objects, objects...)
	return err
}

// errNestedConfig is in the error for an evenkeel.yaml below plain manifests.
var errNestedConfig = errors.New("has its own " + config.FileName)

// notPlain returns why a subdirectory cannot be read as plain manifests, or nil.
func (r *recipe) notPlain(dir string, entries []fs.DirEntry) error {
	if _, err := manifest.EnterPlain(dir, entries); err != nil {
		return err
	}
	if dir != r.dir && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == config.FileName }) {
		return problem.Hint(fmt.Errorf("%s: %w, inside a directory of plain manifests", dir, errNestedConfig),
			"point at it with --path, or list it in %s", manifest.IgnoreFile)
	}
	if olm.Detect(r.tree.FS, dir) {
		return manifest.NestedError(dir, "an OLM bundle")
	}
	return nil
}
