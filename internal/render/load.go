// Package render turns a source tree into bundles: it reads evenkeel.yaml, picks
// each bundle's format, and applies what all formats have in common.
package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
	"github.com/evenkeel-dev/evenkeel/internal/render/configfile"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// maxTime bounds the rendering of one bundle.
const maxTime = 10 * time.Minute

// Options says how to render.
type Options struct {
	// Bundle is what flags gave. Its Path is unused. With an evenkeel.yaml, Name
	// must be one of its bundles, AllowDataLoss is added to all of them, and any
	// other setting is an error.
	Bundle config.Bundle
	// CacheDir is evenkeel's cache directory. Empty means the user's.
	CacheDir string
	// AllowRemoteBases fetches the git URLs in kustomizations, through Tree.Remote.
	AllowRemoteBases bool
	// KeepEncrypted returns SOPS objects as Encrypted, in place of an error.
	KeepEncrypted bool
	// Assist reads a repository that another tool applies. Only CRDs, Services,
	// webhook configurations and APIServices must render.
	Assist bool
	Chart  helm.Options
	// Connect returns the cluster that a chart may look at. It is nil offline,
	// and may be called from several goroutines.
	Connect func(config.Bundle) (*cluster.Cluster, error)

	// timeLimit replaces maxTime in tests.
	timeLimit time.Duration
}

// Bundles renders every bundle of the tree, each after those it depends on. A
// bundle that fails has its Err set. The error is about the configuration.
func Bundles(ctx context.Context, tree *source.Tree, opts Options) ([]*bundle.Bundle, error) {
	specs, err := Specs(tree, opts)
	if err != nil {
		return nil, err
	}
	l := newLoader(tree, opts)
	bundles := make([]*bundle.Bundle, len(specs))
	parallel.Each(len(specs), func(i int) { bundles[i] = l.bundle(ctx, specs[i]) })
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	settle(bundles, nil, opts.Assist)
	return bundles, nil
}

// Bundle renders one bundle of the tree again, from the Spec of its last render.
// Others are the bundles that Bundles returned with it; one with the same name
// is passed over. They are not changed.
func Bundle(ctx context.Context, tree *source.Tree, spec config.Bundle, opts Options, others ...*bundle.Bundle) *bundle.Bundle {
	b := newLoader(tree, opts).bundle(ctx, spec)
	settle([]*bundle.Bundle{b}, slices.DeleteFunc(slices.Clone(others), func(other *bundle.Bundle) bool {
		return other.Spec.Name == spec.Name
	}), opts.Assist)
	return b
}

// HasConfig reports whether an evenkeel.yaml names the tree's bundles.
func HasConfig(tree *source.Tree) bool { return newLoader(tree, Options{}).config != "" }

// Specs returns the tree's bundles, in order, without rendering them.
func Specs(tree *source.Tree, opts Options) ([]config.Bundle, error) {
	l, flags := newLoader(tree, opts), opts.Bundle
	if err := configfile.Validate(flags); err != nil {
		return nil, err
	}
	if l.config == "" {
		if flags.Path = "."; l.dir != tree.Path {
			flags.Path = path.Base(tree.Path)
		}
		return []config.Bundle{flags}, nil
	}
	data, err := manifest.ReadFile(tree.FS, l.config)
	if err != nil {
		return nil, err
	}
	specs, err := configfile.Parse(l.config, data)
	if err != nil {
		return nil, err
	}
	for i := range specs {
		specs[i].AllowDataLoss = slices.Concat(specs[i].AllowDataLoss, flags.AllowDataLoss)
	}
	return specs, l.checkFlags(specs)
}

// loader renders the bundles of one tree.
type loader struct {
	tree *source.Tree
	opts Options
	// dir is what a bundle's paths are relative to.
	dir string
	// config is the tree's evenkeel.yaml, if it has one.
	config string
}

func newLoader(tree *source.Tree, opts Options) *loader {
	l := &loader{tree: tree, opts: opts, dir: tree.Path}
	l.opts.KeepEncrypted = opts.KeepEncrypted || opts.Assist
	if info, err := fs.Stat(tree.FS, tree.Path); err == nil && !info.IsDir() {
		if l.dir = path.Dir(tree.Path); path.Base(tree.Path) == config.FileName {
			l.config = tree.Path
		}
	} else if _, err := fs.Stat(tree.FS, path.Join(l.dir, config.FileName)); !errors.Is(err, fs.ErrNotExist) {
		l.config = path.Join(l.dir, config.FileName)
	}
	return l
}

func (l *loader) checkFlags(specs []config.Bundle) error {
	flags := l.opts.Bundle
	for _, flag := range []struct {
		name, key string
		given     bool
	}{
		{"--namespace", "namespace", flags.Namespace != ""},
		{"--format", "format", flags.Format != ""},
		{"--values", "values", len(flags.Values) > 0},
		{"--set", "set", len(flags.Set) > 0},
		{"--release-name", "releaseName", flags.ReleaseName != ""},
		{"--watch-namespace", "watchNamespaces", len(flags.WatchNamespaces) > 0},
	} {
		if flag.given {
			return problem.Hint(fmt.Errorf("%s cannot be used, because %s describes the bundles", flag.name, l.config),
				"set %s on the bundle in that file", flag.key)
		}
	}
	var names []string
	for _, spec := range specs {
		names = append(names, spec.Name)
	}
	if flags.Name != "" && !slices.Contains(names, flags.Name) {
		return problem.Hint(fmt.Errorf("%s has no bundle named %q", l.config, flags.Name), "its bundles are %s", strings.Join(names, ", "))
	}
	return nil
}

// resolve returns the place in the tree of a path that a bundle names.
func (l *loader) resolve(name string) (string, error) {
	resolved := path.Join(l.dir, name)
	if !fs.ValidPath(resolved) {
		err := fmt.Errorf("%s leaves the repository", name)
		if l.tree.Outer != nil {
			err = problem.Hint(err, "name the directory above as the source, and this one with --path")
		}
		return "", err
	}
	if _, err := fs.Stat(l.tree.FS, resolved); err != nil {
		return "", manifest.FileError(resolved, err)
	}
	return resolved, nil
}
