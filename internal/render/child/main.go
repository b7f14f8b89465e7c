package child

import (
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
)

// childArgument makes the program a child. Its limit on memory follows.
const childArgument = "--as-renderer"

// outOfMemory is part of what Go's runtime says when it can get no more.
const outOfMemory = "out of memory"

const ballastSize = 16 << 20

// Main must come first in a program that makes a Pool. In a child it does not return.
func Main() {
	if len(os.Args) != 3 || os.Args[1] != childArgument {
		return
	}
	memory, err := strconv.ParseInt(os.Args[2], 10, 64)
	exitOn(err)
	// Kustomize and Helm make much garbage and keep little. These bytes are never touched, and
	// so never resident, but they count as live, which spares most collections.
	ballast := make([]byte, ballastSize)
	exitOn(limitMemory(memory))
	debug.SetGCPercent(100)
	debug.SetMemoryLimit(ballastSize + memory*2/3)
	// A stack is copied as it grows, and must overflow before memory runs out.
	debug.SetMaxStack(int(memory / 4))
	// A terminal signals the whole group, and it is for the parent to decide.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	serve()
	runtime.KeepAlive(ballast)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

// serve runs one job after another.
func serve() {
	to := gob.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // Whatever a library prints must stay out of the pipe.
	received := make(chan message)
	go func() {
		// This also ends a job that spins, when the parent is gone.
		from := gob.NewDecoder(os.Stdin)
		for {
			var m message
			exitOn(from.Decode(&m))
			received <- m
		}
	}()
	var asking sync.Mutex
	parent := func(question string, input []byte) ([]byte, error) {
		asking.Lock()
		defer asking.Unlock()
		exitOn(to.Encode(message{Name: question, Body: input}))
		answer := <-received
		return answer.Body, answer.Errors.Decode()
	}
	for job := range received {
		output, err := perform(context.Background(), Spec{Name: job.Name}, parent, job.Body)
		exitOn(to.Encode(message{Body: output, Errors: EncodeError(err)}))
	}
}
