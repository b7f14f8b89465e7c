package normal

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestObject(t *testing.T) {
	const (
		secret   = "apiVersion: v1, kind: Secret, "
		pod      = "apiVersion: v1, kind: Pod, "
		role     = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, "
		api      = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
		resource = "apiVersion: example.com/v1, kind: Widget, "
	)
	for _, c := range []struct{ kind, given, want, err string }{
		{secret, "data: {a: eA==, b: eA==}, stringData: {b: z, c: null}", `data: {a: eA==, b: eg==, c: ""}`, ""},
		{secret, "stringData: {pin: 1234}", "", "stringData.pin is not a string"},
		{secret, "data: {pin: not base64}", "", "data.pin is not base64"},
		{pod, "spec: {priority: null, containers: [{ports: [{containerPort: 1}, {containerPort: 1}]}]}", "spec: {containers: [{ports: [{containerPort: 1}]}]}", ""},
		{role, "aggregationRule: {}, rules: []", "aggregationRule: {}", ""},
		{role, "rules: []", "rules: []", ""},
		{api, "spec: {caBundle: Cg==}", "spec: {}", ""},
		{api, "spec: {caBundle: Y2E=}", "spec: {caBundle: Y2E=}", ""},
		{resource, "spec: {a: null}", "spec: {a: null}", ""},
	} {
		parse := func(text string) *unstructured.Unstructured {
			u := &unstructured.Unstructured{}
			if err := yaml.Unmarshal([]byte("{"+c.kind+text+"}"), &u.Object); err != nil {
				t.Fatal(err)
			}
			return u
		}
		given := parse(c.given)
		got, _, err := Object(given)
		switch {
		case c.err != "" && (err == nil || err.Error() != c.err):
			t.Errorf("%s: error %v, want %s", c.given, err, c.err)
		case c.err == "" && (err != nil || !reflect.DeepEqual(got, parse(c.want))):
			t.Errorf("%s: got %v, %v; want %s", c.given, got, err, c.want)
		case !reflect.DeepEqual(given, parse(c.given)):
			t.Errorf("%s: the argument was changed", c.given)
		}
	}
}

// environment expands variables as the kubelet does: each sees those before it.
func environment(env []any) map[string]string {
	seen := map[string]string{}
	for _, entry := range env {
		m, _ := entry.(object.Map)
		seen[object.StringAt(m, "name")] = regexp.MustCompile(`\$\(.\)`).ReplaceAllStringFunc(object.StringAt(m, "value"), func(ref string) string {
			if value, ok := seen[strings.Trim(ref, "$()")]; ok {
				return value
			}
			return ref
		})
	}
	return seen
}

func TestUniqueEnvKeepsWhatTheContainerSees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		env := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) any {
			return object.Map{"name": rapid.StringMatching(`[ABC]`).Draw(t, "name"), "value": rapid.StringMatching(`[12]|\$\([ABC]\)`).Draw(t, "value")}
		}), 0, 6).Draw(t, "env")
		kept, _, err := uniqueEnv(env)
		if err != nil {
			if !strings.Contains(fmt.Sprint(env), "$(") {
				t.Fatal(err)
			}
			return
		}
		if want := environment(env); len(kept) != len(want) || !reflect.DeepEqual(environment(kept), want) {
			t.Fatalf("%v became %v", env, kept)
		}
	})
}
