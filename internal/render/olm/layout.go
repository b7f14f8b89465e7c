package olm

import (
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const (
	manifestsDir = "manifests"
	metadataDir  = "metadata"
	scorecardDir = "tests"
)

var (
	kindKey = regexp.MustCompile(`(?m)^[^#\n]*\bkind["']?\s*:`)
	// packageKey marks the file that lists the channels of a flat bundle's package.
	packageKey = regexp.MustCompile(`(?m)^packageName\s*:`)
)

// contents is what a bundle's directory holds.
type contents struct {
	csv *csv
	// shipped are the objects beside the CSV.
	shipped      []bundle.Object
	dependencies []dependency
}

// Detect reports whether dir is a bundle: its metadata says so, it has
// manifests/ with a CSV and metadata/, or it holds one CSV and otherwise only
// CRDs. In a directory of ordinary manifests it reads no further than the first.
func Detect(fsys fs.FS, dir string) bool {
	if isDir(fsys, path.Join(dir, metadataDir)) {
		meta, _ := readMetadata(fsys, dir) // Render reports what is wrong with it.
		if meta.isBundle() {
			return true
		}
		if inner := path.Join(dir, manifestsDir); mentionsCSV(fsys, inner, true) {
			csvs, _, err := readObjects(fsys, inner)
			return err != nil || len(csvs) > 0
		}
	}
	if !mentionsCSV(fsys, dir, false) {
		return false
	}
	csvs, others, err := readObjects(fsys, dir)
	return err == nil && len(csvs) == 1 && !slices.ContainsFunc(others, func(o bundle.Object) bool { return !o.ID().Is(object.CRD) })
}

// mentionsCSV reports, without parsing, whether a file directly in dir may be a
// CSV. Unless ordinary manifests are allowed, it gives up at the first one.
func mentionsCSV(fsys fs.FS, dir string, allowOrdinary bool) bool {
	entries, _ := fs.ReadDir(fsys, dir)
	// An ordinary manifest may be an ignored one, which only reading the directory tells.
	allowOrdinary = allowOrdinary || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == manifest.IgnoreFile })
	found := false
	for _, entry := range entries {
		if manifest.IsKustomization(entry.Name()) {
			return false
		}
		if !isYAML(entry) || entry.Name() == config.FileName {
			continue
		}
		file := path.Join(dir, entry.Name())
		text, err := manifest.ReadFile(fsys, file)
		if err == nil {
			text, err = manifest.Text(file, text)
		}
		switch {
		case err != nil:
		case bytes.Contains(text, []byte(csvKind.Kind)):
			found = true
		case !allowOrdinary && !bytes.Contains(text, []byte(object.CRD.Kind)) && kindKey.Match(text):
			return false
		}
	}
	return found
}

func read(fsys fs.FS, dir string) (*contents, error) {
	meta, err := readMetadata(fsys, dir)
	if err != nil {
		return nil, err
	}
	if meta.mediaType != "" && meta.mediaType != registryV1 {
		return nil, fmt.Errorf("%s: is a bundle of media type %q, and only %s is understood", dir, meta.mediaType, registryV1)
	}
	// Flat bundles carry metadata that names a manifests/ too, so only the files tell.
	if inner := path.Join(dir, manifestsDir); isDir(fsys, inner) {
		dir = inner
	}
	csvs, others, err := readObjects(fsys, dir)
	switch {
	case err != nil:
		return nil, err
	case len(csvs) == 0:
		return nil, problem.Hint(fmt.Errorf("%s: holds no %s", dir, csvKind.Kind),
			"point at the directory that has manifests/ and metadata/, or pass --format plain")
	case len(csvs) > 1:
		return nil, problem.Hint(fmt.Errorf("%s: a second %s, after that of %s", csvs[1].Origin, csvKind.Kind, csvs[0].Origin),
			"a bundle is one version of one operator: point at its directory")
	}
	c, err := parseCSV(csvs[0])
	return &contents{csv: c, shipped: others, dependencies: meta.dependencies}, err
}

func readObjects(fsys fs.FS, dir string) (csvs, others []bundle.Object, err error) {
	objects, err := manifest.Read(fsys, dir, manifest.Options{
		Generated: true, // A bundle is another project's release, which its user should not have to edit.
		Skip:      func(_ error, text []byte) bool { return packageKey.Match(text) },
		Enter: func(sub string, _ []fs.DirEntry) (bool, error) {
			return path.Base(sub) != metadataDir && path.Base(sub) != scorecardDir, nil
		},
	})
	for _, o := range objects {
		if o.ID().Is(csvKind) {
			csvs = append(csvs, o)
		} else {
			others = append(others, o)
		}
	}
	return csvs, others, err
}

func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

func isYAML(entry fs.DirEntry) bool {
	extension := strings.ToLower(path.Ext(entry.Name()))
	return !entry.IsDir() && entry.Name()[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, extension)
}
