package helm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/task"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/release"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// site is a namespace in which a test renders one bundle again and again.
type site struct {
	*kube.Client
	t       *testing.T
	cluster *cluster.Cluster
	now     time.Time
}

var sites atomic.Int32

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	cp := controlplane.Shared(t)
	namespace := fmt.Sprint("chart-", sites.Add(1))
	c, err := cluster.Connect(cp.Config, namespace)
	if err != nil {
		t.Fatal(err)
	}
	s := &site{Client: kube.New(t, cp.Config, namespace), t: t, cluster: c, now: time.Now()}
	s.CreateNamespace(namespace)
	return s
}

func (s *site) input(given files) request {
	in := input(given)
	in.Cluster = release.Reader{Cluster: s.cluster, Bundle: in.Spec.Name}
	in.Spec.Namespace = s.Namespace
	in.Options.Now = func() time.Time { return s.now }
	return in
}

// save renders a chart and saves its values, as a sync would.
func (s *site) save(given files) *bundle.Bundle {
	s.t.Helper()
	b := mustRender(s.t, s.input(given))
	if b.Release.Unsaved {
		if err := release.SaveValues(s.t.Context(), s.cluster, b.Release.Values); err != nil {
			s.t.Fatal(err)
		}
	}
	return b
}

// wantStable checks that another render gives the same data and has nothing to save.
func (s *site) wantStable(given files, b *bundle.Bundle) {
	s.t.Helper()
	again := mustRender(s.t, s.input(given))
	if !maps.Equal(data(again), data(b)) || again.Release.Unsaved {
		s.t.Errorf("then %q\nnow %q\nunsaved: %v", data(b), data(again), again.Release.Changes)
	}
}

func (s *site) apply(b *bundle.Bundle) {
	s.t.Helper()
	for _, o := range b.Objects {
		s.Apply("test", string(manifest.Marshal(o.Object)))
	}
}

const random = "{{ randAlphaNum 16 | quote }}"

func TestEveryFunctionIsStable(t *testing.T) {
	s := newSite(t)
	calls := []string{
		"randAlphaNum 20", "randAlpha 20", "randAscii 20", "randNumeric 20", "randBytes 20", "randInt 0 1000000000", "uuidv4",
		`shuffle "abcdefghijklmnopqrstuvwxyz"`, `genPrivateKey "ecdsa"`, `bcrypt "x"`, `htpasswd "u" (randAlpha 9)`, `encryptAES "k" "text"`,
		"now", "now | unixEpoch", `date "2006-01-02 15:04:05" ""`, "htmlDate nil", "ago 5", `toDate "2006" "2020" | durationRound`,
		`(genCAWithKey "ca" 9 (genPrivateKey "ecdsa")).Cert`, `(genSelfSignedCertWithKey "a" (list "10.0.0.1") nil 9 (genPrivateKey "ed25519")).Cert`,
		`(genSignedCertWithKey "b" nil nil 9 (genCA "ca" 9) (genPrivateKey "ecdsa")).Cert`, `(genSelfSignedCert "c" nil nil 9).Key`,
		`tpl "{{ randAlpha 9 }}" .`,
	}
	var lines []string
	for i, call := range calls {
		lines = append(lines, fmt.Sprintf("k%d: {{ %s | toString | quote }}", i, call))
	}
	chart := files{"templates/a.yaml": secret("s", lines...)}
	first := s.save(chart)
	s.now = s.now.Add(48 * time.Hour)
	s.wantStable(chart, first)

	// They are stable because they were stored, not because they are constant.
	s.Delete("Secret/evenkeel-generated-app")
	for key, text := range data(s.save(chart)) {
		if text == data(first)[key] && key != "s.k17" {
			t.Errorf("%s is %q with and without the store", key, text)
		}
	}
}

func TestUnrelatedChangesMoveNoValue(t *testing.T) {
	one := func(text string) files { return files{"templates/a.yaml": text} }
	users := func(list string) files {
		return files{"values.yaml": "users: " + list, "templates/a.yaml": "{{ range .Values.users }}\n" + secret("{{ . }}", "p: "+random) + "{{ end }}"}
	}
	const once = `{{ define "once" }}{{ if not .Values.p }}{{ $_ := set .Values "p" (randAlphaNum 16) }}{{ end }}{{ .Values.p | quote }}{{ end }}`
	base := one(secret("s", "p: "+random))
	for name, c := range map[string]struct {
		before, after files
		// moved maps keys of the second render to those of the first, where they differ.
		moved map[string]string
	}{
		"a call in front":       {before: base, after: one(secret("s", "a: "+random, "p: "+random))},
		"a call behind":         {before: base, after: one(secret("s", "p: "+random, "z: "+random))},
		"an object in front":    {before: base, after: one(secret("new", "p: "+random) + secret("s", "p: "+random))},
		"a file in front":       {before: base, after: files{"templates/z.yaml": secret("z", "p: "+random), "templates/a.yaml": base["templates/a.yaml"]}},
		"an unused call":        {before: base, after: one("{{ $_ := randAlphaNum 16 }}\n" + base["templates/a.yaml"])},
		"the file renamed":      {before: base, after: files{"templates/deep/b.yaml": base["templates/a.yaml"]}},
		"moved into a variable": {before: base, after: one("{{ $a := randAlphaNum 16 }}{{ $p := randAlphaNum 16 }}\n" + secret("s", "p: {{ quote $p }}", "a: {{ quote $a }}"))},
		"swapped":               {before: one(secret("s", "a: "+random, "b: "+random)), after: one(secret("s", "b: "+random, "a: "+random))},
		"one dropped":           {before: one(secret("s", "a: "+random, "b: "+random)), after: one(secret("s", "b: "+random))},
		"a user in front":       {before: users("[bob, eve]"), after: users("[ann, bob, eve]")},
		"a user replaced":       {before: users("[bob, eve]"), after: users("[ann, eve]")},
		"the object renamed":    {before: base, after: one(secret("t", "p: "+random)), moved: map[string]string{"t.p": "s.p"}},
		"another first caller": {
			before: files{"templates/_h.tpl": once, "templates/a.yaml": secret("s", `p: {{ include "once" . }}`)},
			after:  files{"templates/_h.tpl": once, "templates/a.yaml": secret("s", `p: {{ include "once" . }}`), "templates/z.yaml": secret("z", `p: {{ include "once" . }}`)},
			moved:  map[string]string{"z.p": "s.p"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			before := data(s.save(c.before))
			b := s.save(c.after)
			for key, text := range data(b) {
				if old, ok := c.moved[key]; ok {
					key = old
				}
				for oldKey, oldText := range before {
					if (key == oldKey) != (text == oldText) {
						t.Errorf("%s is %q; %s was %q", key, text, oldKey, oldText)
					}
				}
			}
			s.wantStable(c.after, b)
			if reverted := data(s.save(c.before)); !maps.Equal(reverted, before) {
				t.Errorf("after a revert: %q, want %q", reverted, before)
			}
		})
	}
}

func TestValuesInsideOneFieldStayApart(t *testing.T) {
	s := newSite(t)
	config := func(sections ...string) files {
		lines := []string{"conf: |"}
		for _, name := range sections {
			lines = append(lines, "  ["+name+"]", "  password = {{ randAlphaNum 16 }}")
		}
		return files{"templates/a.yaml": secret("s", lines...)}
	}
	before := data(s.save(config("db", "cache")))["s.conf"]
	if after := data(s.save(config("mail", "db", "cache")))["s.conf"]; !strings.HasSuffix(after, before) {
		t.Errorf("was\n%sis\n%s", before, after)
	}
}

func TestValuesFollowTheirListItems(t *testing.T) {
	s := newSite(t)
	render := func(args, users string) string {
		b := s.save(files{"values.yaml": "{args: " + args + ", users: " + users + "}", "templates/a.yaml": `
{apiVersion: x.io/v1, kind: X, metadata: {name: x},
 args: [{{ range .Values.args }}{{ . }}, {{ end }}--token={{ randAlphaNum 16 }}],
 users: [{{ range .Values.users }}{login: {{ . }}, password: {{ randAlphaNum 16 }} }, {{ end }}]}`})
		return string(manifest.Marshal(b.Objects[0].Object))
	}
	before := render("[-a]", "[bob, eve]")
	after := render("[-a, -b]", "[ann, bob, eve]")
	for _, item := range regexp.MustCompile(`--token=\w+|login: \w+\s+password: \S+`).FindAllString(before, -1) {
		after = strings.Replace(after, item, "kept", 1)
	}
	if strings.Count(after, "kept") != 3 {
		t.Errorf("was\n%sis\n%s", before, after)
	}
}

func TestAnnotationsIdentifyAValueUnlessTheyAreChecksums(t *testing.T) {
	s := newSite(t)
	annotated := func(text string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {a: '" + text + "'}}}\n"
	}
	const id = "{{ $id := uuidv4 }}\n"
	first := s.save(files{"templates/a.yaml": id + annotated("{{ $id }}")}).Objects[0].GetAnnotations()["a"]
	if got := data(s.save(files{"templates/a.yaml": id + annotated("{{ $id }}") + secret("s", "id: {{ $id }}")}))["s.id"]; got != first {
		t.Errorf("a second use changed %q to %q", first, got)
	}

	users := func(list string) files {
		return files{
			"values.yaml": "users: " + list, "templates/a.yaml": annotated(`{{ include "app/templates/s.yaml" . | sha256sum }}`),
			"templates/s.yaml": "{{ range .Values.users }}\n" + secret("{{ . }}", "p: "+random) + "{{ end }}",
		}
	}
	if ann, bob := data(s.save(users("[ann]")))["ann.p"], data(s.save(users("[bob]")))["bob.p"]; ann == bob {
		t.Error("bob has ann's password")
	}
}

const reuse = `{{ $old := lookup "v1" "Secret" .Release.Namespace "s" }}` + "\n"

// A checksum includes the Secret's template a second time. If that made its own
// password, the checksum would change as soon as lookup found the real one.
func TestChecksumSeesTheRealValue(t *testing.T) {
	s := newSite(t)
	chart := func(user string) files {
		return files{
			"templates/s.yaml": reuse + secret("s", "user: "+user, `p: {{ if $old }}{{ $old.data.p | b64dec | quote }}{{ else }}`+random+`{{ end }}`,
				`q: {{ dig "data" "q" (randAlphaNum 16 | b64enc) $old | b64dec | quote }}`),
			"templates/c.yaml": configMap("c", `sum: "{{ include (print $.Template.BasePath "/s.yaml") . | sha256sum }}"`),
		}
	}
	first := s.save(chart("ann"))
	d := data(first)
	if text := "\n" + secret("s", "user: ann", fmt.Sprintf("p: %q", d["s.p"]), fmt.Sprintf("q: %q", d["s.q"])); d["c.sum"] != fmt.Sprintf("%x", sha256.Sum256([]byte(text))) {
		t.Error("the checksum is not that of the Secret")
	}
	s.apply(first)
	s.wantStable(chart("ann"), first)
	if changed := data(s.save(chart("bob"))); changed["c.sum"] == d["c.sum"] || changed["s.p"] != d["s.p"] {
		t.Errorf("was %q, is %q", d, changed)
	}
}

func TestOnlyOneOfTwoFirstSavesWins(t *testing.T) {
	s := newSite(t)
	chart := files{"templates/a.yaml": secret("s", "p: "+random)}
	loser := mustRender(t, s.input(chart))
	if s.Exists("Secret/evenkeel-generated-app") {
		t.Error("rendering stored the values")
	}
	winner := s.save(chart)
	if err := release.SaveValues(t.Context(), s.cluster, loser.Release.Values); !errors.Is(err, task.ErrStale) {
		t.Errorf("got %v", err)
	}
	s.wantStable(chart, winner)

	s.Patch("test", "Secret/evenkeel-generated-app", `{metadata: {annotations: {evenkeel.dev/format: "2"}}}`)
	_, err := render(t.Context(), s.input(chart))
	wantError(t, err, "newer evenkeel")
}

func TestErrorsHoldNoLookedUpValue(t *testing.T) {
	s := newSite(t)
	s.Apply("test", secret("s", "p: hunter2"))
	for _, action := range []string{
		`{{ fail $p }}`, `{{ tpl (print "{{" $p) . }}`, `{{ $p }}: [`, `{{ semver $p }}`,
		`{apiVersion: v1, kind: X, metadata: {name: x, labels: { {{ $p }}: 1 }}}`, `{{ lookup "v1" "Secret" "x" (print $p "/") }}`,
	} {
		_, err := render(t.Context(), s.input(files{"templates/a.yaml": reuse + `{{ with $old }}{{ $p := b64dec .data.p }}` + action + "{{ end }}"}))
		if message := wantError(t, err, "app/templates/a.yaml"); strings.Contains(message, "hunter2") {
			t.Errorf("%s: %s", action, message)
		}
	}
}

func TestClusterAnswers(t *testing.T) {
	s := newSite(t)
	s.Apply("test", configMap("found", "v: live"))
	in := s.input(files{
		"crds/w.yaml": "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ws.x.io}, spec: {group: x.io, names: {kind: W}, versions: [{name: v1, served: true}]}}",
		"templates/a.yaml": configMap("x",
			`one: {{ dig "data" "v" "none" (lookup "v1" "ConfigMap" .Release.Namespace "found") }}`,
			`list: "{{ range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}{{ .data.v }}{{ end }}"`,
			`none: "{{ lookup "v1" "ConfigMap" .Release.Namespace "none" | len }}{{ lookup "y.io/v1" "Y" "" "" | len }}"`,
			`has: {{ range list "apps/v1/Deployment" "x.io/v1/W" "batch/v1beta1" }}{{ $.Capabilities.APIVersions.Has . }}-{{ end }}`),
	})
	want := map[string]string{"x.one": "live", "x.list": "live", "x.none": "00", "x.has": "true-true-false-"}
	if got := data(mustRender(t, in)); !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	nobody, err := s.cluster.As("nobody")
	if err != nil {
		t.Fatal(err)
	}
	in.Cluster = release.Reader{Cluster: nobody, Bundle: in.Spec.Name}
	_, err = render(t.Context(), in)
	wantError(t, err, "lookup of "+s.Namespace+"/ConfigMap/found", "forbidden", "bundle's rights")
}

func TestUnreadableGroupIsNoAnswer(t *testing.T) {
	versions := apiVersions{"m.io/v1", "m.io/v1/*"}
	if has, err := versions.Has("m.io/v1"); !has || err != nil {
		t.Errorf("the version: %v, %v", has, err)
	}
	if _, err := versions.Has("m.io/v1/Metric"); !errors.Is(err, errUnreadable) {
		t.Errorf("the kind: %v", err)
	}
}
