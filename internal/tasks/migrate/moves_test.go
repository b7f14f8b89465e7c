package migrate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func (w *world) move(from, to string) {
	m, err := fields.ParseMove(from, to)
	w.must(err)
	w.Moves = append(w.Moves, m)
}

// wantOwners checks who owns a field of a Widget, as etcd has it.
func (w *world) wantOwners(name, path string, want ...string) {
	w.t.Helper()
	u := unstructured.Unstructured{Object: w.stored()[name]}
	pattern, err := fields.ParsePattern(path)
	w.must(err)
	got := fields.OwnersOf(u.GetManagedFields()).Of(u.Object, pattern)
	if !slices.Equal(got, want) || slices.ContainsFunc(u.GetManagedFields(), fields.Parked) {
		w.t.Fatalf("%s is owned by %v, want %v: %v", path, got, want, u.GetManagedFields())
	}
}

func listOf(field, properties, more string) string {
	return fmt.Sprintf("%s: {type: array, %s items: {type: object, required: [name], properties: {name: {type: string}, %s}}}", field, more, properties)
}

func TestMoves(t *testing.T) {
	t.Parallel()
	const keyed = "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],"
	const hue, tint = "hue: {type: string}", "tint: {type: string}"
	rename := [][2]string{{"spec.colour", "spec.color"}}
	for name, c := range map[string]struct {
		live, incoming, before, after, owned string
		moves                                [][2]string
	}{
		"to a new version":    {onlyAlpha, widgets.CRD("v1* size color"), british, american, "spec.color", rename},
		"within one version":  {onlyV1, widgets.CRD("v1* size color"), british, american, "spec.color", rename},
		"beside an old one":   {onlyAlpha, widgets.CRD("v1alpha1 size colour", "v1* size color"), british, american, "spec.color", rename},
		"over a default":      {onlyAlpha, widgets.CRD("v1* size color=grey"), british, american, "spec.color", rename},
		"from a deprecated":   {widgets.CRD("v1* size colour color=grey"), widgets.CRD("v1* size color=grey"), british, american, "spec.color", rename},
		"the old field stays": {onlyV1, widgets.CRD("v1* size colour color"), british, british + ", color: c#", "spec.color", rename},
		"to a required field": {
			onlyAlpha, strings.Replace(widgets.CRD("v1* size color"), "spec: {type: object,", "spec: {type: object, required: [color],", 1),
			british, american, "spec.color", rename,
		},
		"out of an open map, which stays": {
			widgets.With("v1alpha1* size", openConfig), widgets.With("v1* size color", openConfig),
			"config: {paint.colour: c#}", "config: {paint.colour: c#}, color: c#", "spec.color", [][2]string{{`spec.config["paint.colour"]`, "spec.color"}},
		},
		"to a map that grows": {
			widgets.With("v1* size", "old: {type: object, properties: {"+hue+", "+tint+"}}, paint: {type: object, properties: {"+hue+"}}"),
			widgets.With("v1* size", "paint: {type: object, properties: {"+hue+", "+tint+"}}"),
			"old: {hue: h, tint: c#}", "paint: {hue: h, tint: c#}", "spec.paint.tint", [][2]string{{"spec.old", "spec.paint"}},
		},
		"past a skipped release": {
			onlyAlpha, widgets.CRD("v1* size color"), british, american, "spec.color",
			[][2]string{{"spec.colour", "spec.hue"}, {"spec.hue", "spec.color"}},
		},
		"from one map to another": {
			widgets.With("v1alpha1* size", "old: {type: object, properties: {"+hue+"}}"),
			widgets.With("v1* size", "paint: {type: object, properties: {"+tint+", coats: {type: integer, default: 2}}}"),
			"old: {hue: c#}", "paint: {tint: c#, coats: 2}", "spec.paint.tint", [][2]string{{"spec.old.hue", "spec.paint.tint"}},
		},
		"in an atomic list": {
			widgets.With("v1* size", listOf("rules", hue, "")), widgets.With("v1* size", listOf("rules", tint, "")),
			"rules: [{name: a, hue: c#}, {name: b}]", "rules: [{name: a, tint: c#}, {name: b}]", "spec.rules[0].tint",
			[][2]string{{"spec.rules[*].hue", "spec.rules[*].tint"}},
		},
		"a keyed list, and a field in it": {
			widgets.With("v1alpha1* size", listOf("rules", hue, keyed)), widgets.With("v1* size", listOf("coats", tint, keyed)),
			"rules: [{name: a, hue: c#}, {name: b}]", "coats: [{name: a, tint: c#}, {name: b}]", "spec.coats[name=a].tint",
			[][2]string{{"spec.rules", "spec.coats"}, {"spec.coats[*].hue", "spec.coats[*].tint"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.install(c.live)
			version := w.Field(theCRD, ".spec.versions[0].name")
			w.create(version, 0, 2, c.before)
			w.create(version, 2, 3, "size: s#")
			for _, m := range c.moves {
				w.move(m[0], m[1])
			}
			mark := w.cp.Mark()
			w.wantText(w.plan(c.incoming).Task.Details, " in 2 of 3 objects: $NS/w0, $NS/w1", "backs up 2 objects first")
			w.wantNoWrites(mark)

			w.must(w.sync(c.incoming))
			w.wantOwners("w1", c.owned, "owner")
			w.wantStored("v1", 0, 2, c.after)
			saved := map[string]bool{}
			w.must(Backups(t.Context(), w.Cluster, w.name(), func(s Saved) { saved[s.Object.GetName()] = true }))
			if len(saved) != 2 || saved["w2"] {
				t.Errorf("saved %v", saved)
			}
			if r := w.plan(c.incoming); r.Task != nil {
				t.Errorf("left in git, it still %s", r.Task.Summary)
			}
		})
	}
}

func TestMoveOfWhatAWebhookDrops(t *testing.T) {
	w := newWorld(t)
	hook, _ := w.converter(widgets.Converter{"v1alpha1": "colour", "v1": "color"})
	w.install(widgets.CRD("v1alpha1* size colour legacy", "v1 size color modern") + hook)
	w.create("v1alpha1", 0, 2, british+", legacy: l#")
	w.move("spec.legacy", "spec.modern")
	w.move("spec.colour", "spec.color")
	incoming := widgets.CRD("v1* size color modern")
	w.must(w.sync(incoming))
	w.wantOwners("w1", "spec.modern", "owner")
	w.wantDone(incoming, "v1", 2, american+", modern: l#")
}

func TestMovesThatCannotBeMade(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.CRD("v1* size colour color"))
	w.create("v1", 0, 1, "colour: private, color: other")
	w.create("v1", 1, 2, "colour: same, color: same")
	mark := w.cp.Mark()
	for _, c := range []struct{ to, incoming, want string }{
		{"spec.color", widgets.CRD("v1* size color"), "both paths hold a value, and the two differ, in 1 of 2 objects\n  $NS/w0"},
		{"spec.rgb", widgets.With("v1* size color", "rgb: {type: integer}"), "the value does not fit the new schema (wrong type), in 2 of 2"},
		{"spec.hue", widgets.With("v2* size color", "hue: {type: string, enum: [same]}"), "the value does not fit the new schema (unsupported value), in 1 of 2"},
		{"spec.colr", widgets.CRD("v1* size color"), "the new schema has no such field"},
	} {
		w.Moves = nil
		w.Allowed = everything
		w.move("spec.colour", c.to)
		err := w.sync(c.incoming)
		w.wantText(err, "cannot move spec.colour to "+c.to+": "+c.want)
		if strings.Contains(err.Error(), "private") {
			t.Errorf("a value is in %v", err)
		}
	}
	w.Moves = nil
	w.move("spec.colour", "spec.color")
	w.wantText(w.sync(widgets.CRD("v1* size color=other")), "spec.colour to spec.color: both paths hold a value")
	w.move("spec.color", "spec.hue")
	w.wantText(w.sync(widgets.CRD("v1* size hue")), "spec.colour to spec.color: both paths hold a value")
	w.Moves = w.Moves[1:]
	w.move("spec.colour", "spec.hue")
	w.wantText(w.sync(widgets.CRD("v1* size hue")), "spec.colour to spec.hue: both paths hold a value, and the two differ, in 1 of 2")
	w.wantNoWrites(mark)
}

func TestAMoveThatIsGivenUpLosesOnlyItsCopies(t *testing.T) {
	w := newWorld(t)
	w.assists = true
	w.install(onlyV1)
	w.create("v1", 0, 1, british)
	w.move("spec.colour", "spec.color")
	w.must(w.sync(widgets.CRD("v1* size color")))
	w.create("v1", 1, 2, american)
	w.Moves = nil
	w.wantText(w.sync(onlyV1), "would lose spec.color in 1 of 2 objects\n  $NS/w1")
}

// Beside a neighbour, the interim CRD lasts until that applies the new one.
func TestTheOldOperatorKeepsItsFieldDuringAMove(t *testing.T) {
	w := newWorld(t)
	w.assists = true
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 2, british)
	w.move("spec.colour", "spec.color")
	incoming := widgets.CRD("v1* size color")
	w.must(w.sync(incoming))
	w.WantField("widgets.v1alpha1.$GROUP/w0", ".spec.colour", "c0")
	if r := w.plan(incoming); r.Task != nil {
		t.Fatalf("it still %s", r.Task.Summary)
	}

	w.Patch("owner", "widgets.v1alpha1.$GROUP/w0", "{spec: {colour: later}}")
	w.Patch("owner", "widgets.v1.$GROUP/w1", "{spec: {color: later}}")
	w.must(w.sync(incoming))
	w.install(incoming)
	w.must(w.sync(incoming))
	w.wantStored("v1", 0, 2, "size: s#, color: later")
}

func TestAMoveThatAdmissionUndoesIsRefused(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 1, british)
	w.admit("MutatingWebhookConfiguration", func(bool) object.Map {
		return object.Map{"allowed": true, "patchType": "JSONPatch", "patch": []byte(`[{"op": "replace", "path": "/spec", "value": {"size": "s0", "colour": "c0"}}]`)}
	})
	w.move("spec.colour", "spec.color")
	w.wantText(w.sync(widgets.CRD("v1* size color")), "the moved value was not stored")
	w.wantStored("v1alpha1", 0, 1, british)
}

func TestLikelyMoves(t *testing.T) {
	define := func(text string) *definition {
		d, err := define(&unstructured.Unstructured{Object: parse(t, strings.TrimPrefix(text, "---"))})
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	const text = ": {type: string}"
	for _, c := range []struct{ lost, live, next, want string }{
		{"spec.colour", "colour" + text, "color" + text + ", cooler" + text, "to: spec.color}"},
		{"spec.ClassName", "ClassName" + text, "className" + text + ", classNames" + text, "to: spec.className}"},
		{"spec.tlsSecret", "tlsSecret" + text, "tls: {type: object, properties: {secret" + text + "}}", "to: spec.tls.secret}"},
		{"spec.image", "image" + text, "pod: {type: object, properties: {image" + text + "}}", "to: spec.pod.image}"},
		{"spec.secret", "secret" + text, "secretName" + text, "to: spec.secretName}"},
		{"spec.rules[*].colour", listOf("rules", "colour"+text, ""), listOf("rules", "color"+text, ""), `to: "spec.rules[*].color"}`},
		{"spec.colour", "colour" + text, "shape" + text, ""},
		{"spec.colour", "colour" + text, "color: {type: integer}", ""},
		{"spec.disk", "disk: {type: object, properties: {size" + text + "}}", "remoteDisk: {type: object, properties: {url" + text + "}}", ""},
		{"spec.port", "port" + text + ", sort" + text, "sort" + text, ""},
		{"spec.host", "host" + text, "hostA" + text + ", hostB" + text, ""},
	} {
		r := newRoute(define(widgets.With("v1* size", c.live)), define(widgets.With("v1* size", c.next)), facts{})
		if got := r.suggestion(c.lost); !strings.HasSuffix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s, with %s: got %q, want %q", c.lost, c.next, got, c.want)
		}
	}
}
