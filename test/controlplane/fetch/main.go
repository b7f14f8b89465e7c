// Command fetch gets the control plane's programs and prints their directory.
// make runs it first, so that a long build does not count against a test's time.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

func main() {
	dir, err := controlplane.Binaries(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
