// Package helm renders Helm charts with Helm's own engine. A chart is not
// trusted: it sees no network and no environment, its time and memory are
// bounded, and rendering it never writes to a cluster.
package helm

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
)

// DefaultReleaseName is what helm template calls a release that has no name.
const DefaultReleaseName = "release-name"

// Options apply to every chart of a source.
type Options struct {
	// KubeVersion and APIVersions are the capabilities when there is no cluster,
	// as in helm template's --kube-version and --api-versions.
	KubeVersion string
	APIVersions []string
	// Placeholders renders with lookup empty and a fixed stand-in for each
	// generated value. The objects can be printed and compared, but not applied.
	Placeholders bool
	// Preview falls back on placeholders where a Secret may not be read, and marks
	// the Release as Blind.
	Preview bool
	// Now is the clock; the default is time.Now.
	Now func() time.Time
}

// Input is a chart to render.
type Input struct {
	// Path is the chart's directory or archive in FS.
	FS   fs.FS
	Path string
	// Dir is the directory in FS that Spec.Values are relative to.
	Dir  string
	Spec config.Bundle
	// Cluster is nil offline.
	Cluster *cluster.Cluster
	Options Options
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

// Render returns a chart's objects, those of crds/ and its hooks included, as
// helm template prints them. With a cluster the bundle also has a Release.
func Render(ctx context.Context, in Input) (b *bundle.Bundle, err error) {
	defer func() {
		if r := recover(); r != nil {
			b, err = nil, fmt.Errorf("%s: Helm cannot process the chart: %v", in.Path, r)
		}
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errTime)
	defer cancel()
	in.Spec.Format = config.Helm
	if in.Options.Now == nil {
		in.Options.Now = time.Now
	}
	if in.Options.Placeholders {
		in.Cluster = nil
	}
	r := &renderer{
		Input:     in,
		release:   cmp.Or(in.Spec.ReleaseName, in.Spec.Name, DefaultReleaseName),
		namespace: cmp.Or(in.Spec.Namespace, "default"),
	}
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}
	return r.bundle(ctx)
}
