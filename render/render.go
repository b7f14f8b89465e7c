package render

import (
	"context"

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
	bundleBox = handoff.Box[handoff.Bundle]
	objectBox = handoff.Box[bundle.Object]
)

// Load renders a source: a directory, a file or a git URL. It returns the
// bundles in an order in which each follows those it depends on. The error is
// about the source as a whole; a bundle's own is in its Err.
func Load(ctx context.Context, source string, opts Options) ([]Bundle, error) {
	opened, err := src.Open(source, src.Options{Ref: opts.Ref, Path: opts.Path, CacheDir: opts.CacheDir, Auth: src.Auth{Token: opts.Token}})
	if err != nil {
		return nil, err
	}
	tree, err := opened.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	loaded, err := renderer.Bundles(ctx, tree, renderer.Options{
		Bundle:           config.Bundle{Name: opts.Name, Namespace: opts.Namespace},
		CacheDir:         opts.CacheDir,
		AllowRemoteBases: opts.AllowRemoteBases,
	})
	if err != nil {
		return nil, err
	}
	bundles := make([]Bundle, len(loaded))
	for i, b := range loaded {
		bundles[i] = Bundle{Name: b.Spec.Name, Namespace: b.Spec.Namespace, Revision: b.Revision, Warnings: b.Warnings, Err: b.Err}
		handoff.Put(&bundles[i], &handoff.Bundle{Bundle: b})
		for j, o := range b.Objects {
			public := Object{Unstructured: o.Unstructured, File: o.Origin.File, Line: o.Origin.Line}
			handoff.Put(&public, &b.Objects[j])
			bundles[i].Objects = append(bundles[i].Objects, public)
		}
	}
	return bundles, nil
}
