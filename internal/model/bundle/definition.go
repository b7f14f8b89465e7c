package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Definition returns a digest of what a CRD defines. Two copies with the same one
// are interchangeable. It leaves out the metadata, where each chart puts its own
// name, and the CA, which is injected. A default counts the same written or not.
func Definition(crd object.Map) string {
	spec := cloneMap(object.MapAt(crd, "spec"))
	names := cloneMap(object.MapAt(spec, "names"))
	kind := object.StringAt(names, "kind")
	dropDefault(names, "singular", strings.ToLower(kind))
	dropDefault(names, "listKind", kind+"List")
	spec["names"] = names
	dropDefault(spec, "preserveUnknownFields", false)

	conversion := object.MapAt(spec, "conversion")
	delete(spec, "conversion")
	if conversion["strategy"] == "Webhook" {
		client := object.MapAt(conversion, "webhook", "clientConfig")
		service := cloneMap(object.MapAt(client, "service"))
		dropDefault(service, "port", int64(443))
		spec["conversion"] = []any{client["url"], service, object.At(conversion, "webhook", "conversionReviewVersions")}
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(spec) // It was parsed, so it can be encoded.
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func cloneMap(m object.Map) object.Map {
	clone := object.Map{}
	maps.Copy(clone, m)
	return clone
}

func dropDefault(m object.Map, key string, value any) {
	if m[key] == value {
		delete(m, key)
	}
}
