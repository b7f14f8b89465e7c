package history

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/result"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// historyOf takes entries such as "aaaa1:good", the oldest first.
func historyOf(entries string) *History {
	h := &History{}
	for word := range strings.FieldsSeq(entries) {
		revision, how, _ := strings.Cut(word, ":")
		e := Entry{Revision: revision, Cause: Git, Result: inventory.Synced, Completed: how == "good" || how == "rollback"}
		switch how {
		case "drift":
			e.Cause = Drift
		case "rollback":
			e.Cause = Rollback
		case "broken":
			e.Result = inventory.Failed
		}
		if how != "broken" {
			e.Note([]result.Event{{Verb: result.Configured}})
		}
		h.Add(e)
	}
	return h
}

func TestPrevious(t *testing.T) {
	for _, c := range []struct{ entries, at, want string }{
		{"", "a", ""},
		{"a:good", "a", ""},
		{"a:good b:good", "b", "a"},
		{"a:good b:sick c:sick", "c", "a"},
		{"a:good b:good c:drift", "c", "a"},
		{"a:good b:good c:broken", "c", "b"},
		{"a:good b:good c:broken", "d", "a"},
		{"a:good b:good :broken", "", "a"},
		{"a:good b:good b:good", "b", "a"},
		{"a:good b:good c:good b:rollback", "b", "a"},
		{"a:good b:sick a:rollback c:sick", "c", "a"},
	} {
		got, err := historyOf(c.entries).Previous(c.at)
		if got.Revision != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got.Revision, err)
		}
	}
}

func TestAnOutageOfARegistryIsNoRevisionToGoBackFrom(t *testing.T) {
	h := historyOf("a:good b:good b:broken")
	sources := []bundle.Source{{Resolved: "1.0.0"}}
	h.Entries[1].Sources = sources
	h.Complete(Entry{Revision: "b", Sources: sources})
	if got, err := h.Previous("b"); got.Revision != "a" {
		t.Errorf("got %q, %v", got.Revision, err)
	}
}

func TestFind(t *testing.T) {
	h := historyOf("aaaa1:good aaaa2:good bbbb:broken cccc:drift")
	for _, version := range []string{"1.2.3", "1.2.30"} {
		h.Add(Entry{Revision: "dddd", Completed: true, Sources: []bundle.Source{{Resolved: version + "@sha256:0123456789abcdef"}}})
	}
	for name, want := range map[string]string{
		"aaaa1": "1", "cccc": "4", "dddd": "6", "1.2.3": "5", "1.2.3@sha256:0123": "5",
		"aaaa": "two revisions", "ccc": "no revision", "1.2.": "no revision", "bbbb": "failed before",
	} {
		e, err := h.Find(name)
		if err == nil && fmt.Sprint(e.Number) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got entry %d, %v; want %s", name, e.Number, err, want)
		}
	}
}

func TestItStaysSmallAndKeepsSomewhereToGoBackTo(t *testing.T) {
	h := historyOf("a:good b:good")
	for i := range 60 {
		e := Entry{Revision: "b", Cause: Drift}
		for range 40 {
			e.Note([]result.Event{{Verb: result.Configured, Object: object.ID{Name: strings.Repeat("n", 253)}, Detail: strings.Repeat("d", 2000)}})
		}
		if number := h.Add(e); number != i+3 {
			t.Fatalf("entry %d has the number %d", i+3, number)
		}
	}
	if len(h.Entries) != mostEntries || h.size() > mostBytes || len(h.Entries[0].Changes) != mostChanges {
		t.Errorf("%d entries of %d bytes, the newest with %d changes", len(h.Entries), h.size(), len(h.Entries[0].Changes))
	}
	if e, err := h.Previous("b"); e.Revision != "a" {
		t.Errorf("the storm has left %q to go back to: %v", e.Revision, err)
	}
}

func TestEveryChangeIsCountedAndNoPruneHidden(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &History{}
		number := h.Add(Entry{})
		all := 0
		pruned := 0
		for range rapid.IntRange(1, 5).Draw(t, "passes") {
			var e Entry
			for _, verb := range rapid.SliceOfN(rapid.SampledFrom([]result.Verb{result.Created, result.Configured, result.Pruned}), 0, 40).Draw(t, "verbs") {
				e.Note([]result.Event{{Verb: verb}})
				all++
				if verb == result.Pruned {
					pruned++
				}
			}
			h.Continue(number, e)
		}
		e := h.Entries[0]
		listed := len(slices.DeleteFunc(slices.Clone(e.Changes), func(c Change) bool { return c.Verb != result.Pruned }))
		if len(e.Changes)+e.Unlisted != all || e.Counts["pruned"] != pruned || listed != min(pruned, mostChanges) {
			t.Fatalf("%d changes, %d pruned: %+v", all, pruned, e)
		}
	})
}

func TestManyChangesAtOnceAreNotedAsOneByOne(t *testing.T) {
	var events []result.Event
	var oneByOne, atOnce Entry
	for i := range 25 * mostChanges {
		event := result.Event{Verb: result.Created, Object: object.ID{Name: strconv.Itoa(i)}}
		if i%100 == 0 {
			event.Verb = result.Pruned
		}
		events = append(events, event)
		oneByOne.Note([]result.Event{event})
	}
	atOnce.Note(events)
	if !reflect.DeepEqual(atOnce, oneByOne) {
		t.Errorf("got  %+v\nwant %+v", atOnce, oneByOne)
	}
}

// What format 1 stored must open whole for good: the text may never change.
func TestFormat1(t *testing.T) {
	const stored = `{"entries":[{"number":7,"time":"2030-01-02T03:04:05Z","revision":"abc","sources":[{"name":"n","ref":"1.x","resolved":"1.0.0"}],` +
		`"subject":"s","author":"a","cause":"rollback","by":"b","result":"failed","health":"healthy","completed":true,"errors":["e"],"counts":{"restarted":2},` +
		`"changes":[{"group":"apps","kind":"Deployment","namespace":"n","name":"web","result":"configured","detail":"d","task":"restart","restarts":true,"changedBy":["m"]}],` +
		`"unlisted":1,"final":"f"}]}`
	var h History
	if err := json.Unmarshal([]byte(stored), &h); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(h); string(again) != stored {
		t.Errorf("it reads back as %s", again)
	}
}
