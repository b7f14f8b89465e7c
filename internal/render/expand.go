package render

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/argocd"
	"github.com/evenkeel-dev/evenkeel/internal/render/fetch"
	"github.com/evenkeel-dev/evenkeel/internal/render/flux"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/kustomize"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/sops"
	"github.com/evenkeel-dev/evenkeel/internal/render/unit"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/source/reach"
)

// expansion is what a recipe has under --expand.
type expansion struct {
	inputs *inputs
	// notes are the texts of the objects that were read.
	notes [][]byte
	asked []question
	// finish and made are the Finish and the Objects of its unit.Recipe.
	finish func(context.Context, *bundle.Bundle) error
	made   []bundle.Object
	// tainted is set if an object that it is made from holds a placeholder.
	tainted bool
	// readsEntry is set if it reads the directory of its entry point.
	readsEntry bool
	// owners are the cluster's units that name that directory.
	owners []bundle.Object
}

// forUnit returns the loader of one bundle under --expand. It reads strictly, since
// what its tool would apply must be known exactly.
func (l *loader) forUnit(in *inputs) *loader {
	own := *l
	if l.tree.Outer == nil {
		own.tree = l.tree.With(recorded{l.tree.FS, in})
	}
	own.policy = strict{}
	if l.opts.Assist && l.opts.Keys.Given() {
		own.decrypter = sops.New(l.opts.Keys)
	}
	return &own
}

func (r *recipe) env() unit.Env {
	self := r.tree.With(recorded{r.top.FS, r.inputs})
	return unit.Env{
		Self: unit.Files{Tree: self}, Find: r.find, Vars: r.opts.Vars, Decrypter: r.decrypter, Pool: r.opts.Pool, Foreign: r.job.unit.Foreign,
		Attempt: r.job.attempt, ChartGeneration: r.chartGeneration,
		Note: func(text []byte) { r.inputs.add("", text) },
		Fetch: func(ctx context.Context, ref source.Ref) (unit.Files, error) {
			tree, err := fetch.Func(r.fetch).From(self)(ctx, ref)
			return unit.Files{Tree: tree, Label: source.Ref{URL: ref.URL}.String() + "//"}, err
		},
	}
}

// readUnit fills the recipe from a Flux or Argo CD object.
func (r *recipe) readUnit(ctx context.Context) error {
	d := r.job.def
	r.inputs.own, _ = json.Marshal(d.object.Object) // It was decoded from JSON.
	r.tainted = bundle.HasPlaceholder(string(r.inputs.own))
	env := r.env()
	var told unit.Recipe
	err := d.err
	if err == nil {
		told, err = d.Read(ctx, env)
	}
	if errors.Is(err, errNotYet) {
		return err
	}
	for _, warning := range slices.Concat(d.Warnings, told.Warnings) {
		r.base.Warnings = append(r.base.Warnings, r.job.unit.ID.String()+" "+warning)
	}
	r.base.Unit.Unknown = told.Unknown
	r.base.Unit.ChartGeneration = told.ChartGeneration
	r.base.Objects = told.Objects
	r.made = told.Objects
	for _, o := range r.made {
		// They may come from which directories there are, and no file tells that.
		text, _ := json.Marshal(o.Object)
		r.inputs.addRead(text)
	}
	r.finish = told.Finish
	if told.Keys.Given() && (!r.opts.Keys.Given() || r.job.attempt != nil) {
		r.decrypter = sops.New(told.Keys)
	}
	// The parts of a unit that cannot be expanded are read only for what they say of its inputs.
	inputsOnly := errors.Is(err, bundle.ErrNotExpandable)
	r.job.lazy = r.job.lazy || inputsOnly
	for _, p := range told.Parts {
		r.readsEntry = r.readsEntry || p.Label == "" && p.Path == r.job.entry && p.Shown(p.Path) == p.Path
		err = cmp.Or(err, r.addPart(ctx, p))
	}
	if inputsOnly {
		r.passed = nil
	}
	return r.afterFailure(ctx, err, env.Self, told.Parts)
}

// afterFailure makes up for what a read which ended in err did not get to.
func (r *recipe) afterFailure(ctx context.Context, err error, self unit.Files, parts []unit.Part) error {
	if err == nil {
		return nil
	}
	d := r.job.def
	elsewhere := errors.Is(err, unit.ErrOtherCluster)
	unfetched := errors.As(err, new(fetch.Failure)) && !elsewhere
	isSet := r.job.unit.ID.Is(bundle.ApplicationSet)
	// Its source is not known, and may well be this repository.
	if len(parts) == 0 && (!unfetched || isSet) && r.job.attempt == nil {
		r.readsEntry = slices.Contains(d.Paths, r.job.entry) && !elsewhere && !isSet
		for _, dir := range d.Paths {
			parts = append(parts, unit.Part{Files: self, Path: dir})
			r.readBases(ctx, self, dir)
		}
	}
	for _, p := range parts {
		if p.Label == "" && (!unfetched || isSet) {
			p.ReadAll(p.Path)
		}
	}
	if unfetched {
		r.passUnfetched(err)
		return nil
	}
	return err
}

// readBases reads all that a directory's kustomization names, only so that it counts among the inputs.
func (r *recipe) readBases(ctx context.Context, self unit.Files, dir string) {
	offline := func(context.Context, *source.Tree, source.Ref) (*source.Tree, error) { return nil, errDeferred }
	_, _ = kustomize.Stage(ctx, self.Tree, dir, kustomize.Options{Fetch: offline, KeepEncrypted: true}) // The unit has failed already.
}

func (r *recipe) addPart(ctx context.Context, p unit.Part) error {
	at := location{Tree: p.Tree, name: p.Path, label: p.Label}
	if _, err := fs.Stat(at.FS, at.name); err != nil {
		err = manifest.FileError(p.Shown(p.Path), err)
		switch {
		case p.Label != "":
			return err
		case r.top.Outer != nil:
			return problem.Hint(err, "outside a git checkout, name the top of the repository as the source, and the entry point with --path")
		}
		return problem.Hint(err, "paths start at the top of the repository; if Flux gets only a directory of it, point evenkeel at a copy of that")
	}
	switch {
	case p.Bundle != nil:
		return r.addAsPlugin(ctx, at, *p.Bundle)
	case p.Kustomize != nil:
		return r.addOverlaid(ctx, at, p.Kustomize)
	case p.Chart != nil:
		options := r.opts.Chart
		options.Overrides = p.Chart.Overrides
		files, err := r.loadChart(ctx, helm.Input{
			FS: r.decrypter.Open(at.FS), Path: at.name, Remote: at.label != "", Fetch: fetch.Func(r.fetch).From(at.Tree), Options: options,
			Spec: config.Bundle{ReleaseName: p.Chart.ReleaseName, Namespace: p.Chart.Namespace},
		})
		if err != nil {
			return at.explain(err)
		}
		return p.Chart.Complete(files)
	}
	var errs []error
	opts := manifest.Options{KeepEncrypted: r.opts.KeepEncrypted, Budget: &r.used, Sharer: r.newSharer()}
	for _, name := range p.Manifests {
		objects, err := manifest.Read(r.decrypter.Open(at.FS), name, opts)
		at.labelOrigins(objects)
		r.parts = append(r.parts, part{objects: objects, remote: at.label != ""})
		if err != nil {
			errs = append(errs, at.explain(err))
		}
	}
	return manifest.Join(errs)
}

// finishUnit does what its tool would to a rendered bundle, and sets aside the objects that are expanded.
func (r *recipe) finishUnit(ctx context.Context, b *bundle.Bundle) error {
	if r.finish != nil {
		b.Objects = slices.Clone(b.Objects)
		if err := r.finish(ctx, b); err != nil {
			return err
		}
	}
	b.Unit.Defines = definedBy(b.Objects, b.Spec.Namespace)
	if !b.Unit.Foreign {
		setInstructionsAside(b)
	}
	if r.opts.Chart.Placeholders {
		b.Warnings = append(b.Warnings, b.Unit.Unknown...)
	} else if len(b.Unit.Unknown) > 0 || r.tainted {
		return r.unknownError(b.Unit.Unknown)
	}
	return nil
}

// setInstructionsAside omits what is expanded. It must not be pruned if it was once
// applied, since its tool would then delete all that it has deployed.
func setInstructionsAside(b *bundle.Bundle) {
	var objects []bundle.Object
	for _, o := range b.Objects {
		o.Optional = o.Optional || flux.NeedsFlux(o.ID())
		if instructs(o.ID()) && !o.Encrypted {
			b.Omitted = append(b.Omitted, bundle.Omitted{Object: o, Why: "it is expanded"})
		} else {
			objects = append(objects, o)
		}
	}
	b.Objects = objects
}

// unknownError is the error of a unit that lacks some values.
func (r *recipe) unknownError(unknown []string) error {
	if len(unknown) == 0 {
		return bundle.NotExpandablef("it is made from an object that holds an unknown value")
	}
	return problem.Hint(bundle.NotExpandablef("%s", strings.Join(unknown, "; ")),
		"add it to the repository or the cluster, give the key that decrypts it, or pass --var NAME=VALUE")
}

// instructs reports whether an object does nothing but tell Flux or Argo CD what to deploy.
func instructs(id object.ID) bool {
	return bundle.Expandable(id) || flux.IsSource(id) || id.Is(argocd.Project)
}

// definedBy returns the objects that units are made from, in their namespaces.
func definedBy(objects []bundle.Object, namespace string) (defined []bundle.Object) {
	for _, o := range objects {
		id := o.ID()
		if !id.Is(object.ConfigMap) && !id.Is(object.Secret) && (!instructs(id) || o.Encrypted) {
			continue
		}
		fallback := "default"
		if id.Group == bundle.Application.Group {
			fallback = argocd.Namespace
		}
		if id.Namespace == "" {
			o = o.InNamespace(cmp.Or(namespace, fallback))
		}
		defined = append(defined, o)
	}
	return defined
}

// explainUnit names the unit in its error, and says whether its author may be blameless.
func (r *recipe) explainUnit(err error) error {
	u := r.job.unit
	if !u.Expanded() || errors.Is(err, bundle.ErrPending) {
		return err
	}
	name := u.String() + ": "
	if r.job.attempt != nil {
		name = "" // It is rendered by itself, so whoever asked names it.
	}
	parts := problem.Split(err)
	if unknown := r.base.Unit.Unknown; (len(unknown) > 0 || r.tainted) && !r.unfetched && !errors.Is(err, bundle.ErrNotExpandable) {
		parts = append(parts, r.unknownError(unknown))
	}
	for i, part := range parts {
		if reach.Missing(part) != nil {
			part = bundle.NotExpandablef("%w", part)
		}
		parts[i] = fmt.Errorf("%s%w", name, part)
	}
	return errors.Join(parts...)
}
