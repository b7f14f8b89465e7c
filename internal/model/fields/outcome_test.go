package fields

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const us = "us"

// applies returns the managedFields of managers and their sets, given in pairs.
func applies(t *testing.T, pairs ...string) []metav1.ManagedFieldsEntry {
	t.Helper()
	var entries []metav1.ManagedFieldsEntry
	for pair := range slices.Chunk(pairs, 2) {
		e := entryWith(t, pair[1])
		e.Manager = pair[0]
		e.Operation = metav1.ManagedFieldsOperationApply
		e.APIVersion = "v1"
		entries = append(entries, e)
	}
	return entries
}

func managedObject(t *testing.T, text string, entries []metav1.ManagedFieldsEntry) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{Object: parse(t, text)}
	u.SetAPIVersion("v1")
	u.SetManagedFields(entries)
	return u
}

func TestSurvivors(t *testing.T) {
	const itemA = `'k:{"name":"a"}': {.: {}, f:name: {}}`
	for _, c := range []struct{ name, was, is, theirs, after, want string }{
		{"gone", `{f:a: {}, f:b: {}}`, `{f:a: {}}`, `{}`, `{a: 1}`, ""},
		{"restored", `{f:a: {}, f:b: {}}`, `{f:a: {}}`, `{}`, `{a: 1, b: 2, c: 3}`, "b"},
		{"shared", `{f:m: {f:b: {}}}`, `{}`, `{f:m: {f:b: {}, f:c: {}}}`, `{m: {b: 2, c: 3}}`, "m.b of them"},
		{"a shared item is one piece", `{f:l: {` + itemA + `}}`, `{}`, `{f:l: {` + itemA + `}}`, `{l: [{name: a}]}`, "l[name=a] of them"},
		{"still atomic", `{f:l: {}}`, `{f:l: {}}`, `{}`, `{l: [{name: a}, {name: b}]}`, ""},
		{"now keyed", `{f:l: {}}`, `{f:l: {` + itemA + `}}`, `{}`, `{l: [{name: a, size: 1}, {name: b}]}`, "l[name=a].size within l, l[name=b] within l"},
		{"now keyed, with their item", `{f:l: {}}`, `{f:l: {` + itemA + `}}`, `{f:l: {'k:{"name":"b"}': {}}}`, `{l: [{name: a}, {name: b}]}`, ""},
		{"now a set", `{f:l: {}}`, `{f:l: {'v:"a"': {}}}`, `{}`, `{l: [a, b]}`, "l[1] within l"},
		{"an empty map that they filled", `{f:m: {}}`, `{}`, `{f:m: {f:b: {}}}`, `{m: {b: 2}}`, ""},
		{"a map that git empties", `{f:m: {f:b: {}}}`, `{f:m: {}}`, `{f:m: {f:b: {}}}`, `{m: {b: 2}}`, "m.b of them"},
	} {
		var got []string
		for _, s := range Survivors(applies(t, us, c.was), managedObject(t, c.after, applies(t, us, c.is, "them", c.theirs)), us) {
			text := s.Path.String()
			for _, e := range s.Owners {
				text += " of " + e.Manager
			}
			if s.Within != nil {
				text += " within " + s.Within.String()
			}
			got = append(got, text)
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestRivals(t *testing.T) {
	for _, c := range []struct{ name, before, ours, after, want string }{
		{"beside a new field", `{m: {b: 1}, c: 1}`, `{f:m: {f:a: {}}}`, `{m: {a: 1, b: 1}, c: 1}`, "[m.b]"},
		{"beside a new mode", `{m: {a: x, b: 1}}`, `{f:m: {f:a: {}}}`, `{m: {a: z, b: 1}}`, "[m.b]"},
		{"beside nothing that changes", `{m: {a: 1, b: 1}}`, `{f:m: {f:a: {}}}`, `{m: {a: 1, b: 1}}`, "[]"},
		{"an item is none", `{l: [{name: b}]}`, `{f:l: {'k:{"name":"a"}': {}}}`, `{l: [{name: a}, {name: b}]}`, "[]"},
		{"nor is metadata", `{metadata: {labels: {b: x}}}`, `{f:metadata: {f:labels: {f:a: {}}}}`, `{metadata: {labels: {a: x, b: x}}}`, "[]"},
	} {
		var got []Pattern
		for _, s := range Rivals(parse(t, c.before), managedObject(t, c.after, applies(t, us, c.ours)), us) {
			got = append(got, s.Path)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestOwn(t *testing.T) {
	locations := []Location{LocationOf("m")}
	for _, c := range []struct{ before, want []string }{
		{[]string{"them", `{f:m: {f:a: {}}, f:z: {}}`, us, `{f:o: {}}`}, []string{"them", `{f:z: {}}`, us, `{f:m: {}, f:o: {}}`}},
		{[]string{"them", `{f:m: {f:a: {}}}`}, []string{us, `{f:m: {}}`}},
	} {
		got := Own(applies(t, c.before...), us, "v1", locations)
		want := applies(t, c.want...)
		same := func(a, b metav1.ManagedFieldsEntry) bool {
			return a.Manager == b.Manager && AppliedSet(got, a.Manager) == AppliedSet(want, b.Manager)
		}
		if !slices.EqualFunc(got, want, same) {
			t.Errorf("from %v: got %v, want %v", c.before, got, c.want)
		}
	}
}

func TestAtomicMaps(t *testing.T) {
	sent := parse(t, `{spec: {empty: {}, atomic: {a: 1}, granular: {a: 1}, list: [{a: 1}]}}`)
	got := AtomicMaps(sent, applies(t, us, `{f:spec: {f:empty: {}, f:atomic: {}, f:granular: {f:a: {}}, f:list: {}}}`), us)
	if fmt.Sprint(got) != "[spec.atomic]" {
		t.Errorf("got %v, want spec.atomic", got)
	}
}
