package kustomize

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const originAnnotation = "config.kubernetes.io/origin"

var runs atomic.Int64

// Runs returns how often this process has run kustomize.
func Runs() int64 { return runs.Load() }

// build vets and builds the snapshot, and returns the result encoded.
func (s *snapshot) build() ([]byte, error) {
	objects, err := guarded(s.objects)
	if err != nil {
		// The whole kustomization may be one that the caller can do without.
		var found findings
		var text []byte
		for _, in := range s.inputs() {
			text = append(append(text, in.data...), '\n')
		}
		if errors.Is(err, manifest.ErrEncrypted) || !s.skip(&found, err, text) {
			return nil, s.withFile(err)
		}
		s.warnings = found.warnings
	}
	return encode(Result{Objects: objects, Warnings: s.warnings})
}

func (s *snapshot) objects() ([]bundle.Object, error) {
	if err := s.vet(); err != nil {
		return nil, fileError{err}
	}
	built, err := s.run(true)
	if err != nil {
		return nil, err
	}
	if !s.keepOrigins && s.leaksOrigins(built) {
		again, err := s.run(false)
		if err != nil {
			return nil, err
		}
		for i := range min(len(built), len(again)) {
			again[i].origin = built[i].origin
		}
		built = again
	}
	var objects []bundle.Object
	var found findings
	for _, b := range built {
		more, err := s.finish(b)
		if err != nil && !s.skip(&found, err, b.json) {
			return nil, fileError{err}
		}
		objects = append(objects, more...)
	}
	s.warnings = append(s.warnings, found.warnings...)
	return objects, nil
}

// output is one object as kustomize made it.
type output struct {
	json   []byte
	origin bundle.Origin
}

// leaksOrigins reports whether the kustomization copied our request for origins into
// an object, as a replacement of all annotations does.
func (s *snapshot) leaksOrigins(built []output) bool {
	return slices.ContainsFunc(built, func(b output) bool { return bytes.Contains(b.json, []byte(originAnnotation)) })
}

// run calls kustomize. withOrigins has it annotate each object with its file.
func (s *snapshot) run(withOrigins bool) ([]output, error) {
	files, err := s.fileSystem(withOrigins)
	if err != nil {
		return nil, err
	}
	lockSchema := shareSchema
	if s.ownSchema {
		lockSchema = ownSchema
	}
	release := lockSchema()
	defer release()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // as the command has it
	// The snapshot is the restriction. Flux lifts this one too.
	options.LoadRestrictions = types.LoadRestrictionsNone
	runs.Add(1)
	trapFatal()
	built, err := krusty.MakeKustomizer(options).Run(files, filepath.FromSlash(s.root.staged()))
	if err != nil {
		return nil, s.explain(err)
	}
	outputs := make([]output, built.Size())
	finder := origins{snapshot: s, byName: map[*input]map[object.ID]bundle.Origin{}}
	for i, res := range built.Resources() {
		outputs[i].origin = finder.of(res)
		if !s.keepOrigins {
			err = res.SetOrigin(nil)
		}
		if err == nil {
			outputs[i].json, err = res.MarshalJSON()
		}
		if err != nil {
			return nil, fileError{fmt.Errorf("%s: %s", outputs[i].origin, s.scrub(stripInput(err.Error())))}
		}
	}
	return outputs, nil
}

// finish checks one of kustomize's objects as a plain manifest is checked.
func (s *snapshot) finish(b output) ([]bundle.Object, error) {
	var m object.Map
	if err := json.Unmarshal(b.json, &m); err != nil {
		return nil, fmt.Errorf("%s: %w", b.origin, err)
	}
	if s.opts.KeepEncrypted && holdsCiphertext(m) {
		m["sops"] = object.Map{"mac": ""}
	}
	return manifest.Made(m, b.origin).Objects(manifest.Options{KeepEncrypted: s.opts.KeepEncrypted})
}

// holdsCiphertext finds what a generator made from an encrypted file.
func holdsCiphertext(m object.Map) bool {
	data := object.MapAt(m, "data")
	for _, value := range data {
		text, _ := value.(string)
		if m["kind"] == object.Secret.Kind {
			decoded, _ := base64.StdEncoding.DecodeString(text)
			text = string(decoded)
		}
		if isEncrypted([]byte(text)) || data["sops_mac"] != nil && strings.HasPrefix(text, manifest.Ciphertext) {
			return true
		}
	}
	return false
}

// origins finds the line of an object whose file kustomize has reported.
type origins struct {
	*snapshot
	byName map[*input]map[object.ID]bundle.Origin
}

func (o origins) of(res *resource.Resource) bundle.Origin {
	fallback := bundle.Origin{File: o.root.file}
	reported, err := res.GetOrigin()
	if err != nil || reported == nil {
		return fallback
	}
	name := path.Join(o.root.staged(), filepath.ToSlash(reported.Path+reported.ConfiguredIn))
	in := o.files[name]
	if in == nil {
		return fallback
	}
	if o.byName[in] == nil {
		o.byName[in] = o.index(in, o.layers[path.Dir(name)])
	}
	// Prefixes, suffixes and hashes keep the written name inside the final one.
	final := res.GetName()
	for size := min(len(final), 253); size > 0; size-- {
		for start := 0; start+size <= len(final); start++ {
			for _, namespace := range []string{res.GetNamespace(), ""} {
				if origin, ok := o.byName[in][object.ID{Kind: res.GetKind(), Namespace: namespace, Name: final[start : start+size]}]; ok {
					return origin
				}
			}
		}
	}
	if len(in.objects) == 1 {
		return in.objects[0].origin
	}
	return bundle.Origin{File: in.shown}
}

func (o origins) index(in *input, l *layer) map[object.ID]bundle.Origin {
	index := map[object.ID]bundle.Origin{}
	for _, w := range slices.Backward(in.objects) {
		index[object.ID{Kind: w.id.Kind, Namespace: w.id.Namespace, Name: w.id.Name}] = w.origin
	}
	for _, w := range in.objects {
		if anywhere := (object.ID{Kind: w.id.Kind, Name: w.id.Name}); index[anywhere].File == "" {
			index[anywhere] = w.origin
		}
	}
	if l != nil && l.file == in.shown {
		for i, g := range l.spec.ConfigMapGenerator {
			index[object.ID{Kind: object.ConfigMap.Kind, Name: g.Name}] = l.document.Origin("configMapGenerator", fmt.Sprint(i))
		}
		for i, g := range l.spec.SecretGenerator {
			index[object.ID{Kind: object.Secret.Kind, Name: g.Name}] = l.document.Origin("secretGenerator", fmt.Sprint(i))
		}
	}
	return index
}

// memory is the snapshot as a file system. A build calls only the methods below;
// any other is a nil dereference, and so an error.
type memory struct {
	filesys.FileSystem
	files  map[string][]byte
	layers map[string]*layer
	until  time.Time
}

func (s *snapshot) fileSystem(withOrigins bool) (*memory, error) {
	m := &memory{files: map[string][]byte{}, layers: s.layers, until: time.Now().Add(abandonAfter)}
	for name, in := range s.files {
		m.files[name] = in.served
	}
	buildMetadata := s.root.spec.BuildMetadata
	s.keepOrigins = slices.Contains(buildMetadata, types.OriginAnnotations)
	if withOrigins && !s.keepOrigins {
		buildMetadata = slices.Concat(buildMetadata, []string{types.OriginAnnotations})
	}
	for dir, l := range s.layers {
		text, err := l.text(buildMetadata)
		if err != nil {
			return nil, err
		}
		m.files[path.Join(dir, path.Base(l.file))] = text
	}
	return m, nil
}

func (m *memory) ReadFile(name string) ([]byte, error) {
	data, ok := m.files[filepath.ToSlash(name)]
	if !ok || time.Now().After(m.until) {
		return nil, fs.ErrNotExist
	}
	return data, nil
}

func (m *memory) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if m.layers[filepath.ToSlash(name)] == nil {
		return "", "", errNoDirectory
	}
	return filesys.ConfirmedDir(name), "", nil
}

var errNoDirectory = errors.New("is no directory")
