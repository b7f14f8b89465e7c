package diskcache

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
)

const (
	spoolBuffer = 1 << 20
	tempSuffix  = ".tmp"
)

// Spool is append-only storage whose writes cannot fail: what no file will take
// stays in memory. Once written, it may be read concurrently.
type Spool struct {
	file *os.File
	name string // of file, while it has one
	// The content is the first flushed bytes of file, and then tail.
	flushed int64
	tail    []byte
	// inMemory is set once there is no file that takes writes.
	inMemory bool
}

// Create starts a spool that Store can turn into an entry. If the cache's
// directory cannot be written, it uses the temporary directory, or else memory.
func (c *Cache) Create() *Spool {
	if s := c.createInside(); s != nil {
		return s
	}
	if s := createIn(os.TempDir()); s != nil {
		s.unlink()
		return s
	}
	return &Spool{inMemory: true}
}

// Scratch starts a spool that will not be stored, and that a crash does not leave behind.
func (c *Cache) Scratch() *Spool {
	s := c.Create()
	s.unlink()
	return s
}

// createInside returns nil if the cache's directory cannot be written.
func (c *Cache) createInside() *Spool {
	if c.dir == "" || os.MkdirAll(c.dir, 0o700) != nil {
		return nil
	}
	return createIn(c.dir)
}

func createIn(dir string) *Spool {
	// Opened through a Root, a file can be renamed and removed while open on Windows too.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = root.Close() }()
	name := "evenkeel-" + rand.Text() + tempSuffix
	file, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil
	}
	return &Spool{file: file, name: filepath.Join(dir, name)}
}

// Size returns the number of bytes written.
func (s *Spool) Size() int64 { return s.flushed + int64(len(s.tail)) }

// Write implements io.Writer. It never fails.
func (s *Spool) Write(p []byte) (int, error) {
	s.tail = append(s.tail, p...)
	if len(s.tail) >= spoolBuffer {
		s.flush()
	}
	return len(p), nil
}

// ReadAt implements io.ReaderAt.
func (s *Spool) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < s.flushed {
		n, err = s.file.ReadAt(p[:min(int64(len(p)), s.flushed-offset)], offset)
		if err != nil {
			return n, err
		}
	}
	if from := offset + int64(n) - s.flushed; from >= 0 && from < int64(len(s.tail)) {
		n += copy(p[n:], s.tail[from:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Close releases the spool. Its content is gone, unless it has been stored.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
	s.unlink()
}

func (s *Spool) flush() {
	if s.inMemory {
		return
	}
	if _, err := s.file.Write(s.tail); err != nil {
		s.inMemory = true
		return
	}
	s.flushed = s.Size()
	s.tail = s.tail[:0]
}

// rename ends the writing. It gives the file its final name if all of the
// content reached it, and otherwise leaves it with none.
func (s *Spool) rename(name string) bool {
	defer s.unlink()
	s.flush()
	if s.inMemory {
		return false
	}
	s.tail = nil
	if s.name == "" || os.Rename(s.name, name) != nil {
		return false
	}
	s.name = ""
	return true
}

// unlink removes the file's temporary name. The open file stays readable.
func (s *Spool) unlink() {
	if s.name != "" {
		_ = os.Remove(s.name)
		s.name = ""
	}
}
