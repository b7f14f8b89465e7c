package helmrepo

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// ErrNotChart means that a download is not what `helm package` makes.
var ErrNotChart = errors.New("not a packaged chart")

const (
	// maxSearch bounds how much of an archive is unpacked in search of Chart.yaml, which Helm puts first.
	maxSearch   = 256 << 20
	maxMetadata = 1 << 20
)

var namePattern = regexp.MustCompile(`^\w[\w.+-]*$`)

// ValidName reports whether a chart's name or version can be part of a file's name, or of a URL.
func ValidName(text string) bool { return len(text) <= 250 && namePattern.MatchString(text) }

// ArchiveName returns NAME-VERSION.tgz, as the chart in an archive describes itself.
func ArchiveName(archive *io.SectionReader) (string, error) {
	var name, version string
	data, err := readMetadata(io.NewSectionReader(archive, 0, archive.Size()))
	if d, ok := parseDocument(data); ok {
		name = scalar(d.field(d.root, "name"))
		version = scalar(d.field(d.root, "version"))
	}
	if err == nil && (!ValidName(name) || !ValidName(version)) {
		err = errors.New("its Chart.yaml has no valid name and version")
	}
	if err != nil {
		return "", problem.Hint(fmt.Errorf("the download is %w: %w", ErrNotChart, err), "check that `helm pull` can fetch it")
	}
	return name + "-" + version + ".tgz", nil
}

func readMetadata(archive io.Reader) ([]byte, error) {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return nil, errors.New("it is not compressed with gzip")
	}
	files := tar.NewReader(io.LimitReader(plain, maxSearch))
	for {
		h, err := files.Next()
		if err != nil {
			return nil, errors.New("it has no NAME/Chart.yaml")
		}
		// Helm drops the first element of each path, whatever it is.
		dir, name, _ := strings.Cut(strings.ReplaceAll(h.Name, `\`, "/"), "/")
		if dir != "." && name == "Chart.yaml" {
			return io.ReadAll(io.LimitReader(files, maxMetadata))
		}
	}
}
