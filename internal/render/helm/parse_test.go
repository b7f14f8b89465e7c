package helm

import "testing"

func TestBlockScalarAtTheEndOfADocument(t *testing.T) {
	const hook = "helm.sh/hook: pre-install"
	for _, c := range []struct{ dir, annotations, scalar, want string }{
		{"templates", "", "|\n{{- if true }}\n    a=1\n{{- end }}", "a=1\n"},
		{"templates", "", "|-\n    a=1", "a=1"},
		{"templates", "", "|+\n    a=1\n", "a=1\n\n"},
		{"templates", "", "|+\n    a=1\n\n---\n", "a=1\n"},
		{"templates", hook, ">\n    a=1", "a=1\n"},
		{"templates", hook, "|+\n    a=1\n", "a=1\n"},
		{"crds", "", "|\n    a=1", "a=1\n"},
		{"crds", "", "|+\n    a=1\n", "a=1\n"},
	} {
		text := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x, annotations: {" + c.annotations + "}}\ndata:\n  conf: " + c.scalar
		if got := data(mustRender(t, input(files{c.dir + "/a.yaml": text})))["x.conf"]; got != c.want {
			t.Errorf("%s {%s} %q: got %q, want %q", c.dir, c.annotations, c.scalar, got, c.want)
		}
	}
}
