package helm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const schemaFile = "values.schema.json"

// settings merges the values files and then the KEY=VALUE settings, in order.
func (in Input) settings() (object.Map, error) {
	values := object.Map{}
	for _, name := range in.Spec.Values {
		file := path.Join(in.Dir, name)
		if path.IsAbs(name) || !fs.ValidPath(file) {
			return nil, problem.Hint(fmt.Errorf("%s: the values file is outside the repository", name),
				"give a path inside the repository, or pass the values with --set")
		}
		data, err := manifest.ReadFile(in.FS, file)
		if err != nil {
			return nil, err
		}
		if data, err = manifest.Text(file, data); err != nil {
			return nil, err
		}
		more, err := loader.LoadValues(bytes.NewReader(data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if (manifest.Document{Value: more}).Encrypted() {
			return nil, problem.Hint(fmt.Errorf("%s: is %w with SOPS", file, manifest.ErrEncrypted),
				"evenkeel does not decrypt: keep those values in a Secret that the chart refers to")
		}
		values = loader.MergeMaps(values, more)
	}
	for i, setting := range in.Spec.Set {
		if err := strvals.ParseInto(setting, values); err != nil {
			// The parser's message quotes what may be a piece of a password.
			key, _, _ := strings.Cut(setting, "=")
			return nil, problem.Hint(fmt.Errorf("setting %d (%s) is not a valid KEY=VALUE", i+1, key),
				`write it as for helm's --set, with \, for a comma in a value`)
		}
	}
	return values, nil
}

// checkValues validates values against the schemas of c and its subcharts.
// Helm's own check follows references to the network and to any local file.
func (r *renderer) checkValues(c *helm.Chart, values object.Map) error {
	var errs []error
	if c.Schema != nil {
		file := r.origin(path.Join(c.ChartFullPath(), schemaFile))
		schema, err := r.compile(c, file)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if err := schema.Validate(values); err != nil {
			if invalid := new(jsonschema.ValidationError); errors.As(err, &invalid) {
				withholdValues(invalid)
			}
			_, faults, _ := strings.Cut(err.Error(), "\n")
			errs = append(errs, fmt.Errorf("%s: the values do not fit the schema:\n%s", file, faults))
		}
	}
	for _, sub := range c.Dependencies() {
		if own := object.MapAt(values, sub.Name()); own != nil {
			errs = append(errs, r.checkValues(sub, own))
		}
	}
	return errors.Join(errs...)
}

// withholdValues rewrites the faults that quote a value, which may be a password.
func withholdValues(e *jsonschema.ValidationError) {
	const hidden = "(hidden)"
	switch fault := e.ErrorKind.(type) {
	case *kind.Pattern:
		fault.Got = hidden
	case *kind.Format:
		fault.Got, fault.Err = hidden, errors.New("it is malformed")
	}
	for _, cause := range e.Causes {
		withholdValues(cause)
	}
}

func (r *renderer) compile(c *helm.Chart, file string) (*jsonschema.Schema, error) {
	const url = "file:///" + schemaFile
	files := &schemaFiles{chart: c}
	for {
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(files)
		known := len(files.absent)
		schema, err := compiler.Compile(url)
		if len(files.absent) == known {
			for _, ref := range files.absent {
				r.warnf("%s: %s is not in the chart and is not fetched, so the values that it describes are not checked", file, ref)
			}
			return schema, err
		}
	}
}

// schemaFiles loads schemas from a chart's own files, leaving out references to
// those that it has found to be absent.
type schemaFiles struct {
	chart  *helm.Chart
	absent []string
}

// Load implements jsonschema.URLLoader.
func (s *schemaFiles) Load(url string) (any, error) {
	for _, f := range s.chart.Raw {
		if url == "file:///"+f.Name {
			schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(f.Data))
			s.unlink(schema)
			return schema, err
		}
	}
	if !slices.Contains(s.absent, url) && len(s.absent) < maxRemoteSchemas {
		s.absent = append(s.absent, url)
	}
	return nil, errors.New("it is not in the chart")
}

func (s *schemaFiles) unlink(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			s.unlink(item)
		}
	case object.Map:
		for key, field := range v {
			s.unlink(field)
			ref, _ := field.(string)
			ref, _, _ = strings.Cut(strings.TrimLeft(ref, "./"), "#")
			if (key == "$ref" || key == "$schema") && ref != "" &&
				slices.ContainsFunc(s.absent, func(url string) bool { return strings.HasSuffix(url, ref) }) {
				delete(v, key)
			}
		}
	}
}
