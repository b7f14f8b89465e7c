package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/child"
)

// startTimeout is generous because many control planes may start at once.
const startTimeout = 5 * time.Minute

type process struct {
	name, log string
	child     *child.Process
}

// Run starts a further program, such as a node's, which Stop ends with the rest. It
// returns once ready passes, or with the end of the program's log.
func (cp *ControlPlane) Run(ctx context.Context, cmd *exec.Cmd, ready func(context.Context) error) error {
	p, err := cp.spawnCommand(cmd, nil)
	if err != nil {
		return err
	}
	return p.await(ctx, ready)
}

// spawn starts a program of the control plane. stdout may be nil.
func (cp *ControlPlane) spawn(name string, stdout *os.File, args ...string) (*process, error) {
	return cp.spawnCommand(exec.Command(filepath.Join(cp.Bin, name), args...), stdout)
}

func (cp *ControlPlane) spawnCommand(cmd *exec.Cmd, stdout *os.File) (*process, error) {
	name := filepath.Base(cmd.Path)
	log, err := os.CreateTemp(cp.slot.dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout = log
	cmd.Stderr = log
	if stdout != nil {
		cmd.Stdout = stdout
	}
	// None of the user's proxies or credentials. An etcd too old to skip fsync
	// ignores the variable, where it would refuse the flag.
	cmd.Env = append(cmd.Env, "HOME="+cp.slot.dir, "ETCD_UNSAFE_NO_FSYNC=true")
	// Tests run short of processor time long before they do of memory.
	cmd.Env = append(cmd.Env, "GOGC=300")
	// They also keep every core busy, so a program that spreads its work only adds the cost of that.
	if testing.Testing() {
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	}
	started, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	p := &process{name: name, log: log.Name(), child: started}
	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.processes = append(cp.processes, p)
	return p, nil
}

func (p *process) kill() { p.child.Kill() }

// await polls ready until it passes, or the program ends.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.child.Done():
			return fmt.Errorf("%s ended as it started: %s", p.name, p.logTail())
		case <-ctx.Done():
			return fmt.Errorf("%s did not become ready: %w: %s", p.name, err, p.logTail())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *process) logTail() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	return "its log ends:\n" + string(bytes.Join(lines[max(0, len(lines)-20):], nil))
}

func probe(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, resp.Status, body)
	}
	return err
}
