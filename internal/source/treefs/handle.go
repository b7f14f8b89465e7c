package treefs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"time"
)

var errIsDir = errors.New("is a directory")

// info has no time and fixed permissions, so that a checkout and a fetch of it
// cannot be told apart.
type info struct {
	name string
	node Node
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.node.Size }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.Mode().IsDir() }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	switch i.node.Kind {
	case File:
		return 0o444
	case Dir, Submodule:
		return fs.ModeDir | 0o555
	case Link:
		return fs.ModeSymlink | 0o444
	default:
		return fs.ModeIrregular
	}
}

type openFile struct {
	*bytes.Reader
	stat fs.FileInfo
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.stat, nil }
func (f openFile) Close() error               { return nil }

type openDir struct {
	stat fs.FileInfo
	list func() ([]fs.DirEntry, error) // nil once called
	rest []fs.DirEntry
}

func (d *openDir) Stat() (fs.FileInfo, error) { return d.stat, nil }
func (d *openDir) Close() error               { return nil }

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.stat.Name(), Err: errIsDir}
}

func (d *openDir) ReadDir(n int) ([]fs.DirEntry, error) {
	if d.list != nil {
		entries, err := d.list()
		if err != nil {
			return nil, err
		}
		d.rest = entries
		d.list = nil
	}
	if n > 0 && len(d.rest) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.rest) {
		n = len(d.rest)
	}
	next := d.rest[:n:n]
	d.rest = d.rest[n:]
	return next, nil
}
