package mask

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Package diff's tests check that no view of a whole plan shows a secret value.

func secretWith(values object.Map) object.Map {
	return object.Map{"apiVersion": "v1", "kind": "Secret", "stringData": values}
}

func TestScrub(t *testing.T) {
	const password = `pa55"word`
	secret := secretWith(object.Map{"short": password, "long": password + "-and-more", "user": "postgres"})
	known := NewSecrets([]*unstructured.Unstructured{nil, {Object: secret}}, Distinctive)
	for text, want := range map[string]string{
		"db://" + password + "@host":                        "db://(hidden)@host",
		fmt.Sprintf("%q", password):                         `"(hidden)"`,
		password + "-and-more":                              hidden,
		base64.StdEncoding.EncodeToString([]byte(password)): hidden,
		fmt.Sprintf("%x", sha256.Sum256([]byte(password))):  hidden,
		"image: postgres":                                   "image: postgres",
	} {
		if got := known.Scrub(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func TestSidesDifferOnlyWhereAHiddenValueDoes(t *testing.T) {
	before, after := Sides(NewSecrets(nil, Distinctive),
		secretWith(object.Map{"same": "a", "changed": "b"}), secretWith(object.Map{"same": "a", "changed": "c"}))
	const want = "map[changed:(hidden) (old) same:(hidden)] map[changed:(hidden) (new) same:(hidden)]"
	if got := fmt.Sprint(before["stringData"], after["stringData"]); got != want {
		t.Errorf("got %s", got)
	}
}
