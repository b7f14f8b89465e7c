package olm

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

const baseCSV = `
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: kiln.v1.0.0
  annotations: {description: Fires pots., operatorframework.io/suggested-namespace: home}
spec:
  installModes:
  - {type: OwnNamespace, supported: true}
  - {type: SingleNamespace, supported: true}
  - {type: MultiNamespace, supported: true}
  - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned: [{name: pots.example.com, version: v1, kind: Pot}]
  install:
    strategy: deployment
    spec:
      permissions:
      - serviceAccountName: kiln
        rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
      clusterPermissions:
      - serviceAccountName: kiln
        rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
      deployments:
      - name: kiln
        label: {tier: operator}
        spec:
          selector: {matchLabels: {app: kiln}}
          template:
            metadata: {labels: {app: kiln}}
            spec:
              serviceAccountName: kiln
              containers: [{name: manager, image: "kiln:1"}]
`

const baseCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pots.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Pot, plural: pots}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
`

const (
	baseAnnotations = "annotations: {operators.operatorframework.io.bundle.mediatype.v1: registry+v1}"
	configMap       = "{apiVersion: v1, kind: ConfigMap, metadata: {name: glaze}}"
	podSpec         = ".spec.template.spec"
	podAnnotations  = ".spec.template.metadata.annotations"
)

// fixture is the base bundle with changes. csv and crd are merge patches.
type fixture struct {
	csv, crd     string
	extra        []string
	dependencies string
	namespace    string
	watch        []string
}

func (f fixture) files() fstest.MapFS {
	return mapFS(map[string]string{
		"op/manifests/csv.yaml":         merged(baseCSV, f.csv),
		"op/manifests/crd.yaml":         merged(baseCRD, f.crd),
		"op/manifests/extra.yaml":       strings.Join(f.extra, "\n---\n"),
		"op/metadata/annotations.yaml":  baseAnnotations,
		"op/metadata/dependencies.yaml": f.dependencies,
	})
}

func (f fixture) render() (*bundle.Bundle, error) {
	return Render(f.files(), "op", config.Bundle{Namespace: f.namespace, WatchNamespaces: f.watch})
}

func (f fixture) must(t testing.TB) rendered {
	t.Helper()
	b, err := f.render()
	if err != nil {
		t.Fatal(err)
	}
	return rendered{b, t}
}

func mapFS(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func merged(base, patch string) string {
	var into, from object.Map
	if yaml.Unmarshal([]byte(base), &into) != nil || yaml.UnmarshalStrict([]byte(patch), &from) != nil {
		panic("bad fixture: " + patch)
	}
	merge(into, from)
	text, _ := yaml.Marshal(into)
	return string(text)
}

func merge(into, from object.Map) {
	for key, value := range from {
		if a, b := object.MapAt(into, key), object.MapAt(from, key); a != nil && b != nil {
			merge(a, b)
		} else {
			into[key] = value
		}
	}
}

// strategy is a patch of spec.install.spec.
func strategy(fields string) string { return "\n  install: {spec: {" + fields + "}}" }

// pod is a patch that gives the one deployment another pod template.
func pod(template string) string {
	return strategy("deployments: [{name: kiln, spec: {selector: {matchLabels: {app: kiln}}, template: " + template + "}}]")
}

// webhooks is a patch of spec. Each definition gets the fields that it does not set.
func webhooks(definitions ...string) string {
	text := "\n  webhookdefinitions:"
	for _, fields := range definitions {
		definition, _ := yaml.YAMLToJSON([]byte(merged(`{type: ValidatingAdmissionWebhook, generateName: pots.kiln.example.com,
			deploymentName: kiln, sideEffects: None, admissionReviewVersions: [v1]}`, "{"+fields+"}")))
		text += "\n  - " + string(definition)
	}
	return text
}

type rendered struct {
	*bundle.Bundle
	t testing.TB
}

func (r rendered) get(id string) bundle.Object {
	r.t.Helper()
	at := slices.IndexFunc(r.Objects, func(o bundle.Object) bool { return o.ID().String() == id })
	if at < 0 {
		r.t.Fatalf("no %s among %v", id, r.ids(""))
	}
	return r.Objects[at]
}

// ids lists the objects whose identity contains a text.
func (r rendered) ids(containing string) []string {
	var ids []string
	for _, o := range r.Objects {
		if id := o.ID().String(); strings.Contains(id, containing) {
			ids = append(ids, id)
		}
	}
	return ids
}

// want checks the text at a JSONPath.
func (r rendered) want(id, path, want string) {
	r.t.Helper()
	query := jsonpath.New("").AllowMissingKeys(true)
	var got bytes.Buffer
	if err := query.Parse("{" + path + "}"); err != nil {
		r.t.Fatal(err)
	}
	if err := query.Execute(&got, r.get(id).Object); err != nil || got.String() != want {
		r.t.Errorf("%s %s\n got %s (%v)\nwant %s", id, path, &got, err, want)
	}
}

// warns checks that there is one warning for each text, and no other.
func (r rendered) warns(texts ...string) {
	r.t.Helper()
	if !slices.EqualFunc(r.Warnings, texts, strings.Contains) {
		r.t.Errorf("warnings %q, want %q", r.Warnings, texts)
	}
}

func wantList(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", want)
	}
	if got := err.Error() + "\n" + strings.Join(problem.Hints(err), "\n"); !strings.Contains(got, want) {
		t.Errorf("error %q, want %q", got, want)
	}
}
