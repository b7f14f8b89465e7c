package predict

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// group holds the server's schemas for one version of an API group.
type group struct {
	types managedfields.TypeConverter
	// openTypes also takes fields that the schemas lack.
	openTypes func() (managedfields.TypeConverter, error)
	models    map[string]*spec.Schema
	kinds     map[schema.GroupVersionKind]*spec.Schema
}

// publishing gives a schema about three seconds to appear.
var publishing = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}

func readGroup(ctx context.Context, c *cluster.Cluster, gv schema.GroupVersion) (*group, error) {
	root := "apis"
	if gv.Group == "" {
		root = "api"
	}
	var data []byte
	// A new CRD is served a moment before its schema is published.
	err := retry.OnError(publishing, apierrors.IsNotFound, func() (err error) {
		data, err = c.Discovery.RESTClient().Get().AbsPath("/openapi/v3", root, gv.String()).
			SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
		return err
	})
	if cluster.Transient(err) {
		return nil, fmt.Errorf("reading the OpenAPI schema of %s: %w", gv, err)
	}
	if err != nil {
		// Not wrapped: a missing schema must not pass for a missing object.
		return nil, problem.Hint(fmt.Errorf("reading the OpenAPI schema of %s: %s", gv, err.Error()),
			"a read-only diff needs get on /openapi/v3, which the system:discovery role grants")
	}
	var doc struct {
		Components struct {
			Schemas map[string]*spec.Schema `json:"schemas"`
		} `json:"components"`
	}
	g := &group{kinds: map[schema.GroupVersionKind]*spec.Schema{}}
	if err = json.Unmarshal(data, &doc); err == nil {
		g.models = doc.Components.Schemas
		g.types, err = managedfields.NewTypeConverter(g.models, false)
	}
	if err != nil {
		return nil, fmt.Errorf("the OpenAPI schema of %s: %w", gv, err)
	}
	g.openTypes = sync.OnceValues(func() (managedfields.TypeConverter, error) { return managedfields.NewTypeConverter(g.models, true) })
	for _, model := range g.models {
		for _, k := range object.MapsAt(model.Extensions, "x-kubernetes-group-version-kind") {
			g.kinds[schema.GroupVersionKind{
				Group: object.StringAt(k, "group"), Version: object.StringAt(k, "version"), Kind: object.StringAt(k, "kind"),
			}] = model
		}
	}
	return g, nil
}

// setDefaults sets the defaults of an object for which we have no Go type, from its schema.
func (g *group) setDefaults(u *unstructured.Unstructured) {
	metadata := object.MapAt(u.Object, "metadata")
	for key, value := range metadata {
		if empty(value) {
			delete(metadata, key)
		}
	}
	delete(u.Object, "metadata")
	g.fillDefaults(u.Object, g.kinds[u.GroupVersionKind()])
	u.Object["metadata"] = metadata
	if object.IDOf(u).Is(object.APIService) {
		apiServiceDefaults(object.MapAt(u.Object, "spec"))
	}
}

// fillDefaults gives the absent fields of value their defaults from s, and drops
// the nulls that s does not allow.
func (g *group) fillDefaults(value any, s *spec.Schema) {
	s = g.resolve(s)
	if s == nil {
		return
	}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			g.fillDefaults(item, g.items(s))
		}
	case object.Map:
		for name, property := range s.Properties {
			if old, set := v[name]; old == nil && (!set || !property.Nullable) {
				delete(v, name)
				if property.Default != nil && name != "metadata" {
					v[name] = asUnstructured(property.Default)
				}
			}
			g.fillDefaults(v[name], &property)
		}
		if s.AdditionalProperties != nil {
			for _, item := range v {
				g.fillDefaults(item, s.AdditionalProperties.Schema)
			}
		}
	}
}

// asUnstructured copies a decoded JSON value, with whole numbers as int64.
func asUnstructured(value any) any {
	var out any
	data, err := json.Marshal(value)
	if err != nil || utiljson.Unmarshal(data, &out) != nil {
		return value
	}
	return out
}

func apiServiceDefaults(spec object.Map) {
	if spec["insecureSkipTLSVerify"] == false {
		delete(spec, "insecureSkipTLSVerify")
	}
	if service := object.MapAt(spec, "service"); service != nil && service["port"] == nil {
		service["port"] = int64(443)
	}
}

// memo caches a value for each key, but no errors. Callers with the same key share
// one computation, and do not block those with another.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	once := m.values[key]
	if once == nil {
		if m.values == nil {
			m.values = map[K]func() (V, error){}
		}
		once = sync.OnceValues(compute)
		m.values[key] = once
	}
	m.mu.Unlock()
	value, err := once()
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.values, key)
	}
	return value, err
}
