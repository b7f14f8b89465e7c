package kube

import (
	"time"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// Patience bounds every wait. Only a failing test takes this long, so it is generous.
const Patience = 2 * time.Minute

// Eventually waits until condition holds; what says it in words.
func Eventually(t controlplane.T, what string, condition func() bool) {
	t.Helper()
	if !poll(condition) {
		t.Fatalf("gave up after %s of waiting until %s", Patience, what)
	}
}

func poll(condition func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; !condition(); pause = min(2*pause, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
