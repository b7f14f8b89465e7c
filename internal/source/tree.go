// Package source turns a directory, a git URL or a Flux artifact into a
// read-only tree of files.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/address"
	"github.com/evenkeel-dev/evenkeel/internal/source/snapshot"
)

// Tree is one revision of a source.
type Tree struct {
	// FS is rooted at the repository. It follows symbolic links that stay
	// inside, and fails by name on one that leaves and on a path that enters a
	// submodule. It is safe for concurrent use.
	FS fs.FS
	// Path is the directory or file in FS that the user asked for ("." for all).
	Path string
	// Revision is the commit, or empty for files that belong to none.
	Revision string
	// Version differs between two fetches from one Source whenever anything read
	// from the first may differ in the second, uncommitted edits included. It
	// means nothing to another Source or process.
	Version string
	// Repository is the canonical, credential-free name of the repository, and
	// Aliases are its other names, such as a checkout's own directory. Files
	// outside any repository have none.
	Repository string
	Aliases    []string
	// Outer is set only for a local directory that is in no checkout and was
	// given without --path. It has no known root, so kustomize bases, and
	// nothing else, may climb out of it: Outer.Path is Path within Outer.FS.
	Outer *Tree

	// home is the address that options' credentials are meant for.
	home    address.Address
	options Options
	// local is set if the files are on this machine, and so may refer to a file:// URL.
	local bool
}

// Same reports whether t comes from the repository with the recorded name. Two
// sources that are both outside any repository count as the same.
func Same(repository string, t *Tree) bool {
	return repository == t.Repository || slices.Contains(t.Aliases, repository)
}

// Remote opens a git repository that t's files refer to, such as a remote
// kustomize base. It shares t's cache and trusted CAs and hosts. It gets t's
// credentials only on t's own host (for a checkout, its origin's), and may be
// a file:// URL only if t is on this machine too.
func (t *Tree) Remote(location, ref, path string) (*Source, error) {
	a, err := address.Parse(location)
	if err == nil && !a.Networked() && (a.Scheme != address.File || !t.local) {
		err = problem.Hint(errors.New("a repository may only refer to another on a git server"), "use an https:// or ssh:// URL")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Redact(location), err)
	}
	options := Options{Ref: ref, Path: path, CacheDir: t.options.CacheDir, Auth: t.options.Auth}
	switch {
	case !t.home.Trusts(a):
		options.Auth = Auth{CAFile: options.Auth.CAFile, KnownHostsFile: options.Auth.KnownHostsFile}
	case a.User == "" && a.Scheme == t.home.Scheme:
		a.User = t.home.User
		a.Password = t.home.Password
	}
	return open(Redact(location), a, options)
}

// snapshotTree returns the tree for path in a snapshot of commit.
func snapshotTree(files *snapshot.Snapshot, path, commit string) *Tree {
	path = cmp.Or(path, ".")
	return &Tree{FS: files.FS, Path: path, Revision: commit, Version: commit + "/" + files.Instance + "/" + path}
}

// named sets the repository's names, the first being the canonical one.
func (t *Tree) named(names ...string) *Tree {
	t.Repository = names[0]
	for _, name := range names[1:] {
		if !Same(name, t) {
			t.Aliases = append(t.Aliases, name)
		}
	}
	return t
}

// checkPath fails with fs.ErrNotExist if there is nothing at Path.
func (t *Tree) checkPath() error {
	_, err := fs.Stat(t.FS, t.Path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	where := ""
	if t.Revision != "" {
		where = fmt.Sprintf(" at commit %.12s", t.Revision)
	}
	return problem.Hint(fmt.Errorf("%s%s: %w", t.Path, where, fs.ErrNotExist), "--path is relative to the source, and its case matters")
}
