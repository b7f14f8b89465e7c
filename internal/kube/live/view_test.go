package live

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestEndReturnsTheEarliestWakeOfItsPass(t *testing.T) {
	var none time.Time
	soon := time.Now().Add(time.Second)
	later := soon.Add(time.Minute)
	for name, tc := range map[string]struct {
		asked []time.Time
		want  time.Time
	}{
		"none":           {nil, none},
		"earliest first": {[]time.Time{soon, later}, soon},
		"earliest last":  {[]time.Time{later, soon}, soon},
		"zero is no ask": {[]time.Time{none, later, none}, later},
	} {
		t.Run(name, func(t *testing.T) {
			v := newOffline(t, feedKey{resource: configMaps}).one
			v.WakeAt(time.Now()) // In the pass before.
			v.Begin()
			for _, at := range tc.asked {
				v.WakeAt(at)
			}
			if got := v.End(); !got.Equal(tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}

func TestAViewFollowsWhatItsLastPassRead(t *testing.T) {
	f := newOffline(t, feedKey{resource: configMaps})
	f.setState("10")

	// A pass may yet read the feed, so it must not miss a change meanwhile.
	f.one.Begin()
	f.two.Begin()
	f.handle(watch.Added, eventFor("a@11"))
	f.wantWoken(t, "one two")

	f.one.subscribe(f.feedKey)
	f.one.End()
	f.two.End()
	f.handle(watch.Modified, eventFor("a@12"))
	f.wantWoken(t, "one")

	f.one.Close()
	f.handle(watch.Modified, eventFor("a@13"))
	f.wantWoken(t, "")
}

func TestSweep(t *testing.T) {
	for name, tc := range map[string]struct {
		do    func(*offline)
		feeds int
		woken string
	}{
		"in use": {func(f *offline) { f.one.Close() }, 1, ""},
		"unused": {func(f *offline) {
			f.one.Close()
			f.two.Close()
		}, 0, ""},
		"forbidden": {func(f *offline) { f.forbidden = errors.New("forbidden") }, 0, "one two"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOffline(t, feedKey{resource: configMaps})
			tc.do(f)
			f.cache.Sweep()
			if got := len(f.cache.feeds); got != tc.feeds {
				t.Errorf("%d feeds are left, want %d", got, tc.feeds)
			}
			f.wantWoken(t, tc.woken)
		})
	}
}

func TestHowLongALookupIsReused(t *testing.T) {
	ref := Ref{ID: object.NewID(object.ConfigMap, "", "a"), Resource: configMaps}
	for name, tc := range map[string]struct {
		age    time.Duration
		then   func(*View)
		reused bool
	}{
		"in a pass within its time": {lookupTTL, (*View).Begin, true},
		"in a later pass":           {lookupTTL + 1, (*View).Begin, false},
		"later in the same pass":    {time.Hour, func(*View) {}, true},
		"after a refresh":           {0, (*View).Refresh, false},
		"after a failed write":      {0, func(v *View) { v.Observe(ref, nil) }, false},
	} {
		bubble(t, name, func(t *testing.T) {
			f := newOffline(t, feedKey{resource: configMaps, ours: true})
			f.replace(parseState("10"))
			theirs := metaOf("a@5")
			search{f.one, []*Ref{&ref}, make([]Found, 1)}.record(0, theirs, nil)
			time.Sleep(tc.age)
			tc.then(f.one)

			s := search{f.one, []*Ref{&ref}, make([]Found, 1)}
			unknown := s.fromCache(t.Context(), []int{0})
			if reused := len(unknown) == 0 && s.found[0].Meta == theirs; reused != tc.reused {
				t.Errorf("reused: %v", reused)
			}
		})
	}
}

func TestWhatMakesAFeedListAgain(t *testing.T) {
	ref := Ref{ID: object.NewID(object.ConfigMap, "", "a"), Resource: configMaps}
	whole := feedKey{resource: configMaps, name: "a", depth: wholeDepth}
	observe := func(text string) func(*View) {
		return func(v *View) { v.Observe(ref, metaOf(text)) }
	}
	for name, tc := range map[string]struct {
		key   feedKey
		do    func(*View)
		lists bool
	}{
		"a refresh, of whole objects":      {whole, (*View).Refresh, true},
		"a refresh, of CRDs":               {feedKey{resource: crds, ours: true}, (*View).Refresh, true},
		"a refresh, of other metadata":     {feedKey{resource: configMaps, ours: true}, (*View).Refresh, false},
		"a write that the watch lacks":     {whole, observe("a@11:one"), true},
		"a write that the watch has shown": {whole, observe("a@10:one"), false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOffline(t, tc.key)
			f.replace(parseState("10"))
			tc.do(f.one)
			if f.current == tc.lists {
				t.Errorf("current is %v", f.current)
			}
		})
	}
}
