package kustomize

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// cache keeps builds by the digest of their snapshot, so an entry is never out
// of date. It never fails: what cannot be read is built again.
type cache struct {
	dir                  string // empty if there is none
	maxBytes, maxEntries int

	mu sync.Mutex
	// spare holds what could not be written, for a process with a read-only disk.
	spare      map[string][]byte
	spareBytes int
	// room is how much more may be written before the directory is measured again.
	roomBytes, roomEntries int
}

const maxSpareBytes = 16 << 20

var caches sync.Map // of *cache, by directory

func cacheIn(dir string) *cache {
	if dir == "" {
		if user, err := os.UserCacheDir(); err == nil {
			dir = filepath.Join(user, "evenkeel")
		}
	}
	if dir != "" {
		dir = filepath.Join(dir, "kustomize")
	}
	c, _ := caches.LoadOrStore(dir, &cache{dir: dir, maxBytes: 256 << 20, maxEntries: 4096})
	return c.(*cache)
}

func checksum(key string, data []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(key))
	sum.Write(data)
	return []byte(hex.EncodeToString(sum.Sum(nil)) + "\n")
}

// get returns nil for an entry that is absent or damaged.
func (c *cache) get(key string) []byte {
	c.mu.Lock()
	data := c.spare[key]
	c.mu.Unlock()
	if data != nil || c.dir == "" {
		return data
	}
	name := filepath.Join(c.dir, key)
	content, _ := os.ReadFile(name)
	if _, data, _ = bytes.Cut(content, []byte("\n")); !bytes.HasPrefix(content, checksum(key, data)) {
		return nil
	}
	_ = os.Chtimes(name, time.Time{}, time.Now()) // Eviction goes by last use.
	return data
}

func (c *cache) put(key string, data []byte) {
	err := fs.ErrNotExist
	if c.dir != "" && len(data) < c.maxBytes/2 {
		err = c.write(key, data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		if c.roomBytes, c.roomEntries = c.roomBytes-len(data), c.roomEntries-1; c.roomBytes < 0 || c.roomEntries < 0 {
			c.trim()
		}
		return
	}
	if len(data) > maxSpareBytes {
		return
	}
	if c.spare == nil || c.spareBytes+len(data) > maxSpareBytes {
		c.spare, c.spareBytes = map[string][]byte{}, 0
	}
	c.spare[key] = data
	c.spareBytes += len(data)
}

// write keeps entries private, since they hold Secrets, and whole.
func (c *cache) write(key string, data []byte) error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(c.dir, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // Gone after the rename.
	_, err = f.Write(append(checksum(key, data), data...))
	if closeErr := f.Close(); err != nil {
		return err
	} else if closeErr != nil {
		return closeErr
	}
	return os.Rename(f.Name(), filepath.Join(c.dir, key))
}

// trim removes the entries used longest ago, down to three quarters of the bounds.
func (c *cache) trim() {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	c.roomBytes, c.roomEntries = c.maxBytes, c.maxEntries
	for _, file := range files {
		if size := int(file.Size()); c.roomBytes-size >= c.maxBytes/4 && c.roomEntries > c.maxEntries/4 {
			c.roomBytes, c.roomEntries = c.roomBytes-size, c.roomEntries-1
		} else {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}
