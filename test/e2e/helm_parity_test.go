package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// What helm template prints differs from what helm install sends at the very end
// of a document, so the two tools install one chart, and the results are compared.
func TestHelmStoresWhatHelmStores(t *testing.T) {
	needPrograms(t, "helm")
	e := newEnv(t)
	chart := files{"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"}
	add := func(dir, annotations, value string) {
		name := fmt.Sprint("c", len(chart))
		text := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n  annotations: {%s}\ndata:\n  conf: %s", name, annotations, value)
		chart[dir+"/"+name+".yaml"] = text
	}
	keepsAsWeDo := regexp.MustCompile(`^v(3|4\.[012])\.`).MatchString(e.StartProgram("helm", "version", "--short").Exit(0).Stdout())
	for _, style := range []string{"|", "|-", "|+", ">", ">+"} {
		ends := []string{"", "\n", "\n\n", "\n  ", "\n{{- if true }}\n    b=2\n{{- end }}"}
		if keepsAsWeDo || !strings.HasSuffix(style, "+") {
			ends = append(ends, "\n---\n", "\n\n---\n")
		}
		for _, end := range ends {
			add("templates", "", style+"\n    a=1"+end)
		}
	}
	// Helm sends these one at a time, so they are fewer.
	for _, value := range []string{"|\n    a=1", "|+\n    a=1\n", "|+\n    a=1\n\n"} {
		add("templates", "helm.sh/hook: pre-install", value)
		add("crds", "", value)
	}
	for _, events := range []string{"crd-install", "pre-install,crd-install", "pre-install,", "", "Pre-Install, post-install"} {
		add("templates", fmt.Sprintf("helm.sh/hook: %q", events), "x")
	}
	for _, events := range []string{"crd-install", "pre-delete", "test", "post-install"} {
		add("crds", "helm.sh/hook-delete-policy: hook-succeeded, helm.sh/hook: "+events, "x")
	}
	e.Repo.Commit(chart)
	theirs := e.Namespace + "-helm"
	e.CreateNamespace(theirs)
	install := e.StartProgram("helm", "install", "app", e.Repo.Dir, "-n", theirs, "--qps=1000")
	e.Sync().Exit(0).Says(`knows no hook "crd-install"`)
	install.Exit(0)

	stored := func(namespace string) map[string]string {
		values := map[string]string{}
		for _, u := range e.In(namespace).List("ConfigMap") {
			values[u.GetName()] = fmt.Sprintf("%q", u.Object["data"])
		}
		return values
	}
	got := stored(e.Namespace)
	want := stored(theirs)
	for file, text := range chart {
		_, name, _ := strings.Cut(strings.TrimSuffix(file, ".yaml"), "/")
		if got[name] != want[name] {
			t.Errorf("%s: stored %s where Helm stores %s, of %q", file, got[name], want[name], text)
		}
	}
}
