package bundle

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestDefinition(t *testing.T) {
	definition := func(spec string) string {
		var crd object.Map
		if err := json.Unmarshal([]byte(`{"spec": {`+spec+`}}`), &crd); err != nil {
			t.Fatal(err)
		}
		return Definition(crd)
	}
	webhook := func(client string) string {
		return `"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": {` + client + `}}}`
	}
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`"names": {"kind": "W"}`, `"names": {"kind": "W", "singular": "w", "listKind": "WList"}`, true},
		{``, `"conversion": {"strategy": "None"}, "preserveUnknownFields": false`, true},
		{webhook(`"service": {"name": "a"}`), webhook(`"service": {"name": "a", "port": 443}, "caBundle": "Cg=="`), true},
		{webhook(`"service": {"name": "a"}`), webhook(`"service": {"name": "b"}`), false},
		{`"names": {"kind": "W"}`, `"names": {"kind": "W", "singular": "one"}`, false},
		{`"versions": [{"name": "v1"}]`, `"versions": [{"name": "v2"}]`, false},
	} {
		if same := definition(c.a) == definition(c.b); same != c.same {
			t.Errorf("%s and %s: the same is %v", c.a, c.b, same)
		}
	}
}
