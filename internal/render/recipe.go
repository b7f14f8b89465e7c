package render

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/kustomize"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// chartRetry is how long a chart's failure stands: its cause may be in the cluster.
const chartRetry = 15 * time.Second

// recipe is all that a bundle is made from, read out of the tree.
type recipe struct {
	*loader
	// base is the bundle without its chart, and before any patch.
	base    *bundle.Bundle
	chart   *helm.Chart
	patches []patchFile
	used    manifest.Budget
	// readsLocal is set if values come from outside the source, where no commit tells of a change.
	readsLocal bool
}

// patchFile is the text of one entry of a bundle's patches.
type patchFile struct {
	name   string
	data   []byte
	target *config.Target
}

// load renders one bundle by itself.
func (l *loader) load(ctx context.Context, spec config.Bundle) Loaded {
	first, kept := l.render(ctx, spec, nil, l.opts.Connect)
	return Loaded{Bundle: first, policy: l.policy, again: func(ctx context.Context, connect Connect) *bundle.Bundle {
		b, _ := l.render(ctx, spec, kept, connect)
		return b
	}}
}

// render makes a bundle from a recipe, which it reads first if given none. It
// returns the recipe of a chart, so that the next render needs no file: by then
// a directory may have been edited or removed.
func (l *loader) render(ctx context.Context, spec config.Bundle, kept *recipe, connect Connect) (*bundle.Bundle, *recipe) {
	limit := cmp.Or(l.opts.timeLimit, maxTime)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, problem.Hint(
		fmt.Errorf("%w: rendering took more than %s", manifest.ErrLimit, limit), "split the bundle into smaller ones"))
	defer cancel()
	r := cmp.Or(kept, &recipe{loader: l, base: &bundle.Bundle{Spec: spec}})
	var b *bundle.Bundle
	err := isolate(func() (err error) {
		if kept == nil {
			if err := r.read(ctx); err != nil {
				return err
			}
		}
		if r.chart != nil && r.base.Expires.IsZero() && !r.readsLocal {
			kept = r
		}
		b, err = r.make(ctx, connect)
		return err
	})
	if err != nil {
		b = &bundle.Bundle{Spec: r.base.Spec, Err: err}
		if b.Spec.Format == config.Helm && connect != nil {
			b.Expires = time.Now().Add(chartRetry)
		}
	}
	b.Revision = l.tree.Revision
	b.Repository = l.tree.Repository
	b.Aliases = l.tree.Aliases
	return b, kept
}

// isolate keeps one bundle's files from taking the others down.
func isolate(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("rendering crashed, which is a bug in evenkeel: %v", cause)
		}
	}()
	return work()
}

// read fills the recipe from the files that its spec names.
func (r *recipe) read(ctx context.Context) error {
	spec := r.base.Spec
	root, err := r.resolve(spec.Path)
	if err != nil {
		return err
	}
	if spec.Format == "" {
		r.base.Spec.Format = r.detect(root)
	}
	if err := checkSettings(r.base.Spec, root); err != nil {
		return err
	}
	if err := r.add(ctx, root, r.base.Spec.Format); err != nil {
		return err
	}
	for _, name := range spec.Resources {
		if err := r.addResource(ctx, name); err != nil {
			return err
		}
	}
	return r.readPatches()
}

func (r *recipe) readPatches() error {
	for i, entry := range r.base.Spec.Patches {
		file := patchFile{fmt.Sprintf("%s: patch %d of bundle %s", r.config, i+1, r.base.Spec.Name), []byte(entry.Patch), entry.Target}
		if entry.Path != "" {
			var err error
			if file.name, err = r.resolve(entry.Path); err != nil {
				return fmt.Errorf("patches: %w", err)
			}
			if file.data, err = manifest.ReadFile(r.tree.FS, file.name); err != nil {
				return fmt.Errorf("patches: %w", err)
			}
		}
		r.patches = append(r.patches, file)
	}
	return nil
}

// make returns the bundle. It does not change the recipe of a chart.
func (r *recipe) make(ctx context.Context, connect Connect) (*bundle.Bundle, error) {
	b := r.base
	if r.chart != nil {
		var err error
		if b, err = r.renderChart(ctx, connect); err != nil {
			return nil, err
		}
	}
	if err := manifest.CheckCount(len(b.Objects)); err != nil {
		return nil, fmt.Errorf("%s: %w", path.Join(r.dir, b.Spec.Path), err)
	}
	if err := r.patch(ctx, b); err != nil {
		return nil, err
	}
	return b, r.policy.finish(b)
}

// renderChart returns the chart's bundle, with the objects of base after its own.
func (r *recipe) renderChart(ctx context.Context, connect Connect) (*bundle.Bundle, error) {
	var cluster helm.Cluster
	if connect != nil {
		var err error
		if cluster, err = connect(r.base.Spec); err != nil {
			return nil, err
		}
	}
	b, err := r.chart.Render(ctx, cluster)
	if err != nil {
		return nil, err
	}
	b.Spec = r.base.Spec
	b.Objects = append(b.Objects, r.base.Objects...)
	b.Warnings = append(b.Warnings, r.base.Warnings...)
	b.ExpireBy(r.base.Expires)
	return b, nil
}

func (r *recipe) patch(ctx context.Context, b *bundle.Bundle) (err error) {
	var patches []kustomize.Patch
	for _, file := range r.patches {
		parsed, err := kustomize.ParsePatches(file.name, file.data, file.target)
		if err != nil {
			return err
		}
		patches = append(patches, parsed...)
	}
	if len(patches) > 0 {
		b.Objects, err = kustomize.Apply(ctx, patches, b.Objects, b.Spec.Namespace)
	}
	return err
}
