package fields

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func entryWith(t *testing.T, set string) metav1.ManagedFieldsEntry {
	t.Helper()
	raw, err := json.Marshal(parse(t, set))
	if err != nil {
		t.Fatal(err)
	}
	return metav1.ManagedFieldsEntry{FieldsV1: metav1.NewFieldsV1(string(raw))}
}

func TestEntryOwns(t *testing.T) {
	for name, tc := range map[string]struct {
		set  string
		want bool
	}{
		"the field":            {"{f:metadata: {f:labels: {f:a.io/b: {}}}}", true},
		"its map alone":        {"{f:metadata: {f:labels: {}}}", false},
		"a sibling":            {"{f:metadata: {f:labels: {f:a.io/c: {}}}}", false},
		"a namesake elsewhere": {"{f:spec: {f:template: {f:metadata: {f:labels: {f:a.io/b: {}}}}}}", false},
	} {
		if got := EntryOwns(entryWith(t, tc.set), "metadata", "labels", "a.io/b"); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestEntryPart(t *testing.T) {
	for name, tc := range map[string]struct{ set, live, want string }{
		"fields":       {"{f:m: {f:a: {}}}", "{m: {a: 1, b: 2}, z: 3}", "{m: {a: 1}}"},
		"atomic value": {"{f:m: {}}", "{m: {a: [1, 2]}}", "{m: {a: [1, 2]}}"},
		"null":         {"{f:a: {}}", "{a: null, b: null}", "{a: null}"},
		"set":          {`{f:l: {'v:"a"': {}}}`, "{l: [b, a]}", "{l: [a]}"},
		"keyed list": {
			`{f:l: {'k:{"port":80,"protocol":"TCP"}': {.: {}, f:port: {}}}}`,
			"{l: [{port: 80, protocol: UDP}, {port: 80, protocol: TCP}]}", "{l: [{port: 80}]}",
		},
	} {
		got, ok := EntryPart(entryWith(t, tc.set), parse(t, tc.live))
		if !ok || !Equal(got, parse(t, tc.want)) {
			t.Errorf("%s: got %v, want %s", name, got, tc.want)
		}
	}
}

func TestAnUnreadableEntryOwnsNothing(t *testing.T) {
	for _, e := range []metav1.ManagedFieldsEntry{{}, {FieldsV1: metav1.NewFieldsV1(`{"f:a":`)}} {
		if _, ok := EntryPart(e, parse(t, "{a: 1}")); ok || EntryOwns(e, "a") {
			t.Errorf("%v was read", e.FieldsV1)
		}
	}
}
