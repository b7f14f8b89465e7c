package render

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestMergeCarriesEditsOver(t *testing.T) {
	parse := func(text string) any {
		var v any
		if err := yaml.Unmarshal([]byte(text), &v); err != nil {
			t.Fatal(err)
		}
		return v
	}
	for _, c := range []struct{ name, base, edited, fresh, want string }{
		{"another field", `{a: 1, key: made-up}`, `{a: 2, key: made-up}`, `{a: 1, key: stored}`, `{a: 2, key: stored}`},
		{"the edit wins", `{key: made-up}`, `{key: mine}`, `{key: stored}`, `{key: mine}`},
		{"added and removed", `{a: 1}`, `{b: 1}`, `{a: 1, c: 1}`, `{b: 1, c: 1}`},
		{"what the cluster's render lacks stays out", `{a: 1, b: 1}`, `{a: 1, b: 2}`, `{b: 1}`, `{b: 2}`},
		{
			"items go by name",
			`[{name: a, v: made-up}, {name: b}]`, `[{name: new}, {name: a, v: made-up, w: 1}]`, `[{name: b}, {name: c}, {name: a, v: stored}]`,
			`[{name: new}, {name: a, v: stored, w: 1}, {name: c}]`,
		},
		{"or by place", `[--key=made-up, -v]`, `[--key=made-up, -v, -x]`, `[--key=stored, -v]`, `[--key=stored, -v, -x]`},
	} {
		if got := merge(parse(c.base), parse(c.edited), parse(c.fresh)); !reflect.DeepEqual(got, parse(c.want)) {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}
