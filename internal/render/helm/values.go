package helm

import (
	"bytes"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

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
