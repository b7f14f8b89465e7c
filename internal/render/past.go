package render

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// Past is an earlier revision, of which single bundles are wanted. It is safe for concurrent use.
type Past struct {
	tree *source.Tree
	opts Options

	mu sync.Mutex
	// nodes are nil until the bundles have been listed.
	nodes    map[string]*node
	thorough bool
}

// NewPast returns the Past of a tree. It reads nothing yet.
func NewPast(tree *source.Tree, opts Options) *Past { return &Past{tree: tree, opts: opts} }

// Load renders the named bundle as if there were no other. pins are as in Options.
func (p *Past) Load(ctx context.Context, name string, pins []bundle.Source) (Loaded, error) {
	j, err := p.job(ctx, name)
	if err != nil {
		return Loaded{}, err
	}
	opts := p.opts
	opts.Pins = pins
	loaded := Set{newLoader(p.tree, opts).load(ctx, j, nil)}.allotted()[0]
	return loaded, loaded.Err
}

// Local returns the Local that the named bundle would have, if it failed to render.
func (p *Past) Local(ctx context.Context, name string) string {
	j, err := p.job(ctx, name)
	if err != nil {
		return ""
	}
	j.lazy = j.def != nil
	r, _ := newLoader(p.tree, p.opts).read(ctx, j) // The recipe knows how far it got.
	_, local := r.describe()
	return local
}

// Suspended reports whether the named bundle is a unit that says so itself.
func (p *Past) Suspended(ctx context.Context, name string) bool {
	j, err := p.job(ctx, name)
	return err == nil && j.unit != nil && j.unit.Suspended != ""
}

func (p *Past) job(ctx context.Context, name string) (job, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := newLoader(p.tree, p.opts)
	specs, err := l.specs()
	for _, spec := range specs {
		if spec.Name == name && !spec.Expand {
			return l.jobOf(spec), nil
		}
	}
	expands := slices.ContainsFunc(specs, func(spec config.Bundle) bool { return spec.Expand })
	if expands && p.nodes == nil {
		err = p.expand(ctx, false)
	}
	if expands && err == nil && p.nodes[name] == nil && !p.thorough {
		err = p.expand(ctx, true)
	}
	n := p.nodes[name]
	if n == nil || n.superseded || n.hidden {
		return job{}, cmp.Or(err, fmt.Errorf("there is no bundle named %q", name))
	}
	j := n.job
	j.lazy = false
	j.final = true
	return j, nil
}

// expand finds the units, and renders as few as that takes unless it is thorough.
func (p *Past) expand(ctx context.Context, thorough bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	opts := p.opts
	opts.lazy = true
	progress, err := begin(ctx, p.tree, opts, Undivided)
	if err != nil {
		return err
	}
	for more := true; more; more = progress.demand(func(*node) bool { return thorough }) {
		if err := progress.wait(); err != nil {
			return err
		}
	}
	p.thorough = thorough
	p.nodes = map[string]*node{}
	for _, n := range progress.nodes {
		p.nodes[n.name()] = n
	}
	return nil
}
