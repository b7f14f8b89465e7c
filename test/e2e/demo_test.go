package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/child"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

var buildDemo = sync.OnceValues(func() (string, error) { return build(".", "./test/demo", "demo") })

// demoStart starts test/demo as make does: in the checkout, with the user's environment.
func demoStart(t *testing.T, args ...string) (*exec.Cmd, *child.Process, *buffer) {
	t.Helper()
	controlplane.SkipIfShort(t)
	path, err := buildDemo()
	if err != nil {
		t.Fatal(err)
	}
	var output buffer
	cmd := exec.Command(path, append(args, "-evenkeel", binary(t))...)
	cmd.Dir = checkout
	cmd.Stdout = &output
	cmd.Stderr = &output
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	return cmd, process, &output
}

// The demo checks each of its own claims.
func TestDemo(t *testing.T) {
	t.Parallel()
	cmd, process, output := demoStart(t)
	<-process.Done()
	if !cmd.ProcessState.Success() || !hasPhrase(output.String(), "ok: the webhook admits a new Widget") {
		t.Errorf("%s\n%s", cmd.ProcessState, output)
	}
}

func TestDemoPlayground(t *testing.T) {
	t.Parallel()
	cmd, process, output := demoStart(t, "-playground")
	var match []string
	kube.Eventually(t, "the playground prints its kubeconfig", func() bool {
		match = regexp.MustCompile(`KUBECONFIG=(.*)\n.*PATH=.*\n`).FindStringSubmatch(output.String())
		return match != nil
	})
	followTutorial(t, output.String())
	for _, args := range [][]string{{"history", "web"}, {"rollback", "web"}} {
		suggested := exec.Command(binary(t), args...)
		suggested.Dir = checkout
		suggested.Env = []string{"KUBECONFIG=" + match[1], "HOME=" + t.TempDir()}
		if out, err := suggested.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", args, err, out)
		}
	}
	address := regexp.MustCompile(`http://(.*)/\n`).FindStringSubmatch(output.String())[1]
	kube.Eventually(t, "the status page shows the bundles", func() bool {
		_, page := httpGet(address, "/")
		return hasPhrase(page, "3 healthy") && hasPhrase(page, "1 pinned")
	})
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	<-process.Done()
	if _, err := os.Stat(match[1]); !cmd.ProcessState.Success() || err == nil {
		t.Errorf("want exit 0 and the cluster's files gone; got %s and %v\n%s", cmd.ProcessState, err, output)
	}
}

// followTutorial types the tutorial's commands into one shell, and looks for each line that it shows under them.
func followTutorial(t *testing.T, greeting string) {
	const separator = "--- next command ---"
	page := readFile(t, checkout, "docs/tutorial.md")
	script := regexp.MustCompile(`export .*`).FindAllString(greeting, -1)
	var steps []string
	for _, block := range regexp.MustCompile("(?s)```console(\n.*?)```").FindAllStringSubmatch(page, -1) {
		steps = append(steps, strings.Split(block[1], "\n$ ")[1:]...)
	}
	for _, step := range steps {
		command, _, _ := strings.Cut(step, "\n")
		script = append(script, command, "echo "+separator)
	}
	shell := exec.Command("sh", "-c", strings.Join(script, "\n"))
	shell.Dir = checkout
	shell.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir(),
		"EMAIL=reader@example.com", "GIT_AUTHOR_NAME=Reader", "GIT_COMMITTER_NAME=Reader",
	}
	out, err := shell.CombinedOutput()
	if err != nil || len(steps) == 0 {
		t.Fatalf("%d commands: %v\n%s", len(steps), err, out)
	}
	varying := regexp.MustCompile(`\b[0-9a-f]{7,12}\b|\d{4}-\S+Z|\.\.\.$`)
	printed := strings.Split(string(out), separator)
	for i, step := range steps {
		lines := strings.Split(step, "\n")
		for _, line := range lines[1:] {
			if !strings.Contains(varying.ReplaceAllString(printed[i], ""), varying.ReplaceAllString(line, "")) {
				t.Errorf("%s\ndoes not print %q:\n%s", lines[0], line, printed[i])
			}
		}
	}
}
