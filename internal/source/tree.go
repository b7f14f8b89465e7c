// Package source turns a directory, a git URL or a Flux artifact into a
// read-only tree of files.
package source

import "io/fs"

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
	// Repository is the canonical, credential-free name of the repository, and
	// Aliases are its other names, such as a checkout's own directory. Files
	// outside any repository have none.
	Repository string
	Aliases    []string
	// Outer is set only for a local directory that is in no checkout and was
	// given without --path. It has no known root, so kustomize bases, and
	// nothing else, may climb out of it: Outer.Path is Path within Outer.FS.
	Outer *Tree
}
