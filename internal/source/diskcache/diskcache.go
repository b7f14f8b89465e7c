// Package diskcache keeps files that can be made again, in a directory that
// processes share without locks.
//
// An entry appears by one rename and never changes, so a reader sees all of it
// or none, and an entry that is open outlives its eviction. Entries hold
// Secrets, so only the user can read them. No operation fails: a damaged entry is
// a miss, and what the directory will not take is kept elsewhere for a while.
//
// Large entries are written with Create and read with Open, and carry their own
// checksum. Small ones go through Put and Get, which add one.
package diskcache

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Cache is one directory of entries. It is safe for concurrent use.
type Cache struct {
	dir    string // empty if there is none
	policy Policy
	memory memory

	mu sync.Mutex
	// room is what may still be stored before the directory is listed again.
	room usage
}

// caches holds each *Cache of this process, so that its users share what it knows.
var caches sync.Map

// In returns the cache in the subdirectory name of root. An empty root means
// "evenkeel" in the user's cache directory. Nothing is created until it is written.
func In(root, name string, policy Policy) *Cache {
	type key struct {
		dir    string
		policy Policy
	}
	dir := directory(root, name)
	c, _ := caches.LoadOrStore(key{dir, policy}, &Cache{dir: dir, policy: policy})
	return c.(*Cache)
}

func directory(root, name string) string {
	if root != "" {
		return filepath.Join(root, name)
	}
	user, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(user, "evenkeel", name)
}

// Keys returns the keys that begin with prefix, the most recently used first.
func (c *Cache) Keys(prefix string) []string {
	var keys []string
	for _, file := range c.list() {
		key, isEntry := strings.CutSuffix(file.Name(), c.policy.Suffix)
		if isEntry && !isTemporary(file.Name()) && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Open returns an entry for the caller to close, and counts that as a use. It
// returns nil if there is none, or if verify rejects it, which also removes it.
func (c *Cache) Open(key string, verify func(file *os.File, size int64) bool) *os.File {
	if c.dir == "" {
		return nil
	}
	file, err := os.OpenInRoot(c.dir, key+c.policy.Suffix)
	if err != nil {
		return nil
	}
	stat, err := file.Stat()
	if err != nil || !verify(file, stat.Size()) {
		_ = file.Close()
		_ = os.RemoveAll(c.path(key))
		return nil
	}
	// The time of modification stands for the time of last use.
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now())
	return file
}

// Store makes s the entry for key, which must be a plain file name, and evicts
// what no longer fits. It reports whether s reached the directory. Either way s
// can still be read, and must no longer be written.
func (c *Cache) Store(key string, s *Spool) bool {
	stored := s.rename(c.path(key))
	c.makeRoom(s.Size())
	return stored
}

func (c *Cache) path(key string) string { return filepath.Join(c.dir, key+c.policy.Suffix) }

// list returns the directory's files, the most recently used first.
func (c *Cache) list() []fs.FileInfo {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if stat, err := entry.Info(); err == nil {
			files = append(files, stat)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}
