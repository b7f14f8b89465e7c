package release

import (
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
)

func TestNextRevision(t *testing.T) {
	done := chart.Phase{Done: true}
	at := func(shape string) chart.Revision { return chart.Revision{Number: 1, Shape: shape} }
	upgradeTo := func(number int) chart.Revision { return chart.Revision{Number: number, Upgrade: true, Shape: "new"} }
	for _, c := range []struct {
		name    string
		state   *chart.State
		applied bool
		want    chart.Revision
	}{
		{"nothing yet", takenOver(0, false), false, at("new")},
		{"unchanged", &chart.State{Revision: at("new"), Pre: done, Post: done}, true, at("new")},
		{"changed", &chart.State{Revision: at("old"), Pre: done, Post: done}, true, upgradeTo(2)},
		{"changed while the install's hooks run", &chart.State{Revision: at("old"), Pre: done}, true, at("new")},
		{"Helm's release", takenOver(7, false), false, upgradeTo(8)},
		{"manifests that become a chart", takenOver(0, true), true, upgradeTo(2)},
	} {
		if got := nextRevision(c.state, c.applied, "new"); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
