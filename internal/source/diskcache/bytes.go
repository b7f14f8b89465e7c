package diskcache

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"
)

// Put stores data, after a line with its checksum. If the directory cannot take
// it, the process keeps it in memory instead. data must not change afterwards.
func (c *Cache) Put(key string, data []byte) {
	if !c.write(key, data) {
		c.memory.put(key, data)
	}
}

func (c *Cache) write(key string, data []byte) bool {
	// One entry must not push out most of the others.
	if c.policy.MaxBytes > 0 && int64(len(data)) >= c.policy.MaxBytes/2 {
		return false
	}
	s := c.createInside()
	if s == nil {
		return false
	}
	defer s.Close()
	_, _ = s.Write(checksumLine(key, data))
	_, _ = s.Write(data)
	return c.Store(key, s)
}

// Get returns what Put stored, or nil if that is gone or damaged. The caller must not change it.
func (c *Cache) Get(key string) []byte {
	data := c.memory.get(key)
	if data != nil {
		return data
	}
	file := c.Open(key, func(file *os.File, size int64) bool {
		content := make([]byte, size)
		if _, err := io.ReadFull(file, content); err != nil {
			return false
		}
		_, data, _ = bytes.Cut(content, []byte("\n"))
		return bytes.HasPrefix(content, checksumLine(key, data))
	})
	if file == nil {
		return nil
	}
	_ = file.Close()
	return data
}

// checksumLine covers the key too, so that a renamed file counts as damaged.
func checksumLine(key string, data []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(key))
	sum.Write(data)
	return fmt.Appendf(nil, "%x\n", sum.Sum(nil))
}

const maxMemoryBytes = 16 << 20

// memory holds entries for a process whose disk is read-only. It is emptied when it is full.
type memory struct {
	mu      sync.Mutex
	entries map[string][]byte
	size    int
}

func (m *memory) get(key string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key]
}

func (m *memory) put(key string, data []byte) {
	if len(data) > maxMemoryBytes {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil || m.size+len(data) > maxMemoryBytes {
		m.entries = map[string][]byte{}
		m.size = 0
	}
	m.entries[key] = data
	m.size += len(data)
}
