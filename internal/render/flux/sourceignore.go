package flux

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/render/unit"
)

// ignoreRules are the patterns by which Flux leaves files out of an artifact.
type ignoreRules struct {
	from unit.Files
	// last are the patterns of spec.ignore.
	last []gitignore.Pattern
	// customised reports whether there is a pattern anywhere, which turns the default ones off.
	customised func() bool
	patterns   sync.Map // of []gitignore.Pattern, by directory
	hidden     sync.Map // of bool, by dirEntry
}

var (
	vcsFiles     = gitignore.NewMatcher(sourceignore.VCSPatterns(nil))
	defaultFiles = gitignore.NewMatcher(sourceignore.DefaultPatterns(nil))
)

// Artifact returns the files that Flux would publish of a git repository.
func Artifact(files unit.Files) unit.Files { return filtered(files, nil) }

func filtered(files unit.Files, ignore *string) unit.Files {
	r := &ignoreRules{from: files}
	if ignore != nil {
		r.last = sourceignore.ReadPatterns(strings.NewReader(*ignore), nil)
	}
	r.customised = sync.OnceValue(r.hasPatterns)
	return without(files, r.hides)
}

// ignoredByDefault is the rule for an artifact that has no say in what is left out.
func ignoredByDefault(name string) bool {
	steps := strings.Split(name, "/")
	return vcsFiles.Match(steps, false) || defaultFiles.Match(steps, false)
}

func (r *ignoreRules) hasPatterns() bool {
	found := len(r.last) > 0
	// A directory that cannot be listed is reported by whoever needs it.
	_ = r.from.Walk(".", func(name string, entry fs.DirEntry) error {
		found = found || entry.IsDir() && len(r.patternsIn(name)) > 0
		if found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// patternsIn returns those of a directory and of all above it.
func (r *ignoreRules) patternsIn(dir string) []gitignore.Pattern {
	if known, ok := r.patterns.Load(dir); ok {
		return known.([]gitignore.Pattern) //nolint:forcetypeassert // Nothing else is stored.
	}
	var patterns []gitignore.Pattern
	var domain []string
	if dir != "." {
		patterns = r.patternsIn(path.Dir(dir))
		domain = strings.Split(dir, "/")
	}
	if data, err := manifest.ReadFile(r.from.FS, path.Join(dir, sourceignore.IgnoreFile)); err == nil {
		patterns = slices.Concat(patterns, sourceignore.ReadPatterns(bytes.NewReader(data), domain))
	}
	r.patterns.Store(dir, patterns)
	return patterns
}

func (r *ignoreRules) matches(name string, isDir bool) bool {
	steps := strings.Split(name, "/")
	patterns := slices.Concat(r.patternsIn(path.Dir(name)), r.last)
	return vcsFiles.Match(steps, isDir) || gitignore.NewMatcher(patterns).Match(steps, isDir) || defaultFiles.Match(steps, isDir) && !r.customised()
}

type dirEntry struct {
	name  string
	isDir bool
}

// hides keeps an ignored directory if a later pattern brings back something in it, which git would not.
func (r *ignoreRules) hides(name string, isDir bool) bool {
	key := dirEntry{name, isDir}
	hidden, known := r.hidden.Load(key)
	if !known {
		hidden = r.matches(name, isDir) && (!isDir || r.isEmptied(name))
		r.hidden.Store(key, hidden)
	}
	return hidden == true
}

func (r *ignoreRules) isEmptied(dir string) bool {
	emptied := true
	// What cannot be listed is ignored with the rest.
	_ = r.from.Walk(dir, func(name string, entry fs.DirEntry) error {
		emptied = r.matches(name, entry.IsDir())
		if !emptied {
			return fs.SkipAll
		}
		return nil
	})
	return emptied
}
