package migrate

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func (w *world) allow(paths ...string) {
	w.Allowed = nil
	for _, path := range paths {
		pattern, err := fields.ParsePattern(path)
		w.must(err)
		w.Allowed = append(w.Allowed, pattern)
	}
}

func TestAFieldIsAllowedAndNoOther(t *testing.T) {
	w := newWorld(t)
	const tls = "tls: {type: object, properties: {key: {type: string}, ca: {type: string}, mode: {type: string, default: plain}}}"
	w.install(widgets.With("v1* size colour colourful", tls+", "+listOf("rules", "hue: {type: string}", "")))
	w.create("v1", 0, 1, "size: s0, colour: c, colourful: very, tls: {key: k, ca: c}, rules: [{name: a, hue: h}]")
	incoming := widgets.With("v1* size", listOf("rules", "", ""))
	for _, c := range []struct {
		allowed []string
		want    string
	}{
		{nil, "'widgets.$GROUP:spec.colour,widgets.$GROUP:spec.colourful,widgets.$GROUP:spec.rules[*].hue,widgets.$GROUP:spec.tls' "},
		{[]string{"spec.colour", "spec.tls", "spec.rules"}, "=widgets.$GROUP:spec.colourful "},
		{[]string{"spec.colour*", "spec.tls.key", "spec.rules[*].hue"}, "=widgets.$GROUP:spec.tls "},
		{[]string{"spec.colour*", "spec.tls", "spec.rules[name=b].hue"}, "='widgets.$GROUP:spec.rules[*].hue' "},
	} {
		w.allow(c.allowed...)
		w.wantText(w.sync(incoming), c.want)
	}
	w.allow("spec.colour*", "spec.tls.key", "spec.tls.ca", "spec.rules[name=a].hue")
	w.must(w.sync(incoming))
	if colours, err := w.saved(); fmt.Sprint(colours, err) != "[c] <nil>" {
		t.Errorf("saved %v, %v", colours, err)
	}
}

func TestANullThatGetsADefaultIsALoss(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.With("v1* size", "limit: {type: integer, nullable: true}"))
	w.create("v1", 0, 1, "limit: null")
	w.create("v1", 1, 2, "size: s")
	w.wantText(w.sync(widgets.With("v1* size", "limit: {type: integer, default: 3}")), "would lose spec.limit in 1 of 2 objects")
}

func TestZerosThatAWebhookOmitsAreALoss(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.With("v1alpha1* size", "purge: {type: boolean}, replicas: {type: integer}"))
	w.create("v1alpha1", 0, 1, "size: s, purge: false, replicas: 0")
	w.create("v1alpha1", 1, 2, "size: s, purge: true")
	clientConfig, _ := w.serve(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(strings.NewReplacer(`"purge":false,`, "", `"replicas":0,`, "").Replace(string(body))))
		widgets.Converter{"v1alpha1": "size", "v1": "size"}.ServeHTTP(rw, r)
	}))
	incoming := widgets.With("v1* size", "purge: {type: boolean, default: true}, replicas: {type: integer, default: 3}") + widgets.Webhook(clientConfig)
	w.wantText(w.sync(incoming), "would lose 2 fields in 1 of 2 objects", "spec.purge: $NS/w0", "spec.replicas: $NS/w0")
	w.wantStored("v1alpha1", 0, 1, "size: s, purge: false, replicas: 0")
}

func TestWhatGitRemovesIsNoLoss(t *testing.T) {
	s := schemaWith(t, parse(t, `{type: object, properties: {colour: {type: string}, rules: {type: array, items: {type: object, properties: {port: {type: integer, default: 443}}}},
		tags: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}}}`))
	const colour = `{"f:spec":{"f:colour":{}}}`
	for _, c := range []struct {
		name, spec, git string
		owners          map[string]string
		want            verdict
	}{
		{"git drops it", "{colour: red}", "{}", map[string]string{"git": colour}, intended},
		{"git keeps it", "{colour: red}", "{colour: red}", map[string]string{"git": colour}, forbidden},
		{"another shares it", "{colour: red}", "{}", map[string]string{"git": colour, "other": colour}, forbidden},
		{"another has set it", "{colour: red}", "{}", map[string]string{"other": colour}, forbidden},
		{"nobody owns it", "{colour: red}", "{}", nil, forbidden},
		{"git has only made the map", "{colour: red}", "{}", map[string]string{"git": `{"f:spec":{}}`}, forbidden},
		{"in git's list", "{rules: [{a: b}]}", "{rules: [{}]}", map[string]string{"git": `{"f:spec":{"f:rules":{}}}`}, intended},
		{"in another item of git's list", "{rules: [{a: b}]}", "{rules: [{}, {a: b}]}", map[string]string{"git": `{"f:spec":{"f:rules":{}}}`}, forbidden},
		{"a list of nothing but defaults", "{rules: [{port: 443}]}", "{}", nil, forbidden},
		{"in git's atomic map", "{tags: {a: b}}", "{}", map[string]string{"git": `{"f:spec":{"f:tags":{}}}`}, intended},
	} {
		u := &unstructured.Unstructured{Object: parse(t, "spec: "+c.spec)}
		var entries []metav1.ManagedFieldsEntry
		for manager, set := range c.owners {
			entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(set)})
		}
		u.SetManagedFields(entries)
		terms := Terms{IntentFor: func(object.ID, *metav1.ObjectMeta) (Intent, bool) {
			return Intent{Managers: []string{"git"}, Content: parse(t, "spec: "+c.git)}, true
		}}
		g := gaps(u.Object, parse(t, "spec: {}"), s.Structural, false)[0]
		if got := terms.judge(g, u, s.Structural); got != c.want {
			t.Errorf("%s: verdict %d, want %d", c.name, got, c.want)
		}
	}
}
