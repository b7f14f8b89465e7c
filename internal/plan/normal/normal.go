// Package normal rewrites the spellings that server-side apply mishandles into
// ones that mean the same.
package normal

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// Object returns u as it should be applied, and warnings to print after its name.
// It returns u itself if there is nothing to change, and never modifies it.
func Object(u *unstructured.Unstructured) (*unstructured.Unstructured, []string, error) {
	id := object.IDOf(u)
	d := &draft{Map: u.Object}
	// Applying null resets a field, and owns it. In a schema or a custom resource, null can be a value.
	if object.Builtin(id.Group) && !id.Is(object.CRD) && HasNull(d.Map) {
		dropNulls(d.edit())
	}
	var err error
	switch path, runsPods := object.PodTemplatePath(id.GroupKind()); {
	case runsPods:
		err = d.containers(append(path, "spec"))
	case id.Is(object.Secret):
		err = d.secret()
	case id.Is(object.ClusterRole):
		if d.Map["aggregationRule"] != nil && d.Map["rules"] != nil {
			delete(d.edit(), "rules") // They are the aggregation controller's.
		}
	default:
		if slices.ContainsFunc(caBundleHolders(id, d.Map), placeholder) {
			for _, holder := range caBundleHolders(id, d.edit()) {
				if placeholder(holder) {
					delete(holder, "caBundle")
				}
			}
		}
	}
	if err != nil || !d.copied {
		return u, nil, err
	}
	return &unstructured.Unstructured{Object: d.Map}, d.warnings, nil
}

// draft is an object that is copied when it is first edited.
type draft struct {
	object.Map
	copied   bool
	warnings []string
}

func (d *draft) edit() object.Map {
	if !d.copied {
		d.Map = runtime.DeepCopyJSON(d.Map)
		d.copied = true
	}
	return d.Map
}

// HasNull reports whether a key of any map in v has no value.
func HasNull(v any) bool {
	switch v := v.(type) {
	case object.Map:
		for _, child := range v {
			if child == nil || HasNull(child) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(v, HasNull)
	}
	return false
}

// stringMaps are the fields in which kubectl reads a key without a value as an empty string.
var stringMaps = []string{"data", "stringData", "binaryData", "labels", "annotations", "matchLabels", "nodeSelector"}

func dropNulls(v any) {
	switch v := v.(type) {
	case object.Map:
		for name, child := range v {
			if child == nil {
				delete(v, name)
			}
			if m, ok := child.(object.Map); ok && slices.Contains(stringMaps, name) {
				for key := range m {
					if m[key] == nil {
						m[key] = ""
					}
				}
			}
			dropNulls(child)
		}
	case []any:
		for _, item := range v {
			dropNulls(item)
		}
	}
}

// secret moves stringData into data. The server does the same, but tracks the
// ownership of neither, so that edits would go unseen and dropped keys stay.
func (d *draft) secret() error {
	for _, field := range []string{"data", "stringData"} {
		values, ok := d.Map[field].(object.Map)
		if !ok && d.Map[field] != nil {
			return fmt.Errorf("%s is not a map of keys to values", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, ok := values[key].(string)
			if !ok {
				return problem.Hint(fmt.Errorf("%s.%s is not a string", field, key), "put the value in quotes")
			}
			if field == "stringData" {
				if d.edit()["data"] == nil {
					d.Map["data"] = object.Map{}
				}
				object.MapAt(d.Map, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return problem.Hint(fmt.Errorf("data.%s is not base64", key), "encode it, or put it under stringData")
			}
		}
	}
	if d.Map["stringData"] != nil {
		delete(d.edit(), "stringData")
	}
	return nil
}

func caBundleHolders(id object.ID, m object.Map) []object.Map {
	switch {
	case id.IsWebhooks():
		var holders []object.Map
		for _, webhook := range object.MapsAt(m, "webhooks") {
			holders = append(holders, object.MapAt(webhook, "clientConfig"))
		}
		return holders
	case id.Is(object.CRD):
		return []object.Map{object.MapAt(m, "spec", "conversion", "webhook", "clientConfig")}
	case id.Is(object.APIService):
		return []object.Map{object.MapAt(m, "spec")}
	}
	return nil
}

// placeholder reports whether a caBundle only keeps the place for an injector.
func placeholder(holder object.Map) bool {
	value, given := holder["caBundle"]
	text, _ := value.(string)
	decoded, err := base64.StdEncoding.DecodeString(text)
	return given && err == nil && strings.TrimSpace(strings.ReplaceAll(string(decoded), `\n`, "")) == ""
}
