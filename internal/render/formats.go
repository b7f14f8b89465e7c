package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/configfile"
	"github.com/evenkeel-dev/evenkeel/internal/render/fetch"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/kustomize"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/olm"
)

func (at location) detect() config.Format {
	info, err := fs.Stat(at.FS, at.name)
	switch {
	case helm.Detect(at.FS, at.name):
		return config.Helm
	case err == nil && !info.IsDir():
		if manifest.IsKustomization(path.Base(at.name)) {
			return config.Kustomize
		}
	case olm.Detect(at.FS, at.name):
		return config.OLM
	case kustomize.Detect(at.FS, at.name):
		return config.Kustomize
	}
	return config.Plain
}

// checkSettings refuses a setting that the format would pass over.
func checkSettings(spec config.Bundle, root string) error {
	var err error
	switch {
	case spec.Format != config.Helm && len(spec.Values)+len(spec.InlineValues)+len(spec.Set)+len(spec.ReleaseName) > 0:
		err = fmt.Errorf("%s: values, set and a release name are for charts, and the format here is %s", root, spec.Format)
	case spec.Format != config.OLM && len(spec.WatchNamespaces) > 0:
		err = fmt.Errorf("%s: watch namespaces are for OLM bundles, and the format here is %s", root, spec.Format)
	}
	return problem.Hint(err, "remove the setting, or check the path")
}

// add reads the files at a location into the recipe.
func (r *recipe) add(ctx context.Context, at location, format config.Format) error {
	switch format {
	case config.Kustomize:
		return r.addKustomization(ctx, at)
	case config.OLM:
		return r.addOLM(at)
	case config.Helm:
		return r.addChart(ctx, at)
	}
	return r.addPlain(ctx, at)
}

// addAsPlugin reads a directory as `evenkeel render --argocd` does.
func (r *recipe) addAsPlugin(ctx context.Context, at location, spec config.Bundle) error {
	if _, err := fs.Stat(at.FS, path.Join(at.name, config.FileName)); err == nil {
		return bundle.NotExpandablef("it has the plugin render an %s, which is not followed", config.FileName)
	}
	spec.Format = cmp.Or(spec.Format, at.detect())
	if err := cmp.Or(configfile.Validate(spec), checkSettings(spec, at.label+at.name)); err != nil {
		return err
	}
	files := r.decrypter.Open(at.FS)
	switch spec.Format {
	case config.Helm:
		_, err := r.loadChart(ctx, helm.Input{
			FS: files, Path: at.name, Remote: at.label != "", Fetch: fetch.Func(r.fetch).From(at.Tree), Dir: at.name, Spec: spec, Options: r.opts.Chart,
		})
		return at.explain(err)
	case config.OLM:
		b, err := olm.Render(files, at.name, spec)
		if err == nil {
			at.labelOrigins(b.Objects)
			r.parts = append(r.parts, part{objects: b.Objects, remote: at.label != ""})
		}
		return at.explain(err)
	}
	return r.add(ctx, at, spec.Format)
}

func (r *recipe) addResource(ctx context.Context, name string) error {
	resolved, err := r.resolve(name)
	if err != nil {
		return fmt.Errorf("resources: %w", err)
	}
	at := location{Tree: r.tree, name: resolved}
	format := at.detect()
	if format == config.Helm || format == config.OLM {
		return problem.Hint(fmt.Errorf("resources: %s has the format %s", resolved, format),
			"give it a bundle of its own: resources takes plain manifests and kustomizations")
	}
	return r.add(ctx, at, format)
}

func (r *recipe) addOLM(at location) error {
	b, err := olm.Render(r.decrypter.Open(at.FS), at.name, r.base.Spec)
	if err != nil {
		return at.explain(err)
	}
	at.labelOrigins(b.Objects)
	b.Unit = r.base.Unit
	r.base = b
	return nil
}

func (at location) labelOrigins(objects []bundle.Object) {
	for i := range objects {
		objects[i].Origin.File = at.label + objects[i].Origin.File
	}
}

func (r *recipe) addChart(ctx context.Context, at location) error {
	in := helm.Input{
		FS: r.decrypter.Open(at.FS), Path: at.name, Remote: at.label != "", Fetch: fetch.Func(r.fetch).From(at.Tree),
		ValuesFS: r.tree.FS, Dir: r.dir, Spec: r.base.Spec, Options: r.opts.Chart,
	}
	if r.config == "" {
		in = withLocalValues(in, r.tree)
		_, r.readsLocal = in.ValuesFS.(withLocal)
	}
	in.ValuesFS = r.decrypter.Open(in.ValuesFS)
	_, err := r.loadChart(ctx, in)
	return err
}

func (r *recipe) loadChart(ctx context.Context, in helm.Input) (*helm.Files, error) {
	files, err := helm.Load(ctx, in)
	if files == nil {
		return nil, err
	}
	r.parts = append(r.parts, part{chart: files})
	if err != nil {
		r.passUnfetched(err)
	}
	return files, nil
}

func (r *recipe) addKustomization(ctx context.Context, at location) error {
	name := at.name
	if info, err := fs.Stat(at.FS, name); err == nil && !info.IsDir() {
		if !manifest.IsKustomization(path.Base(name)) {
			return fmt.Errorf("%s%s: is a file, not a directory with a kustomization", at.label, name)
		}
		name = path.Dir(name)
	}
	return r.addOverlaid(ctx, at.to(name), nil)
}

func (r *recipe) addOverlaid(ctx context.Context, at location, overlay *kustomize.Overlay) error {
	staged, err := kustomize.Stage(ctx, at.Tree, at.name, r.policy.kustomize(kustomize.Options{
		Overlay: overlay, CacheDir: r.opts.CacheDir, Pool: r.opts.Pool, Decrypter: r.decrypter, KeepEncrypted: r.opts.KeepEncrypted,
		Fetch: r.fetch, AllowRemote: r.opts.AllowRemoteBases, Label: at.label, Chart: r.opts.Chart, Namespace: r.base.Spec.Namespace,
	}))
	if staged == nil {
		return err
	}
	r.parts = append(r.parts, part{staged: staged})
	if err != nil {
		r.passUnfetched(err)
	}
	return nil
}

func (r *recipe) addPlain(ctx context.Context, at location) error {
	opts := manifest.Options{KeepEncrypted: r.opts.KeepEncrypted, Budget: &r.used, Sharer: r.newSharer()}
	// A patch beside the manifests is no manifest.
	for _, patch := range r.base.Spec.Patches {
		if at.Tree == r.tree {
			opts.Except = append(opts.Except, path.Join(r.dir, patch.Path))
		}
	}
	opts.Enter = func(dir string, entries []fs.DirEntry) (bool, error) {
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		return r.policy.enter(ctx, r, at.to(dir), entries)
	}
	objects, err := manifest.Read(r.decrypter.Open(at.FS), at.name, r.policy.plain(r.base, opts))
	at.labelOrigins(objects)
	r.parts = append(r.parts, part{objects: objects, remote: at.label != ""})
	if err == nil || errors.Is(err, manifest.ErrLimit) || r.readUnparsed(at) != nil {
		return at.explain(err)
	}
	r.passed = append(r.passed, at.explain(err))
	return nil
}

// errNestedConfig is in the error for an evenkeel.yaml below plain manifests.
var errNestedConfig = errors.New("has its own " + config.FileName)

// notPlain returns why a subdirectory cannot be read as plain manifests, or nil.
func (r *recipe) notPlain(at location, entries []fs.DirEntry) error {
	dir := at.name
	if _, err := manifest.EnterPlain(dir, entries); err != nil {
		if path.Base(dir) == "flux-system" {
			return problem.Hint(err, "to read the directory as Flux does, pass --expand")
		}
		return err
	}
	if (at.Tree != r.tree || dir != r.dir) && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == config.FileName }) {
		return problem.Hint(fmt.Errorf("%s: %w, inside a directory of plain manifests", dir, errNestedConfig),
			"point at it with --path, or list it in %s", manifest.IgnoreFile)
	}
	if olm.Detect(at.FS, dir) {
		return manifest.NestedError(dir, "an OLM bundle")
	}
	return nil
}
