// Package kube lets a test act on a cluster as a person or another controller
// would, in a line a step. Every failure ends the test.
//
// A reference is KIND/NAME or KIND/NAMESPACE/NAME, where KIND is spelt as for
// kubectl: Deployment, deployments, Widget.example.com or widgets.v1.example.com.
package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// Client acts on a cluster.
type Client struct {
	// Namespace is for objects and references that name none.
	Namespace string
	Dynamic   dynamic.Interface
	// Vars, if set, rewrites every reference and piece of YAML.
	Vars *strings.Replacer

	t     controlplane.T
	kinds *kinds
}

// New returns a client whose default namespace is namespace.
func New(t controlplane.T, cfg *rest.Config, namespace string) *Client {
	cfg = rest.CopyConfig(cfg)
	cfg.WarningHandler = rest.NoWarnings{}
	return &Client{
		Namespace: namespace, Dynamic: dynamic.NewForConfigOrDie(cfg),
		t: t, kinds: &kinds{client: discovery.NewDiscoveryClientForConfigOrDie(cfg)},
	}
}

// In returns a client with another default namespace.
func (c *Client) In(namespace string) *Client {
	in := *c
	in.Namespace = c.Expand(namespace)
	return &in
}

// Expand applies Vars to text.
func (c *Client) Expand(text string) string {
	if c.Vars == nil {
		return text
	}
	return c.Vars.Replace(text)
}

func (c *Client) check(what string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", c.Expand(what), err)
	}
}

// Parse returns the objects in a stream of YAML documents.
func (c *Client) Parse(text string) []*unstructured.Unstructured {
	c.t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(c.Expand(text))); ; {
		var u unstructured.Unstructured
		err := decoder.Decode(&u)
		if errors.Is(err, io.EOF) {
			return objects
		}
		c.check("parsing YAML", err)
		if u.Object != nil {
			objects = append(objects, &u)
		}
	}
}

// Apply applies YAML documents server-side, with force, as a field manager. It
// waits for each CRD to be served.
func (c *Client) Apply(manager, text string) {
	c.t.Helper()
	c.check("applying", c.TryApply(manager, text))
}

// TryApply is Apply for objects that the server may refuse.
func (c *Client) TryApply(manager, text string) error {
	c.t.Helper()
	for _, u := range c.Parse(text) {
		kind := u.GroupVersionKind()
		name := kind.Kind + "." + kind.Version + "." + kind.Group
		client, err := c.resource(name, u.GetNamespace())
		if err == nil {
			_, err = client.Apply(context.Background(), u.GetName(), u, metav1.ApplyOptions{FieldManager: manager, Force: true})
		}
		if err != nil {
			return fmt.Errorf("%s/%s: %w", kind.Kind, u.GetName(), err)
		}
		if kind.Kind == "CustomResourceDefinition" {
			c.AwaitKind(u.GetName())
		}
	}
	return nil
}

// CreateNamespace makes sure that a namespace exists.
func (c *Client) CreateNamespace(name string) {
	c.t.Helper()
	c.Apply("test", `{apiVersion: v1, kind: Namespace, metadata: {name: `+name+`}}`)
}

// Patch changes an object as a field manager. A YAML list is a JSON patch. A
// YAML map is a strategic merge patch, or a merge patch for a custom resource.
func (c *Client) Patch(manager, ref, patch string) {
	c.t.Helper()
	c.check("patching "+ref, c.TryPatch(manager, ref, patch))
}

// PatchStatus is Patch for the status subresource.
func (c *Client) PatchStatus(manager, ref, patch string) {
	c.t.Helper()
	c.check("patching the status of "+ref, c.TryPatch(manager, ref, patch, "status"))
}

// TryPatch is Patch for a change that the server may refuse.
func (c *Client) TryPatch(manager, ref, patch string, subresource ...string) error {
	client, name, err := c.resolve(ref)
	if err != nil {
		return err
	}
	// The leading comment keeps YAML's flow style from being taken for JSON.
	data, err := yaml.ToJSON([]byte("#\n" + c.Expand(patch)))
	if err != nil {
		return err
	}
	send := func(how types.PatchType) error {
		_, err := client.Patch(context.Background(), name, how, data, metav1.PatchOptions{FieldManager: manager}, subresource...)
		return err
	}
	if data[0] == '[' {
		return send(types.JSONPatchType)
	}
	if err := send(types.StrategicMergePatchType); !apierrors.IsUnsupportedMediaType(err) {
		return err
	}
	return send(types.MergePatchType)
}

// Delete deletes an object, and does not wait for it to go.
func (c *Client) Delete(ref string) {
	c.t.Helper()
	client, name, err := c.resolve(ref)
	if err == nil {
		background := metav1.DeletePropagationBackground
		err = client.Delete(context.Background(), name, metav1.DeleteOptions{PropagationPolicy: &background})
	}
	c.check("deleting "+ref, err)
}

// Lookup returns an object, or nil if it or its kind does not exist.
func (c *Client) Lookup(ref string) *unstructured.Unstructured {
	c.t.Helper()
	var u *unstructured.Unstructured
	client, name, err := c.resolve(ref)
	if err == nil {
		u, err = client.Get(context.Background(), name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	c.check("reading "+ref, err)
	return u
}

// Exists reports whether an object exists.
func (c *Client) Exists(ref string) bool {
	c.t.Helper()
	return c.Lookup(ref) != nil
}

// Get returns an object that must exist.
func (c *Client) Get(ref string) *unstructured.Unstructured {
	c.t.Helper()
	u := c.Lookup(ref)
	if u == nil {
		c.t.Fatalf("%s does not exist", c.Expand(ref))
	}
	return u
}

// List returns the objects of a kind in the client's namespace, or in all if that is "".
func (c *Client) List(kind string) []unstructured.Unstructured {
	c.t.Helper()
	client, err := c.resource(c.Expand(kind), "")
	c.check("listing "+kind, err)
	list, err := client.List(context.Background(), metav1.ListOptions{})
	c.check("listing "+kind, err)
	return list.Items
}

// Field returns the text at a JSONPath, such as ".spec.containers[0].image", or
// "" if the field or the object is missing. Lists and maps come as JSON.
func (c *Client) Field(ref, path string) string {
	c.t.Helper()
	u := c.Lookup(ref)
	if u == nil {
		return ""
	}
	query := jsonpath.New(path).AllowMissingKeys(true)
	c.check(path, query.Parse("{"+c.Expand(path)+"}"))
	var text strings.Builder
	c.check(ref+" "+path, query.Execute(&text, u.Object))
	return text.String()
}

// WantField checks that an object exists and that a Field of it has a value now.
func (c *Client) WantField(ref, path, want string) {
	c.t.Helper()
	c.Get(ref)
	if got := c.Field(ref, path); got != c.Expand(want) {
		c.t.Fatalf("%s %s is %q, want %q", c.Expand(ref), path, got, c.Expand(want))
	}
}

// AwaitField waits for a Field to have a value.
func (c *Client) AwaitField(ref, path, want string) {
	c.t.Helper()
	if !poll(func() bool { return c.Field(ref, path) == c.Expand(want) }) {
		c.WantField(ref, path, want)
	}
}

// Await waits for an object to exist, and returns it.
func (c *Client) Await(ref string) *unstructured.Unstructured {
	c.t.Helper()
	Eventually(c.t, c.Expand(ref)+" exists", func() bool { return c.Exists(ref) })
	return c.Get(ref)
}

// AwaitKind waits for a kind to be served.
func (c *Client) AwaitKind(kind string) {
	c.t.Helper()
	Eventually(c.t, c.Expand(kind)+" is served", func() bool {
		_, err := c.kinds.find(c.Expand(kind))
		return err == nil
	})
}

// AwaitGone waits for an object not to exist.
func (c *Client) AwaitGone(ref string) {
	c.t.Helper()
	Eventually(c.t, c.Expand(ref)+" is gone", func() bool { return !c.Exists(ref) })
}

// ReplicaSets counts a Deployment's ReplicaSets: one for each pod template it has had.
func (c *Client) ReplicaSets(deployment string) int {
	c.t.Helper()
	owner := c.Get("Deployment/" + deployment)
	count := 0
	for _, rs := range c.In(owner.GetNamespace()).List("ReplicaSet") {
		if metav1.IsControlledBy(&rs, owner) {
			count++
		}
	}
	return count
}
