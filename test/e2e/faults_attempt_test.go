package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"

	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

// faultsKind is a way to interrupt the work.
type faultsKind string

const (
	faultsKill            faultsKind = "a kill"
	faultsRestart         faultsKind = "a restart of the API server"
	faultsUnanswered      faultsKind = "an unanswered request"
	faultsUnansweredWrite faultsKind = "an unanswered write"
	faultsLostRights      faultsKind = "a loss of rights"
	faultsRestore         faultsKind = "a restore of etcd"
)

// faultsAttempt is one stretch of work under faults: an interruption at one request,
// and noise on all the others.
type faultsAttempt struct {
	kind faultsKind
	// at is the number of the request that the interruption falls on, or 0 for none.
	at         int
	writesOnly bool
	// lands has that request take effect first.
	lands bool
	// share is that of the requests which noise gives a fault.
	share float64
	noise proxy.Hook

	seen, faults atomic.Int64
	// strikes hands the chosen request to the test's goroutine, until over is closed.
	strikes chan faultsStrike
	over    chan struct{}
	struck  bool
}

// faultsStrike is a request that waits to be told its fault.
type faultsStrike struct {
	sender int
	fault  chan proxy.Fault
}

// drawAttempt favours writes, which set the states apart. It aims earlier in
// each further attempt, as that has less to do.
func (s *faultsSeed) drawAttempt(kind faultsKind, n int) *faultsAttempt {
	random := s.random
	a := &faultsAttempt{kind: kind, strikes: make(chan faultsStrike), over: make(chan struct{})}
	a.writesOnly = random.IntN(4) > 0
	a.lands = random.IntN(2) == 0
	a.share = []float64{0, 0.05, 0.15}[random.IntN(3)]
	a.noise = proxy.Random(random.Uint64(), a.share)
	if kind != faultsKill {
		a.writesOnly = kind != faultsUnanswered
	}
	span := s.want().requests
	if a.writesOnly {
		span = s.want().writes
	}
	a.at = 1 + random.IntN(max(1, span*2/(n+1)))
	switch {
	case kind == faultsRestore:
		a.at = 1 + a.at%max(1, s.want().work-1)
	case kind == faultsUnanswered:
		// How often a sync reads depends on how many passes its waits take.
		a.at = 1 + a.at%max(2, span*2/3)
	case kind != faultsKill:
		// All work gets this far. Few of the writes are the Lease's and Events, which vary,
		// and the more so the longer the work takes.
		a.at = 1 + a.at%max(2, span-max(faultsVaryingWrites, span/8))
	case a.share > 0 && random.IntN(4) == 0:
		a.at = 0 // The work has to ride out the noise.
	}
	return a
}

// faultsVaryingWrites is how many of an undisturbed sync's writes another process may not make.
const faultsVaryingWrites = 6

var faultsBookkeeping = regexp.MustCompile(`\b(events|leases)\b`)

func (a *faultsAttempt) String() string {
	return fmt.Sprintf("%s at %d (writes only: %t, lands: %t), noise %.2f", a.kind, a.at, a.writesOnly, a.lands, a.share)
}

// inject has every request meet an attempt's faults, or none for nil.
func (s *faultsSeed) inject(a *faultsAttempt) {
	for sender, link := range s.links {
		if a == nil {
			link.SetHook(nil)
			continue
		}
		link.SetHook(func(r *http.Request) proxy.Fault {
			fault := a.choose(sender, r)
			if fault != proxy.None {
				a.faults.Add(1)
			}
			return fault
		})
	}
}

func (a *faultsAttempt) choose(sender int, r *http.Request) proxy.Fault {
	// A sync ends with Events and its Lease. A restore there comes after its success, and says nothing of it.
	afterwards := a.kind == faultsRestore && faultsBookkeeping.MatchString(r.URL.Path)
	if a.writesOnly && !proxy.IsWrite(r) || afterwards || a.seen.Add(1) != int64(a.at) {
		return a.noise(r)
	}
	if a.kind == faultsKill && r.Method != http.MethodGet {
		// The request has to outlive its sender.
		body, _ := io.ReadAll(r.Body)
		*r = *r.WithContext(context.WithoutCancel(r.Context()))
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	strike := faultsStrike{sender, make(chan proxy.Fault, 1)}
	select {
	case a.strikes <- strike:
	case <-a.over:
		return proxy.None
	}
	select {
	case fault := <-strike.fault:
		return fault
	case <-a.over:
		return proxy.LostRequest
	}
}
