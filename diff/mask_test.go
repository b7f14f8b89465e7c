package diff

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/plan"
	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/marker"
)

func TestSecretValuesNeverAppear(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: VALUE}}\n---\n"
	for name, tc := range map[string]struct{ text, says string }{
		"stringData":   {secret, "data.password"},
		"data":         {"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: BASE64}}", "+  password: (hidden) (new)"},
		"no map":       {"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: VALUE}", "data is not a map"},
		"not base64":   {"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: VALUE}}", "password"},
		"annotation":   {"{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {kapp.k14s.io/original: 'p: VALUE'}}}", "kapp.k14s.io/original"},
		"last applied": {"{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {kubectl.kubernetes.io/last-applied-configuration: VALUE}}}", ""},
		"copied":       {secret + "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {url: 'db://VALUE@host', b: BASE64, sum: SUM}}", "db://(hidden)@host (new)"},
		"checksum":     {deployment("annotations: {checksum/secret: x-SUM}", "", ""), "checksum/secret: (checksum) (new)"},
		"bare digest":  {deployment("", "", "env: [{name: ROLL, value: SUM}]"), "value: (checksum) (new)"},
		"salted":       {"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {auth: 'u:generatedSHORT'}}", "u:(generated) (new)"},
		"hook":         {strings.Replace(secret, "name: s", "name: s, annotations: {argocd.argoproj.io/hook: PostDelete}", 1) + deployment("", "", "args: [-p, VALUE]"), "(hidden) (new)"},
		"key":          {secret + "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {VALUE: a, VALUE.b: b}}", "+  (hidden).b (new): b"},
		"reference":    {secret + "{apiVersion: example.com/v1, kind: Copy, metadata: {name: c}, spec: {ref: {kind: VALUE, namespace: VALUE}}}", "kind: (hidden) (new)"},
		"as a string":  {`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {s: "kind: Secret\ndata:\n  password: BASE64\n"}}`, "password: (hidden)"},
		"embedded": {
			"{apiVersion: example.com/v1, kind: Copy, metadata: {name: c}, spec: {objects: [{apiVersion: v1, kind: Secret, stringData: {password: VALUE}}]}}",
			"password: (hidden) (new)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var forms []string
			with := func(value string) string {
				encoded := base64.StdEncoding.EncodeToString([]byte(value))
				sum := fmt.Sprintf("%x", sha256.Sum256([]byte(value)))
				forms = append(forms, value, encoded, sum[:7])
				return strings.NewReplacer("VALUE", value, "BASE64", encoded, "SUM", sum, "SHORT", sum[:7]).Replace(tc.text)
			}
			old := with("first-pa55word")
			now := with("second-pa55word")
			for i, p := range []*Plan{between(t, old, now), between(t, "", now), between(t, old, "")} {
				text, markdown, data := views(t, p)
				if i == 0 && !strings.Contains(data, tc.says) {
					t.Errorf("want %q in\n%s", tc.says, data)
				}
				for _, form := range forms {
					if strings.Contains(text+markdown+data, form) {
						t.Errorf("%q appears in\n%s", form, data)
					}
				}
			}
		})
	}
}

func TestNoCopyOfASecretAppears(t *testing.T) {
	places := []string{
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {file: %s}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {note: %s}}}",
		"{apiVersion: example.com/v1, kind: Copy, metadata: {name: c}, spec: {? %s : 1}}",
		deployment("", "", "env: [{name: %s, value: a}]"),
		deployment("", "", "args: [%s]"),
	}
	homes := []func(quoted string) string{
		func(quoted string) string {
			return "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: " + quoted + "}}"
		},
		func(quoted string) string {
			return "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {config.kubernetes.io/local-config: 'true'}}, stringData: {k: " + quoted + "}}"
		},
		func(quoted string) string {
			return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: s}, data: {s: %q}}", "kind: Secret\nstringData:\n  k: "+quoted+"\n")
		},
	}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		place := places[r.IntN(len(places))]
		var markers []marker.Marker
		revision := func() []render.Bundle {
			m := marker.New(r, 1+r.IntN(2))
			markers = append(markers, m)
			spelt, _ := marker.Spell(r, m.Value, 1+r.IntN(2))
			return []render.Bundle{
				bundleOf(t, "copy", fmt.Sprintf(place, strconv.Quote(spelt))),
				bundleOf(t, "home", homes[r.IntN(len(homes))](strconv.Quote(m.Value))),
			}
		}
		p := Revisions(revision(), revision())
		text, markdown, data := views(t, p)
		shown := slices.ContainsFunc(markers, func(m marker.Marker) bool { return m.In(text + markdown + data) })
		if shown || !strings.Contains(p.Bundles[0].Changes[0].Diff, "(new)") {
			t.Fatalf("seed %d:\n%s", seed, data)
		}
	}
}

func TestACommonWordIsHiddenOnlyInItsSecret(t *testing.T) {
	text, _, _ := views(t, between(t, "", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {user: postgres}}\n---\n"+deployment("", "", "image: postgres")))
	if !strings.Contains(text, "image: postgres") || !strings.Contains(text, "user: (hidden)") {
		t.Error(text)
	}
}

func TestAMaskedObjectShowsOnlyKnownPaths(t *testing.T) {
	with := func(value, image string) bundle.Object {
		text := deployment("labels: {key-"+value+": a}", "", "image: "+image+", env: [{name: 'N "+value+"'}, {name: TOKEN, value: '"+value+"'}]")
		return bundle.Object{Unstructured: bundleOf(t, "app", text).Objects[0].Unstructured}
	}
	git := with("marlinspike", "b")
	git.Masked = with("", "b").Unstructured
	step := &plan.Step{Object: &git, Action: plan.Update, Masked: true, Preview: plan.Preview{Before: with("swordfish", "a").Unstructured, After: git.Unstructured}}
	step.ID = git.ID()
	c := publisher{ModeDryRun}.change(step)
	const container = "spec.template.spec.containers[name=web]"
	if got, want := strings.Join(c.Fields, " "), "metadata.labels "+container+".env "+container+".env[name=TOKEN].value "+container+".image"; got != want || c.Diff != "" {
		t.Errorf("got  %s\nwant %s\n%s", got, want, c.Diff)
	}
}
