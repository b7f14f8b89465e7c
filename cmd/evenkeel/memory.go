package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// Go lets the heap double between collections. That collects a small heap needlessly often,
// and has a large one, which is nearly all rendered objects, take twice what it needs.

// A pace is how far the heap may grow between collections: by headroom bytes, but by
// no less than leastPercent of what is live and no more than mostPercent.
type pace struct{ headroom, mostPercent uint64 }

const leastPercent = 25

var (
	// offlinePace is for work that needs no cluster, and ends as soon as it has rendered.
	offlinePace = pace{headroom: 128 << 20, mostPercent: 300}
	clusterPace = pace{headroom: 64 << 20, mostPercent: 100}
	// writingPace is for a sync that has begun to write. Each write leaves some 40 kB of garbage.
	writingPace = pace{headroom: 96 << 20, mostPercent: 100}

	currentPace atomic.Pointer[pace]
)

// paceCollections sets Go's percentage anew after each collection, unless the user has set one.
func paceCollections() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(currentPace.Load().percent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollections() }, struct{}{})
}

func (p pace) percent(live uint64) int {
	return int(min(max(100*p.headroom/max(live, 1), leastPercent), p.mostPercent))
}
