package fields

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func parse(t *testing.T, text string) object.Map {
	t.Helper()
	var m object.Map
	if err := yaml.Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func ownersOf(t *testing.T, sets map[string]string) Owners {
	t.Helper()
	var entries []metav1.ManagedFieldsEntry
	for manager, set := range sets {
		e := entryWith(t, "{f:spec: "+set+"}")
		e.Manager = manager
		entries = append(entries, e)
	}
	return OwnersOf(entries)
}

func TestYield(t *testing.T) {
	const app, side = `'k:{"name":"app"}'`, `'k:{"name":"side"}'`
	for _, c := range []struct{ name, rule, manager, want, live, ours, theirs, sent string }{
		{
			name: "ours keeps its live value", rule: "spec.a",
			want: "{a: 2, b: 2}", live: "{a: 1, b: 1}", ours: "{f:a: {}, f:b: {}}", sent: "{a: 1, b: 2}",
		},
		{
			name: "ours stays when git drops it", rule: "spec.a",
			want: "{b: 1}", live: "{a: 4, b: 1}", ours: "{f:a: {}, f:b: {}}", sent: "{a: 4, b: 1}",
		},
		{
			name: "theirs is left out", rule: "spec.a",
			want: "{a: 2, b: 2}", live: "{a: 5, b: 1}", ours: "{f:b: {}}", theirs: "{f:a: {}}", sent: "{b: 2}",
		},
		{
			name: "removed stays removed, with its map", rule: "spec.m.a",
			want: "{m: {a: 1}, b: 1}", live: "{b: 1}", ours: "{f:b: {}}", sent: "{b: 1}",
		},
		{
			name: "only our part of a subtree", rule: "spec.m",
			want: "{m: {a: 2}}", live: "{m: {a: 1, z: 1}}", ours: "{f:m: {f:a: {}}}", theirs: "{f:m: {f:z: {}}}", sent: "{m: {a: 1}}",
		},
		{
			name: "inside an atomic list", rule: "spec.args[1]",
			want: "{args: [a, b, new]}", live: "{args: [a, theirs, c]}", ours: "{}", theirs: "{f:args: {}}", sent: "{args: [a, theirs, new]}",
		},
		{
			name: "inside an atomic list, by key", rule: "spec.rules[host=b].weight",
			want: "{rules: [{host: b, weight: 1}, {host: a, weight: 1}]}", live: "{rules: [{host: a, weight: 7}, {host: b, weight: 9}]}",
			ours: "{}", theirs: "{f:rules: {}}", sent: "{rules: [{host: b, weight: 9}, {host: a, weight: 1}]}",
		},
		{
			name: "a new item is created whole", rule: "spec.list[*].image",
			want: "{list: [{name: side, image: s}, {name: app, image: git}]}", live: "{list: [{name: app, image: live}]}",
			ours: "{f:list: {" + app + ": {.: {}, f:name: {}}}}", theirs: "{f:list: {" + app + ": {f:image: {}}}}",
			sent: "{list: [{name: side, image: s}, {name: app}]}",
		},
		{
			name: "a removed item stays removed", rule: "spec.list[name=side]",
			want: "{list: [{name: app}, {name: side}]}", live: "{list: [{name: app}]}",
			ours: "{f:list: {" + app + ": {.: {}, f:name: {}}}}", sent: "{list: [{name: app}]}",
		},
		{
			name: "by manager", manager: "th*",
			want: "{a: 1, list: [{name: app, image: git, tty: true}]}", live: "{a: 2, list: [{name: app, image: live}, {name: side}]}",
			ours:   "{f:a: {}, f:list: {" + app + ": {.: {}, f:name: {}}}}",
			theirs: "{f:list: {" + app + ": {f:image: {}}, " + side + ": {.: {}, f:name: {}}}}", sent: "{a: 1, list: [{name: app, tty: true}]}",
		},
		{
			name: "by manager and path", rule: "spec.a", manager: "theirs",
			want: "{a: 1, b: 1}", live: "{a: 2, b: 2}", ours: "{}", theirs: "{f:a: {}, f:b: {}}", sent: "{b: 1}",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			whole := func(spec string) object.Map {
				return parse(t, "{apiVersion: v1, kind: K, metadata: {name: x}, spec: "+spec+"}")
			}
			sets := map[string]string{"ours": c.ours}
			if c.theirs != "" {
				sets["theirs"] = c.theirs
			}
			path, _ := ParsePattern(c.rule) // It is empty for a rule by manager.
			want := whole(c.want)
			if got := Yield(want, whole(c.live), ownersOf(t, sets), "ours", []Rule{{path, c.manager}}); !Equal(got, whole(c.sent)) {
				t.Errorf("sent %v, want %s", got["spec"], c.sent)
			}
			if !Equal(want, whole(c.want)) {
				t.Error("the argument was changed")
			}
		})
	}
}

func TestChanges(t *testing.T) {
	for _, c := range []struct{ before, after, changes, rewritten string }{
		{"{a: 1, status: {x: 1}, metadata: {generation: 1}}", "{a: 1.0, metadata: {generation: 2}}", "", ""},
		{"{m: {a: 1, b: 1}}", "{m: {a: 2, c: 1}}", "m.a m.b m.c", "m.a m.b"},
		{"{a: false, m: {}}", "{n1: {a: 1}}", "a m n1.a", ""},
		{"{l: [{name: a, v: 1}, {name: b}]}", "{l: [{name: c}, {name: a, v: 2}]}", "l[name=a].v l[name=b] l[name=c]", "l[name=a].v l[name=b]"},
		{"{l: [{name: a}, {name: b}]}", "{l: [{name: b}, {name: a}]}", "l", ""},
		{"{l: [a, b], k: [a]}", "{l: [a, c], k: [a, b]}", "k l[1]", "k l[1]"},
		{"{a: {b: 1}}", "{a: text}", "a", "a"},
	} {
		paths := func(changes []Change) string {
			var all []string
			for _, change := range changes {
				all = append(all, change.Path.String())
			}
			return strings.Join(all, " ")
		}
		before := parse(t, c.before)
		after := parse(t, c.after)
		if changes, rewritten := paths(Changes(before, after)), paths(Rewritten(before, after)); changes != c.changes || rewritten != c.rewritten {
			t.Errorf("%s to %s: changes %q and rewritten %q, want %q and %q", c.before, c.after, changes, rewritten, c.changes, c.rewritten)
		}
	}
}

func TestWhoOwnsAField(t *testing.T) {
	live := parse(t, "{spec: {selector: {a: b}, ports: [{name: web, port: 80, protocol: TCP, target: 1}]}}")
	owners := ownersOf(t, map[string]string{"one": "{f:selector: {}}", "two": `{f:ports: {'k:{"port":80,"protocol":"TCP"}': {f:target: {}}}}`})
	for text, want := range map[string]string{"spec.selector.a": "[one]", "spec.ports[name=web].target": "[two]", "spec.ports[name=web].name": "[]", "spec": "[one two]"} {
		if path, _ := ParsePattern(text); fmt.Sprint(owners.Of(live, path)) != want {
			t.Errorf("%s is owned by %v, want %s", text, owners.Of(live, path), want)
		}
	}
	if got := owners.Whole("one", live, Field("spec", "selector", "a")).String(); got != "spec.selector" {
		t.Errorf("the whole field is %s", got)
	}
	if got := fmt.Sprint(owners.Leaves("two")); got != "[spec.ports[port=80,protocol=TCP].target]" {
		t.Errorf("two owns %s", got)
	}
}
