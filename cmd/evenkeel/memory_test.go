package main

import "testing"

func TestGCPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 200, 4 << 20: 200, 32 << 20: 100, 64 << 20: 50, 1 << 30: 25} {
		if got := (pace{headroom: 32 << 20, mostPercent: 200}).percent(live); got != want {
			t.Errorf("with %d bytes live: got %d, want %d", live, got, want)
		}
	}
}
