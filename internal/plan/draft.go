package plan

import (
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

// draft is a Step while it is being decided, with what only planning needs to know.
// Each pass has one for every object, and most need no work, so what is large is behind a pointer.
type draft struct {
	Step
	record
	sharing
	job Job
	// toSend is nil until it is needed: see request.
	toSend *write.Request
	// refused is a request that the server has refused in a dry run.
	refused *write.Request
	// stays says which values that git drops the write will leave, and why.
	stays []string
	// removal is how the object makes room for its replacement.
	removal Removal
	// notBefore is when a repair that has been slowed down may be made.
	notBefore time.Time
	// behind keeps a task, or git's change to an object, waiting for as long as plans have that step.
	behind *draft
	// unit is the operator that a task migrates a CRD of.
	unit *unit
	// migration is what a task that migrates a CRD was made from.
	migration *migrate.Result
	// applied is set for a CRD that a neighbour has applied already, and of which only the name is at hand.
	applied bool
	// plannedAt is when a task was worked out, which may be before this pass.
	plannedAt time.Time
	// startup is how far a workload has come, once something has asked.
	startup *startup
}

// noEntry stands in for the entry of an object that has none. Like any other, it is shared.
var noEntry = new(inventory.Entry)

// draftOf begins every draft, so that none lacks an object or an entry.
func draftOf(s Step) *draft {
	if s.Object == nil {
		s.Object = new(bundle.Object)
	}
	return &draft{Step: s, record: record{entry: noEntry}}
}

// request returns the request that would apply an object of git, to be read or changed.
// Unless one has been set, it makes one that sends all that git has.
func (d *draft) request() *write.Request {
	if d.toSend == nil {
		d.toSend = &write.Request{Bundle: d.wanted.bundleName, Resource: d.Resource, Content: d.wanted.object.Object}
	}
	return d.toSend
}

// clone returns a copy with a request of its own. What else the two share is replaced, never changed.
func (d *draft) clone() draft {
	c := *d
	if d.toSend != nil {
		c.toSend = new(*d.toSend)
	}
	return c
}
