package kustomize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

func init() {
	// Thirty copy operations make a gigabyte, and the library's only bound is global.
	if jsonpatch.AccumulatedCopySizeLimit == 0 {
		jsonpatch.AccumulatedCopySizeLimit = 4 << 20
	}
}

// Patch is one strategic merge or JSON patch, with the objects that it is for.
type Patch struct {
	// where is the patch's file and line.
	where string
	// name is the one name that can match, if there is only one.
	name    string
	matches func(u *unstructured.Unstructured, namespace string) bool
	// single is set if the patch names its object, and so must find only one.
	single bool
	// what describes the patch's target in messages.
	what string

	// One of merge and operations is set.
	merge      object.Map
	operations jsonpatch.Patch
}

// ParsePatches reads an entry of patches, whose text is data. Name says where
// that is written.
func ParsePatches(name string, data []byte, target *config.Target) ([]Patch, error) {
	documents, err := manifest.Documents(name, data, manifest.Options{})
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s: the patch is empty", name)
	}
	patches := make([]Patch, len(documents))
	for i, d := range documents {
		if d.Encrypted() {
			return nil, manifest.EncryptedError(d.Origin())
		}
		patches[i].where = d.Origin().String()
		if err := patches[i].parse(d.Value, target); err != nil {
			return nil, fmt.Errorf("%s: %w", d.Origin(), err)
		}
	}
	return patches, nil
}

func (p *Patch) parse(v any, target *config.Target) error {
	switch v := v.(type) {
	case object.Map:
		p.merge = v
		if target == nil {
			return p.selectNamed()
		}
	case []any:
		data, err := json.Marshal(v)
		if err == nil {
			p.operations, err = jsonpatch.DecodePatch(data)
		}
		if err != nil {
			return errors.New("a JSON patch is a list of maps with op, path and value")
		}
		if target == nil {
			return problem.Hint(errors.New("a JSON patch needs a target"), "add target: {kind: KIND, name: NAME}")
		}
	default:
		return fmt.Errorf("a patch is a map or a list, not %s", manifest.Describe(v))
	}
	return p.selectTarget(*target)
}

func (p *Patch) selectNamed() error {
	named := &unstructured.Unstructured{Object: p.merge}
	id := object.IDOf(named)
	id.Kind = named.GetKind()
	if id.Kind == "" || id.Name == "" {
		return problem.Hint(errors.New("the patch does not say what it is for"), "give it a kind and a metadata.name, or a target")
	}
	p.name = id.Name
	p.single = true
	p.what = id.String()
	p.matches = func(u *unstructured.Unstructured, namespace string) bool {
		return u.GetName() == id.Name && u.GetKind() == id.Kind && (id.Namespace == "" || id.Namespace == namespace) &&
			(named.GetAPIVersion() == "" || u.GroupVersionKind().Group == id.Group)
	}
	return nil
}

func (p *Patch) selectTarget(t config.Target) error {
	var patterns []*regexp.Regexp
	for _, pattern := range []string{t.Group, t.Version, t.Kind, t.Namespace, t.Name} {
		compiled, err := regexp.Compile("^(?:" + cmp.Or(pattern, ".*") + ")$")
		if err != nil {
			return fmt.Errorf("the target's %q is not a regular expression", pattern)
		}
		patterns = append(patterns, compiled)
	}
	byLabel, labelErr := labels.Parse(t.LabelSelector)
	byAnnotation, annotationErr := labels.Parse(t.AnnotationSelector)
	if err := cmp.Or(labelErr, annotationErr); err != nil {
		return fmt.Errorf("the target's selector: %w", err)
	}
	if regexp.QuoteMeta(t.Name) == t.Name {
		p.name = t.Name
	}
	described, _ := json.Marshal(t)
	p.what = "the target " + string(described)
	p.matches = func(u *unstructured.Unstructured, namespace string) bool {
		kind := u.GroupVersionKind()
		for i, value := range []string{kind.Group, kind.Version, kind.Kind, namespace, u.GetName()} {
			if !patterns[i].MatchString(value) {
				return false
			}
		}
		return (byLabel.Empty() || byLabel.Matches(labels.Set(u.GetLabels()))) &&
			(byAnnotation.Empty() || byAnnotation.Matches(labels.Set(u.GetAnnotations())))
	}
	return nil
}

// Apply returns objects with the patches applied in order. An object without a
// namespace is matched as if it were in namespace. Only the objects that match
// are converted, let alone changed.
func Apply(ctx context.Context, patches []Patch, objects []bundle.Object, namespace string) ([]bundle.Object, error) {
	objects = slices.Clone(objects)
	return detached(ctx, func() ([]bundle.Object, error) {
		all := make([]int, len(objects))
		byName := map[string][]int{}
		for i, o := range objects {
			all[i] = i
			byName[o.GetName()] = append(byName[o.GetName()], i)
		}
		for _, p := range patches {
			candidates := all
			if p.name != "" {
				candidates = byName[p.name]
			}
			matched, err := p.choose(objects, candidates, namespace)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.where, err)
			}
			for _, i := range matched {
				before := objects[i].ID()
				if err := cmp.Or(ctx.Err(), p.applyTo(&objects[i])); err != nil {
					return nil, fmt.Errorf("%s: patching %s: %w", p.where, before, err)
				}
				if o := objects[i]; o.Unstructured != nil && !slices.Contains(byName[o.GetName()], i) {
					byName[o.GetName()] = append(byName[o.GetName()], i)
				}
			}
		}
		return slices.DeleteFunc(objects, func(o bundle.Object) bool { return o.Unstructured == nil }), nil
	})
}

func (p Patch) choose(objects []bundle.Object, candidates []int, namespace string) ([]int, error) {
	var matched []int
	namespaces := map[string]bool{}
	for _, i := range candidates {
		o := objects[i]
		if o.Unstructured == nil {
			continue // An earlier patch deleted it.
		}
		effective := cmp.Or(o.GetNamespace(), namespace)
		if p.matches(o.Unstructured, effective) {
			matched = append(matched, i)
			namespaces[effective] = true
		}
	}
	switch {
	case len(matched) == 0:
		return nil, problem.Hint(fmt.Errorf("the patch matches nothing: no object is %s", p.what),
			"correct it, or remove it if its object is gone; `evenkeel render` lists the objects")
	case p.single && len(namespaces) > 1:
		return nil, problem.Hint(fmt.Errorf("the patch matches %s in the namespaces %s", p.what, strings.Join(slices.Sorted(maps.Keys(namespaces)), ", ")),
			"give it a metadata.namespace, or a target")
	}
	return matched, nil
}

func (p Patch) applyTo(o *bundle.Object) error {
	if o.Encrypted && p.merge["$patch"] != "delete" {
		return nil // There is no content to change.
	}
	patched, err := p.change(o.Unstructured, o.Origin)
	if o.Masked != nil && err != nil {
		// The message may quote the object, so it is taken from the printable one.
		_, err = p.change(o.Masked, o.Origin)
		return cmp.Or(err, errors.New("it does not fit a looked-up or generated value"))
	}
	o.Unstructured = patched
	if o.Masked != nil && patched != nil {
		o.Masked, _ = p.change(o.Masked, o.Origin)
		if o.Masked == nil {
			o.Masked, _ = manifest.Identity(patched.Object)
		}
	}
	return err
}

// change returns a patched copy of u, or nil if the patch deletes it.
func (p Patch) change(u *unstructured.Unstructured, origin bundle.Origin) (*unstructured.Unstructured, error) {
	patch := p.mergeInto
	if p.merge == nil {
		patch = p.operateOn
	}
	data, err := patch(u)
	if err != nil || data == nil {
		return nil, err
	}
	var patched object.Map
	if err := json.Unmarshal(data, &patched); err != nil {
		return nil, errors.New("the result is not an object")
	}
	if annotations := object.MapAt(patched, "metadata", "annotations"); annotations != nil && len(annotations) == 0 {
		delete(object.MapAt(patched, "metadata"), "annotations")
	}
	objects, err := manifest.Made(patched, origin).Objects(manifest.Options{})
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 {
		return nil, errors.New("the result is a list")
	}
	return objects[0].Unstructured, nil
}

func (p Patch) operateOn(u *unstructured.Unstructured) ([]byte, error) {
	content := u.Object
	// Kustomize's own bookkeeping lets patches add an annotation where there are none.
	if object.At(content, "metadata", "annotations") == nil {
		content = withMetadata(content, object.Map{"annotations": object.Map{}})
	}
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	data, err = p.operations.Apply(data)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "map[") // An unknown operation is quoted whole.
		return nil, errors.New(stripInput(cause))
	}
	return data, nil
}

func (p Patch) mergeInto(u *unstructured.Unstructured) ([]byte, error) {
	// As in kustomize, a merge never changes which object this is.
	patch := withMetadata(p.merge, object.Map{"name": u.GetName(), "namespace": u.GetNamespace()})
	patch["apiVersion"] = u.GetAPIVersion()
	patch["kind"] = u.GetKind()
	patchNode, patchErr := kyaml.Parse(string(manifest.Marshal(patch)))
	node, nodeErr := kyaml.Parse(string(manifest.Marshal(u.Object)))
	if cmp.Or(patchErr, nodeErr) != nil {
		return nil, errors.New("kustomize cannot read the object")
	}
	defer shareSchema()()
	merged, err := patchstrategicmerge.Filter{Patch: patchNode}.Filter([]*kyaml.RNode{node})
	if err != nil {
		return nil, errors.New(stripInput(err.Error()))
	}
	if len(merged) == 0 || merged[0].IsNilOrEmpty() {
		return nil, nil
	}
	value, err := manifest.FromNode(merged[0].YNode())
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// withMetadata returns a shallow copy of m with some of its metadata replaced.
func withMetadata(m, fields object.Map) object.Map {
	metadata := object.Map{}
	maps.Copy(metadata, object.MapAt(m, "metadata"))
	maps.Copy(metadata, fields)
	m = maps.Clone(m)
	m["metadata"] = metadata
	return m
}
