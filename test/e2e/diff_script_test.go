package e2e

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// diffScripts runs the scripts in a directory, which pin whole outputs. With
// UPDATE_SCRIPTS=1 it rewrites those instead. Their command is "evenkeel CODE ARGS...".
func diffScripts(t *testing.T, dir string, e *env) {
	t.Helper()
	program := binary(t)
	testscript.Run(t, testscript.Params{
		Dir:           dir,
		UpdateScripts: os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
			for _, role := range []string{"AUTHOR", "COMMITTER"} { // So that commits have the same hashes each time.
				env.Setenv("GIT_"+role+"_NAME", "Test")
				env.Setenv("GIT_"+role+"_EMAIL", "test@example.com")
				env.Setenv("GIT_"+role+"_DATE", "2026-01-01T00:00:00Z")
			}
			if e != nil {
				env.Setenv("KUBECONFIG", e.User.Kubeconfig)
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"evenkeel": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if exit := new(exec.ExitError); errors.As(ts.Exec(program, args[1:]...), &exit) {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, want %s", code, args[0])
				}
			},
			"patch": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(e.In(args[0]).TryPatch(args[1], args[2], args[3]))
			},
		},
	})
}

func TestDiffScriptsWithoutACluster(t *testing.T) {
	t.Parallel()
	diffScripts(t, "testdata/diff/offline", nil)
}

func TestDiffScriptsWithACluster(t *testing.T) {
	diffScripts(t, "testdata/diff/cluster", newPrivateEnv(t, controlplane.Options{NoControllers: true}))
}
