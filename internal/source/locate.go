package source

import (
	"cmp"
	"os"
	"path"
	"path/filepath"

	"github.com/evenkeel-dev/evenkeel/internal/source/address"
)

// Locate returns the repository and the path that Fetch reads, as a Tree with no
// files. It is for after a Fetch has failed, and returns nil if it cannot tell.
func (s *Source) Locate() *Tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.origin.place()
}

func placeIn(path string, names ...string) *Tree {
	return (&Tree{Path: cmp.Or(path, ".")}).named(names...)
}

func (r *remote) place() *Tree { return placeIn(r.options.Path, r.address.Repository()) }

func (o *onDisk) place() *Tree {
	repo, err := o.open()
	if err != nil {
		return placeIn(o.options.Path, address.Directory(o.dir))
	}
	defer repo.Close()
	return placeIn(o.options.Path, repo.Names()...)
}

func (p *published) place() *Tree {
	if p.upstream == "" {
		return nil
	}
	return placeIn(p.path, p.upstream)
}

// place goes by the nearest directory that exists, since a commit may have removed ours.
func (l *local) place() *Tree {
	nearest := local{name: l.name, options: l.options}
	for {
		if _, err := os.Stat(nearest.name); !os.IsNotExist(err) || filepath.Dir(nearest.name) == nearest.name {
			break
		}
		nearest.options.Path = path.Join(filepath.Base(nearest.name), nearest.options.Path)
		nearest.name = filepath.Dir(nearest.name)
	}
	loc, err := nearest.locate()
	if err != nil {
		return nil
	}
	if loc.repo == nil {
		return placeIn(l.options.Path, "")
	}
	defer loc.repo.Close()
	return loc.identify(&Tree{Path: loc.path})
}
