package source

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/gitdir"
	"github.com/evenkeel-dev/evenkeel/internal/source/snapshot"
)

// onDisk is a repository named by a file:// URL. Only what is committed counts.
type onDisk struct {
	dir     string
	options Options
	cache   *snapshot.Cache
}

func (o *onDisk) fetch(ctx context.Context) (*Tree, error) { return o.base(ctx, o.options.Ref) }

func (o *onDisk) base(ctx context.Context, ref string) (*Tree, error) {
	repo, err := o.open()
	if err != nil {
		return nil, err
	}
	defer repo.Close()
	commit, err := repo.Resolve(ref)
	if err != nil {
		return nil, err
	}
	t, err := commitTree(ctx, o.cache, repo, commit, o.options.Path)
	if err != nil {
		return nil, err
	}
	return t.named(repo.Names()...), nil
}

func (o *onDisk) open() (*gitdir.Repository, error) {
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return nil, err
	}
	// As with a server, the .git at the end may be left out.
	for _, name := range []string{dir, dir + ".git"} {
		if repo, err := gitdir.At(name); repo != nil || err != nil {
			return repo, err
		}
	}
	return nil, problem.Hint(errors.New("not a git repository"),
		"name the top of the repository, with --path for a directory in it; for plain files, leave out file://")
}

// commitTree returns the tree of a commit in a repository on this machine.
func commitTree(ctx context.Context, cache *snapshot.Cache, repo *gitdir.Repository, commit plumbing.Hash, path string) (*Tree, error) {
	cache.Select(repo.Names()[0])
	if files := cache.Get(commit.String()); files != nil {
		return snapshotTree(files, path, files.ID), nil
	}
	files, err := cache.FromCommit(ctx, repo.Object, commit)
	if err != nil {
		return nil, err
	}
	return snapshotTree(files, path, files.ID), nil
}
