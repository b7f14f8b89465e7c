package kustomize

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

func helmRefusal(where bundle.Origin) error {
	return problem.Hint(fmt.Errorf("%s: helmCharts would run the helm program, which evenkeel does not do", where),
		"commit the chart, and make it a bundle with patches in evenkeel.yaml")
}

// plugins stages a list of generators, transformers or validators that owner's
// kustomization holds. Each entry is a configuration, or a file or directory of them.
func (r *references) plugins(ctx context.Context, owner *layer, entries []string, key string) {
	for i, entry := range entries {
		if r.err != nil {
			return
		}
		where := owner.document.Origin(key, strconv.Itoa(i))
		configs, isInline, err := parseInline(entry, where)
		if isInline {
			r.configurations(configs, where)
		} else if err == nil {
			entries[i], err = r.pluginsAt(ctx, owner, entry, where)
		}
		r.fail(err)
	}
}

func (r *references) pluginsAt(ctx context.Context, owner *layer, ref string, where bundle.Origin) (string, error) {
	target, isDir, err := r.locate(ctx, owner, ref)
	if err == nil && isDir {
		target, err = r.pluginDirectory(ctx, target)
	} else if err == nil {
		err = r.pluginFile(owner, target)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", where, err)
	}
	return "./" + relative(owner.staged(), target.staged()), nil
}

// pathPreserving are the keys of a kustomization that cannot change a path in the
// configurations that it gathers. With any other, what was checked need not be
// what is used.
var pathPreserving = []string{
	"apiVersion", "kind", "metadata", "resources", "bases",
	"namePrefix", "nameSuffix", "namespace", "commonLabels", "commonAnnotations",
}

func (r *references) pluginDirectory(ctx context.Context, dir place) (place, error) {
	l, err := r.layerOf(ctx, dir)
	if err != nil {
		return place{}, err
	}
	return l.place, r.pluginLayer(l, map[*layer]bool{})
}

func (r *references) pluginLayer(l *layer, seen map[*layer]bool) error {
	if seen[l] {
		return nil
	}
	seen[l] = true
	keys, _ := l.document.Value.(object.Map)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(pathPreserving, key) {
			return problem.Hint(fmt.Errorf("%s: %s is not supported in a kustomization that gathers transformers or generators",
				l.document.Origin(key), key), "write the finished configurations into the files")
		}
	}
	for _, in := range l.resources {
		in.roles = in.roles&^asResource | asSettings
		if err := r.pluginInput(in); err != nil {
			return err
		}
	}
	for _, base := range l.bases {
		if err := r.pluginLayer(base, seen); err != nil {
			return err
		}
	}
	return nil
}

func (r *references) pluginFile(owner *layer, file place) error {
	in, err := r.readFor(owner, file, asSettings)
	if err != nil {
		return err
	}
	return r.pluginInput(in)
}

func (r *references) pluginInput(in *input) error {
	documents, err := manifest.Documents(in.shown, in.data, manifest.Options{})
	if err != nil {
		return err
	}
	var texts [][]byte
	for _, d := range documents {
		texts = append(texts, d.YAML())
		configs, err := parseResources(d.YAML())
		if err != nil {
			return fmt.Errorf("%s: %s", d.Origin(), stripInput(err.Error()))
		}
		r.configurations(configs, d.Origin())
	}
	in.served = joinDocuments(texts)
	in.pinned = true
	return nil
}

// builtinConfig has every field by which a built-in plugin names a file or holds a patch.
type builtinConfig struct {
	types.KvPairSources
	Path           string                      `json:"path"`
	Patch          string                      `json:"patch"`
	JSONOp         string                      `json:"jsonOp"`
	Paths          []types.PatchStrategicMerge `json:"paths"`
	Patches        string                      `json:"patches"`
	Replacements   []types.ReplacementField    `json:"replacements"`
	TargetFilePath string                      `json:"targetFilePath"`
}

// configuration is one plugin's, as kustomize hands it over.
type configuration struct {
	apiVersion, kind string
	text             []byte
}

// configurations stages what they name, relative to the kustomization that uses them.
func (r *references) configurations(configs []configuration, where bundle.Origin) {
	inner := references{snapshot: r.snapshot, layer: r.layer, where: func(...string) bundle.Origin { return where }}
	for _, config := range configs {
		var c builtinConfig
		switch {
		case config.apiVersion != konfig.BuiltinPluginApiVersion:
			inner.fail(problem.Hint(fmt.Errorf("%s: %s is a plugin, and evenkeel runs no programs", where, config.kind),
				"use kustomize's built-in generators and transformers, or commit the plugin's output"))
		case config.kind == "HelmChartInflationGenerator":
			inner.fail(helmRefusal(where))
		case yaml.Unmarshal(config.text, &c) != nil:
			inner.fail(fmt.Errorf("%s: a field of this %s has the wrong type", where, config.kind))
		}
		inner.patch(c.Path, c.Patch)
		inner.patch("", c.JSONOp)
		inner.patch("", c.Patches)
		inner.pathsOrPatches(c.Paths, "paths")
		inner.replacements(c.Replacements)
		if c.TargetFilePath != "" {
			inner.path(c.TargetFilePath, asSettings)
		}
		inner.sources(c.KvPairSources, map[string]role{"SecretGenerator": asSecret}[config.kind])
	}
	r.fail(inner.err)
}

// parseInline reads an entry that is either a path or YAML.
func parseInline(entry string, where bundle.Origin) (configs []configuration, isInline bool, err error) {
	if !strings.ContainsAny(entry, "\n{") {
		return nil, false, nil // No room for both a kind and a name.
	}
	if _, err := manifest.Documents(inlineName(where), []byte(entry), manifest.Options{}); err != nil {
		return nil, false, err
	}
	configs, err = parseResources([]byte(entry))
	if err != nil {
		return nil, false, fmt.Errorf("%s: %s", where, stripInput(err.Error()))
	}
	return configs, true, nil
}

// inlineName stands where a file name would, for text inside another file.
func inlineName(where bundle.Origin) string { return where.String() + ": inline text" }

func parseResources(text []byte) (configs []configuration, err error) {
	defer shareSchema()()
	parsed, err := resmap.NewFactory(resourceFactory()).NewResMapFromBytes(text)
	if err != nil {
		return nil, err
	}
	for _, res := range parsed.Resources() {
		text, err := res.AsYAML()
		if err != nil {
			return nil, err
		}
		configs = append(configs, configuration{res.GetApiVersion(), res.GetKind(), text})
	}
	return configs, nil
}

func resourceFactory() *resource.Factory {
	return provider.NewDefaultDepProvider().GetResourceFactory()
}
