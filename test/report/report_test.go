package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const sample = `package sample

import (
	"os"
	"testing"
)

func TestPasses(t *testing.T) { t.Log("chatter") }
func TestFails(t *testing.T)  { t.Run("inner", func(t *testing.T) { t.Error("the cause") }) }
func TestDies(t *testing.T)   { t.Log("last words"); os.Exit(3) }
func TestSkipsA(t *testing.T) { t.Log("chatter"); t.Skip("needs x:\ninstall it") }
func TestSkipsB(t *testing.T) { t.Run("inner", func(t *testing.T) { t.Skip("needs x: install it") }) }
func TestSkipsC(t *testing.T) { t.SkipNow() }

var turn = make(chan bool)

func TestTurnsA(t *testing.T) { t.Parallel(); <-turn; turn <- true; <-turn; t.Log("a"); turn <- true }
func TestTurnsB(t *testing.T) { t.Parallel(); turn <- true; <-turn; t.Log("b"); turn <- true; <-turn; t.Log("b again") }
`

// The program is built and run on the real go test, whose output it must follow.
func TestReport(t *testing.T) {
	if testing.Short() {
		t.Skip("builds and runs the binary: run without -short")
	}
	program := filepath.Join(t.TempDir(), "report")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	const nothing = "\nNothing was skipped.\n"
	for _, tc := range []struct {
		name, flags, extraCode string
		code                   int
		shows, hides, ending   string
	}{
		{name: "pass", flags: "-run Passes", shows: "ok  \tsample", hides: "chatter", ending: nothing},
		{name: "verbose", flags: "-run Passes -v", shows: "chatter", ending: nothing},
		{name: "tests that take turns", flags: "-run Turns -v -parallel 2", shows: "=== NAME  TestTurnsA\n    sample_test.go:17: a\n", ending: nothing},
		{name: "skips", flags: "-run Skips", hides: "chatter", ending: `
Skipped 2 (needs x: install it):
  sample TestSkipsA
  sample TestSkipsB/inner

Skipped 1 (no reason given):
  sample TestSkipsC
`},
		{
			name: "failure", flags: "-run Passes|Fails", code: 1, shows: "the cause", hides: "chatter",
			ending: "Failed:\n  sample\n  sample TestFails\n  sample TestFails/inner\n    sample_test.go:9: the cause\n" + nothing,
		},
		{name: "crash", flags: "-run Dies", code: 1, shows: "last words", ending: "  sample TestDies\n    sample_test.go:10: last words\n" + nothing},
		{name: "build error", extraCode: "var _ = missing", code: 1, shows: "undefined: missing", ending: "  sample\n" + nothing},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range map[string]string{"go.mod": "module sample\n", "sample_test.go": sample + tc.extraCode} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cmd := exec.CommandContext(t.Context(), program, append(strings.Fields(tc.flags), ".")...)
			cmd.Dir = dir
			out, err := cmd.Output()
			got := string(out)
			if cmd.ProcessState.ExitCode() != tc.code {
				t.Errorf("ended with %v, want exit code %d", err, tc.code)
			}
			if !strings.Contains(got, tc.shows) || !strings.HasSuffix(got, tc.ending) {
				t.Errorf("want %q, and the ending %q, in\n%s", tc.shows, tc.ending, got)
			}
			if tc.hides != "" && strings.Contains(got, tc.hides) {
				t.Errorf("want no %q in\n%s", tc.hides, got)
			}
		})
	}
}
