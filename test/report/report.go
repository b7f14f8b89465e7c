package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	module = "github.com/evenkeel-dev/evenkeel/"
	// slowTest is how many seconds a test must take for its passing to count as progress.
	slowTest = 5
)

var (
	// framing matches the lines with which go test says that a test starts, pauses or goes on.
	framing = regexp.MustCompile(`^=== (RUN|PAUSE|CONT|NAME) `)
	// logPrefix matches the start of what a test logs, which includes its reason to skip.
	logPrefix = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: ?`)
	skipLine  = regexp.MustCompile(`(?m)^\s*--- SKIP: .*$`)
)

// event is a line of go test -json; see go doc test2json.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

// testID names a test, or with no name, its package.
type testID struct{ pkg, name string }

func (id testID) String() string {
	return strings.TrimSpace(strings.TrimPrefix(id.pkg, module) + " " + id.name)
}

type reporter struct {
	out     io.Writer
	verbose bool
	// output holds what each test has printed, until it ends.
	output map[testID][]string
	// skipped holds the skipped tests by reason.
	skipped map[string][]string
	failed  []string
	// speaking is the test whose output was printed last.
	speaking testID
}

// report turns the events of go test -json into text. Unless verbose, it shows a
// test's output only if the test fails.
func report(out io.Writer, events io.Reader, verbose bool) error {
	r := &reporter{out: out, verbose: verbose, output: map[testID][]string{}, skipped: map[string][]string{}}
	defer r.summarize()
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) == nil {
			r.handle(e)
		} else {
			r.printf("%s", line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *reporter) printf(format string, args ...any) { _, _ = fmt.Fprintf(r.out, format, args...) }

func (r *reporter) handle(e event) {
	id := testID{e.Package, e.Test}
	switch e.Action {
	case "build-output":
		r.printf("%s", e.Output)
	case "output":
		r.handleOutput(id, e.Output)
	case "pass", "skip", "fail":
		if e.Test == "" {
			r.endPackage(id, e)
		} else {
			r.endTest(id, e)
		}
	}
}

func (r *reporter) handleOutput(id testID, text string) {
	noNews := text == "PASS\n" || strings.HasSuffix(text, "[no test files]\n")
	// With -json, go test no longer says whose lines follow when parallel tests take turns.
	if r.verbose && id != r.speaking && logPrefix.MatchString(text) {
		r.printf("=== NAME  %s\n", id.name)
	}
	r.speaking = id
	if r.verbose || id.name == "" && !noNews {
		r.printf("%s", text)
	}
	if id.name != "" && !framing.MatchString(text) {
		r.output[id] = append(r.output[id], text)
	}
}

func (r *reporter) endTest(id testID, e event) {
	switch {
	case e.Action == "fail":
		r.fail(id)
	case e.Action == "skip":
		reason := skipReason(strings.Join(r.output[id], ""))
		r.skipped[reason] = append(r.skipped[reason], id.String())
	case !r.verbose && e.Elapsed >= slowTest && !strings.Contains(id.name, "/"):
		r.printf("    passed %s (%.0fs)\n", id, e.Elapsed)
	}
	delete(r.output, id)
}

// endPackage deals with the tests that never ended. After a timeout or a crash,
// their output holds the cause. In a package that passed, they are benchmarks.
func (r *reporter) endPackage(pkg testID, e event) {
	byName := func(a, b testID) int { return cmp.Compare(a.name, b.name) }
	for _, id := range slices.SortedFunc(maps.Keys(r.output), byName) {
		if id.pkg != pkg.pkg {
			continue
		}
		if e.Action == "fail" {
			r.fail(id)
		} else {
			r.showOutput(id)
		}
		delete(r.output, id)
	}
	if e.Action == "fail" {
		r.failed = append(r.failed, pkg.String())
	}
}

// fail lists a test with its first message, since a long log is often cut to its end.
func (r *reporter) fail(id testID) {
	entry := id.String()
	if i := slices.IndexFunc(r.output[id], logPrefix.MatchString); i >= 0 {
		entry += "\n    " + strings.TrimSpace(r.output[id][i])
	}
	r.failed = append(r.failed, entry)
	r.showOutput(id)
}

func (r *reporter) showOutput(id testID) {
	if !r.verbose {
		r.printf("=== %s\n%s", id, strings.Join(r.output[id], ""))
	}
}

// skipReason returns the last message that a skipped test logged, on one line.
func skipReason(output string) string {
	messages := logPrefix.Split(skipLine.ReplaceAllString(output, ""), -1)
	last := strings.Join(strings.Fields(messages[len(messages)-1]), " ")
	return cmp.Or(last, "no reason given")
}

func (r *reporter) summarize() {
	if len(r.failed) > 0 {
		r.printf("\nFailed:\n")
		r.list(r.failed)
	}
	if len(r.skipped) == 0 {
		r.printf("\nNothing was skipped.\n")
	}
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		r.printf("\nSkipped %d (%s):\n", len(r.skipped[reason]), reason)
		r.list(r.skipped[reason])
	}
}

func (r *reporter) list(names []string) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		r.printf("  %s\n", name)
	}
}
