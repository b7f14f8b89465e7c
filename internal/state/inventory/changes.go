package inventory

import (
	"maps"
	"slices"

	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// mostTaskFights bounds a list that nothing else shortens, since a task's object
// can go without our knowing. The one that changed longest ago is dropped.
const mostTaskFights = 256

// Changes are what a plan, or carrying it out, has to record.
type Changes struct {
	// Set are shared with the inventory that they are applied to, and must not be changed.
	Set    []*Entry
	Delete []object.ID
	// Release, if set, replaces the state of the bundle's chart.
	Release *chart.State
	// TaskFights each replace the history of the same field.
	TaskFights []TaskFight
	// Scanned, if not nil, replaces the inventory's.
	Scanned map[string]string
	// Assisted each replace the record of the same CRD.
	Assisted map[string]Assisted
}

// Assist adds to Assisted.
func (c *Changes) Assist(crd string, record Assisted) {
	if c.Assisted == nil {
		c.Assisted = map[string]Assisted{}
	}
	c.Assisted[crd] = record
}

// Apply makes the changes, in memory.
func (inv *Inventory) Apply(c Changes) {
	for _, e := range c.Set {
		inv.Set(e)
	}
	for _, id := range c.Delete {
		inv.Delete(id)
	}
	if c.Release != nil {
		inv.Release = c.Release
	}
	if c.Scanned != nil {
		inv.Scanned = c.Scanned
	}
	if inv.Assisted == nil && len(c.Assisted) > 0 {
		inv.Assisted = map[string]Assisted{}
	}
	maps.Copy(inv.Assisted, c.Assisted)
	for _, f := range c.TaskFights {
		others := slices.DeleteFunc(slices.Clone(inv.TaskFights), func(old TaskFight) bool { return old.ID == f.ID && old.Path == f.Path })
		inv.TaskFights = append(others[max(0, len(others)-mostTaskFights+1):], f)
	}
}
