package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
)

func markedYAML(name, annotations string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {%s, annotations: {%s}}\n", name, annotations)
}

func objectNames(b *bundle.Bundle) string {
	var names []string
	for _, o := range b.Objects {
		names = append(names, o.GetName())
	}
	return strings.Join(names, " ")
}

func TestWhatIsLeftOut(t *testing.T) {
	const local, hook = bundle.LocalConfigAnnotation + ": ", "argocd.argoproj.io/hook: "
	long := strings.Repeat("x", 70)
	for _, c := range []struct {
		name, text, want string
		opts             Options
	}{
		{name: "local-config", text: markedYAML("name: a", local+`"true"`) + markedYAML("name: b", local+`"false"`), want: "b"},
		{name: "unquoted, or any other value", text: markedYAML("name: a", local+"true") + markedYAML("name: b", local+`""`)},
		{name: "two of one name", text: markedYAML("name: a", local+`"true"`) + markedYAML("name: a", local+`"yes"`) + markedYAML("name: a", ""), want: "a"},
		{name: "a hook that is not run", text: markedYAML("name: a", hook+"SyncFail") + markedYAML("name: b", hook+"Sync"), want: "b"},
		{name: "Flux applies hooks", text: markedYAML("name: a", hook+"SyncFail") + markedYAML("name: b", local+"true"), opts: Options{Assist: true}, want: "a"},
		{name: "one generateName twice", text: strings.Repeat(markedYAML("generateName: a-", hook+"Sync"), 2), want: "a-hook a-hook-2"},
		{name: "a long generateName", text: markedYAML("generateName: "+long, hook+"Sync"), want: long[:55] + "hook"},
	} {
		b := mustLoad(t, files{"a.yaml": c.text}.tree("."), c.opts)[0]
		if got := objectNames(b); got != c.want || b.Err != nil {
			t.Errorf("%s: got %q and %v, want %q", c.name, got, b.Err, c.want)
		}
	}
}

func TestOLMBundleLeavesOutTheSame(t *testing.T) {
	b := mustLoad(t, files{
		"manifests/csv.yaml": `{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: op.v1}, spec: {
  installModes: [{type: AllNamespaces, supported: true}], install: {strategy: deployment, spec: {deployments: [
  {name: op, spec: {selector: {}, template: {spec: {containers: [{name: c}]}}}}]}}}}`,
		"manifests/more.yaml": markedYAML("name: local", bundle.LocalConfigAnnotation+`: "true"`) +
			markedYAML("name: teardown", "helm.sh/hook: pre-delete") + markedYAML("generateName: seed-", "argocd.argoproj.io/hook: PreSync"),
		"metadata/annotations.yaml": "annotations: {operators.operatorframework.io.bundle.mediatype.v1: registry+v1}",
	}.tree("."), Options{Bundle: config.Bundle{Namespace: "ops"}})[0]
	if got := objectNames(b); b.Spec.Format != config.OLM || !strings.Contains(got, "seed-hook") || len(b.Omitted) != 2 {
		t.Errorf("got %q and %v, with %d left out", got, b.Err, len(b.Omitted))
	}
}
