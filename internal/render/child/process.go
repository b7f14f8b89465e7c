package child

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// process is the parent's side of a child.
type process struct {
	cmd    *exec.Cmd
	memory int64
	to     *gob.Encoder
	from   *gob.Decoder
	stderr *stderrTail
	// idleTimer ends it once it has been idle for long enough.
	idleTimer *time.Timer
}

func start(memory int64) (*process, error) {
	// This name leads to the running binary even after an upgrade has replaced its file.
	binary := "/proc/self/exe"
	var pathErr error
	if runtime.GOOS != "linux" {
		binary, pathErr = os.Executable()
	}
	c := &process{memory: memory, stderr: new(stderrTail)}
	c.cmd = &exec.Cmd{Path: binary, Args: []string{os.Args[0], childArgument, strconv.FormatInt(memory, 10)}, Stderr: c.stderr}
	// Each thread takes address space, and with cgo also an arena for malloc.
	c.cmd.Env = []string{"GOMAXPROCS=2", "MALLOC_ARENA_MAX=1"}
	// Collections would take a fifth of the time to start, and free next to nothing. Main turns them on.
	c.cmd.Env = append(c.cmd.Env, "GOGC=off")
	if zone, set := os.LookupEnv("TZ"); set {
		c.cmd.Env = append(c.cmd.Env, "TZ="+zone) // For a chart's dates.
	}
	stdin, stdinErr := c.cmd.StdinPipe()
	stdout, stdoutErr := c.cmd.StdoutPipe()
	err := errors.Join(pathErr, stdinErr, stdoutErr)
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, Aborted{fmt.Errorf("%w: %w", ErrNotRun, err)}
	}
	c.to = gob.NewEncoder(stdin)
	c.from = gob.NewDecoder(stdout)
	return c, nil
}

// run returns the outcome of a job. With an error, the process has ended.
func (c *process) run(ctx context.Context, r request) (message, error) {
	cancelKill := context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })
	outcome, err := c.exchange(ctx, r)
	if cancelKill() && err == nil {
		return outcome, nil
	}
	c.end()
	if ctx.Err() != nil {
		return message{}, context.Cause(ctx)
	}
	return message{}, c.exitError(r.Spec)
}

func (c *process) exchange(ctx context.Context, r request) (message, error) {
	sent := message{Name: r.Name, Body: r.input}
	for {
		if err := c.to.Encode(sent); err != nil {
			return message{}, err
		}
		var got message
		if err := c.from.Decode(&got); err != nil || got.Name == "" {
			return got, err
		}
		body, err := r.answer(ctx, got.Name, got.Body)
		sent = message{Body: body, Errors: EncodeError(err)}
	}
}

func (c *process) end() {
	_ = c.cmd.Process.Kill() // It may have ended by itself.
	_ = c.cmd.Wait()         // ProcessState says how.
}

// exitError says why a process has ended in the middle of a job.
func (c *process) exitError(job Spec) error {
	switch said := c.stderr.text; {
	case bytes.Contains(said, []byte("goroutine stack exceeds")):
		return problem.Hint(job.overLimit("recurses without end"), "look for a value that holds itself, or a template that calls itself")
	case bytes.Contains(said, []byte(outOfMemory)), bytes.Contains(said, []byte("cannot allocate memory")), bytes.Contains(said, []byte("pthread_create failed")):
		return problem.Hint(job.overLimit("takes more than %d MiB of memory to render", c.memory>>20),
			"look for a value that is copied into itself, split the bundle, or raise --render-memory and the pod's limit with it")
	case !c.cmd.ProcessState.Exited():
		return problem.Hint(Aborted{fmt.Errorf("%w: the one for %s was killed", ErrNotRun, job.Name)},
			"if the machine or the pod is short of memory, give it more, or lower --render-processes")
	}
	return job.crashed("")
}

// stderrTail keeps the end of what a child has written to its stderr, which is where
// the runtime says why it gives up. That is never shown: it may quote a Secret.
type stderrTail struct{ text []byte }

func (w *stderrTail) Write(p []byte) (int, error) {
	const kept = 1 << 20
	w.text = append(w.text[max(0, len(w.text)-kept):], p...)
	return len(p), nil
}
