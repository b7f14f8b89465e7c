package helm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const chartFile = "Chart.yaml"

// reader loads a chart and its subcharts from a file system, within one budget.
type reader struct {
	fsys         fs.FS
	bytes, files int
}

// chart loads the directory or archive at name. via lists the charts that led to it.
func (r *reader) chart(name string, via []string) (*chartv2.Chart, error) {
	if slices.Contains(via, name) {
		return nil, fmt.Errorf("charts depend on each other: %s", strings.Join(append(via, name), " -> "))
	}
	info, err := fs.Stat(r.fsys, name)
	if err != nil {
		return nil, manifest.FileError(name, err)
	}
	var files []*archive.BufferedFile
	if info.IsDir() {
		files, err = r.directory(name)
	} else {
		files, err = r.file(name, "")
	}
	if err != nil {
		return nil, err
	}
	return r.assemble(name, files, info.IsDir(), append(slices.Clip(via), name))
}

// file reads one file, which is to be called as, or an archive if as is empty.
func (r *reader) file(name, as string) ([]*archive.BufferedFile, error) {
	data, err := manifest.ReadFile(r.fsys, name)
	if err != nil {
		return nil, err
	}
	if as == "" {
		return r.unpack(name, data)
	}
	return []*archive.BufferedFile{{Name: as, Data: bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))}}, r.charge(name, len(data))
}

func (r *reader) unpack(name string, data []byte) ([]*archive.BufferedFile, error) {
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: not a chart archive: %w", name, err)
	}
	for _, f := range files {
		if err := r.charge(name, len(f.Data)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (r *reader) charge(name string, size int) error {
	r.bytes += size
	r.files++
	if r.bytes > maxChartSize || r.files > maxChartFiles {
		return fmt.Errorf("%s: %w: a chart with its subcharts may have %d MiB in %d files", name, manifest.ErrLimit, maxChartSize>>20, maxChartFiles)
	}
	return nil
}

func (r *reader) directory(root string) ([]*archive.BufferedFile, error) {
	rules := ignore.Empty()
	ignoreFile := path.Join(root, ignore.HelmIgnore)
	if data, err := fs.ReadFile(r.fsys, ignoreFile); err == nil {
		if rules, err = ignore.Parse(bytes.NewReader(data)); err != nil {
			return nil, fmt.Errorf("%s: %w", ignoreFile, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, manifest.FileError(ignoreFile, err)
	}
	rules.AddDefaults()

	var files []*archive.BufferedFile
	err := fs.WalkDir(r.fsys, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return fileError(name, err)
		}
		inside := strings.TrimPrefix(name, root+"/")
		info, err := entry.Info()
		switch {
		case err != nil:
			return fileError(name, err)
		case entry.Name() == ".git" || rules.Ignore(inside, info):
			if info.IsDir() {
				return fs.SkipDir
			}
			return nil
		case info.IsDir():
			return r.charge(name, 0)
		}
		more, err := r.file(name, inside)
		files = append(files, more...)
		return err
	})
	return files, err
}

func fileError(name string, err error) error {
	if err == nil {
		return nil
	}
	return manifest.FileError(name, err)
}

// assemble makes a chart of files. Helm would unpack the subcharts itself, but
// in random order and with a fresh size limit for each archive.
func (r *reader) assemble(name string, files []*archive.BufferedFile, unpacked bool, via []string) (*chartv2.Chart, error) {
	if len(via) > maxChartDepth {
		return nil, fmt.Errorf("%s: %w: subcharts nest more than %d deep", name, manifest.ErrLimit, maxChartDepth)
	}
	var own []*archive.BufferedFile
	var names []string
	subcharts := map[string][]*archive.BufferedFile{}
	for _, f := range files {
		inside, ok := strings.CutPrefix(f.Name, "charts/")
		sub, rest, _ := strings.Cut(inside, "/")
		switch {
		case !ok || path.Ext(inside) == ".prov":
			own = append(own, f)
		case strings.IndexAny(sub, "_.") == 0 || rest == "" && path.Ext(sub) != ".tgz":
		default:
			if subcharts[sub] == nil {
				names = append(names, sub)
			}
			subcharts[sub] = append(subcharts[sub], &archive.BufferedFile{Name: rest, Data: f.Data})
		}
	}
	c, err := loader.LoadFiles(own)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if v := c.Metadata.APIVersion; v != chartv2.APIVersionV1 && v != chartv2.APIVersionV2 {
		return nil, fmt.Errorf("%s: apiVersion %q is not supported, only v1 and v2 are", path.Join(name, chartFile), v)
	}
	slices.Sort(names)
	for _, sub := range names {
		at := path.Join(name, "charts", sub)
		files := subcharts[sub]
		packed := files[0].Name == ""
		if packed {
			if files, err = r.unpack(at, files[0].Data); err != nil {
				return nil, err
			}
		}
		child, err := r.assemble(at, files, unpacked && !packed, append(slices.Clip(via), at))
		if err != nil {
			return nil, err
		}
		c.AddDependency(child)
	}
	return c, r.resolve(c, name, unpacked, via)
}

// resolve adds the file:// dependencies that are not vendored, and refuses a
// chart that lacks any other: rendered without it, its objects would be pruned.
func (r *reader) resolve(c *chartv2.Chart, name string, unpacked bool, via []string) error {
	file := path.Join(name, chartFile)
	for _, dep := range c.Metadata.Dependencies {
		named := func(sub *chartv2.Chart) bool { return sub.Name() == dep.Name }
		fits := func(sub *chartv2.Chart) bool {
			return named(sub) && (dep.Version == "" || chartutil.IsCompatibleRange(dep.Version, sub.Metadata.Version))
		}
		if slices.ContainsFunc(c.Dependencies(), fits) {
			continue
		}
		relative, local := strings.CutPrefix(dep.Repository, "file://")
		if slices.ContainsFunc(c.Dependencies(), named) {
			continue // Helm renders a vendored subchart whatever its version.
		}
		if !local || !unpacked {
			// Like Helm, which checks the top chart only, let a packaged subchart be.
			if len(via) > 1 && !unpacked {
				continue
			}
			return problem.Hint(fmt.Errorf("%s: the dependency %s is not vendored in charts/", file, dep.Name),
				"evenkeel downloads no charts: run `helm dependency build %s` and commit charts/", name)
		}
		target := path.Join(name, relative)
		if path.IsAbs(relative) || !fs.ValidPath(target) {
			return problem.Hint(fmt.Errorf("%s: the dependency %s is outside the repository: %s", file, dep.Name, dep.Repository),
				"move it into the repository, or run `helm dependency build %s` and commit charts/", name)
		}
		sub, err := r.chart(target, via)
		if err != nil {
			return fmt.Errorf("%s: the dependency %s: %w", file, dep.Name, err)
		}
		if !fits(sub) {
			return fmt.Errorf("%s: the dependency is %s %s, but %s holds %s %s", file, dep.Name, dep.Version, target, sub.Name(), sub.Metadata.Version)
		}
		if dep.Version == "" {
			dep.Version = sub.Metadata.Version
		}
		c.AddDependency(sub)
	}
	return nil
}
