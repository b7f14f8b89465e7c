package flux

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/evenkeel-dev/evenkeel/internal/render/unit"
	"github.com/evenkeel-dev/evenkeel/internal/source/treefs"
)

// filter is a source's files less its symbolic links, and less those that a rule hides.
type filter struct {
	from  unit.Files
	hides func(name string, isDir bool) bool
	// found saves looking a directory up again for each path below it, in each filter below this one.
	found sync.Map // of treefs.Node, by name
}

func without(files unit.Files, hides func(name string, isDir bool) bool) unit.Files {
	view := treefs.New(&filter{from: files, hides: hides}, ".", treefs.DefaultLimits)
	// Copies keep the names that the user knows them by.
	if copies, ok := files.FS.(composedFS); ok {
		files.Tree = files.With(composedFS{view, copies.composition})
		return files
	}
	files.Tree = files.With(view)
	return files
}

// sparse returns what a sparse checkout has. Flux takes each directory as a plain
// prefix, and unlike git it leaves out the files at the top, .sourceignore among them.
func sparse(files unit.Files, dirs []string) unit.Files {
	return without(files, func(name string, isDir bool) bool {
		return len(dirs) > 0 && !slices.ContainsFunc(dirs, func(dir string) bool {
			dir = strings.TrimPrefix(dir, "./")
			return strings.HasPrefix(name, dir) || isDir && strings.HasPrefix(dir, name+"/")
		})
	})
}

// isLink reports whether a path goes through a symbolic link, wherever that leads.
func (f *filter) isLink(name string) bool {
	links, ok := f.from.FS.(interface{ Resolve(string) (string, error) })
	if !ok {
		return false
	}
	actual, err := links.Resolve(name)
	return err == nil && actual != name || errors.Is(err, treefs.ErrEscapes) || errors.Is(err, treefs.ErrDangling) || errors.Is(err, treefs.ErrLoop)
}

// Lookup implements treefs.Store.
func (f *filter) Lookup(name string) (treefs.Node, error) {
	if node, ok := f.found.Load(name); ok {
		return node.(treefs.Node), nil //nolint:forcetypeassert // Nothing else is stored.
	}
	node, err := f.lookup(name)
	if err == nil {
		f.found.Store(name, node)
	}
	return node, err
}

func (f *filter) lookup(name string) (treefs.Node, error) {
	info, err := fs.Stat(f.from.FS, name)
	switch {
	case f.isLink(name), errors.Is(err, fs.ErrNotExist):
		return treefs.Node{}, fs.ErrNotExist
	case err != nil:
		return treefs.Node{}, err
	case name != "." && f.hides(name, info.IsDir()):
		return treefs.Node{}, fs.ErrNotExist
	case info.IsDir():
		return treefs.Node{Kind: treefs.Dir}, nil
	}
	return treefs.Node{Kind: treefs.File, Size: info.Size()}, nil
}

// List implements treefs.Store.
func (f *filter) List(dir string) (names []string, err error) {
	entries, err := fs.ReadDir(f.from.FS, dir)
	for _, entry := range entries {
		if _, err := f.Lookup(path.Join(dir, entry.Name())); !errors.Is(err, fs.ErrNotExist) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Read implements treefs.Store.
func (f *filter) Read(name string) ([]byte, error) { return fs.ReadFile(f.from.FS, name) }
