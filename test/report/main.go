// Command report runs go test with its own arguments, shows progress and
// failures as they come, and ends by saying which tests were skipped, and why.
// It exits as go test does. make test runs it.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
)

func main() {
	// Ctrl-C reaches go test too. Outlive it, to print what it has left to say.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	err := run(os.Args[1:])
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	cmd := exec.Command("go", append([]string{"test", "-json"}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	readErr := report(os.Stdout, events, slices.ContainsFunc(args, asksForAllOutput))
	return errors.Join(readErr, cmd.Wait())
}

func asksForAllOutput(arg string) bool {
	return slices.Contains([]string{"-v", "--v", "-v=true", "-test.v"}, arg)
}
