package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"sync"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/address"
	"github.com/evenkeel-dev/evenkeel/internal/source/gitnet"
	"github.com/evenkeel-dev/evenkeel/internal/source/revision"
	"github.com/evenkeel-dev/evenkeel/internal/source/snapshot"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
)

// Auth says how to prove who we are to a git server, and how to recognise it.
type Auth = gitnet.Auth

// Options says what to read from a source, and how to reach it.
type Options struct {
	// Ref is a branch, a tag, a commit or "semver:RANGE". The default is a URL's
	// HEAD, and a local path's files as they are.
	Ref string
	// Path is a directory or file, relative to the source.
	Path string
	// CacheDir is evenkeel's cache directory; the default is "evenkeel" in the
	// user's. Fetching works, uncached, where it cannot be written.
	CacheDir string
	Auth     Auth
	// Flux reads flux:// addresses, which are refused without it. See NeedsCluster.
	Flux Flux
}

// Source is a place to read trees from. It is safe for concurrent use.
type Source struct {
	display string
	address address.Address
	options Options

	mu     sync.Mutex
	origin origin
}

// origin is one kind of source: local, onDisk, remote or published. Its methods
// are those of Source, which makes one call at a time.
type origin interface {
	fetch(ctx context.Context) (*Tree, error)
	base(ctx context.Context, ref string) (*Tree, error)
	place() *Tree
}

// Open checks a location and its options. It sends no request.
func Open(location string, options Options) (*Source, error) {
	a, err := address.Parse(location)
	if err != nil && location == "" {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Redact(location), err)
	}
	return open(Redact(location), a, options)
}

func open(display string, a address.Address, options Options) (*Source, error) {
	given := options.Path
	if given != "" {
		// A leading slash means the top of the source, as it does in .gitignore.
		options.Path = path.Clean("./" + filepath.ToSlash(given))
		if !fs.ValidPath(options.Path) {
			return nil, problem.Hint(fmt.Errorf("--path %s leaves the source", given), "give a path inside it, without ..")
		}
	}
	s := &Source{display: display, address: a, options: options}
	if err := revision.Check(options.Ref); err != nil {
		return nil, fmt.Errorf("--ref: %w", err)
	}
	cache := snapshot.NewCache(options.CacheDir, treefs.DefaultLimits)
	switch a.Scheme {
	case address.Local:
		s.origin = &local{name: a.Path, options: options, cache: cache}
	case address.File:
		s.origin = &onDisk{dir: a.Path, options: options, cache: cache}
	case address.Flux:
		if options.Ref != "" {
			return nil, problem.Hint(fmt.Errorf("%s: Flux chooses the revision, so --ref has no meaning", display), "set spec.ref in the GitRepository")
		}
		if options.Flux == nil {
			return nil, problem.Hint(fmt.Errorf("%s: reading it needs a cluster", display), "give the repository's git URL instead")
		}
		s.origin = &published{reader: options.Flux.GitRepository(a.Host, a.Path), path: options.Path, cache: cache}
	default:
		s.origin = &remote{address: a, options: options, cache: cache}
	}
	return s, nil
}

// Redact returns location without credentials, for display.
func Redact(location string) string { return address.Redact(location) }

// NeedsCluster reports whether location is read from a cluster, through Options.Flux.
func NeedsCluster(location string) bool {
	a, err := address.Parse(location)
	return err == nil && a.Scheme == address.Flux
}

// String returns the location without credentials.
func (s *Source) String() string { return s.display }

// Fetch returns the source as it is now. It is cheap when nothing has changed,
// which Tree.Version shows. A fetched tree stays valid after later fetches; one
// of local files reads them live.
func (s *Source) Fetch(ctx context.Context) (*Tree, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finish(s.origin.fetch(ctx))
}

// Base returns the tree to compare with: for a URL that of ref, and in a checkout
// that of the merge base of HEAD and ref. The error is fs.ErrNotExist if, and
// only if, that revision has nothing at the path.
func (s *Source) Base(ctx context.Context, ref string) (*Tree, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finish(s.origin.base(ctx, ref))
}

// At returns the source as it was at a commit. One that is in the cache needs no server.
func (s *Source) At(ctx context.Context, commit string) (*Tree, error) {
	if s.address.Scheme == address.Flux {
		return nil, fmt.Errorf("%s: Flux keeps only its newest artifact", s.display)
	}
	options := s.options
	options.Ref = commit
	pinned, err := open(s.display, s.address, options)
	if err != nil {
		return nil, err
	}
	return pinned.Fetch(ctx)
}

// Watch returns a channel that gets a value when a Fetch is due before its time,
// until ctx ends. Only flux:// can tell, and its fetches then cost no request
// while nothing changes. For other sources the channel is nil.
func (s *Source) Watch(ctx context.Context) <-chan struct{} {
	p, ok := s.origin.(*published)
	if !ok {
		return nil
	}
	changed := make(chan struct{}, 1)
	go p.reader.Watch(ctx, changed)
	return changed
}

// finish checks what an origin returned, and gives the tree what Tree.Remote needs.
func (s *Source) finish(t *Tree, err error) (*Tree, error) {
	if errors.Is(err, fs.ErrNotExist) {
		// A missing token file must not pass for a path that the revision lacks.
		err = problem.Reword(err, err.Error())
	}
	if err == nil {
		err = t.checkPath()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.display, err)
	}
	if s.address.Networked() {
		t.home = s.address
	}
	t.options = s.options
	t.local = s.address.Scheme == address.Local || s.address.Scheme == address.File
	if t.Outer != nil {
		t.Outer.options = t.options
		t.Outer.local = t.local
	}
	return t, nil
}
