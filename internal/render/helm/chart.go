// Package helm renders Helm charts with Helm's own engine. A chart is not
// trusted: it sees no network and no environment, its time and memory are
// bounded, and all that it learns of a cluster comes through the Cluster interface.
package helm

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// DefaultReleaseName is what helm template calls a release that has no name.
const DefaultReleaseName = "release-name"

// Cluster is all that rendering asks of a cluster.
type Cluster interface {
	Capabilities(context.Context) (chart.Capabilities, error)
	// Lookup returns an empty map for what does not exist.
	Lookup(context.Context, chart.Query) (object.Map, error)
	// Revise returns the stored revision of a release, and the one to render now.
	Revise(context.Context, chart.Draft) (stored, next chart.Revision, err error)
	Values(context.Context) (chart.Values, error)
	// FormerValues returns the values of the bundle that has applied the given
	// objects, for one that has none of its own. From is empty if there are none.
	FormerValues(ctx context.Context, holders []object.ID) (chart.Values, error)
}

// Options apply to every chart of a source.
type Options struct {
	// KubeVersion and APIVersions are the capabilities when there is no cluster,
	// as in helm template's --kube-version and --api-versions.
	KubeVersion string
	APIVersions []string
	// Placeholders gives each generated value a fixed stand-in when there is no
	// cluster. The objects can be printed and compared, but not applied.
	Placeholders bool
	// Tests keeps the hooks for helm test.
	Tests bool
	// Now is the clock; the default is time.Now.
	Now func() time.Time
}

// Input is a chart to load.
type Input struct {
	// Path is the chart's directory or archive in FS.
	FS   fs.FS
	Path string
	// Dir is the directory in FS that Spec.Values are relative to.
	Dir     string
	Spec    config.Bundle
	Options Options
}

// Chart is a chart and its values, read and checked. It needs its files no more,
// and can be rendered many times, also at once.
type Chart struct {
	path               string
	spec               config.Bundle
	options            Options
	release, namespace string

	loaded *chartv2.Chart
	values object.Map
	crds   []bundle.Object
	// sources are the templates as written, by Helm's name for them.
	sources  map[string]string
	warnings []string
}

// Detect reports whether path is a chart's directory or archive.
func Detect(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return false
	}
	if !info.IsDir() {
		return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
	}
	_, err = fs.Stat(fsys, path.Join(name, chartFile))
	return err == nil
}

// Load reads a chart and its values.
func Load(in Input) (c *Chart, err error) {
	defer survive(in.Path, &err)
	c = &Chart{
		path: in.Path, spec: in.Spec, options: in.Options,
		release:   cmp.Or(in.Spec.ReleaseName, in.Spec.Name, DefaultReleaseName),
		namespace: cmp.Or(in.Spec.Namespace, "default"),
		sources:   map[string]string{},
	}
	c.spec.Format = config.Helm
	if c.options.Now == nil {
		c.options.Now = time.Now
	}
	if err := c.read(in); err != nil {
		return nil, err
	}
	c.instrument(c.loaded)
	return c, nil
}

// Render returns the chart's objects, those of crds/ and its hooks included, as
// helm template prints them. Unless cluster is nil, the bundle also has a Release.
func (c *Chart) Render(ctx context.Context, cluster Cluster) (b *bundle.Bundle, err error) {
	defer survive(c.path, &err)
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errTime)
	defer cancel()
	r := &renderer{Chart: *c, cluster: cluster}
	r.warnings = slices.Clone(c.warnings)
	if r.caps, err = r.readCapabilities(ctx); err != nil {
		return nil, err
	}
	return r.bundle(ctx)
}

// survive turns a panic in Helm's code into an error. It must be deferred.
func survive(path string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: Helm cannot process the chart: %v", path, cause)
	}
}

func (c *Chart) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

func (c *Chart) read(in Input) (err error) {
	if err := chartutil.ValidateReleaseName(c.release); err != nil {
		return problem.Hint(fmt.Errorf("%q cannot name a release: it takes up to 53 lower-case letters, digits, - and dots", c.release),
			"choose another with --release-name, or releaseName in evenkeel.yaml")
	}
	if c.loaded, err = (&reader{fsys: in.FS}).chart(c.path, nil); err != nil {
		return err
	}
	file := path.Join(c.path, chartFile)
	if c.loaded.Metadata.Type == "library" {
		return problem.Hint(fmt.Errorf("%s: a library chart has no objects", file), "point at a chart that depends on it")
	}
	settings, err := in.settings()
	if err != nil {
		return err
	}
	if err := chartutil.ProcessDependencies(c.loaded, settings); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if c.values, err = commonutil.CoalesceValues(c.loaded, settings); err != nil {
		return fmt.Errorf("%s: merging the values: %w", c.path, err)
	}
	if err := c.checkValues(c.loaded, c.values); err != nil {
		return err
	}
	for _, crd := range c.loaded.CRDObjects() {
		objects, err := parseCRDs(c.origin(crd.Filename), crd.File.Data)
		if err != nil {
			return err
		}
		c.crds = append(c.crds, objects...)
	}
	return nil
}

// instrument rewrites the templates of a chart and its subcharts, so that their
// execution can be followed and stopped.
func (c *Chart) instrument(part *chartv2.Chart) {
	// Aliases of one subchart share their list of templates.
	templates := make([]*common.File, len(part.Templates))
	for i, t := range part.Templates {
		name := path.Join(part.ChartFullPath(), t.Name)
		c.sources[name] = string(t.Data)
		templates[i] = &common.File{Name: t.Name, Data: []byte(instrumentFile(name, c.sources[name]))}
	}
	part.Templates = templates
	for _, sub := range part.Dependencies() {
		c.instrument(sub)
	}
}

// origin turns Helm's name for a file, which starts with the chart's name, into a path.
func (c *Chart) origin(name string) string {
	_, inside, _ := strings.Cut(name, "/")
	return path.Join(c.path, inside)
}
