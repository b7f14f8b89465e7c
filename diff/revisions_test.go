package diff

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/render"
)

func bundleOf(t *testing.T, name, text string) render.Bundle {
	t.Helper()
	objects, err := manifest.Parse("app.yaml", []byte(text), manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	b := render.Bundle{Name: name, Namespace: "shop"}
	for _, o := range objects {
		b.Objects = append(b.Objects, render.Object{Unstructured: o.Unstructured, File: o.Origin.File})
	}
	return b
}

func between(t *testing.T, base, head string) *Plan {
	t.Helper()
	return Revisions([]render.Bundle{bundleOf(t, "app", base)}, []render.Bundle{bundleOf(t, "app", head)})
}

// views returns the plan as text, Markdown and JSON.
func views(t interface{ Fatal(...any) }, p *Plan) (text, markdown, data string) {
	var a, b, c strings.Builder
	for _, err := range []error{p.WriteText(&a, TextOptions{}), p.WriteMarkdown(&b), p.WriteJSON(&c)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return a.String(), b.String(), c.String()
}

func deployment(metadata, spec, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, %s}, spec: {%s
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, %s}]}}}}`, metadata, spec, container)
}

func crd(versions ...string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [` + strings.Join(versions, ", ") + `]}}`
}

func version(name, spec string) string {
	return `{name: ` + name + `, served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, ` + spec + `}}}}}`
}

func TestConsequencesOfARevision(t *testing.T) {
	const (
		selector = "selector: {matchLabels: {app: %s}},"
		claim    = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {%s}}}"
		job      = "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {containers: [{name: a, image: '%s'}]}}}}"
		widget   = "\n---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {%s}}"
		hpa      = "\n---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"
		parts    = "properties: {parts: {type: array, items: {type: object, properties: {%s}}}}"
	)
	f := fmt.Sprintf
	sized := crd(version("v1", "properties: {size: {type: integer}}"))
	for name, tc := range map[string]struct{ base, head, totals, says string }{
		"an image": {deployment("", "", "image: a"), deployment("", "", "image: b"), "1 to update, 1 restart", "restarts its pods"},
		"a count":  {deployment("", "replicas: 1,", ""), deployment("", "replicas: 2,", ""), "1 to update", "+  replicas: 2"},
		"spelling and defaults": {
			deployment("", "", "resources: {limits: {cpu: 1}}"), deployment("", "replicas: 1,", "env: [], resources: {limits: {cpu: 1000m}}"),
			"no changes, 1 unchanged", "",
		},
		"an ignored field": {
			deployment("annotations: {evenkeel.dev/ignore: 'spec.template.spec.containers[name=web].image'}", "", "image: a"),
			deployment("annotations: {evenkeel.dev/ignore: 'spec.template.spec.containers[name=web].image'}", "", "image: b"),
			"no changes, 1 unchanged", "",
		},
		"an autoscaled count": {deployment("", "replicas: 1,", "") + hpa, deployment("", "replicas: 2,", "") + hpa, "no changes, 2 unchanged", ""},
		"a selector":          {deployment("", f(selector, "a"), ""), deployment("", f(selector, "b"), ""), "1 refused, 1 to update", "spec.selector is immutable"},
		"a replacement": {
			deployment("", f(selector, "a"), ""), deployment("annotations: {evenkeel.dev/replace: 'true'}", f(selector, "b"), ""),
			"1 to replace", "",
		},
		"a replacement with other pods": {
			deployment("", f(selector, "a"), "image: a"), deployment("annotations: {evenkeel.dev/replace: 'true'}", f(selector, "b"), "image: b"),
			"1 to replace, 1 restart", "",
		},
		"a mark of Flux's": {
			deployment("", "", "image: a"), deployment("annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", "", "image: b"),
			"no changes, 1 unchanged", "",
		},
		"a Job":          {f(job, "a"), f(job, "b"), "1 to replace, 1 restart", ""},
		"a guarded kind": {f(claim, ""), "", "no changes, 1 kept", "evenkeel.dev/prune"},
		"a waived guard": {f(claim, "evenkeel.dev/prune: 'true'"), "", "1 to prune", "risk: the data on its volume"},
		"everything":     {deployment("", "", ""), "", "1 to prune", "--allow-mass-prune"},
		"a CRD version":  {crd(version("v1", ""), version("v2", "")), crd(version("v2", "")), "1 to update", "risk: version v1 goes away"},
		"a CRD field": {
			crd(version("v1", f(parts, "a: {type: string}, b: {type: string}"))), crd(version("v1", f(parts, "a: {type: string}"))),
			"1 to update", "version v1 loses 1 field: spec.parts[*].b",
		},
		"a CRD's open schema": {crd(version("v1", "x-kubernetes-preserve-unknown-fields: true")), sized, "1 to update", "stops keeping undeclared fields in spec"},
		"a misfit":            {sized, sized + f(widget, "size: big"), "1 refused, 1 to create, 1 unchanged", "must be of type integer"},
	} {
		t.Run(name, func(t *testing.T) {
			p := between(t, tc.base, tc.head)
			text, _, data := views(t, p)
			if p.totals() != tc.totals || !strings.Contains(text, tc.says) {
				t.Errorf("want %q and %q in\n%s", tc.totals, tc.says, text)
			}
			var decoded Plan
			if err := json.Unmarshal([]byte(data), &decoded); err != nil || !reflect.DeepEqual(&decoded, p) {
				t.Errorf("the plan does not survive JSON (%v):\n%s", err, data)
			}
		})
	}
}

func TestObjectsThatLeaveABundle(t *testing.T) {
	const moved, left = "{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: left}}"
	p := Revisions(
		[]render.Bundle{bundleOf(t, "a", moved), bundleOf(t, "gone", left)},
		[]render.Bundle{bundleOf(t, "a", ""), bundleOf(t, "b", moved)})
	text, _, _ := views(t, p)
	if p.totals() != "1 to update, 1 kept" || !strings.Contains(text, "taken over from bundle a") || !strings.Contains(text, "evenkeel delete gone") {
		t.Error(text)
	}
}

func TestNamingABundleIsNoTakeover(t *testing.T) {
	const stays, goes = "{apiVersion: v1, kind: ConfigMap, metadata: {name: stays}}", "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: goes}}"
	for _, names := range [][2]string{{"", "shop"}, {"shop", ""}} {
		p := Revisions([]render.Bundle{bundleOf(t, names[0], stays+goes)}, []render.Bundle{bundleOf(t, names[1], stays)})
		if p.totals() != "1 to prune, 1 unchanged" {
			t.Errorf("from %q to %q: %s", names[0], names[1], p.totals())
		}
	}
}

func TestRealCRDUpgradeFitsAComment(t *testing.T) {
	root := os.Getenv("EVENKEEL_CORPUS")
	if root == "" {
		t.Skip("needs real manifests: set EVENKEEL_CORPUS to a directory of them")
	}
	load := func(version string) []render.Bundle {
		bundles, err := render.Load(t.Context(), filepath.Join(root, "gateway-api", version, "crds"), render.Options{CacheDir: t.TempDir()})
		if err != nil {
			t.Fatal(err)
		}
		return bundles
	}
	text, markdown, _ := views(t, Revisions(load("v0.6.2"), load("v1.2.1")))
	if len(text) < 2*markdownLimit || len(markdown) > markdownLimit {
		t.Errorf("%d bytes of text, and %d of Markdown", len(text), len(markdown))
	}
	for _, want := range []string{"version v1alpha2 goes away", "**Cut to fit:**", "<details><summary>update <code>CustomResourceDefinition/referencegrants"} {
		if !strings.Contains(markdown, want) {
			t.Errorf("the comment lacks %q", want)
		}
	}
}
