package snapshot

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
)

// What the cache keeps, counting from the most recently used.
const (
	keepPerRepository = 4
	keepBytes         = 2 << 30
	keepFor           = 30 * 24 * time.Hour
	// abandonedAfter is when a half-written file is taken for a crash's remains.
	abandonedAfter = time.Hour
)

const suffix = ".snapshot"

// Cache is one source's view of the snapshots on disk. It is not safe for
// concurrent use, but any number of caches may share a directory.
type Cache struct {
	dir    string // empty if there is none
	limits treefs.Limits
	// prefix begins the file names of the selected repository.
	prefix string
	// last makes an unchanged fetch free, even where nothing can be written.
	last *Snapshot
}

// NewCache returns a cache under evenkeel's cache directory, which for "" is the
// user's. It works without a usable directory. Call Select before anything else.
func NewCache(dir string, limits treefs.Limits) *Cache {
	if user, err := os.UserCacheDir(); dir == "" && err == nil {
		dir = filepath.Join(user, "evenkeel")
	}
	if dir != "" {
		dir = filepath.Join(dir, "sources", "v1")
	}
	return &Cache{dir: dir, limits: limits}
}

// Select names the repository whose snapshots are read and stored from now on.
func (c *Cache) Select(repository string) {
	c.prefix = fmt.Sprintf("%.12x-", sha256.Sum256([]byte(repository)))
}

func (c *Cache) file(id string) string { return filepath.Join(c.dir, c.prefix+id+suffix) }

// Get returns the most recently used sound snapshot whose ID begins with
// prefix, or nil. It removes the damaged ones that it meets.
func (c *Cache) Get(prefix string) *Snapshot {
	if c.last.holds(prefix) {
		return c.last
	}
	for _, stat := range c.list() {
		if !strings.HasPrefix(stat.Name(), c.prefix+prefix) || !strings.HasSuffix(stat.Name(), suffix) {
			continue
		}
		if s := c.open(stat.Name()); s != nil {
			c.last = s
			return s
		}
	}
	return nil
}

func (c *Cache) open(name string) *Snapshot {
	file, err := os.OpenInRoot(c.dir, name)
	if err != nil {
		return nil
	}
	name = filepath.Join(c.dir, name)
	if stat, err := file.Stat(); err == nil {
		if idx, err := readIndex(file, stat.Size()); err == nil && c.file(idx.ID) == name {
			_ = os.Chtimes(name, time.Time{}, time.Now())
			return newSnapshot(file, idx, c.limits)
		}
	}
	_ = file.Close()
	_ = os.RemoveAll(name)
	return nil
}

// list returns the directory's files, the most recently used first.
func (c *Cache) list() []fs.FileInfo {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, e := range entries {
		if stat, err := e.Info(); err == nil {
			files = append(files, stat)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}

// sweep evicts for all repositories, since one that is no longer used never sweeps.
func (c *Cache) sweep() {
	var size int64
	kept := map[string]int{}
	for _, stat := range c.list() {
		age := time.Since(stat.ModTime())
		evict := strings.HasSuffix(stat.Name(), tempSuffix) && age > abandonedAfter
		if strings.HasSuffix(stat.Name(), suffix) {
			repository, _, _ := strings.Cut(stat.Name(), "-")
			if evict = kept[repository] == keepPerRepository || size+stat.Size() > keepBytes || age > keepFor; !evict {
				kept[repository]++
				size += stat.Size()
			}
		}
		if evict {
			_ = os.Remove(filepath.Join(c.dir, stat.Name()))
		}
	}
}
