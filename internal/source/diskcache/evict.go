package diskcache

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Policy says what a cache keeps, counting from the most recently used entry.
// A limit of zero is no limit.
type Policy struct {
	// Suffix ends the file name of every entry. Other files are left alone.
	Suffix string

	MaxBytes   int64
	MaxEntries int
	// MaxPerGroup limits the entries whose keys are equal up to the first dash.
	MaxPerGroup int
	// MaxAge is how long an entry stays without being used.
	MaxAge time.Duration

	// Batch is for many small entries, where listing the directory at each write
	// would cost more than the write. Eviction then frees a quarter of MaxBytes
	// and MaxEntries, and does not run again until the room is used up.
	Batch bool
}

// abandonedAfter is the age at which a temporary file is taken to be left by a crash.
const abandonedAfter = time.Hour

// isTemporary reports whether a file is not yet an entry. Earlier versions of
// evenkeel, which may share the directory, also use the prefix.
func isTemporary(name string) bool {
	return strings.HasSuffix(name, tempSuffix) || strings.HasPrefix(name, "partial-")
}

// usage is an amount of cache.
type usage struct {
	bytes   int64
	entries int
}

// makeRoom accounts for a new entry of the given size, and evicts if that is due.
func (c *Cache) makeRoom(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room.bytes -= size
	c.room.entries--
	if c.policy.Batch && c.room.bytes >= 0 && c.room.entries >= 0 {
		return
	}
	limit := usage{cmp.Or(c.policy.MaxBytes, math.MaxInt64), cmp.Or(c.policy.MaxEntries, math.MaxInt)}
	target := limit
	if c.policy.Batch {
		target.bytes -= limit.bytes / 4
		target.entries -= limit.entries / 4
	}
	kept := c.evict(target)
	c.room = usage{limit.bytes - kept.bytes, limit.entries - kept.entries}
}

// evict removes what is beyond target or the policy, and returns what remains.
// It covers every group, since one that is no longer written would stay for ever.
func (c *Cache) evict(target usage) (kept usage) {
	groups := map[string]int{}
	for _, file := range c.list() {
		name := file.Name()
		age := time.Since(file.ModTime())
		group, _, _ := strings.Cut(name, "-")
		switch {
		case isTemporary(name):
			if age > abandonedAfter {
				_ = os.Remove(filepath.Join(c.dir, name))
			}
		case !strings.HasSuffix(name, c.policy.Suffix):
			// The file is not ours.
		case kept.bytes+file.Size() > target.bytes,
			kept.entries >= target.entries,
			c.policy.MaxPerGroup > 0 && groups[group] >= c.policy.MaxPerGroup,
			c.policy.MaxAge > 0 && age > c.policy.MaxAge:
			_ = os.Remove(filepath.Join(c.dir, name))
		default:
			groups[group]++
			kept.bytes += file.Size()
			kept.entries++
		}
	}
	return kept
}
