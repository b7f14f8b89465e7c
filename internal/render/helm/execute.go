package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mitchellh/copystructure"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
)

// renderer is one render of a chart, which executes its templates several times.
type renderer struct {
	// Chart is a copy, with warnings of its own.
	Chart
	// cluster is nil offline.
	cluster Cluster
	caps    *capabilities
	// parsed has the objects of each document seen, most of which never vary.
	parsed sync.Map
}

// output is the result of one execution of the templates.
type output struct {
	// files has the objects of each template, in order.
	files map[string][]bundle.Object
	// calls and queries are what the templates asked for, also if they failed.
	calls   []generated.Call
	queries []chart.Query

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
				done <- output{err: fmt.Errorf("%s: Helm cannot render the chart: %v", r.path, p), where: r.path}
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
	return output{err: fmt.Errorf("%s: %w", r.path, context.Cause(ctx)), where: r.path}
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
	funcs[leaveFunc] = func() string {
		session.Leave()
		return ""
	}
	funcs["lookup"] = func(apiVersion, kind, namespace, name string) (found object.Map, _ error) {
		q := chart.Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
		out.queries = append(out.queries, q)
		if look == nil {
			return object.Map{}, nil
		}
		found, lookupErr = look.get(ctx, q)
		return found, lookupErr
	}
	values := copystructure.Must(copystructure.Copy(r.values)).(object.Map) // Templates can change them.
	texts, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, r.loaded, common.Values{
		"Values":       common.Values(values),
		"Capabilities": r.caps,
		"Release": object.Map{
			"Name": r.release, "Namespace": r.namespace, "Service": "Helm",
			"Revision": revision.Number, "IsUpgrade": revision.Upgrade, "IsInstall": !revision.Upgrade,
		},
	})
	out.calls = session.Calls
	if err != nil {
		out.where, out.err = r.locate(err)
		if lookupErr != nil {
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
	where = r.path
	text := err.Error()
	if m := location.FindStringSubmatch(text); m != nil && r.sources[m[1]] != "" {
		where = r.origin(m[1]) + ":" + m[2]
		text = text[len(m[0]):]
	}
	text = strings.ReplaceAll(column.ReplaceAllString(text, "$1"), textFunc+" ", "")
	return where, errors.New(where + ": " + strings.ReplaceAll(text, "{{"+doneFunc+"}}", ""))
}
