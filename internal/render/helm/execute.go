package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mitchellh/copystructure"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// renderer is a loaded chart, whose templates can be executed many times.
type renderer struct {
	Input
	release, namespace string

	chart  *helm.Chart
	values object.Map
	caps   *capabilities
	crds   []bundle.Object
	// sources are the templates as written, by Helm's name for them.
	sources map[string]string
	// parsed has the objects of each document seen, most of which never vary.
	parsed   sync.Map
	warnings []string
}

func (r *renderer) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *renderer) prepare(ctx context.Context) (err error) {
	if err := chartutil.ValidateReleaseName(r.release); err != nil {
		return problem.Hint(fmt.Errorf("%q cannot name a release: it takes up to 53 lower-case letters, digits, - and dots", r.release),
			"choose another with --release-name, or releaseName in evenkeel.yaml")
	}
	if r.chart, err = (&reader{fsys: r.FS}).chart(r.Path, nil); err != nil {
		return err
	}
	file := path.Join(r.Path, chartFile)
	if r.chart.Metadata.Type == "library" {
		return problem.Hint(fmt.Errorf("%s: a library chart has no objects", file), "point at a chart that depends on it")
	}
	settings, err := r.settings()
	if err != nil {
		return err
	}
	if err := chartutil.ProcessDependencies(r.chart, settings); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if r.values, err = commonutil.CoalesceValues(r.chart, settings); err != nil {
		return fmt.Errorf("%s: merging the values: %w", r.Path, err)
	}
	if err := r.checkValues(r.chart, r.values); err != nil {
		return err
	}
	for _, crd := range r.chart.CRDObjects() {
		objects, err := manifest.Parse(r.origin(crd.Filename), crd.File.Data, manifest.Options{Generated: true})
		if err != nil {
			return err
		}
		r.crds = append(r.crds, objects...)
	}
	if r.caps, err = r.readCapabilities(ctx); err != nil {
		return err
	}
	if want, have := r.chart.Metadata.KubeVersion, r.caps.KubeVersion.String(); want != "" && !chartutil.IsCompatibleRange(want, have) {
		return problem.Hint(fmt.Errorf("%s: the chart needs Kubernetes %s, not %s", file, want, have),
			"use a version of the chart that fits the cluster; with no cluster, pass --kube-version")
	}
	r.sources = map[string]string{}
	r.instrument(r.chart)
	return nil
}

func (r *renderer) instrument(c *helm.Chart) {
	// Aliases of one subchart share their list of templates.
	templates := make([]*common.File, len(c.Templates))
	for i, t := range c.Templates {
		name := path.Join(c.ChartFullPath(), t.Name)
		r.sources[name] = string(t.Data)
		templates[i] = &common.File{Name: t.Name, Data: []byte(instrumentFile(name, r.sources[name]))}
	}
	c.Templates = templates
	for _, sub := range c.Dependencies() {
		r.instrument(sub)
	}
}

// origin turns Helm's name for a file, which starts with the chart's name, into a path.
func (r *renderer) origin(name string) string {
	_, inside, _ := strings.Cut(name, "/")
	return path.Join(r.Path, inside)
}

// output is the result of one execution of the templates.
type output struct {
	// files has the objects of each template, in order.
	files map[string][]bundle.Object
	// calls and queries are what the templates asked for, also if they failed.
	calls   []generated.Call
	queries []query

	err error
	// where is the file, and perhaps the line, of err. It holds no secret.
	where string
}

func (o output) objects() []bundle.Object {
	var all []bundle.Object
	for _, name := range slices.Sorted(maps.Keys(o.files)) {
		all = append(all, o.files[name]...)
	}
	return all
}

// execute renders the templates once. Without look, lookup finds nothing.
func (r *renderer) execute(ctx context.Context, revision chart.Revision, session *generated.Session, look *lookups) output {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	done := make(chan output, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- output{err: fmt.Errorf("%s: Helm cannot render the chart: %v", r.Path, p), where: r.Path}
			}
		}()
		done <- r.run(ctx, newMeter(ctx, stop), revision, session, look)
	}()
	// A single call of a function can outlast the deadline, so do not wait for it.
	select {
	case out := <-done:
		if ctx.Err() == nil {
			return out
		}
	case <-ctx.Done():
	}
	return output{err: fmt.Errorf("%s: %w", r.Path, context.Cause(ctx)), where: r.Path}
}

func (r *renderer) run(ctx context.Context, m *meter, revision chart.Revision, session *generated.Session, look *lookups) (out output) {
	var lookupErr error
	funcs := session.Funcs()
	maps.Copy(funcs, m.funcs())
	maps.Copy(funcs, orderedFuncs)
	funcs[enterFunc] = func(name string) (string, error) {
		_, inside, _ := strings.Cut(name, "/")
		session.Enter(inside)
		return m.tick()
	}
	funcs[leaveFunc] = func() string { session.Leave(); return "" }
	funcs["lookup"] = func(apiVersion, kind, namespace, name string) (found object.Map, _ error) {
		q := query{apiVersion, kind, namespace, name}
		if out.queries = append(out.queries, q); look == nil {
			return object.Map{}, nil
		}
		found, lookupErr = look.get(ctx, q)
		return found, lookupErr
	}
	values := copystructure.Must(copystructure.Copy(r.values)).(object.Map) // Templates can change them.
	texts, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, r.chart, common.Values{
		"Values":       common.Values(values),
		"Capabilities": r.caps,
		"Release": object.Map{
			"Name": r.release, "Namespace": r.namespace, "Service": "Helm",
			"Revision": revision.Number, "IsUpgrade": revision.Upgrade, "IsInstall": !revision.Upgrade,
		},
	})
	out.calls = session.Calls
	if err != nil {
		if out.where, out.err = r.locate(err); lookupErr != nil {
			out.err = lookupErr
		}
		return out
	}
	out.files = map[string][]bundle.Object{}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		size += len(texts[name])
		if m.require(size <= maxOutput, errOutput) != nil {
			return out
		}
		if !strings.HasSuffix(name, "NOTES.txt") {
			if out.files[name], out.err = r.parse(r.origin(name), texts[name]); out.err != nil {
				out.where = r.origin(name)
				return out
			}
		}
	}
	return out
}

var (
	// location matches the start of the engine's errors. It wrote that part itself.
	location = regexp.MustCompile(`^(?:template: |\w+ error (?:at|in) \()?([^:()]+):(\d+)(?::\d+)?\)?:?\s*`)
	// columns are off by the instrumentation.
	column = regexp.MustCompile(`(\.\w+:\d+):\d+`)
)

// locate rewords an error of the engine to start with the file and line.
func (r *renderer) locate(err error) (where string, _ error) {
	where, text := r.Path, err.Error()
	if m := location.FindStringSubmatch(text); m != nil && r.sources[m[1]] != "" {
		where, text = r.origin(m[1])+":"+m[2], text[len(m[0]):]
	}
	text = strings.ReplaceAll(column.ReplaceAllString(text, "$1"), textFunc+" ", "")
	return where, errors.New(where + ": " + strings.ReplaceAll(text, "{{"+doneFunc+"}}", ""))
}
