package manifest_test

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

const head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"

func named(name string) string { return strings.Replace(head, "name: a", "name: "+name, 1) }

func parse(t *testing.T, text string, opts manifest.Options) []bundle.Object {
	t.Helper()
	objects, err := manifest.Parse("f.yaml", []byte(text), opts)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func contents(objects []bundle.Object) []object.Map {
	var all []object.Map
	for _, o := range objects {
		all = append(all, o.Object)
	}
	return all
}

func places(objects []bundle.Object) string {
	var all []string
	for _, o := range objects {
		all = append(all, fmt.Sprintf("%s@%s", o.GetName(), o.Origin))
	}
	return strings.Join(all, " ")
}

func message(err error) string { return fmt.Sprint(err, " ", problem.Hints(err)) }

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestSavedAnotherWay(t *testing.T) {
	first := head + "data:\n  text: |\n    é/😀\n    two\n"
	second := named("b")
	clean := first + "---\n" + second
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	firstJSON := "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\":\t\"ConfigMap\",\n\t\"metadata\": {\"name\": \"a\"},\n" +
		"\t\"data\": {\"text\": \"\\u00e9\\/\\ud83d\\ude00\\ntwo\\n\"}\n}\n"
	secondJSON := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
	want := contents(parse(t, clean, manifest.Options{}))
	if len(want) != 2 || object.StringAt(want[0], "data", "text") != "é/😀\ntwo\n" {
		t.Fatalf("the clean file gives %v", want)
	}
	for name, text := range map[string]string{
		"UTF-8 mark":        "\uFEFF" + clean,
		"joined marks":      "\uFEFF" + first + "\uFEFF---\n\uFEFF" + second,
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":          inUTF16("\uFEFF"+crlf, binary.LittleEndian),
		"UTF-16BE":          inUTF16("\uFEFF"+crlf, binary.BigEndian),
		"comment documents": "# one\n---\n\n  # two\n---\n" + first + "---\n---\nnull\n---\n" + second + "---\n# three",
		"notes":             "--- # note\n" + first + "---# note\n" + second,
		"closing dots":      first + "...\n---\n" + second + "...\n",
		"only dots":         first + "...\n" + second,
		"directive":         "%YAML 1.2\n---\n" + clean,
		"no last newline":   strings.TrimSuffix(clean, "\n"),
		"JSON stream":       firstJSON + secondJSON,
		"JSON documents":    firstJSON + "--- " + secondJSON,
		"flow YAML":         first + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}",
		"JSON list":         `{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "," + secondJSON + "]}",
		"exported": first + "status: {phase: x}\n---\n" + second + "  creationTimestamp: null\n  resourceVersion: '7'\n  uid: u\n" +
			"  generation: 2\n  managedFields: [{manager: m}]\n  namespace: ''\n  labels:\n" +
			"  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := contents(parse(t, text, manifest.Options{})); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

// kubectlReads is what kubectl does to a document.
func kubectlReads(text string) (m object.Map, err error) {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	return m, err
}

var scalars = []string{
	"=", "0755", "0o17", "0x1F", "0b101", "-0b11", "089", "1_000", "1e3", "1.0", "1.50", "-.5", ".5_0", "1.", "+1", "-0", "1e400", "1e21", "1e-7",
	"9223372036854775807", "9223372036854775808", "18446744073709551616", "0xFFFFFFFFFFFFFFFF", "12:30:45", "1.2.3", "100m", "0x", "-", ".",
	"yes", "No", "ON", "off", "y", "N", "tRue", "~", "null", "", `"yes"`, `'0755'`, `"010"`, `""`,
	"2024-01-02", "2024-01-02T03:04:05Z", "2001-12-14 21:59:43.10", "!!str 5", "!!int '5'", "!!float 5", "!!bool yes", "!!binary aGk=", "!!binary /w==",
	"!Ref x", "!", "! 5", "!!null ''", "!!timestamp 2024-01-02", "[<<]", "{1: a, 1.5: b, on: c, 0x10: d}", "{<<: {a: 1, b: 1}, b: 2}", "{<<: [{a: 1}, {a: 2, b: 2}]}",
	"[&x {a: [1]}, *x, {<<: *x, c: 3}]", ">-\n  folded\n  text", "{a, b}",
}

func TestValuesAreKubectls(t *testing.T) {
	for _, value := range scalars {
		text := head + "value: " + value + "\n"
		want, wantErr := kubectlReads(text)
		got, err := manifest.Parse("f.yaml", []byte(text), manifest.Options{})
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got[0].Object, want) {
			t.Errorf("%s: got %#v (%v), kubectl reads %#v (%v)", value, contents(got), err, want["value"], wantErr)
		}
	}
}

func TestAliasesShareNothing(t *testing.T) {
	m := parse(t, head+"one: &x {a: 1}\ntwo: *x\nearly: {a: 2, <<: *x}\n", manifest.Options{})[0].Object
	object.MapAt(m, "one")["a"] = "changed"
	if two, early := object.At(m, "two", "a"), object.At(m, "early", "a"); two != int64(1) || early != int64(2) {
		t.Errorf("the alias holds %v and the override %v", two, early)
	}
}

func TestListsKeepTheirLines(t *testing.T) {
	objects := parse(t, "# note\n"+head+`---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: b}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBindingList
  items:

  - metadata: {name: c}
- {apiVersion: v1, kind: List, items: null}
---
{"apiVersion": "v1", "kind": "List", "items": [

  {"apiVersion": "x.example/v1", "kind": "AllowList", "metadata": {"name": "d"}}]}
`, manifest.Options{})
	if got, want := places(objects), "a@f.yaml:2 b@f.yaml:10 c@f.yaml:15 d@f.yaml:20"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	if got := objects[2].ID(); !got.Is(object.RoleBinding) {
		t.Errorf("the item of a typed list is %#v", got)
	}
}

const encrypted = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {k: 'ENC[AES256_GCM,data:x]'}\nsops: {mac: m}\n"

func TestRefusals(t *testing.T) {
	const secret = "hunter2"
	const unmarked = "holds the control character U+0000: it may be UTF-16 with no byte order mark, or UTF-32 [save the file as UTF-8 text]"
	many := strings.Repeat("  x: 1\n---\n"+head, 3)
	for _, c := range []struct{ text, want string }{
		{head + "---\napiversion: v1\nkind: Secret\n", `f.yaml:6: apiVersion is missing: "apiversion" must be spelt "apiVersion"`},
		{head + "data:\n  k: a\n  k: " + secret + "\n", `f.yaml:7: the key "k" appears twice`},
		{head + head, `f.yaml:5: the key "apiVersion" appears twice`},
		{`{"kind": 1,` + "\n" + `"kind": 2}`, `f.yaml:2: the key "kind" appears twice`},
		{"replicas: 2\n", "f.yaml:1: not a Kubernetes object: it has no apiVersion and no kind [if the file is no manifest, list it in .evenkeelignore]"},
		{"- " + secret + "\n", "f.yaml:1: not a Kubernetes object: the document is a list"},
		{"apiVersion: a/b/c\nkind: X\n", "f.yaml:1: apiVersion is neither"},
		{"apiVersion: v1\nkind: Job\nmetadata:\n  generateName: j-\n", "f.yaml:4: Job has a generateName and no name"},
		{"apiVersion: v1\nkind: Job\n", "f.yaml:1: metadata.name is missing"},
		{named("12"), "f.yaml:4: metadata.name is a number, not a string [quote the value]"},
		{head + "  namespace: no\n", "f.yaml:5: metadata.namespace is a boolean"},
		{head + "  labels:\n    a: b\n    version: 1.10\n", `f.yaml:7: label "version" is a number, not a string`},
		{head + "  annotations:\n    a:\n", `f.yaml:6: annotation "a" is empty`},
		{head + "  labels: [a]\n", "f.yaml:5: metadata.labels is a list"},
		{"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A, metadata: {name: a}}\n- {kind: B}\n", "f.yaml:5: apiVersion is missing"},
		{head + many + "data:\n  a: b\n  c: d\n e: " + secret + "\nf: g\n", "f.yaml:26: invalid YAML"},
		{head + "data:\n  a: b\n\tc: " + secret + "\n", "f.yaml:7: invalid YAML: the line is indented with a tab"},
		{head + "data:\n  a: \"" + secret + "\n  b: c\n", "f.yaml:6: invalid YAML"},
		{head + "data:\n  a: *" + secret + "\n", "f.yaml:6: invalid YAML: an alias names no anchor"},
		{head + "data:\n  a: !!int " + secret + "\n", "f.yaml:6: the value is not a valid !!int"},
		{head + "data:\n  a: .inf\n", "f.yaml:6: JSON has no infinity"},
		{head + "data:\n  a: {{ ." + secret + " }}\n", "f.yaml:6: a key is a map, not a string [this looks like a template"},
		{"```yaml\n" + head + "```\n", "f.yaml:1: holds a Markdown code fence"},
		{head + "```\n", "f.yaml:5: holds a Markdown code fence"},
		{strings.Replace(head, ": ", ":\u00a0", 1), "f.yaml:1: a no-break space"},
		{head + "data:\u00a0a\nb: c\n", "f.yaml:5: a no-break space"},
		{head + "data:\n\u00a0\u00a0a: b\n", "f.yaml:6: a no-break space"},
		{"// note\n{\n\"a\": 1}", "f.yaml:1: invalid YAML: neither YAML nor JSON has // comments"},
		{"apiVersion: v1\nkind: 'Service '\n", `f.yaml:2: kind "Service " has characters`},
		{named("a/b"), "f.yaml:4: metadata.name cannot be"},
		{named("|\n    a"), "f.yaml:4: metadata.name cannot be"},
		{head + "<<<<<<< HEAD\na: 1\n=======\n", "f.yaml:5: holds a merge conflict marker"},
		{head + "data:\n  a: caf\xe9\n", "f.yaml:6: is not valid UTF-8"},
		{"\uFEFF" + head + "data:\n  a: caf\xe9\n", "f.yaml:6: is not valid UTF-8"},
		{inUTF16(head, binary.LittleEndian), "f.yaml:1: " + unmarked},
		{inUTF16(head, binary.BigEndian), "f.yaml:1: " + unmarked},
		{inUTF16("é: 1\n", binary.LittleEndian), "f.yaml:1: " + unmarked},
		{inUTF16("\uFEFF"+head+"data:\n  a: b", binary.LittleEndian) + "c", "f.yaml: is UTF-16 that ends in half a character"},
		{head + "data: \x1b\n", "f.yaml:5: holds the control character U+001B"},
		{head + "a: &a [*a]\n", "over the limit: values are nested"},
		{head + "---\n" + encrypted, "f.yaml:6: is encrypted with SOPS"},
		{"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "f.yaml: is a Git LFS pointer"},
		{"\x00GITCRYPT\x00abc", "f.yaml: is encrypted with git-crypt"},
		{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "f.yaml:1: is a kustomization"},
	} {
		objects, err := manifest.Parse("f.yaml", []byte(c.text), manifest.Options{})
		if got := message(err); objects != nil || !strings.Contains(got, c.want) || strings.Contains(got, secret) {
			t.Errorf("%q:\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestBrokenJSON(t *testing.T) {
	_, err := manifest.Parse("f.json", []byte("{\n\"a\": 1\n\"b\": \"c\"}"), manifest.Options{})
	if want := "f.json:3: invalid JSON: unexpected character after object key:value pair"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
	_, err = manifest.Parse("f.json", []byte("{\n\"a\": 1,\n// note\n\"b\": 2,\n\"c\": 3}"), manifest.Options{})
	if want := "f.json:3: invalid JSON: it has no comments"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestOptions(t *testing.T) {
	generated := parse(t, head+"  labels: {a: x, a: z, b: null}\n", manifest.Options{Generated: true})[0].GetLabels()
	if want := map[string]string{"a": "z", "b": ""}; !reflect.DeepEqual(generated, want) {
		t.Errorf("generated labels are %v", generated)
	}
	kept := parse(t, encrypted, manifest.Options{KeepEncrypted: true})[0]
	if !kept.Encrypted || kept.ID().String() != "Secret/s" || len(kept.Object) != 3 {
		t.Errorf("the encrypted object is %+v", kept)
	}
	illegible := strings.Replace(encrypted, "name: s", "name: 'ENC[AES256_GCM,data:y]'", 1)
	if _, err := manifest.Parse("f.yaml", []byte(illegible), manifest.Options{KeepEncrypted: true}); err == nil {
		t.Error("an object with an encrypted name was kept")
	}
	var skipped []string
	rest := parse(t, "a: [\n---\n"+head, manifest.Options{Skip: func(_ error, text []byte) bool {
		skipped = append(skipped, string(text))
		return true
	}})
	if places(rest) != "a@f.yaml:3" || !reflect.DeepEqual(skipped, []string{"a: [\n"}) {
		t.Errorf("kept %s and skipped %q", places(rest), skipped)
	}
}

func TestTemplatesLoseNullTimestamps(t *testing.T) {
	m := parse(t, head+"spec: {template: {metadata: {creationTimestamp: null, name: t}}}\n", manifest.Options{})[0].Object
	if got := object.MapAt(m, "spec", "template", "metadata"); len(got) != 1 {
		t.Errorf("the template's metadata is %v", got)
	}
}

// FuzzParse holds that what is read can be written and read again, and that a
// single document means what it means to kubectl.
func FuzzParse(f *testing.F) {
	for _, value := range scalars {
		f.Add(head + "value: " + value + "\n")
	}
	f.Add(`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"A","metadata":{"name":"\u0000"}}]}`)
	f.Add("--- # a\n" + encrypted + "...\n" + head)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = manifest.Parse("f.yaml", []byte(text), manifest.Options{KeepEncrypted: true})
		documents, err := manifest.Documents("f.yaml", []byte(text), manifest.Options{})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml") {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		for _, d := range documents {
			checkRoundTrip(t, d.Value)
		}
		// An override above its merge key, and line breaks other than LF, differ by design.
		if len(documents) != 1 || !strings.HasPrefix(text, head) || strings.ContainsAny(text, "<\r\uFEFF") {
			return
		}
		if want, err := kubectlReads(text); err == nil && !reflect.DeepEqual(documents[0].Value, want) {
			t.Fatalf("got %#v, kubectl reads %#v", documents[0].Value, want)
		}
	})
}
