package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/owner"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
)

// A field is contested when it has drifted strikes times within strikeWindow, or
// at that many syncs in a row. It is then left alone for a truce, which doubles
// each time. What may not be contested is repaired ever more slowly instead.
const (
	strikes       = 3
	strikeWindow  = 10 * time.Minute
	firstTruce    = 24 * time.Hour
	longestTruce  = 32 * firstTruce
	slowestRepair = time.Minute
)

// drifted names the fields behind changes, and who changed them. When git has
// changed too, only a field that someone else owns is known to have drifted.
func drifted(s *Step, changes []fields.Change, before, after *unstructured.Unstructured, owners fields.Owners) []Drift {
	if s.Cause == Adoption {
		return nil
	}
	manager := s.Write.Manager()
	ours := fields.OwnersOf(after.GetManagedFields())
	var all []Drift
	for _, c := range changes {
		path := ours.Whole(manager, after.Object, c.Path)
		rivals := slices.DeleteFunc(owners.Of(before.Object, path), func(m string) bool { return m == manager })
		d := Drift{Path: path.String()}
		if len(rivals) > 0 {
			d.Manager = rivals[max(0, slices.IndexFunc(rivals, func(m string) bool { return !owner.Kubectl(m) }))]
		}
		if s.Masked {
			d.Path = path.WithoutKeys().String()
		}
		if (s.Cause == Repair || d.Manager != "") && !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}

func (s *Step) reportDrift(what string) {
	s.Action, s.Err, s.Note, s.unrepaired = Skip, nil, "has drifted, and is not repaired: "+what, true
}

// DescribeDrift lists drifted fields in words.
func DescribeDrift(drift []Drift) string {
	const most = 5
	var parts []string
	for _, d := range drift[:min(len(drift), most)] {
		if d.Manager == "" {
			parts = append(parts, d.Path+" changed or removed")
		} else {
			parts = append(parts, d.Path+" changed by "+d.Manager)
		}
	}
	if len(drift) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(drift)-most))
	}
	return strings.Join(parts, ", ")
}

var bundleLabelPath = fields.Field("metadata", "labels", object.BundleLabel).String()

// contestable is false where giving in would hand a rival rights or secrets, or hide the object from us.
func contestable(id object.ID, path string) bool {
	return !id.IsRBAC() && path != bundleLabelPath && (!id.Is(object.Secret) || !strings.HasPrefix(path, "data"))
}

func (w *wanted) valueDigest(path string) string {
	pattern, err := fields.ParsePattern(path)
	if err != nil {
		return ""
	}
	return w.key.Digest(pattern.Value(w.object.Object))
}

// age returns an object's fights without what no longer counts. A new run starts
// every count of runs afresh; strike carries on those whose field drifted again.
func (p *pass) age(fights []inventory.Fight, w *wanted) []inventory.Fight {
	var kept []inventory.Fight
	for _, f := range fights {
		if p.NewRun {
			f.Runs = 0
		}
		recent := len(f.Seen) > 0 && p.now.Sub(f.Seen[len(f.Seen)-1]) < strikeWindow
		// In a loop, forgetting would be a write to the inventory with no news in it.
		remembered := recent || f.Runs > 0 || p.now.Before(f.Until.Add(longestTruce)) || !p.NewRun && !p.Verify
		if remembered && f.Value == w.valueDigest(f.Path) {
			kept = append(kept, f)
		}
	}
	return kept
}

// strike counts one drift of a field, or with no path one loss of the whole
// object, and reports whether the field is contested by it.
func (p *pass) strike(s *Step, d Drift, contestable bool) bool {
	if owner.Kubectl(d.Manager) {
		return false
	}
	samePath := func(f inventory.Fight) bool { return f.Path == d.Path }
	i := slices.IndexFunc(s.Entry.Fights, samePath)
	if i < 0 {
		i, s.Entry.Fights = len(s.Entry.Fights), append(s.Entry.Fights, inventory.Fight{Path: d.Path, Value: s.wanted.valueDigest(d.Path)})
	}
	f, now := &s.Entry.Fights[i], p.now.UTC()
	if f.Contested(now) || slices.ContainsFunc(f.Seen, now.Equal) {
		return false // Already counted in this pass.
	}
	recent := slices.DeleteFunc(slices.Clone(f.Seen), func(t time.Time) bool { return now.Sub(t) >= strikeWindow })
	f.Rival, f.Seen = cmp.Or(d.Manager, f.Rival), append(recent[max(0, len(recent)-9):], now)
	if p.NewRun {
		recorded, _ := p.Inventory.Get(s.ID)
		if f.Runs = 1; slices.ContainsFunc(recorded.Fights, samePath) {
			f.Runs += recorded.Fights[slices.IndexFunc(recorded.Fights, samePath)].Runs
		}
	}
	if contestable && (len(f.Seen) >= strikes || f.Runs >= strikes) {
		f.Until = now.Add(min(firstTruce<<min(f.Rounds, 8), longestTruce)).Truncate(time.Second)
		f.Seen, f.Runs = nil, 0
		f.Rounds++
		return true
	}
	if len(recent) >= strikes && !p.NewRun {
		s.notBefore = recent[len(recent)-1].Add(min(time.Second<<(len(recent)-strikes), slowestRepair))
	}
	return false
}

func (p *pass) warnOfContests(s *Step) {
	for _, f := range s.Entry.Fights {
		if f.Contested(p.now) {
			p.View.WakeAt(f.Until)
			c := Contest{s.ID, Drift{f.Path, f.Rival}, f.Until}
			p.plan.Contested, p.plan.Warnings = append(p.plan.Contested, c), append(p.plan.Warnings, c.String())
		}
	}
}

// Contest is a field that is left to a rival who keeps changing it.
type Contest struct {
	ID object.ID
	Drift
	Until time.Time
}

func (c Contest) String() string {
	rival := c.Manager + " keeps changing it"
	if c.Manager == "" {
		rival = "something keeps removing or changing it"
	}
	return fmt.Sprintf("%s: %s is contested: %s. It is left alone until git changes it, or %s. To settle it, annotate the object with %s: '%s'",
		c.ID, c.Path, rival, c.Until.Format(time.RFC3339), object.IgnoreAnnotation, c.Path)
}
