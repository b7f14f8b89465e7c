package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// IgnoreFile lists, in the syntax of .gitignore, the files that are no manifests.
const IgnoreFile = ".evenkeelignore"

// IsKustomization reports whether kustomize gives that meaning to a file name.
func IsKustomization(name string) bool {
	return name == "kustomization.yaml" || name == "kustomization.yml" || name == "Kustomization"
}

// NestedError refuses to read a directory of another format as plain files:
// its patches or templates would be applied as if they were whole objects.
func NestedError(dir, what string) error {
	return problem.Hint(fmt.Errorf("%s: is %s inside a directory of plain manifests", dir, what),
		"point at it with --path, give it a bundle of its own in %s, or list it in %s", config.FileName, IgnoreFile)
}

// EnterPlain is the default of Options.Enter.
func EnterPlain(dir string, entries []fs.DirEntry) (bool, error) {
	for _, entry := range entries {
		if IsKustomization(entry.Name()) {
			return false, NestedError(dir, "a kustomization")
		}
		if entry.Name() == "Chart.yaml" {
			return false, NestedError(dir, "a Helm chart")
		}
	}
	return true, nil
}

type walker struct {
	fsys        fs.FS
	enter       func(string, []fs.DirEntry) (bool, error)
	ignoreFiles []string
	files       []string
	entries     int
}

// list returns the manifest files at or below root.
func list(fsys fs.FS, root string, opts Options) ([]string, error) {
	info, err := fs.Stat(fsys, root)
	if err != nil {
		return nil, FileError(root, err)
	}
	if !info.IsDir() {
		return []string{root}, nil
	}
	w := walker{fsys: fsys, enter: opts.Enter, ignoreFiles: slices.Concat(opts.AlsoIgnore, []string{IgnoreFile})}
	if w.enter == nil {
		w.enter = EnterPlain
	}
	inherited, err := w.inherited(root)
	if err != nil {
		return nil, err
	}
	err = w.walk(root, inherited, 0)
	return slices.DeleteFunc(w.files, func(file string) bool { return slices.Contains(opts.Except, file) }), err
}

// inherited returns the patterns of the directories above root. One that
// matches root itself is dropped: asking for a directory overrides ignoring it.
func (w *walker) inherited(root string) ([]gitignore.Pattern, error) {
	var patterns []gitignore.Pattern
	steps := segments(root)
	for i := range steps {
		more, err := w.patterns(path.Join(".", path.Join(steps[:i]...)))
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, more...)
	}
	return slices.DeleteFunc(patterns, func(p gitignore.Pattern) bool {
		return p.Match(steps, true) != gitignore.NoMatch
	}), nil
}

func (w *walker) patterns(dir string) ([]gitignore.Pattern, error) {
	var lines []string
	for _, name := range w.ignoreFiles {
		file := path.Join(dir, name)
		data, err := ReadFile(w.fsys, file)
		if err == nil {
			data, err = Text(file, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		lines = append(lines, strings.Split(string(data), "\n")...)
	}
	var patterns []gitignore.Pattern
	for _, line := range lines {
		if strings.TrimSpace(line) != "" && line[0] != '#' {
			// git negates a class with ! as well, and Go only with ^.
			patterns = append(patterns, gitignore.ParsePattern(strings.ReplaceAll(line, "[!", "[^"), segments(dir)))
		}
	}
	return patterns, nil
}

func segments(name string) []string {
	if name == "." {
		return nil
	}
	return strings.Split(name, "/")
}

func (w *walker) walk(dir string, patterns []gitignore.Pattern, depth int) error {
	entries, err := fs.ReadDir(w.fsys, dir)
	if err != nil {
		return FileError(dir, err)
	}
	w.entries += len(entries)
	switch {
	case depth > maxDirectoryDepth:
		return at(dir, 0, limitf("directories are nested more than %d deep, or a symbolic link loops", maxDirectoryDepth))
	case w.entries > maxEntries:
		return at(dir, 0, limitf("more than %d files and directories", maxEntries))
	case depth > 0:
		if enter, err := w.enter(dir, entries); !enter || err != nil {
			return err
		}
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(w.ignoreFiles, e.Name()) }) {
		own, err := w.patterns(dir)
		if err != nil {
			return err
		}
		patterns = slices.Concat(patterns, own)
	}
	for _, entry := range entries {
		if err := w.visit(path.Join(dir, entry.Name()), entry, patterns, depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(name string, entry fs.DirEntry, patterns []gitignore.Pattern, depth int) error {
	base := entry.Name()
	if base[0] == '.' || base == config.FileName || IsKustomization(base) {
		return nil
	}
	extension := strings.ToLower(path.Ext(base))
	isManifest := extension == ".yaml" || extension == ".yml" || extension == ".json"
	isDir := entry.IsDir()
	var linkErr error
	if entry.Type()&fs.ModeSymlink != 0 {
		var target fs.FileInfo
		target, linkErr = fs.Stat(w.fsys, name)
		// A link that cannot be followed may stand for a directory of manifests.
		isDir = linkErr == nil && target.IsDir() || linkErr != nil && extension == ""
	}
	switch {
	case !isDir && !isManifest:
		return nil
	case len(patterns) > 0 && gitignore.NewMatcher(patterns).Match(segments(name), isDir):
		return nil
	case linkErr != nil:
		return problem.Hint(FileError(name, linkErr), "mend the symbolic link, or list it in %s", IgnoreFile)
	case isDir:
		return w.walk(name, patterns, depth+1)
	}
	w.files = append(w.files, name)
	return nil
}
