// Package child starts programs that, on Linux, never outlive their parent.
package child

import (
	"os/exec"
	"runtime"
)

// Process is a started program.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts cmd and waits for it in the background.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	tieToParent(cmd)
	started := make(chan error)
	go func() {
		// The kernel signals the child when the thread that forked it ends, so
		// that thread is kept for as long as the child runs.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Done is closed once the program has ended and its ProcessState is set.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the program at once, if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the program has ended.
	<-p.done
}
