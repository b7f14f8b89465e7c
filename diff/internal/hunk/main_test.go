package hunk

import (
	"flag"
	"os"
	"testing"
)

// TestMain fixes the seed of the property tests; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
