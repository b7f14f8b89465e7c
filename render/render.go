package render

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/handoff"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	renderer "github.com/evenkeel-dev/evenkeel/internal/render"
	src "github.com/evenkeel-dev/evenkeel/internal/source"
)

// Options says what to read from a source. The zero value reads all of it.
type Options struct {
	// Ref is a branch, a tag, a commit or "semver:RANGE". The default is the
	// remote's HEAD, or the files of a local directory as they are.
	Ref string
	// Path is a directory or file inside the source.
	Path string
	// Token authenticates to an HTTPS server. SSH uses the agent or the user's keys.
	Token string
	// CacheDir holds fetched repositories and kustomize builds. The default is
	// "evenkeel" in the user's cache directory.
	CacheDir string
	// AllowRemoteBases fetches the git URLs that kustomizations name.
	AllowRemoteBases bool

	// Name and Namespace describe the bundle of a source without an
	// evenkeel.yaml. Everything else about a bundle is set in that file.
	Name, Namespace string

	// optionsBox lets the command line give every option that it has.
	optionsBox
}

// Bundle is a set of objects that is applied, and pruned, under one name.
type Bundle struct {
	// Name is a DNS label. It may be empty until the bundle meets a cluster.
	Name string
	// Namespace is for the objects that name none.
	Namespace string
	// Revision is the commit, if the files belong to one.
	Revision string
	Objects  []Object
	Warnings []string
	// Err is why the bundle did not render. Objects is then empty, and nothing
	// of the bundle is applied or pruned.
	Err error

	bundleBox
}

// Object is a Kubernetes object and the place where it was written.
type Object struct {
	*unstructured.Unstructured
	// File is relative to the repository. Line is 0 if it is not known.
	File string
	Line int

	objectBox
}

type (
	optionsBox = handoff.Box[renderer.Request]
	bundleBox  = handoff.Box[renderer.Loaded]
	objectBox  = handoff.Box[bundle.Object]
)

// Load renders a source: a directory, a file or a git URL. It returns the
// bundles in an order in which each follows those it depends on. The error is
// about the source as a whole; a bundle's own is in its Err.
func Load(ctx context.Context, source string, opts Options) ([]Bundle, error) {
	request, err := opts.request(ctx, source)
	if err != nil {
		return nil, err
	}
	set, err := renderer.Load(ctx, request.Tree, request.Options)
	if err != nil {
		return nil, err
	}
	bundles := make([]Bundle, len(set))
	for i := range set {
		bundles[i] = publish(&set[i])
	}
	return bundles, nil
}

func (o Options) request(ctx context.Context, source string) (*renderer.Request, error) {
	if given := handoff.Get[renderer.Request](o); given != nil {
		return given, nil
	}
	opened, err := src.Open(source, src.Options{Ref: o.Ref, Path: o.Path, CacheDir: o.CacheDir, Auth: src.Auth{Token: o.Token}})
	if err != nil {
		return nil, err
	}
	tree, err := opened.Fetch(ctx)
	return &renderer.Request{Tree: tree, Options: renderer.Options{
		Bundle:           config.Bundle{Name: o.Name, Namespace: o.Namespace},
		CacheDir:         o.CacheDir,
		AllowRemoteBases: o.AllowRemoteBases,
	}}, err
}

func publish(loaded *renderer.Loaded) Bundle {
	b := Bundle{Name: loaded.Spec.Name, Namespace: loaded.Spec.Namespace, Revision: loaded.Revision, Warnings: slices.Clone(loaded.Warnings), Err: loaded.Err}
	handoff.Put(&b, loaded)
	for i, o := range loaded.Objects {
		public := Object{Unstructured: o.Unstructured, File: o.Origin.File, Line: o.Origin.Line}
		if loaded.Spec.Format == config.Helm {
			// The original tells later what the caller has edited.
			public.Unstructured = o.DeepCopy()
		}
		handoff.Put(&public, &loaded.Objects[i])
		b.Objects = append(b.Objects, public)
	}
	return b
}
