// Package olm turns an Operator Lifecycle Manager bundle into plain objects.
//
// The result depends on the files, the install namespace and the watched
// namespaces only. No name or pod template holds the operator's version, its
// package name or a hash of its content, so an upgrade changes objects in place
// and restarts only the Deployments whose own spec changed.
package olm

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Render converts the bundle in the directory dir. It uses the Namespace and
// WatchNamespaces of spec, and leaves Resources and Patches to the caller.
func Render(fsys fs.FS, dir string, spec config.Bundle) (*bundle.Bundle, error) {
	files, err := read(fsys, dir)
	if err != nil {
		return nil, err
	}
	spec.Format = config.OLM
	in := &install{
		contents: files,
		backends: map[string]*backend{},
		objects:  map[object.ID]*bundle.Object{},
		out:      &bundle.Bundle{Spec: spec},
	}
	if err := in.render(); err != nil {
		return nil, err
	}
	return in.out, nil
}

// install is one rendering of a bundle.
type install struct {
	*contents
	namespace string
	// targets are the watched namespaces, sorted. None means all.
	targets []string
	// backends are the Deployments that the API server calls, by name.
	backends map[string]*backend
	objects  map[object.ID]*bundle.Object
	out      *bundle.Bundle
}

func (in *install) render() error {
	if err := in.csv.wrap(in.place()); err != nil {
		return err
	}
	if err := in.addShipped(); err != nil {
		return err
	}
	// Webhooks and APIs come first: they decide which Deployments need a certificate.
	for _, step := range []func() error{
		in.setMinKubeVersion, in.addWebhooks, in.addAPIServices, in.addBackends,
		in.addDeployments, in.addPermissions, in.addUserRoles,
	} {
		if err := in.csv.wrap(step()); err != nil {
			return err
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(in.objects), object.Compare) {
		if id.Is(object.CRD) {
			in.linkConversion(in.objects[id])
		}
		in.out.Objects = append(in.out.Objects, *in.objects[id])
	}
	return nil
}

func (in *install) setMinKubeVersion() error {
	text := in.csv.Spec.MinKubeVersion
	if text == "" {
		return nil
	}
	if _, err := version.ParseGeneric(text); err != nil {
		return fmt.Errorf("spec.minKubeVersion %q is not a version such as 1.30.0", text)
	}
	in.out.MinKubeVersion = strings.TrimPrefix(strings.TrimSpace(text), "v")
	return nil
}

// add appends a generated object, which it gives its identity.
func (in *install) add(id object.ID, typed runtime.Object) error {
	if other := in.objects[id]; other != nil {
		return fmt.Errorf("yields %s, which %s defines too", id, other.Origin)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	delete(content, "status")
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(id.GroupKind().WithVersion("v1")) // Every kind that is generated is at v1.
	u.SetNamespace(id.Namespace)
	u.SetName(id.Name)
	in.objects[id] = &bundle.Object{Unstructured: u, Origin: in.csv.origin}
	return nil
}

// local returns the identity of an object in the install namespace.
func (in *install) local(kind schema.GroupKind, name string) object.ID {
	return object.NewID(kind, in.namespace, name)
}

func (in *install) warnf(format string, args ...any) {
	in.out.Warnings = append(in.out.Warnings, fmt.Sprintf(format, args...))
}
