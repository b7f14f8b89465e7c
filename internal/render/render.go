package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/kustomize"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/olm"
)

// remoteRefresh is how long a render stands whose remote base follows a branch.
const remoteRefresh = 5 * time.Minute

// chartRetry is how long a chart's failure stands: its cause may be in the cluster.
const chartRetry = 15 * time.Second

// bundle renders one bundle by itself.
func (l *loader) bundle(ctx context.Context, spec config.Bundle) *bundle.Bundle {
	limit := cmp.Or(l.opts.timeLimit, maxTime)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, problem.Hint(
		fmt.Errorf("%w: rendering took more than %s", manifest.ErrLimit, limit), "split the bundle into smaller ones"))
	defer cancel()
	r := &rendering{loader: l, out: &bundle.Bundle{Spec: spec}}
	if err := r.render(ctx); err != nil {
		r.out = &bundle.Bundle{Spec: r.out.Spec, Err: err}
		if r.out.Spec.Format == config.Helm && l.opts.Connect != nil {
			r.out.Stale = time.Now().Add(chartRetry)
		}
	}
	r.out.Revision, r.out.Repository, r.out.Aliases = l.tree.Revision, l.tree.Repository, l.tree.Aliases
	return r.out
}

// rendering is a bundle on its way.
type rendering struct {
	*loader
	out  *bundle.Bundle
	used manifest.Budget
}

func (r *rendering) render(ctx context.Context) (err error) {
	defer func() {
		// One bundle's files must not take the others down.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("rendering crashed, which is a bug in evenkeel: %v", cause)
		}
	}()
	spec := r.out.Spec
	root, err := r.resolve(spec.Path)
	if err != nil {
		return err
	}
	if spec.Format == "" {
		r.out.Spec.Format = r.detect(root)
	}
	if err := checkSettings(r.out.Spec, root); err != nil {
		return err
	}
	if err := r.add(ctx, root, r.out.Spec.Format); err != nil {
		return err
	}
	for _, name := range spec.Resources {
		if err := r.addResource(ctx, name); err != nil {
			return err
		}
	}
	if err := manifest.CheckCount(len(r.out.Objects)); err != nil {
		return fmt.Errorf("%s: %w", root, err)
	}
	if err := r.patch(ctx); err != nil {
		return err
	}
	if r.opts.Assist {
		return r.keepUsable()
	}
	return nil
}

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

// add renders the files at name into the bundle.
func (r *rendering) add(ctx context.Context, name string, format config.Format) error {
	var whole *bundle.Bundle
	var err error
	switch format {
	case config.Kustomize:
		return r.addKustomization(ctx, name)
	case config.OLM:
		whole, err = olm.Render(r.tree.FS, name, r.out.Spec)
	case config.Helm:
		whole, err = r.chart(ctx, name)
	default:
		return r.addPlain(ctx, name)
	}
	if err == nil {
		r.out = whole
	}
	return err
}

func (r *rendering) addResource(ctx context.Context, name string) error {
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

func (r *rendering) chart(ctx context.Context, name string) (*bundle.Bundle, error) {
	spec := r.out.Spec
	in := helm.Input{FS: r.tree.FS, Path: name, Dir: r.dir, Spec: spec, Options: r.opts.Chart}
	if r.config == "" {
		in = withLocalValues(in, r.tree)
	}
	if r.opts.Connect != nil {
		var err error
		if in.Cluster, err = r.opts.Connect(spec); err != nil {
			return nil, err
		}
	}
	b, err := helm.Render(ctx, in)
	if err == nil {
		b.Spec.Values = spec.Values
	}
	return b, err
}

func (r *rendering) addKustomization(ctx context.Context, name string) error {
	if info, err := fs.Stat(r.tree.FS, name); err == nil && !info.IsDir() {
		if !manifest.IsKustomization(path.Base(name)) {
			return fmt.Errorf("%s: is a file, not a directory with a kustomization", name)
		}
		name = path.Dir(name)
	}
	opts := kustomize.Options{CacheDir: r.opts.CacheDir, AllowRemote: r.opts.AllowRemoteBases, KeepEncrypted: r.opts.KeepEncrypted}
	if r.opts.Assist {
		opts.Dispensable = dispensable
	}
	result, err := kustomize.Build(ctx, r.tree, name, opts)
	if err != nil {
		return err
	}
	r.out.Objects, r.out.Warnings = append(r.out.Objects, result.Objects...), append(r.out.Warnings, result.Warnings...)
	if stale := time.Now().Add(remoteRefresh); result.Floating && (r.out.Stale.IsZero() || stale.Before(r.out.Stale)) {
		r.out.Stale = stale
	}
	return nil
}

func (r *rendering) addPlain(ctx context.Context, name string) error {
	opts := manifest.Options{KeepEncrypted: r.opts.KeepEncrypted, Budget: &r.used}
	// A patch beside the manifests is no manifest.
	for _, patch := range r.out.Spec.Patches {
		opts.Except = append(opts.Except, path.Join(r.dir, patch.Path))
	}
	if r.opts.Assist {
		opts.Skip, opts.AlsoIgnore = r.skip, []string{".sourceignore"} // Flux's.
	}
	opts.Enter = func(dir string, entries []fs.DirEntry) (bool, error) { return r.enter(ctx, dir, entries) }
	objects, err := manifest.Read(r.tree.FS, name, opts)
	r.out.Objects = append(r.out.Objects, objects...)
	return err
}

// enter decides about a subdirectory of plain manifests.
func (r *rendering) enter(ctx context.Context, dir string, entries []fs.DirEntry) (bool, error) {
	has := func(match func(string) bool) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return match(e.Name()) })
	}
	_, err := manifest.EnterPlain(dir, entries)
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case r.opts.Assist && has(manifest.IsKustomization):
		// Flux builds such a directory, and goes no further down.
		if err = r.addKustomization(ctx, dir); !errors.Is(err, kustomize.ErrComponent) {
			return false, err
		}
	case err != nil:
	case dir != r.dir && has(func(name string) bool { return name == config.FileName }):
		return false, problem.Hint(fmt.Errorf("%s: has its own %s, inside a directory of plain manifests", dir, config.FileName),
			"point at it with --path, or list it in %s", manifest.IgnoreFile)
	case olm.Detect(r.tree.FS, dir):
		err = manifest.NestedError(dir, "an OLM bundle")
	default:
		return true, nil
	}
	if r.opts.Assist {
		r.warnSkipped(err)
		return false, nil
	}
	return false, err
}

func (r *rendering) patch(ctx context.Context) error {
	var patches []kustomize.Patch
	for i, entry := range r.out.Spec.Patches {
		name, data := fmt.Sprintf("%s: patch %d of bundle %s", r.config, i+1, r.out.Spec.Name), []byte(entry.Patch)
		var err error
		if entry.Path != "" {
			if name, err = r.resolve(entry.Path); err == nil {
				data, err = manifest.ReadFile(r.tree.FS, name)
			}
		}
		if err != nil {
			return fmt.Errorf("patches: %w", err)
		}
		parsed, err := kustomize.ParsePatches(name, data, entry.Target)
		if err != nil {
			return err
		}
		patches = append(patches, parsed...)
	}
	if len(patches) == 0 {
		return nil
	}
	var err error
	r.out.Objects, err = kustomize.Apply(ctx, patches, r.out.Objects, r.out.Spec.Namespace)
	return err
}
