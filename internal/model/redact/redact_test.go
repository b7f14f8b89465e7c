package redact

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/test/marker"
)

// fresh gives the test a redactor that knows nothing, and returns its clock.
func fresh(t testing.TB) *time.Time {
	now := time.Now()
	old := known
	known = newIndex(func() time.Time { return now })
	t.Cleanup(func() { known = old })
	return &now
}

func parse(t testing.TB, text string) object.Map {
	t.Helper()
	var m object.Map
	if err := yaml.Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func objectOf(t testing.TB, text string) bundle.Object {
	return bundle.Object{Unstructured: &unstructured.Unstructured{Object: parse(t, text)}}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestString(t *testing.T) {
	fresh(t)
	const password = `pa55"word`
	const key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nQUJDREVGR0hJSktMTU5PUFFSU1RVVldY\n-----END KEY-----\n"
	long := strings.Repeat("0123456789-", 20)
	Add(password, password+"-and-more", "postgres", "admin", "true", key, long, "two words😀 more", "postgres://app:s3cr%2Ft-pw@db/x",
		"port: 1\napi_key = \"k3y-in-a-file\"\n")
	wrapped := encoded(strings.Repeat("x", 53) + password)
	for text, want := range map[string]string{
		"db://" + password + "@host":                              "db://(hidden)@host",
		fmt.Sprintf("%q", password):                               `"(hidden)"`,
		password + "-and-more":                                    Hidden,
		password + password:                                       Hidden,
		"a=pa55%22word&b=%41":                                     "a=(hidden)&b=%41",
		"x " + encoded(password+"!") + " y":                       "x (hidden) y",
		wrapped[:76] + "\n  " + wrapped[76:] + "\nnext: 1":        "(hidden)\nnext: 1",
		fmt.Sprintf("%x", sha256.Sum256([]byte(password))):        Hidden,
		fmt.Sprintf("sum-%.10x", sha256.Sum256([]byte(password))): "sum-(hidden)",
		strings.ReplaceAll(key, "\n", "\n  "):                     "-----BEGIN KEY-----\n  (hidden)\n  (hidden)\n  -----END KEY-----\n  ",
		"<" + long + ">":                                          "<(hidden)>",
		"a: two\n    words😀 more":                                 "a: (hidden)",
		`two words\ud83d\ude00 more`:                              Hidden,
		"PGPASSWORD=s3cr/t-pw":                                    "PGPASSWORD=(hidden)",
		"--key k3y-in-a-file":                                     "--key (hidden)",
		"image: postgres, user: admin, on: true":                  "image: postgres, user: admin, on: true",
		`100% \ & ' %4`:                                           `100% \ & ' %4`,
	} {
		if got := String(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestNoSpellingOfASecretSurvives(t *testing.T) {
	fresh(t)
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		m := marker.New(r, 1+r.IntN(3))
		copied := m.Value
		lines := strings.Split(copied, "\n")
		if r.IntN(2) == 0 {
			copied = "  " + strings.Join(lines[r.IntN(len(lines)):], "\r\n    ")
		}
		spelt, names := marker.Spell(r, copied, 2)
		text := "before " + spelt + " after"
		if got := String(text); got != text {
			t.Fatalf("seed %d: %q became %q before it was taught", seed, text, got)
		}
		Add(m.Value)
		got := String(text)
		if m.In(got) || !strings.Contains(got, Hidden) || !strings.HasPrefix(got, "before ") || !strings.HasSuffix(got, " after") {
			t.Fatalf("seed %d, %q: %q became %q", seed, names, text, got)
		}
	}
}

func TestLearnFindsEverySecretOfABundle(t *testing.T) {
	const value = "the-s3cret-value"
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: " + value + "}}"
	block := "apiVersion: v1\nkind: Secret\nmetadata:\n  name: NAME\ndata:\n  k: " + encoded(value) + "\n"
	asJSON := `{"kind":"Secret","stringData":{"k":"` + value + `"}}`
	holding := func(text string) bundle.Bundle {
		return bundle.Bundle{Objects: []bundle.Object{objectOf(t, text)}}
	}
	embedding := func(text string) bundle.Bundle {
		return holding(fmt.Sprintf("{kind: ConfigMap, data: {file: %q}}", text))
	}
	for name, b := range map[string]bundle.Bundle{
		"stringData":     holding(secret),
		"data":           holding(block),
		"not encoded":    holding("{kind: Secret, data: {k: " + value + "}}"),
		"misspelt":       holding("{kind: Secret, stringdata: {k: {inner: [" + value + "]}}}"),
		"omitted":        {Omitted: []bundle.Omitted{{Object: objectOf(t, secret)}}},
		"hook":           {Release: &bundle.Release{Hooks: []bundle.Hook{{Object: objectOf(t, secret)}}}},
		"generated":      {Release: &bundle.Release{Values: chart.Values{Data: []byte(`[{"text":"` + value + `"}]`)}}},
		"in an object":   holding("{kind: Copy, spec: {objects: [" + secret + "]}}"),
		"as YAML":        embedding("kind: ConfigMap\n---\n" + block),
		"as JSON":        embedding(asJSON),
		"twice embedded": embedding(fmt.Sprintf("{kind: ConfigMap, data: {file: %q}}", asJSON)),
		"in a script":    embedding("set -e\nkubectl apply -f - <<EOF\n" + block + "EOF\n"),
		"in a command":   embedding("echo '" + asJSON + "' | kubectl apply -f -"),
		"in a template":  embedding(strings.Replace(block, "NAME", "{{ .Name }}-x", 1) + "  other: {{ .Other }} x\n"),
		"by an alias":    embedding("kind: Secret\nanchors: [&a " + value + "]\nstringData: {k: *a}"),
		"in a Secret":    holding("{kind: Secret, data: {file: " + encoded(secret) + "}}"),
	} {
		t.Run(name, func(t *testing.T) {
			fresh(t)
			Learn(&b)
			if got := String("is " + value); got != "is (hidden)" {
				t.Error(got)
			}
		})
	}
}

// A chart can put any text in an object, and it is read here, where no limit on memory holds.
func TestAnEmbeddedTextCostsLittleMemory(t *testing.T) {
	const head = "kind: Secret\nstringData:\n  k: the-s3cret-value\n"
	for name, text := range map[string]string{
		"aliases":        head + "  a: &a " + strings.Repeat("x", 50_000) + "\n  b: [" + strings.Repeat("*a,", 2000) + "]",
		"an alias cycle": head + "  a: &a [*a, *a]",
		"dense":          head + "b: [" + strings.Repeat("a,", 1<<20) + "]",
		"a value, often": head + "  b: [" + strings.Repeat("z,", 900) + "]\nc: " + strings.Repeat("z ", 10_000),
	} {
		t.Run(name, func(t *testing.T) {
			fresh(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			LearnObject(object.Map{"text": text})
			shown := Content(text)
			runtime.ReadMemStats(&after)
			if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 100 {
				t.Errorf("%d bytes took %d MiB", len(text), used)
			}
			if strings.Contains(shown, "s3cret") || String("the-s3cret-value") != Hidden {
				t.Error("the value is not hidden")
			}
		})
	}
}

func TestATextThatEmbedsTooManyValuesIsHiddenWhole(t *testing.T) {
	fresh(t)
	text := "kind: Secret\nstringData:\n"
	for i := range 1001 {
		text += fmt.Sprintf("  k%d: v%[1]d\n", i)
	}
	if got := Content(text); got != Hidden {
		t.Errorf("got %.50q", got)
	}
}

func TestNamesAreNeverHidden(t *testing.T) {
	fresh(t)
	Learn(&bundle.Bundle{Objects: []bundle.Object{objectOf(t, "{kind: Secret, stringData: {a: shop-prod, b: orders-db, c: my-bundle}}")}})
	Learn(&bundle.Bundle{Spec: config.Bundle{Name: "my-bundle"}, Objects: []bundle.Object{
		objectOf(t, "{kind: Service, metadata: {name: orders-db-headless, namespace: shop-prod}}"),
	}})
	const names = "bundle my-bundle: shop-prod/Service/orders-db-headless."
	if got := String(names + " It has orders-db."); got != names+" It has (hidden)." {
		t.Error(got)
	}
}

func TestContentHidesShortValuesToo(t *testing.T) {
	fresh(t)
	owner := new(bundle.Bundle)
	HoldDecrypted(owner, []string{"hunter2", "true", "1", "p<$s", "correcthorse"})
	for text, want := range map[string]string{
		"a: " + encoded("hunter2") + " b: " + encoded("app:correcthorse"): "a: (hidden) b: (hidden)",
		encoded("p<$s"):                             Hidden,
		encoded("hunter22"):                         encoded("hunter22"),
		`pw=p%3C%24s {"pw":"p\u003c$s"}`:            `pw=(hidden) {"pw":"(hidden)"}`,
		`"first\nhunter2"`:                          `"first\n(hidden)"`,
		"-p hunter2 -q hunter22 true 1":             "-p (hidden) -q hunter22 true 1",
		"kind: Secret\nstringData:\n  pin: abc\n":   "kind: Secret\nstringData:\n  pin: (hidden)\n",
		"kind: Secret\ndata:\n  pin: YWJj\nabcd: 1": "kind: Secret\ndata:\n  pin: (hidden)\nabcd: 1",
	} {
		if got := Content(text); got != want || String(text) != text {
			t.Errorf("%q became %q, and in a message %q", text, got, String(text))
		}
	}
}

func TestWhatIsNoLongerInForceIsForgotten(t *testing.T) {
	now := fresh(t)
	revision := func(n int) *bundle.Bundle {
		b := &bundle.Bundle{Objects: []bundle.Object{objectOf(t, fmt.Sprintf("{kind: Secret, stringData: {k: password-%04d}}", n))}}
		Learn(b)
		return b
	}
	held := func() int {
		known.mu.RLock()
		defer known.mu.RUnlock()
		return len(known.held)
	}
	inForce := *revision(0)
	const revisions = 40
	for n := 1; n <= revisions; n++ {
		*now = now.Add(retention / 2)
		revision(n)
		for tries := 0; held() > 1; tries++ {
			if tries == 10_000 {
				t.Fatal("a bundle that nothing refers to is still held")
			}
			runtime.GC()
		}
	}
	const want = "(hidden) password-0001 password-0035 (hidden) (hidden)"
	if got := String("password-0000 password-0001 password-0035 password-0038 password-0040"); got != want || len(known.terms) > 30 {
		t.Errorf("got %s, from %d terms", got, len(known.terms))
	}
	runtime.KeepAlive(inForce)
}

func TestConcurrentUse(t *testing.T) {
	fresh(t)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			for j := range 200 {
				value := fmt.Sprintf("secret-%d-%03d", i, j)
				Add(value)
				if got := String(value); got != Hidden {
					t.Error(got)
				}
			}
		})
	}
	all.Wait()
}

func TestError(t *testing.T) {
	fresh(t)
	Add("the-s3cret")
	clean := errors.New("clean")
	err := Error(errors.Join(clean, problem.Hint(fmt.Errorf("the-s3cret: %w", fs.ErrNotExist), "drop the-s3cret")))
	if err.Error() != "clean\n(hidden): file does not exist" || !slices.Equal(problem.Hints(err), []string{"drop (hidden)"}) {
		t.Errorf("got %q with hints %q", err, problem.Hints(err))
	}
	if !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, clean) || Error(nil) != nil {
		t.Error("the causes are lost")
	}
	for part := problem.Split(err)[1]; part != nil; part = errors.Unwrap(part) {
		if text := fmt.Sprintf("%v %#v", part, part); strings.Contains(text, "s3cret") {
			t.Error(text)
		}
	}
}

func TestJSONStaysValidAndKeepsIdentifiers(t *testing.T) {
	fresh(t)
	Add(`","b":"x`, "2026-01-02", "pruned-object", `a"b\c<d>e`)
	const text = `{"a":"","b":"x","name": "pruned-object","since":"2026-01-02T03:04:05Z","pruned-object":["is a\"b\\c\u003cd>e!"],"n":1}`
	got := JSON([]byte(text))
	if want := strings.Replace(text, `a\"b\\c\u003cd>e`, Hidden, 1); string(got) != want || !json.Valid(got) {
		t.Errorf("got %s", got)
	}
}

func TestFormerCopiesAreFoundByTheirPlace(t *testing.T) {
	fresh(t)
	Add("old-s3cret")
	before := parse(t, `{image: "web:1", env: [{value: "db://old-s3cret"}, {value: same}], map: {old-s3cret: x}, file: "same\n  old-s3cret\n"}`)
	places := Places(before)
	if want := []string{"/env/value", "/file", "/map"}; !slices.Equal(places, want) {
		t.Errorf("got %q", places)
	}
	fresh(t)
	former := Former(before, parse(t, `{image: "web:2", env: [{value: same}]}`), places)
	slices.Sort(former)
	if want := []string{"db://old-s3cret", "old-s3cret", "old-s3cret"}; !slices.Equal(former, want) {
		t.Errorf("got %q", former)
	}
}

func FuzzString(f *testing.F) {
	fresh(f)
	Add("the-s3cret", "a b\\c%d'e&f")
	f.Add(`x\u00e9%41&amp;'' ` + encoded("the-s3cret") + "\n kind: Secret\ndata: {a: b}")
	f.Add("\nkind: Secret\na: &a [*a, {? [b]: c}]\nstringData: {<<: *a, k: !!binary aGk=}\n#")
	f.Fuzz(func(t *testing.T, text string) {
		if got := Content(text + "the-s3cret" + text); strings.Contains(got, "the-s3cret") {
			t.Error(got)
		}
	})
}

// large is a bundle of 50,000 objects, a fifth of them Secrets.
func large(b *testing.B) *bundle.Bundle {
	all := new(bundle.Bundle)
	for i := range 10_000 {
		for _, text := range []string{
			"{kind: Secret, metadata: {name: app-%[1]d, namespace: shop}, stringData: {password: password-of-%[1]d}}",
			"{kind: ConfigMap, metadata: {name: app-%[1]d, namespace: shop}, data: {url: 'https://example.com/app/%[1]d'}}",
			"{kind: ServiceAccount, metadata: {name: app-%[1]d, namespace: shop}}",
			"{kind: Service, metadata: {name: app-%[1]d, namespace: shop}, spec: {selector: {app: a}, ports: [{port: 80, targetPort: 8080}]}}",
			"{kind: Deployment, metadata: {name: app-%[1]d, namespace: shop}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}," +
				" spec: {serviceAccountName: a, containers: [{name: main, image: 'registry.example.com/app:1.%[1]d'}]}}}}",
		} {
			all.Objects = append(all.Objects, objectOf(b, fmt.Sprintf(text, i)))
		}
	}
	return all
}

func BenchmarkLargeBundle(b *testing.B) {
	all := large(b)
	b.Run("Learn", func(b *testing.B) {
		for b.Loop() {
			fresh(b)
			Learn(all)
		}
	})
	fresh(b)
	Learn(all)
	b.Run("Places", func(b *testing.B) {
		for b.Loop() {
			for _, o := range all.Objects {
				Places(o.Object)
			}
		}
	})
	b.Run("String", func(b *testing.B) {
		for b.Loop() {
			String(`shop/Deployment/app-1234 (apps/app-1234.yaml:40): spec.replicas: Invalid value: "password-of-1234": must be a number`)
		}
	})
}
