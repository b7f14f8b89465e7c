package reconcile

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/internal/render"
	"github.com/evenkeel-dev/evenkeel/internal/source"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Revision is one version of a config's bundles.
type Revision struct {
	Bundles render.Set
	// config is the directory of the evenkeel.yaml that lists them, or "" if none does.
	config string
	// upstream is nil if it is not known where the bundles came from.
	upstream *upstream
}

// ErrNoName is the error for a bundle without a name: its inventory needs one.
var ErrNoName = errors.New("the bundle has no name")

// CheckNamed refuses a tree whose bundle would have no name.
func CheckNamed(tree *source.Tree, how render.Options) error {
	if how.Bundle.Name == "" && !render.HasConfig(tree) {
		return problem.Hint(ErrNoName, "pass --name, or list the bundles in an %s", config.FileName)
	}
	return nil
}

// Render renders the bundles of a tree that was just fetched from src, for a cluster.
func Render(ctx context.Context, c *cluster.Cluster, src *source.Source, tree *source.Tree, how render.Options, opts Options) (Revision, error) {
	if err := CheckNamed(tree, how); err != nil {
		return Revision{}, err
	}
	r := Revision{config: configDir(src, tree), upstream: newUpstream(src.Fetch, tree.Version)}
	how.Assist = opts.Assist
	how.Connect = opts.Access.charts(c, false)
	var err error
	r.Bundles, err = render.Load(ctx, tree, how)
	return r, err
}

func configDir(src *source.Source, tree *source.Tree) string {
	if !render.HasConfig(tree) {
		return ""
	}
	return dirOf(src, tree)
}

// dirOf returns the directory of a tree's evenkeel.yaml, supposing that it has one.
func dirOf(src *source.Source, tree *source.Tree) string {
	dir := tree.Path
	if path.Base(dir) == config.FileName {
		dir = path.Dir(dir)
	}
	// Outside a repository, only its place on disk tells one config from another.
	if abs, err := filepath.Abs(src.String()); err == nil && tree.Repository == "" {
		return filepath.Join(strings.TrimSuffix(abs, config.FileName), dir)
	}
	return dir
}

// revision is a Revision, indexed.
type revision struct {
	Revision
	// selected are the bundles to work on.
	selected []*bundle.Bundle
	byName   map[string]*bundle.Bundle
	siblings *plan.Siblings
	configID string
}

// index selects the bundle named only, or all for "".
func index(r Revision, only string) *revision {
	bundles := r.Bundles.Bundles()
	rev := &revision{Revision: r, byName: map[string]*bundle.Bundle{}, siblings: plan.NewSiblings(bundles)}
	rev.siblings.Only = only
	for _, b := range bundles {
		rev.byName[b.Spec.Name] = b
		if only == "" || only == b.Spec.Name {
			rev.selected = append(rev.selected, b)
		}
		if r.config != "" {
			rev.configID = inventory.ConfigID(b.Repository, r.config)
		}
	}
	return rev
}

// alone returns the name of the only bundle that one run over r can concern, or "".
func (r Revision) alone(only string) string {
	if r.config == "" && len(r.Bundles) == 1 {
		return cmp.Or(only, r.Bundles[0].Spec.Name)
	}
	return only
}

// sameFiles reports whether two revisions are renders of one version of the source.
func (rev *revision) sameFiles(other *revision) bool {
	return rev.upstream != nil && other.upstream != nil && rev.upstream.version == other.upstream.version
}

// dependencies lists the bundles that b depends on, directly or not.
func (rev *revision) dependencies(b *bundle.Bundle) []string {
	names := slices.Clone(b.Spec.DependsOn)
	for i := 0; i < len(names); i++ {
		if dep := rev.byName[names[i]]; dep != nil {
			for _, name := range dep.Spec.DependsOn {
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}
