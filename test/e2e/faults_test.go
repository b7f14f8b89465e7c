package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

const (
	// faultsRestartEvery is how many seeds there are to one that restarts an API server, which costs seconds.
	faultsRestartEvery = 8
	// faultsPerSync ends the noise. A migration starts over at each fault, so it needs a calm spell.
	faultsPerSync = 15
)

// TestFaults tells the story in faultsActs once undisturbed, and then once for
// each seed. A round is one act of it: syncs that are killed and meet faults, a
// clean sync, and a comparison with the undisturbed cluster.
//
// A seed fixes the choices, but not the order of concurrent requests.
func TestFaults(t *testing.T) {
	rounds := faultsSetting(t, "EVENKEEL_FAULT_ROUNDS", 3*len(faultsActs))
	first := faultsSetting(t, "EVENKEEL_FAULT_SEED", 1)
	e := newPrivateEnv(t, controlplane.Options{})
	trial := &faultsTrial{counts: map[string]int{}}
	trial.runUndisturbed(newFaultsStory(e))
	// The controllers and the test itself stay with the first API server.
	trial.spare = sync.OnceValue(func() *controlplane.APIServer { return e.CP.AddAPIServer(t, e.CP.EtcdURL) })
	t.Cleanup(func() {
		for _, what := range slices.Sorted(maps.Keys(trial.counts)) {
			t.Logf("%5d %s", trial.counts[what], what)
		}
	})
	for seed := first; (seed-first)*len(faultsActs) < rounds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			trial.runDisturbed(newFaultsStory(e.Another(t)), seed)
		})
	}
}

func faultsSetting(t *testing.T, name string, fallback int) int {
	t.Helper()
	if os.Getenv(name) == "" {
		return fallback
	}
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 1 {
		t.Fatalf("%s is %q, want a positive number", name, os.Getenv(name))
	}
	return n
}

// faultsTrial is what the seeds share.
type faultsTrial struct {
	undisturbed []faultsOutcome

	spare      func() *controlplane.APIServer
	spareInUse sync.Mutex

	mu     sync.Mutex
	counts map[string]int
}

// faultsOutcome is what an act left behind, and how many requests it took.
type faultsOutcome struct {
	cluster          string
	requests, writes int
}

func (tr *faultsTrial) count(what string, n int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.counts[what] += n
}

func (tr *faultsTrial) runUndisturbed(s *faultsStory) {
	for _, act := range faultsActs {
		act.prepare(s.env)
		requests := s.Sync(faultsFlags...).Exit(0).Says(act.says...).Requests()
		tr.undisturbed = append(tr.undisturbed, faultsOutcome{s.snapshot(), len(requests), len(requests.Writes())})
	}
	s.wantFinalState()
}

func (tr *faultsTrial) runDisturbed(s *faultsStory, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	server := s.CP.APIServer
	restartIn := -1
	if seed%faultsRestartEvery == 1 {
		tr.spareInUse.Lock()
		defer tr.spareInUse.Unlock()
		server = tr.spare()
		restartIn = random.IntN(len(faultsActs))
	}
	link := proxy.NewHTTP(s.T, server.Admin(s.T, s.Namespace+"-disturbed"), nil)

	for i, act := range faultsActs {
		want := tr.undisturbed[i]
		compare := func(when string) {
			s.T.Helper()
			if got := s.snapshot(); got != want.cluster {
				s.T.Fatalf("%s, %s:\n%s", act.name, when, udiff.Unified("undisturbed", "disturbed", want.cluster, got))
			}
		}
		act.prepare(s.env)
		finished := false
		for attempt := 1; attempt <= 3 && !finished; attempt++ {
			interruption := drawFaultsInterruption(random, want, attempt)
			if i == restartIn && attempt == 1 {
				// Every sync gets as far as its second write.
				interruption.restart = server
				interruption.writesOnly = true
				interruption.at = 2 + interruption.at%max(1, want.writes/2)
			}
			s.T.Logf("%s: %s", act.name, interruption)
			finished = tr.disturb(s, link, interruption)
			if finished {
				compare("when a disturbed sync reported success")
			}
			s.wantIntact()
		}
		if act.mayBeOvertaken && !finished && random.IntN(3) == 0 {
			tr.count("syncs overtaken by a commit", 1)
			continue
		}
		clean := s.Sync(faultsFlags...).Exit(0)
		compare("after a clean sync")
		if finished {
			clean.Wrote(0)
		}
		tr.count("rounds compared", 1)
	}
	s.wantFinalState()
}

// faultsInterruption is how one sync is to be disturbed.
type faultsInterruption struct {
	// at is the number of the request that the interruption falls on.
	at         int
	writesOnly bool
	// lands has that request take effect first.
	lands bool
	// restart, if set, is restarted in place of killing the process.
	restart *controlplane.APIServer
	// noise is the share of the other requests that meet a fault, by noiseSeed.
	noise     float64
	noiseSeed uint64
}

// drawFaultsInterruption favours writes, which set the states apart. It aims earlier in
// each further attempt, as that has less to do.
func drawFaultsInterruption(random *rand.Rand, undisturbed faultsOutcome, attempt int) faultsInterruption {
	b := faultsInterruption{writesOnly: random.IntN(4) > 0, lands: random.IntN(2) == 0}
	b.noise = []float64{0, 0.05, 0.15}[random.IntN(3)]
	b.noiseSeed = random.Uint64()
	span := undisturbed.requests
	if b.writesOnly {
		span = undisturbed.writes
	}
	b.at = 1 + random.IntN(max(1, span*2/(attempt+1)))
	if b.noise > 0 && random.IntN(4) == 0 {
		b.at = 0 // The sync has to ride out the noise.
	}
	return b
}

func (b faultsInterruption) String() string {
	return fmt.Sprintf("interruption at %d (writes only: %t, lands: %t, restart: %t), noise %.2f", b.at, b.writesOnly, b.lands, b.restart != nil, b.noise)
}

// disturb runs one sync, which must succeed unless it is killed, and reports whether it did.
func (tr *faultsTrial) disturb(s *faultsStory, link *proxy.HTTP, b faultsInterruption) (finished bool) {
	var victim *command
	var seen atomic.Int64
	var greeted atomic.Bool
	started := make(chan struct{})
	struck := make(chan struct{})
	noise := proxy.Random(b.noiseSeed, b.noise)
	faults := link.Faults()
	link.SetHook(func(r *http.Request) proxy.Fault {
		if b.writesOnly && !proxy.IsWrite(r) || seen.Add(1) != int64(b.at) {
			// A command soon gives up on a cluster that has never answered.
			if r.URL.Path != "/api" && r.URL.Path != "/apis" {
				greeted.Store(true)
			}
			if !greeted.Load() || link.Faults()-faults >= faultsPerSync {
				return proxy.None
			}
			return noise(r)
		}
		defer close(struck)
		if b.restart != nil {
			b.restart.StopAPIServer()
			return proxy.LostRequest
		}
		// The request has to outlive its sender.
		body, _ := io.ReadAll(r.Body)
		*r = *r.WithContext(context.WithoutCancel(r.Context()))
		r.Body = io.NopCloser(bytes.NewReader(body))
		<-started
		victim.Kill()
		if b.lands {
			return proxy.LostResponse
		}
		return proxy.LostRequest
	})
	through := *s.env
	through.User = link.Identity
	victim = through.Start(s.Args("sync", faultsFlags...)...)
	close(started)

	if b.restart != nil {
		select {
		case <-struck:
			b.restart.RestartAPIServer(s.T)
			tr.count("API server restarts", 1)
		case <-victim.process.Done():
		}
	}
	killed := victim.Code() == -1
	s.Eventually("the last requests have landed", link.Idle)
	tr.count("faulty requests", link.Faults()-faults)
	if killed {
		tr.count("syncs killed", 1)
	} else {
		victim.Exit(0)
		tr.count("syncs that rode out their faults", 1)
	}
	// This saves waiting for a dead holder's Lease to expire.
	if state := s.In(s.State); state.Field(leaseRef, ".spec.holderIdentity") != "" {
		state.Patch("evenkeel", leaseRef, `{spec: {holderIdentity: null}}`)
	}
	return !killed
}
