package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/redact"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/kustomize"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/unit"
)

// chartRetry is how long a chart's failure stands: its cause may be in the cluster.
const chartRetry = 15 * time.Second

// recipe is all that a bundle is made from, read out of the tree. Making a bundle does not change it.
type recipe struct {
	*loader
	job job
	expansion
	// base has the bundle's settings, and the objects of an OLM bundle.
	base    *bundle.Bundle
	parts   []part
	patches []patchFile
	used    manifest.Budget
	lookups []lookup
	// readsLocal is set if values come from outside the source, where no commit tells of a change.
	readsLocal bool

	// Reading goes on past plain manifests that do not parse, and past fetches that
	// fail, in order to learn all that it can. passed has those errors, and complete is
	// set if there was no other. See describe.
	passed              []error
	complete, unfetched bool
	// deferred is set if a lazy job would have fetched something.
	deferred     bool
	unparsed     []unparsedFile
	unusedValues []helm.ValuesFile
}

// part is plain manifests, or a chart or kustomization that is yet to be rendered.
type part struct {
	objects []bundle.Object
	chart   *helm.Files
	staged  *kustomize.Snapshot
	remote  bool
}

// patchFile is the text of one entry of a bundle's patches.
type patchFile struct {
	name   string
	data   []byte
	target *config.Target
}

// pending stands in for a bundle that is being rendered.
func (l *loader) pending(j job, words *bundle.Vocabulary) Loaded {
	b := &bundle.Bundle{Spec: j.spec, Unit: j.unit, Err: bundle.ErrPending, Vocabulary: words}
	l.stamp(b)
	return Loaded{Bundle: b, policy: l.policy}
}

func (l *loader) stamp(b *bundle.Bundle) {
	b.Revision = l.tree.Revision
	b.Commit = l.tree.Commit
	b.Repository = l.tree.Repository
	b.Aliases = l.tree.Aliases
}

// load renders one bundle by itself. onRead, if set, is called once its files are
// read, if they hold anything that may take long to render.
func (l *loader) load(ctx context.Context, j job, onRead func(Loaded)) Loaded {
	r, learnt, err := l.survey(ctx, j)
	if learnt.blocked || learnt.deferred {
		loaded := l.pending(j, nil)
		loaded.findings = learnt
		if learnt.deferred {
			loaded.Err = nil
		}
		return loaded
	}
	if err == nil && onRead != nil && r.needsJobs() {
		words, _ := r.describe()
		read := l.pending(j, words)
		read.lookups = r.lookups
		onRead(read)
	}
	first := r.render(ctx, err, l.opts.Connect)
	if first.Unit != nil {
		learnt.defs = r.definitions(first)
	}
	// The recipe of a chart is kept, so that the next render needs no file: by then
	// a directory may have been edited or removed.
	var kept *recipe
	if err == nil && len(r.charts()) > 0 && !r.readsLocal {
		kept = r
	}
	j.final = true
	j.lazy = false
	return Loaded{Bundle: first, findings: learnt, lookups: r.lookups, policy: l.policy, again: func(ctx context.Context, connect Connect) *bundle.Bundle {
		if kept != nil {
			return kept.render(ctx, nil, connect)
		}
		r, err := l.read(ctx, j)
		return r.render(ctx, err, connect)
	}}
}

func (r *recipe) needsJobs() bool {
	return len(r.patches) > 0 || slices.ContainsFunc(r.parts, func(p part) bool { return p.staged != nil || p.chart != nil })
}

// charts returns those of all the parts, in order.
func (r *recipe) charts() []*helm.Files {
	var charts []*helm.Files
	for _, p := range r.parts {
		if p.chart != nil {
			charts = append(charts, p.chart)
		}
		if p.staged != nil {
			charts = append(charts, p.staged.Charts()...)
		}
	}
	return charts
}

// render makes the bundle, unless reading the recipe has ended in an error.
func (r *recipe) render(ctx context.Context, readErr error, connect Connect) *bundle.Bundle {
	spec := r.base.Spec
	if len(r.charts()) > 0 || r.job.def != nil && r.job.def.Leaf {
		spec.Format = config.Helm
	}
	b := &bundle.Bundle{Unit: r.base.Unit, Err: readErr}
	if readErr == nil {
		b.Err = redact.RenderError(isolate(func() error { return r.make(ctx, b, connect) }))
	}
	if err := b.Err; err != nil {
		b = &bundle.Bundle{Unit: b.Unit, Err: r.explainUnit(err)}
		b.Vocabulary, b.Local = r.describe()
		if errors.Is(err, unit.ErrOtherCluster) {
			b.Vocabulary = bundle.NewVocabulary(nil)
		}
		r.learnUnrendered()
		// A chart that has run into a limit would do so again, and hold up its bundle's repairs each time.
		if spec.Format == config.Helm && connect != nil && readErr == nil && !errors.Is(err, manifest.ErrLimit) {
			b.Expires = time.Now().Add(chartRetry)
		}
	}
	b.Spec = spec
	b.Sources = sourcesOf(r.lookups)
	r.stamp(b)
	redact.Learn(b)
	r.decrypter.KeepFor(b)
	return b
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

// make fills in the bundle.
func (r *recipe) make(ctx context.Context, b *bundle.Bundle, connect Connect) error {
	*b = *r.base
	b.Objects = slices.Clip(b.Objects)
	b.Warnings = slices.Clip(b.Warnings)
	if r.job.unit != nil {
		b.Unit = new(*r.base.Unit)
		b.Unit.Unknown = slices.Clip(b.Unit.Unknown)
	}
	fromCharts, err := r.renderCharts(ctx, b, connect)
	if err != nil {
		return err
	}
	// take returns the objects of the next so many charts, which it numbers from 0.
	taken := 0
	take := func(count int) (objects []bundle.Object) {
		for _, o := range fromCharts {
			o.Chart -= taken
			if o.Chart >= 0 && o.Chart < count {
				objects = append(objects, o)
			}
		}
		taken += count
		return objects
	}
	renamed := map[object.ID]object.ID{}
	sharer := r.newSharer()
	for _, p := range r.parts {
		built := kustomize.Result{Objects: p.objects}
		if p.chart != nil {
			built.Objects = take(1)
		}
		if p.staged != nil {
			if built, err = p.staged.Build(ctx, take(len(p.staged.Charts()))); err != nil {
				return err
			}
		}
		// Others may be reading the objects that the recipe itself holds.
		if p.objects == nil {
			manifest.Share(sharer, built.Objects)
		}
		b.Objects = append(b.Objects, built.Objects...)
		b.Warnings = append(b.Warnings, built.Warnings...)
		maps.Copy(renamed, built.Renamed)
	}
	b.Release.Rename(renamed)
	if err := manifest.CheckCount(len(b.Objects)); err != nil {
		return fmt.Errorf("%s: %w", path.Join(r.dir, b.Spec.Path), err)
	}
	if err := r.patch(ctx, b); err != nil {
		return err
	}
	if err := checkSecretLines(b.Objects); err != nil {
		return err
	}
	if b.Unit != nil {
		return r.finishUnit(ctx, b)
	}
	return r.policy.finish(b)
}

// renderCharts returns the objects of all the charts, and gives b the rest of what they render.
func (r *recipe) renderCharts(ctx context.Context, b *bundle.Bundle, connect Connect) ([]bundle.Object, error) {
	charts := r.charts()
	if len(charts) == 0 {
		return nil, nil
	}
	var cluster helm.Cluster
	if connect != nil {
		var err error
		if cluster, err = connect(b.Spec); err != nil {
			return nil, err
		}
	}
	rendered, err := helm.Render(ctx, r.opts.Pool, cluster, charts...)
	if err != nil {
		return nil, err
	}
	b.Release = rendered.Release
	b.Charts = rendered.Charts
	b.Expires = rendered.Expires
	b.Warnings = slices.Concat(rendered.Warnings, b.Warnings)
	return rendered.Objects, nil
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
		b.Objects, err = kustomize.Apply(ctx, r.opts.Pool, patches, b.Objects, b.Spec.Namespace)
	}
	return err
}
