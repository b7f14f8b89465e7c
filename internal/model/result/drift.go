package result

import (
	"fmt"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/fight"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// Drift is a field that git sets and someone changed. Manager is empty if no one
// is known, as after a removal.
type Drift struct {
	Path    string `json:"path"`
	Manager string `json:"manager,omitempty"`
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

// Contest is a field that is left to a rival who keeps changing it.
type Contest struct {
	object.ID
	Drift
	Until time.Time `json:"until"`
	// ByTask is set if it is a task that writes the field, and not git.
	ByTask bool `json:"-"`
}

// ContestOf returns the Contest of an object's field.
func ContestOf(id object.ID, f fight.Fight) Contest {
	return Contest{ID: id, Drift: Drift{Path: f.Path, Manager: f.Rival}, Until: f.Until}
}

func (c Contest) String() string {
	rival := c.Manager + " keeps changing it"
	if c.Manager == "" {
		rival = "something keeps removing or changing it"
	}
	text := fmt.Sprintf("%s: %s is contested: %s. It is left alone until ", c.ID, c.Path, rival)
	until := c.Until.Format(time.RFC3339)
	if c.ByTask {
		return text + until + ". To end the fight, let only one of the two write that field"
	}
	return text + fmt.Sprintf("git changes it, or %s. To end the fight, annotate the object with %s: '%s'", until, object.IgnoreAnnotation, c.Path)
}
