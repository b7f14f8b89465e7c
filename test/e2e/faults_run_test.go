package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// faultsReplicas has two replicas of run live through the whole story. One that is killed is replaced at once.
type faultsReplicas struct {
	*faultsSeed
	replicas [2]*command
	started  []*command
	// expired is set once the replicas have had to wait out a dead holder. Once a seed is enough.
	expired bool
}

func (d *faultsReplicas) commands() []*command { return d.started }

func (d *faultsReplicas) start(replica int) {
	lease := "--lease-duration=8s"
	if d.rare == faultsRestore {
		// The holder comes out of the restore still believing that it has the Lease, and that all it knows is true.
		lease = "--lease-duration=20s"
	}
	d.replicas[replica] = d.startThrough(replica, "run", faultsAllowLoss, "--interval=1s", lease)
	d.started = append(d.started, d.replicas[replica])
}

func (d *faultsReplicas) holds(replica *command) bool {
	return strings.Contains(d.In(d.State).Field(leaseRef, ".spec.holderIdentity"), fmt.Sprintf("_%d_", replica.cmd.Process.Pid))
}

func (d *faultsReplicas) kill(sender int) bool {
	victim := sender
	if d.random.IntN(4) == 0 {
		victim = 1 - sender
	}
	d.replicas[victim].Kill()
	switch {
	case !d.holds(d.replicas[victim]):
		d.trial.count("replicas killed that stood by", 1)
	case d.expired || d.rare == faultsRestore:
		d.trial.count("takeovers of a Lease that the test freed", 1)
		d.freeLease()
	default:
		d.trial.count("takeovers of a Lease that expired", 1)
		d.expired = true
	}
	d.start(victim)
	return victim == sender
}

// disturb waits for a kill, or for the work to be finished. The replicas must get over any other fault by themselves.
func (d *faultsReplicas) disturb(a *faultsAttempt) bool {
	if d.started == nil {
		d.start(0)
		d.start(1)
	}
	poll := d.newPoll()
	for {
		select {
		case at := <-a.strikes:
			d.strike(a, at, func() {
				d.finished()
				d.wantIntact(d.act())
			})
			if a.kind == faultsKill {
				return false
			}
		case <-poll.due():
			// The Lease is renewed for ever, so a rare fault has its request sooner or later.
			if poll.holds(d.finished) && (a.kind == faultsKill || a.struck) {
				return true
			}
		}
	}
}

// finished reports whether the act's work is done. Once the inventory says so of a commit, it must be.
func (d *faultsReplicas) finished() bool {
	for _, replica := range d.replicas {
		if !replica.Running() {
			d.T.Fatalf("%s has ended", replica)
		}
	}
	if d.act().commit == nil {
		return d.wantIntact(d.act()).objects == d.want().cluster.objects
	}
	var summary struct{ Status inventory.Status }
	if text := d.In(d.State).Field("ConfigMap/evenkeel-inventory-app", `.data.summary\.json`); text != "" {
		d.must(json.Unmarshal([]byte(text), &summary))
	}
	if completed := summary.Status.Completed; completed == nil || *completed != d.revision {
		d.wantTrusted()
		return false
	}
	d.wantSame("when the inventory reported success", d.want().cluster.objects, d.snapshot().objects)
	d.wantHooksRan(faultsActs[:d.round+1], d.overtaken)
	return true
}

func (d *faultsReplicas) finish(bool) {
	same := func() bool { return d.finished() && d.same(d.want().cluster.String(), d.wantIntact(d.act()).String()) }
	for poll := d.newPoll(); !poll.holds(same); {
		<-poll.due()
	}
}

// faultsPoll paces the looks at a cluster that replicas are working on. A look takes many
// requests, so it is followed by a pause of ten times its length.
type faultsPoll struct {
	*faultsSeed
	deadline time.Time
	pause    time.Duration
}

// newPoll gives the replicas as long as a sync has.
func (d *faultsReplicas) newPoll() *faultsPoll {
	return &faultsPoll{faultsSeed: d.faultsSeed, deadline: time.Now().Add(2 * kube.Patience)}
}

func (p *faultsPoll) due() <-chan time.Time { return time.After(p.pause) }

func (p *faultsPoll) holds(condition func() bool) bool {
	start := time.Now()
	if start.After(p.deadline) {
		p.wantSame("when the replicas' time was up", p.want().cluster.String(), p.snapshot().String())
		p.T.Fatalf("%s: the replicas did not finish", p.act().name)
	}
	holds := condition()
	p.pause = min(max(10*time.Since(start), 200*time.Millisecond), 2*time.Second)
	return holds
}

func (d *faultsReplicas) end() {
	for _, replica := range d.replicas {
		// A replica that has only just started may not be listening for the signal yet.
		replica.AwaitSays("msg=started").Stop().Exit(0)
	}
	d.freeLease()
	d.Sync(faultsSyncFlags...).Exit(0).Wrote(0)
	d.wantSame("after a sync that followed the replicas", d.want().cluster.String(), d.snapshot().String())
}
