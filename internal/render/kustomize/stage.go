package kustomize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

const (
	maxInput = 256 << 20
	maxDepth = 100
)

// role is a set of ways in which a file is used.
type role uint8

const (
	asResource role = 1 << iota // holds objects
	asPatch
	asSettings // other YAML or JSON
	asCRDs
	asLines  // an env file
	asBytes  // content for a generator, which must stay as it is
	asSecret // its content is never to be printed
)

// input is a file of the snapshot.
type input struct {
	// shown is the file's name in messages.
	shown string
	roles role
	data  []byte
	// served is what kustomize reads, once it is known.
	served []byte
	// pinned is set if served has been searched for URLs, so nothing else may be served.
	pinned bool
	// objects are those of a resource file or a patch, once vetted.
	objects []written
}

// layer is a directory with a kustomization.
type layer struct {
	place
	file     string // the kustomization, as shown
	document manifest.Document
	spec     types.Kustomization
	// resources and bases are what it lists, split into files and layers.
	resources []*input
	bases     []*layer
	// staging is set while its bases are being staged, so meeting it again is a cycle.
	staging bool
}

// snapshot is everything that one build can read.
type snapshot struct {
	opts   Options
	root   *layer
	layers map[string]*layer // by staged path
	files  map[string]*input // by staged path
	// inline are patches that are written inside other files.
	inline  []*input
	remotes map[remote]*mount

	size, depth int
	// floating becomes Result.Floating.
	floating bool
	// ownSchema is set if a kustomization changes kustomize's global schema.
	ownSchema bool
	// keepOrigins is set if the kustomization itself asks for origin annotations.
	keepOrigins bool

	// secrets are the values that scrub removes from errors.
	secrets  []string
	warnings []string
}

func stage(ctx context.Context, tree *source.Tree, dir string, opts Options) (*snapshot, error) {
	s := &snapshot{opts: opts, layers: map[string]*layer{}, files: map[string]*input{}, remotes: map[remote]*mount{}}
	m := newMount(tree, "/repository", "")
	var err error
	s.root, err = s.layerOf(ctx, place{m, path.Join(m.home, dir)})
	if err != nil {
		return nil, err
	}
	if s.root.spec.Kind == types.ComponentKind {
		return nil, problem.Hint(fmt.Errorf("%s: %w", s.root.file, ErrComponent), "point at a kustomization that lists it under components")
	}
	return s, nil
}

// layerOf stages a directory and all that its kustomization names.
func (s *snapshot) layerOf(ctx context.Context, dir place) (*layer, error) {
	l, fresh, err := s.open(dir)
	if err != nil || !fresh {
		return l, err
	}
	s.depth++
	l.staging = true
	defer func() {
		s.depth--
		l.staging = false
	}()
	if s.depth > maxDepth {
		return nil, fmt.Errorf("%s: %w: bases are nested more than %d deep", l.file, manifest.ErrLimit, maxDepth)
	}
	if len(l.spec.HelmCharts) > 0 {
		return nil, helmRefusal(l.document.Origin("helmCharts"))
	}
	for _, list := range []struct {
		key  string
		refs []string
	}{{"resources", l.spec.Resources}, {"bases", l.spec.Bases}, {"components", l.spec.Components}} { //nolint:staticcheck // kustomize still loads bases.
		for i, ref := range list.refs {
			list.refs[i], err = s.include(ctx, l, ref, l.document.Origin(list.key, strconv.Itoa(i)))
			if err != nil {
				return nil, err
			}
		}
	}
	if err := s.settings(ctx, l); err != nil {
		return nil, err
	}
	return l, ctx.Err()
}

// open reads the kustomization of dir, unless that has been done.
func (s *snapshot) open(dir place) (l *layer, fresh bool, err error) {
	actual, err := dir.resolved()
	if err != nil {
		return nil, false, manifest.FileError(dir.String(), err)
	}
	if l := s.layers[actual.staged()]; l != nil {
		if l.staging {
			return nil, false, fmt.Errorf("%s includes itself", l.file)
		}
		return l, false, nil
	}
	l = &layer{place: actual}
	var in *input
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		file := place{actual.mount, path.Join(actual.name, name)}
		if _, err := fs.Stat(file.fsys, file.name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if in != nil {
			return nil, false, problem.Hint(fmt.Errorf("%s: has both %s and %s", dir, path.Base(in.shown), name), "keep one")
		}
		in, err = s.read(file, 0)
		if err != nil {
			return nil, false, err
		}
	}
	if in == nil {
		return nil, false, problem.Hint(fmt.Errorf("%s: has no kustomization.yaml", dir), "add one, or list the directory's files one by one")
	}
	if err := l.parse(in); err != nil {
		return nil, false, err
	}
	s.layers[actual.staged()] = l
	return l, true, nil
}

// include stages an entry of resources or components, and returns a spelling of
// it that kustomize cannot take for a URL.
func (s *snapshot) include(ctx context.Context, l *layer, ref string, where bundle.Origin) (string, error) {
	target, isDir, err := s.locate(ctx, l, ref)
	if err == nil && isDir {
		var base *layer
		base, err = s.layerOf(ctx, target)
		if err == nil {
			target = base.place
			l.bases = append(l.bases, base)
		}
	} else if err == nil {
		var in *input
		in, err = s.readFor(l, target, asResource)
		l.resources = append(l.resources, in)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", where, err)
	}
	return "./" + relative(l.staged(), target.staged()), nil
}

// locate finds an entry that may be a file, a directory or a git URL.
func (s *snapshot) locate(ctx context.Context, l *layer, ref string) (target place, isDir bool, err error) {
	if strings.TrimSpace(ref) == "" {
		return place{}, false, errors.New("an entry is empty")
	}
	var info fs.FileInfo
	if !strings.Contains(ref, "://") {
		target, err = l.join(ref)
		if err != nil {
			return place{}, false, err
		}
		info, err = fs.Stat(target.fsys, target.name)
		if err == nil {
			return target, info.IsDir(), nil
		}
	}
	if err != nil && !looksRemote(ref) {
		return place{}, false, manifest.FileError(target.String(), err)
	}
	target, err = s.fetch(ctx, l, ref)
	return target, true, err
}

// file stages a file that kustomize would download if ref were a URL.
func (s *snapshot) file(l *layer, ref string, use role, where bundle.Origin) error {
	target, err := l.join(ref)
	if isDownload(ref) {
		err = downloadRefusal(ref)
	} else if err == nil {
		_, err = s.readFor(l, target, use)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return nil
}

func (s *snapshot) readFor(l *layer, file place, use role) (*input, error) {
	if err := l.mayRead(file); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return s.read(file, use)
}

func (s *snapshot) read(file place, use role) (*input, error) {
	in := s.files[file.staged()]
	if in == nil {
		data, err := manifest.ReadFileAs(file.fsys, file.name, file.String())
		if err != nil {
			return nil, err
		}
		s.size += len(data)
		if s.size > maxInput {
			return nil, fmt.Errorf("%s: %w: the kustomization reads more than %d MiB", file, manifest.ErrLimit, maxInput>>20)
		}
		in = &input{shown: file.String(), data: data}
		s.files[file.staged()] = in
	}
	in.roles |= use
	return in, nil
}
