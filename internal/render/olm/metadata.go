package olm

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const (
	annotationPrefix = "operators.operatorframework.io.bundle."
	registryV1       = "registry+v1"
)

// metadata is what matters to an install in a bundle's metadata/ directory.
type metadata struct {
	mediaType, pkg string
	dependencies   []dependency
}

func (m metadata) isBundle() bool {
	return m.mediaType == registryV1 || m.mediaType == "" && m.pkg != ""
}

// dependency is either a kind, or a description of what only a catalog could resolve.
type dependency struct {
	kind  schema.GroupVersionKind
	other string
}

// readMetadata knows the files by their content, as OLM's registry does. With
// an error it returns what the other files say.
func readMetadata(fsys fs.FS, dir string) (metadata, error) {
	var meta metadata
	dir = path.Join(dir, metadataDir)
	if !isDir(fsys, dir) {
		return meta, nil
	}
	entries, err := fs.ReadDir(fsys, dir)
	if err != nil {
		return meta, manifest.FileError(dir, err)
	}
	var errs []error
	for _, entry := range entries {
		if isYAML(entry) {
			errs = append(errs, meta.readFile(fsys, path.Join(dir, entry.Name())))
		}
	}
	return meta, errors.Join(errs...)
}

func (m *metadata) readFile(fsys fs.FS, file string) error {
	data, err := manifest.ReadFile(fsys, file)
	if err != nil {
		return err
	}
	documents, err := manifest.Documents(file, data, manifest.Options{Generated: true})
	for _, document := range documents {
		content, _ := document.Value.(object.Map)
		m.mediaType = cmp.Or(m.mediaType, object.StringAt(content, "annotations", annotationPrefix+"mediatype.v1"))
		m.pkg = cmp.Or(m.pkg, object.StringAt(content, "annotations", annotationPrefix+"package.v1"))
		for _, entry := range object.MapsAt(content, "dependencies") {
			m.dependencies = append(m.dependencies, parseDependency(object.StringAt(entry, "type"), object.MapAt(entry, "value")))
		}
		for _, entry := range object.MapsAt(content, "properties") {
			typeName, required := strings.CutSuffix(object.StringAt(entry, "type"), ".required")
			if required || typeName == "olm.constraint" {
				m.dependencies = append(m.dependencies, parseDependency(typeName, object.MapAt(entry, "value")))
			}
		}
	}
	return err
}

func parseDependency(typeName string, value object.Map) dependency {
	field := func(name string) string { return object.StringAt(value, name) }
	switch typeName {
	case "olm.gvk":
		return dependency{kind: schema.GroupVersionKind{Group: field("group"), Version: field("version"), Kind: field("kind")}}
	case "olm.package":
		return dependency{other: strings.TrimSpace("package " + field("packageName") + " " + cmp.Or(field("version"), field("versionRange")))}
	}
	return dependency{other: strings.TrimSpace(typeName + " " + cmp.Or(field("label"), field("failureMessage")))}
}
