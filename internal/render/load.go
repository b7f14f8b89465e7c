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

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/child"
	"github.com/evenkeel-dev/evenkeel/internal/render/configfile"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/sops"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// maxTime bounds the reading of one bundle's files. Each job of package child has its own limit.
const maxTime = 10 * time.Minute

// Options says how to render.
type Options struct {
	// Bundle is what flags gave. Its Path is unused. With an evenkeel.yaml, Name
	// must be one of its bundles, AllowDataLoss and Expand are added to all of them, and any
	// other setting is an error.
	Bundle config.Bundle
	// CacheDir is evenkeel's cache directory. Empty means the user's.
	CacheDir string
	// AllowRemoteBases fetches the git URLs in kustomizations from any host.
	AllowRemoteBases bool
	// Pins are what refs and ranges are to resolve to, for a render that must equal an earlier one.
	Pins []bundle.Source
	// Keys decrypt SOPS files. If none is given, KeepEncrypted returns SOPS objects
	// as Encrypted, in place of an error.
	Keys          sops.Keys
	KeepEncrypted bool
	// Assist reads a repository that another tool applies. Only CRDs, Services,
	// webhook configurations and APIServices must render.
	Assist bool
	// ArgoCD renders for Argo CD to apply, so no hook is left out.
	ArgoCD bool
	Chart  helm.Options
	// Pool is where charts, kustomizations and patches render. With none, that is this process.
	Pool *child.Pool
	// Connect is for the first render of charts. It is nil offline.
	Connect Connect

	// Vars are the values of --var, and Lookup is where units find those that the
	// repository lacks. It is nil offline.
	Vars   map[string]string
	Lookup Connect
	// Foreign expands units as their own tool would apply them, the objects that define others included.
	Foreign bool

	// ShareMemory lets the equal parts of objects share their memory. None may then be changed in place.
	ShareMemory bool

	// lazy makes the jobs of units lazy, unless they are asked for.
	lazy bool
	// timeLimit replaces maxTime in tests.
	timeLimit time.Duration
}

// Connect returns the cluster that a bundle's chart may look at. It may be
// called from several goroutines.
type Connect func(config.Bundle) (helm.Cluster, error)

// Request is a tree that has been fetched, and how to render it.
type Request struct {
	Tree    *source.Tree
	Options Options
	// Rendered, if set, is the outcome already.
	Rendered Set
}

// Loaded is a rendered bundle, with the means to render it again.
type Loaded struct {
	*bundle.Bundle
	findings
	// faulted is set if its Err comes from its place among the other units.
	faulted bool
	lookups []lookup
	again   func(context.Context, Connect) *bundle.Bundle
	policy  policy
}

// Set is the bundles of one config, each after those it depends on.
type Set []Loaded

// Load renders every bundle of the tree. A bundle that fails has its Err set.
// The error is about the configuration.
func Load(ctx context.Context, tree *source.Tree, opts Options) (Set, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p, err := begin(ctx, tree, opts, Undivided)
	if err != nil {
		return nil, err
	}
	if err := p.wait(); err != nil {
		return nil, err
	}
	return p.finished(p.snapshot()), nil
}

// Pending reports whether a bundle is still being rendered.
func (s Set) Pending() bool { return slices.ContainsFunc(s, Loaded.Pending) }

// Bundles returns the bundles as they were first rendered.
func (s Set) Bundles() []*bundle.Bundle {
	bundles := make([]*bundle.Bundle, len(s))
	for i, loaded := range s {
		bundles[i] = loaded.Bundle
	}
	return bundles
}

// Again renders the named bundle of the set once more. The set is not changed.
func (s Set) Again(ctx context.Context, name string, connect Connect) *bundle.Bundle {
	i := slices.IndexFunc(s, func(loaded Loaded) bool { return loaded.Spec.Name == name })
	b := s[i].again(ctx, connect)
	allot([]*bundle.Bundle{b}, slices.Delete(s.Bundles(), i, i+1), s[i].policy)
	return b
}

// HasConfig reports whether an evenkeel.yaml names the tree's bundles.
func HasConfig(tree *source.Tree) bool { return newLoader(tree, Options{}).config != "" }

func (l *loader) specs() ([]config.Bundle, error) {
	tree := l.tree
	flags := l.opts.Bundle
	if err := configfile.Validate(flags); err != nil {
		return nil, err
	}
	if l.config == "" {
		flags.Path = "."
		if flags.Expand && flags.Name == "" {
			flags.Name = entryName(tree)
		}
		if l.dir != tree.Path {
			flags.Path = path.Base(tree.Path)
		}
		return []config.Bundle{flags}, nil
	}
	data, err := manifest.ReadFile(l.decrypter.Open(tree.FS), l.config)
	if err != nil {
		return nil, err
	}
	specs, err := configfile.Parse(l.config, data)
	if err != nil {
		return nil, err
	}
	for i := range specs {
		specs[i].AllowDataLoss = slices.Concat(specs[i].AllowDataLoss, flags.AllowDataLoss)
		specs[i].Expand = specs[i].Expand || flags.Expand
	}
	return specs, l.checkFlags(specs)
}

// loader renders the bundles of one tree.
type loader struct {
	// top is the tree as it was given, and tree as one bundle reads it.
	top, tree *source.Tree
	reads     *clusterReads
	opts      Options
	policy    policy
	// decrypter is nil if SOPS files are to stay encrypted.
	decrypter *sops.Decrypter
	// dir is what a bundle's paths are relative to.
	dir string
	// config is the tree's evenkeel.yaml, if it has one.
	config string
}

func newLoader(tree *source.Tree, opts Options) *loader {
	l := &loader{top: tree, tree: tree, reads: new(clusterReads), opts: opts, policy: strict{}, dir: tree.Path}
	if opts.ArgoCD {
		l.policy = forArgoCD{}
		l.opts.Chart.Tests = true
	}
	if opts.Assist {
		l.policy = lenient{}
		l.opts.KeepEncrypted = true
	}
	if !opts.Assist && (opts.Keys.Given() || !opts.KeepEncrypted) {
		l.decrypter = sops.New(opts.Keys)
	}
	if info, err := fs.Stat(tree.FS, tree.Path); err == nil && !info.IsDir() {
		l.dir = path.Dir(tree.Path)
		if path.Base(tree.Path) == config.FileName {
			l.config = tree.Path
		}
	} else if _, err := fs.Stat(tree.FS, path.Join(l.dir, config.FileName)); !errors.Is(err, fs.ErrNotExist) {
		l.config = path.Join(l.dir, config.FileName)
	}
	return l
}

// newSharer returns nil unless the objects may share their memory.
func (l *loader) newSharer() *object.Sharer {
	if !l.opts.ShareMemory {
		return nil
	}
	return new(object.Sharer)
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
