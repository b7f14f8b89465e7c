package plan

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// Each letter of a story is one pass: x finds the field drifted, and . does not.
// The answer has r for a repair, c while it is contested, and . for nothing.
func TestFights(t *testing.T) {
	for name, c := range map[string]struct {
		syncs        bool
		every        time.Duration
		story, wants string
	}{
		"three times in ten minutes":         {false, 4 * time.Minute, "xxxx", "rrcc"},
		"slower than that":                   {false, 6 * time.Minute, "xxxxx", "rrrrr"},
		"three syncs in a row":               {true, time.Hour, "xxxx", "rrcc"},
		"a quiet sync starts the count anew": {true, time.Hour, "xx.xxx", "rr.rrc"},
		"the truce ends, and then doubles":   {true, 13 * time.Hour, "xxxxxxxxxxx", "rrccrrccccr"},
	} {
		inv, now := inventory.New("app"), time.Now()
		w := &wanted{object: bundle.Object{Unstructured: &unstructured.Unstructured{Object: object.Map{"a": "b"}}}}
		var got strings.Builder
		for _, event := range c.story {
			now = now.Add(c.every)
			p := &pass{Input: Input{Inventory: inv, NewRun: c.syncs}, now: now}
			recorded, _ := inv.Get(object.ID{})
			s := &Step{wanted: w, Entry: inventory.Entry{Fights: p.age(recorded.Fights, w)}}
			switch {
			case len(s.Entry.Fights) > 0 && s.Entry.Fights[0].Contested(now), event == 'x' && p.strike(s, Drift{Path: "a"}, true):
				got.WriteByte('c')
			case event == 'x':
				got.WriteByte('r')
			default:
				got.WriteByte('.')
			}
			inv.Set(s.Entry)
		}
		if got.String() != c.wants {
			t.Errorf("%s: %s, want %s", name, &got, c.wants)
		}
	}
}
