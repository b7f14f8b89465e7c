package source

import (
	"cmp"

	"github.com/evenkeel-dev/evenkeel/internal/source/snapshot"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
)

// kept is a source's cache, and its last snapshot, which makes an unchanged
// fetch free even where there is no cache directory.
type kept struct {
	cache *snapshot.Cache
	last  *snapshot.Snapshot
}

// use selects the repository's part of the cache.
func (k *kept) use(options Options, repository string) {
	k.cache = snapshot.NewCache(options.CacheDir, repository, treefs.DefaultLimits)
}

// get returns a snapshot whose ID begins with prefix, or nil.
func (k *kept) get(prefix string) *snapshot.Snapshot {
	if k.last.Holds(prefix) {
		return k.last
	}
	return k.cache.Get(prefix)
}

// tree remembers files, and presents them.
func (k *kept) tree(files *snapshot.Snapshot, path, commit string) *Tree {
	k.last = files
	path = cmp.Or(path, ".")
	return &Tree{FS: files.FS, Path: path, Revision: commit, Version: commit + "/" + files.Instance + "/" + path}
}
