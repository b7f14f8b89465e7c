package reconcile

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

// ErrNoName is the error for a bundle without a name: its inventory needs one.
var ErrNoName = errors.New("the bundle has no name")

// Render renders the bundles of a tree that was just fetched from src, for a cluster.
func Render(ctx context.Context, c *cluster.Cluster, src *source.Source, tree *source.Tree, how render.Options, opts Options) (Revision, error) {
	r := Revision{Fetched: time.Now(), Superseded: superseded(src, tree)}
	if render.HasConfig(tree) {
		if r.Config = tree.Path; path.Base(tree.Path) == config.FileName {
			r.Config = path.Dir(tree.Path)
		}
		// Outside a repository, only its place on disk tells one config from another.
		if dir, err := filepath.Abs(src.String()); err == nil && tree.Repository == "" {
			r.Config = filepath.Join(strings.TrimSuffix(dir, config.FileName), r.Config)
		}
	} else if how.Bundle.Name == "" {
		return r, problem.Hint(ErrNoName, "pass --name, or list the bundles in an %s", config.FileName)
	}
	how.Assist = opts.Assist
	how.Connect = func(spec config.Bundle) (*cluster.Cluster, error) { return opts.Access.Connect(c, spec) }
	bundles, err := render.Bundles(ctx, tree, how)
	r.Bundles = bundles
	r.Render = func(ctx context.Context, b *bundle.Bundle) *bundle.Bundle {
		return render.Bundle(ctx, tree, b.Spec, how, bundles...)
	}
	return r, err
}

// superseded lets the bundles of a config, which all ask at once, share one answer.
func superseded(src *source.Source, tree *source.Tree) func(context.Context) (bool, error) {
	var mu sync.Mutex
	var answered time.Time
	var moved bool
	var failure error
	return func(ctx context.Context) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		if !moved && time.Since(answered) > time.Second {
			var now *source.Tree
			now, failure = src.Fetch(ctx)
			answered, moved = time.Now(), failure == nil && now.Version != tree.Version
		}
		return moved, failure
	}
}
