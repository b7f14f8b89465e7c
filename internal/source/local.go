package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/gitdir"
	"github.com/evenkeel-dev/evenkeel/internal/source/snapshot"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
)

var errNoCheckout = errors.New("is not in a git checkout")

// local is a directory or file on this machine.
type local struct {
	name    string
	options Options
	cache   *snapshot.Cache

	// The last tree of working files, with where it was and what was read from it.
	last  Tree
	root  string
	disks []*treefs.Disk
}

// site is where a local source lies. Links are followed anew at each fetch,
// since tools such as git-sync publish a revision by swapping one.
type site struct {
	repo *gitdir.Repository // nil outside any
	root string
	path string // in root
	// rootless marks a directory that is the root only for want of a better one.
	rootless bool
}

func (l *local) locate() (site, error) {
	given, err := filepath.Abs(l.name)
	if err != nil {
		return site{}, err
	}
	name, err := filepath.EvalSymlinks(given)
	if errors.Is(err, os.ErrNotExist) {
		return site{}, problem.Hint(errors.New("no such file or directory"), "a source is a directory, a file, a git URL or flux://NAMESPACE/NAME")
	}
	if err != nil {
		return site{}, err
	}
	stat, err := os.Stat(name)
	if err != nil {
		return site{}, err
	}
	if !stat.IsDir() && l.options.Path != "" {
		return site{}, problem.Hint(errors.New("is a file, so --path has no meaning"), "leave --path out, or name a directory")
	}
	s := site{root: name}
	if s.repo, err = gitdir.Find(name); err != nil {
		return site{}, err
	}
	switch {
	case s.repo != nil:
		s.root = s.repo.Root
	case given != name && leavesCheckout(given):
		return site{}, problem.Hint(fmt.Errorf("is a symbolic link that %w", treefs.ErrEscapes), "if that is meant, name %s itself", name)
	case !stat.IsDir():
		s.root = filepath.Dir(name)
	default:
		s.rootless = l.options.Path == ""
	}
	inside, err := filepath.Rel(s.root, name)
	s.path = path.Join(filepath.ToSlash(inside), l.options.Path)
	return s, err
}

// leavesCheckout reports whether a path that ends outside any checkout began in
// one, where a commit may have put the link.
func leavesCheckout(given string) bool {
	repo, _ := gitdir.Find(filepath.Dir(given))
	defer repo.Close()
	return repo != nil
}

func (l *local) fetch(ctx context.Context) (*Tree, error) {
	s, err := l.locate()
	if err != nil {
		return nil, err
	}
	defer s.repo.Close()
	if l.options.Ref == "" && (s.repo == nil || !s.repo.Bare) {
		return l.working(s)
	}
	if s.repo == nil {
		return nil, problem.Hint(errNoCheckout, "leave out --ref")
	}
	commit, err := s.repo.Resolve(l.options.Ref)
	if err != nil {
		return nil, err
	}
	return l.committed(ctx, s, commit)
}

func (l *local) base(ctx context.Context, ref string) (*Tree, error) {
	s, err := l.locate()
	if err != nil {
		return nil, err
	}
	defer s.repo.Close()
	if s.repo == nil {
		return nil, problem.Hint(errNoCheckout, "--base needs a checkout or a git URL")
	}
	commit, err := s.repo.MergeBase(ctx, cmp.Or(l.options.Ref, "HEAD"), ref)
	if err != nil {
		return nil, err
	}
	return l.committed(ctx, s, commit)
}

func (l *local) committed(ctx context.Context, s site, commit plumbing.Hash) (*Tree, error) {
	t, err := commitTree(ctx, l.cache, s.repo, commit, s.path)
	if err != nil {
		return nil, err
	}
	return s.identify(t), nil
}

// working returns the files as they are, committed or not.
func (l *local) working(s site) (*Tree, error) {
	t := &Tree{Path: s.path}
	var unfetched func(string) bool
	if s.repo != nil {
		t.Revision, unfetched = s.repo.Head(), s.repo.Unfetched()
		s.identify(t)
	}
	if s.root == l.root && t.Path == l.last.Path && t.Revision == l.last.Revision && t.Repository == l.last.Repository &&
		!slices.ContainsFunc(l.disks, (*treefs.Disk).Changed) {
		t.FS, t.Version = l.last.FS, l.last.Version
		if l.last.Outer != nil {
			t.Outer = new(*l.last.Outer)
		}
		return t, nil
	}
	disks := []*treefs.Disk{treefs.NewDisk(s.root, unfetched)}
	t.FS, t.Version = treefs.New(disks[0], ".", treefs.DefaultLimits), rand.Text()
	if s.rootless {
		volume := filepath.VolumeName(s.root) + string(filepath.Separator)
		inside, err := filepath.Rel(volume, s.root)
		if err != nil {
			return nil, err
		}
		inside = filepath.ToSlash(inside)
		disks = append(disks, treefs.NewDisk(volume, nil))
		t.Outer = &Tree{FS: treefs.New(disks[1], inside, treefs.DefaultLimits), Path: inside, Version: t.Version}
	}
	l.last, l.root, l.disks = *t, s.root, disks
	return t, nil
}

// identify names t after the checkout's origin, or its path if it has none.
func (s site) identify(t *Tree) *Tree {
	names := s.repo.Names()
	if origin, _ := s.repo.Remotes(); origin != nil && !s.repo.Bare {
		names = slices.Insert(names, 0, origin.Repository())
		t.home = *origin
		t.home.User, t.home.Password = "", ""
	}
	return t.named(names...)
}
