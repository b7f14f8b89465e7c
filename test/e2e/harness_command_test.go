package e2e

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/child"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// Sync runs sync on the repository to its end.
func (e *env) Sync(flags ...string) *command {
	e.T.Helper()
	return e.Evenkeel(e.Args("sync", flags...)...)
}

// Diff runs diff on the repository to its end.
func (e *env) Diff(flags ...string) *command {
	e.T.Helper()
	return e.Evenkeel(e.Args("diff", flags...)...)
}

// Run starts run on the repository, polling it often.
func (e *env) Run(flags ...string) *command {
	e.T.Helper()
	return e.Start(e.Args("run", append([]string{"--interval=200ms"}, flags...)...)...)
}

// Args returns the arguments of a verb on the repository. Later flags win.
func (e *env) Args(verb string, flags ...string) []string {
	args := []string{verb, e.Repo.URL}
	if e.Bundle != "" {
		args = append(args, "--name", e.Bundle, "-n", e.Namespace)
	}
	return append(args, flags...)
}

// Evenkeel runs the binary with exactly these arguments to its end.
func (e *env) Evenkeel(args ...string) *command {
	e.T.Helper()
	return e.Start(args...).Wait()
}

// Start starts the binary in the background. It is killed when the test ends.
func (e *env) Start(args ...string) *command {
	e.T.Helper()
	if e.Binary != "" {
		return e.StartProgram(e.Binary, args...)
	}
	return e.StartProgram(binary(e.T), args...)
}

// StartProgram is Start for any program. The environment is the env's alone: it
// has no PATH, so evenkeel can lean on no other program.
func (e *env) StartProgram(path string, args ...string) *command {
	e.T.Helper()
	c := &command{e: e, cmd: exec.Command(path), user: e.User.Name, mark: e.Mark()}
	for _, arg := range args {
		c.cmd.Args = append(c.cmd.Args, e.Expand(arg))
	}
	c.cmd.Dir = e.Home
	c.cmd.Stdout = &c.stdout
	c.cmd.Stderr = &c.stderr
	c.cmd.Env = append([]string{
		"HOME=" + e.Home, "XDG_CACHE_HOME=" + filepath.Join(e.Home, ".cache"),
		"KUBECONFIG=" + e.User.Kubeconfig, "EVENKEEL_STATE_NAMESPACE=" + e.State,
	}, e.Env...)
	process, err := child.Start(c.cmd)
	e.must(err)
	c.process = process
	e.T.Cleanup(func() {
		c.process.Kill()
		if stderr := c.Stderr(); strings.Contains(stderr, "WARNING: DATA RACE") || strings.Contains(stderr, "\ngoroutine ") {
			e.T.Errorf("%s crashed or raced", c)
		}
		if e.T.Failed() {
			e.T.Logf("$ %s\n%s%s(%s)", c, tail(c.Stdout()), tail(c.Stderr()), c.cmd.ProcessState)
		}
	})
	return c
}

// command is one run of a program. Its checks can be chained, and a failing
// test logs the output of all its commands.
type command struct {
	e              *env
	cmd            *exec.Cmd
	process        *child.Process
	stdout, stderr buffer
	user           string
	mark           controlplane.Mark
	ended          time.Time
}

func (c *command) String() string {
	return filepath.Base(c.cmd.Path) + " " + strings.Join(c.cmd.Args[1:], " ")
}

// Stdout, Stderr and Output, which is both, return what has been printed so far.
func (c *command) Stdout() string { return c.stdout.String() }
func (c *command) Stderr() string { return c.stderr.String() }
func (c *command) Output() string { return c.Stdout() + c.Stderr() }

// Running reports whether the program has yet to end.
func (c *command) Running() bool {
	select {
	case <-c.process.Done():
		return false
	default:
		return true
	}
}

// Wait waits for the program to end.
func (c *command) Wait() *command {
	c.e.T.Helper()
	select {
	case <-c.process.Done():
	case <-time.After(2 * kube.Patience):
		c.Signal(syscall.SIGQUIT) // It prints its goroutines.
		select {
		case <-c.process.Done():
		case <-time.After(10 * time.Second):
		}
		c.e.T.Fatalf("%s did not end", c)
	}
	if c.ended.IsZero() {
		c.ended = time.Now()
	}
	return c
}

// Signal sends a signal, if the program still runs.
func (c *command) Signal(signal os.Signal) { _ = c.cmd.Process.Signal(signal) }

// Stop asks the program to end, as a kubelet would, and waits.
func (c *command) Stop() *command {
	c.e.T.Helper()
	c.Signal(syscall.SIGTERM)
	return c.Wait()
}

// Kill ends the program with no chance to tidy up. Any goroutine may call it.
func (c *command) Kill() { c.process.Kill() }

// Code waits for the exit code, which is -1 after a fatal signal.
func (c *command) Code() int {
	c.e.T.Helper()
	return c.Wait().cmd.ProcessState.ExitCode()
}

// Exit waits for the exit code and checks it.
func (c *command) Exit(want int) *command {
	c.e.T.Helper()
	if got := c.Code(); got != want {
		c.e.T.Fatalf("%s: exit code %d, want %d", c, got, want)
	}
	return c
}

// Prints checks that each phrase is on stdout, where data goes, as whole words.
func (c *command) Prints(phrases ...string) *command {
	c.e.T.Helper()
	return c.wantPhrases("stdout", c.Stdout(), phrases)
}

// Says checks that each phrase is on stderr, as whole words. Progress, warnings,
// errors and the log of run go there.
func (c *command) Says(phrases ...string) *command {
	c.e.T.Helper()
	return c.wantPhrases("stderr", c.Stderr(), phrases)
}

func (c *command) wantPhrases(stream, text string, phrases []string) *command {
	c.e.T.Helper()
	for _, phrase := range phrases {
		if want := c.e.Expand(phrase); !hasPhrase(text, want) {
			c.e.T.Fatalf("%s: %s lacks %q as whole words", c, stream, want)
		}
	}
	return c
}

// Omits checks that none of the texts is on either stream, not even inside a word.
func (c *command) Omits(texts ...string) *command {
	c.e.T.Helper()
	for _, text := range texts {
		if unwanted := c.e.Expand(text); strings.Contains(c.Output(), unwanted) {
			c.e.T.Fatalf("%s said %q", c, unwanted)
		}
	}
	return c
}

// AwaitPrints waits until Prints holds for a phrase.
func (c *command) AwaitPrints(phrase string) *command {
	c.e.T.Helper()
	c.awaitPhrase(&c.stdout, phrase)
	return c.Prints(phrase)
}

// AwaitSays waits until Says holds for a phrase.
func (c *command) AwaitSays(phrase string) *command {
	c.e.T.Helper()
	c.awaitPhrase(&c.stderr, phrase)
	return c.Says(phrase)
}

// awaitPhrase waits until a stream holds a phrase, or the program has ended.
func (c *command) awaitPhrase(stream *buffer, phrase string) {
	c.e.T.Helper()
	c.e.Eventually(c.String()+" says "+phrase, func() bool {
		return !c.Running() || hasPhrase(stream.String(), c.e.Expand(phrase))
	})
}

// JSON decodes stdout.
func (c *command) JSON(into any) *command {
	c.e.T.Helper()
	if err := json.Unmarshal([]byte(c.Stdout()), into); err != nil {
		c.e.T.Fatalf("%s: stdout: %v", c, err)
	}
	return c
}

// Requests returns what the command's user asked of the API server while it ran.
func (c *command) Requests() controlplane.Requests {
	c.e.T.Helper()
	return c.e.CP.Requests(c.e.T, c.mark, c.user).Where(func(r controlplane.Request) bool {
		return c.ended.IsZero() || r.Time.Before(c.ended)
	})
}

// Writes returns the real writes among Requests, evenkeel's own state apart.
func (c *command) Writes() controlplane.Requests {
	c.e.T.Helper()
	return c.Requests().Where(c.e.writesObject)
}

// Wrote checks the number of Writes.
func (c *command) Wrote(want int) *command {
	c.e.T.Helper()
	if writes := c.Writes(); len(writes) != want {
		c.e.T.Fatalf("%s made %d writes, want %d:%v", c, len(writes), want, writes)
	}
	return c
}

// FreeAddress returns a loopback address for --listen.
func (e *env) FreeAddress() string {
	e.T.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		e.T.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	return l.Addr().String()
}

// httpGet returns the status and body at an address and path, or 0 and the error.
func httpGet(address, path string) (status int, body string) {
	resp, err := (&http.Client{Timeout: kube.Patience}).Get("http://" + address + path)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(data)
}

// buffer can be read while a program writes to it.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func tail(text string) string {
	const limit = 16 << 10
	if len(text) <= limit {
		return text
	}
	return "[...]" + text[len(text)-limit:]
}
