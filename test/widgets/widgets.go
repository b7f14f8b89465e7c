// Package widgets is a small API for tests of CRD upgrades: its CRD in any
// shape, its objects, and a conversion webhook.
package widgets

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// CRD returns the YAML of widgets.$GROUP. Each version is written as its name
// and then the string fields of its spec: "v1* size colour=red". A * after the
// name marks the storage version, a - one that is not served, and = gives a
// default. The text ends inside the CRD's spec, so more of that can be appended.
func CRD(versions ...string) string {
	text := `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.$GROUP
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
`
	for _, version := range versions {
		words := strings.Fields(version)
		var properties []string
		for _, word := range words[1:] {
			if name, value, ok := strings.Cut(word, "="); ok {
				properties = append(properties, fmt.Sprintf("%s: {type: string, default: %q}", name, value))
			} else {
				properties = append(properties, name+": {type: string}")
			}
		}
		text += fmt.Sprintf(`  - name: %s
    served: %t
    storage: %t
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {%s}}
          status: {type: object, properties: {seen: {type: string}}}
`, strings.TrimRight(words[0], "*-"), !strings.Contains(words[0], "-"), strings.Contains(words[0], "*"), strings.Join(properties, ", "))
	}
	return text
}

// With returns CRD(version), with more of its spec's properties in flow style.
func With(version, properties string) string {
	return strings.Replace(CRD(version), "spec: {type: object, properties: {", "spec: {type: object, properties: {"+properties+", ", 1)
}

// Webhook returns the conversion stanza that follows a CRD.
func Webhook(clientConfig string) string {
	return "  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: " + clientConfig + "}}\n"
}

// Object returns the YAML of a Widget in $NS. spec is the inside of a flow map.
func Object(version, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: $GROUP/%s\nkind: Widget\nmetadata: {name: %s, namespace: $NS}\nspec: {%s}\n", version, name, spec)
}

// Converter is a conversion webhook. It maps each version that it knows to that
// version's name for the one field that is renamed, and copies all others.
type Converter map[string]string

func (c Converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review object.Map
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	desired := object.StringAt(review, "request", "desiredAPIVersion")
	objects := object.MapsAt(review, "request", "objects")
	result := object.Map{"status": "Success"}
	for _, o := range objects {
		from := c[path.Base(object.StringAt(o, "apiVersion"))]
		to := c[path.Base(desired)]
		if from == "" || to == "" {
			result = object.Map{"status": "Failure", "message": "unknown version"}
		}
		if spec := object.MapAt(o, "spec"); spec[from] != nil && from != to {
			spec[to] = spec[from]
			delete(spec, from)
		}
		o["apiVersion"] = desired
	}
	review["response"] = object.Map{"uid": object.At(review, "request", "uid"), "convertedObjects": objects, "result": result}
	delete(review, "request")
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
}
