package snapshot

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

// spool is append-only storage whose writes cannot fail: what no file will take
// stays in memory. Once written, it may be read concurrently.
type spool struct {
	file    *os.File
	name    string // of file, while it has one
	flushed int64
	tail    []byte
	stuck   bool
}

// newSpool starts a file in dir, else a nameless one in the temporary directory, else none.
func newSpool(dir string) *spool {
	if dir != "" && os.MkdirAll(dir, 0o700) == nil {
		if s := spoolIn(dir); s != nil {
			return s
		}
	}
	if s := spoolIn(os.TempDir()); s != nil {
		return s.unlink()
	}
	return &spool{stuck: true}
}

func spoolIn(dir string) *spool {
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
	return &spool{file: file, name: filepath.Join(dir, name)}
}

// unlink leaves the file without a name, so that a crash leaves nothing behind.
func (s *spool) unlink() *spool {
	if s.name != "" {
		_ = os.Remove(s.name)
		s.name = ""
	}
	return s
}

func (s *spool) size() int64 { return s.flushed + int64(len(s.tail)) }

func (s *spool) Write(p []byte) (int, error) {
	if s.tail = append(s.tail, p...); len(s.tail) >= spoolBuffer {
		s.flush()
	}
	return len(p), nil
}

func (s *spool) flush() {
	if s.stuck {
		return
	}
	if _, err := s.file.Write(s.tail); err != nil {
		s.stuck = true
		return
	}
	s.flushed, s.tail = s.size(), s.tail[:0]
}

// keepAs ends the writing, and names the file if all of it reached the disk.
func (s *spool) keepAs(name string) {
	if s.flush(); !s.stuck {
		s.tail = nil
		if s.name != "" && os.Rename(s.name, name) == nil {
			s.name = ""
		}
	}
	s.unlink()
}

func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < s.flushed {
		if n, err = s.file.ReadAt(p[:min(int64(len(p)), s.flushed-offset)], offset); err != nil {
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

func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close()
	}
	s.unlink()
}
