// Command isolate runs a program in process, mount, network, IPC and UTS namespaces
// of its own, where it may start a node. They have no route out, and every process
// in them ends with the program. go test takes it as -exec.
//
//	isolate PROGRAM [ARGUMENT...]
//	isolate -check     only says what this machine lacks
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/evenkeel-dev/evenkeel/test/node"
)

func main() {
	code, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		code = 1
	}
	os.Exit(code)
}

func run(args []string) (code int, err error) {
	if os.Getenv(node.IsolatedVariable) != "" && os.Getpid() == 1 {
		return inside(args)
	}
	if len(args) > 0 && args[0] != "-check" {
		return outside(args)
	}
	lacks := node.Lacks(context.Background())
	if len(lacks) == 0 {
		if code, err := outside([]string{"true"}); code != 0 || err != nil {
			lacks = append(lacks, "the right to make namespaces and mounts, which an unprivileged container does not have")
		}
	}
	if len(lacks) == 0 {
		return 0, nil
	}
	fmt.Fprintln(os.Stderr, "This machine cannot run a node. It lacks:")
	for _, lack := range lacks {
		fmt.Fprintln(os.Stderr, "  -", lack)
	}
	return 1, nil
}
