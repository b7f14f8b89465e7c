package chart

import (
	"encoding/base64"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Fields returns an object's scalars by path. List items go by name where they
// have one, and a Secret's data and stringData are both plain text under data.
func Fields(u *unstructured.Unstructured) map[string]string {
	fields := map[string]string{}
	secret := object.IDOf(u).Is(object.Secret)
	for key, v := range u.Object {
		if !secret || (key != "data" && key != "stringData") {
			flatten(fields, key, v)
		}
	}
	if secret {
		for key, v := range object.MapAt(u.Object, "data") {
			text := fmt.Sprint(v)
			if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
				text = string(plain)
			}
			fields["data."+key] = text
		}
		flatten(fields, "data", u.Object["stringData"])
	}
	return fields
}

func flatten(fields map[string]string, path string, v any) {
	switch v := v.(type) {
	case nil:
	case object.Map:
		for key, field := range v {
			flatten(fields, path+"."+key, field)
		}
	case []any:
		seen := map[string]bool{"": true}
		for i, item := range v {
			m, _ := item.(object.Map)
			name := object.StringAt(m, "name")
			if seen[name] {
				name = fmt.Sprint(i)
			}
			seen[name] = true
			flatten(fields, path+"["+name+"]", item)
		}
	default:
		fields[path] = fmt.Sprint(v)
	}
}
