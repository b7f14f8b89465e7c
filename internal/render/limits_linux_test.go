package render

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const cappedCase = "EVENKEEL_TEST_CAPPED"

func repeat(n int, text func(i int) string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(text(i))
	}
	return b.String()
}

// aliases expands to ten to the power of levels strings.
func aliases(levels int) string {
	return configMap("a") + "l0: &l0 text\n" + repeat(levels, func(i int) string {
		return fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d,", i), 10))
	})
}

func tiny(i int) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: A\nmetadata: {name: a%d}\n", i)
}

var overLimits = map[string]struct {
	files func() files
	want  string
}{
	"file size":    {func() files { return files{"a.yaml": strings.Repeat("#", 64<<20+1)} }, "a.yaml: over the limit: the file is larger than 64 MiB"},
	"objects":      {func() files { return files{"a.yaml": repeat(100_001, tiny)} }, "more than 100000 objects"},
	"documents":    {func() files { return files{"a.yaml": strings.Repeat("---\na\n", 10<<20)} }, "more than 100000 objects"},
	"values":       {func() files { return files{"a.yaml": "a: [" + strings.Repeat("1,", 30<<20) + "]"} }, "one document holds more than 2000000 values"},
	"nesting":      {func() files { return files{"a.yaml": "a: " + strings.Repeat("[", 1<<20)} }, "nested more than 200 deep"},
	"JSON nesting": {func() files { return files{"a.json": strings.Repeat(`{"a":`, 1<<19)} }, "nested more than 200 deep"},
	"aliases":      {func() files { return files{"a.yaml": aliases(12)} }, "aliases expand to more than 32 MiB"},
	"long alias": {func() files {
		return files{"a.yaml": configMap("a") + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]"}
	}, "aliases expand to more than 32 MiB"},
	"aliases in many documents": {func() files { return files{"a.yaml": strings.Repeat(aliases(5), 5000)} }, "aliases expand to more than 256 MiB"},
	"aliases in the config":     {func() files { return files{"evenkeel.yaml": aliases(12)} }, "aliases expand"},
	"aliases under kustomize":   {func() files { return files{"kustomization.yaml": "resources: [a]", "a": aliases(12)} }, "aliases expand"},
	"aliases in an inline patch": {func() files {
		return files{"kustomization.yaml": fmt.Sprintf("patches: [{patch: %q}]", aliases(12))}
	}, "aliases expand"},
	"objects under kustomize": {func() files { return files{"kustomization.yaml": "resources: [a]", "a": repeat(20_001, tiny)} }, "more than 20000 objects in one kustomization"},
	"doubling bases": {func() files {
		f := files{"kustomization.yaml": "resources: [d0]", "d60/kustomization.yaml": "resources: []"}
		for i := range 60 {
			f[fmt.Sprintf("d%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../d%d, ../d%[1]d]", i+1)
		}
		return f
	}, "more than 20000 objects in one kustomization"},
	"doubling patch": {func() files {
		return files{"kustomization.yaml": "resources: [a]\npatches: [{path: p, target: {name: a}}]", "a": configMap("a") + "data: {k: v}\n",
			"p": repeat(60, func(i int) string { return fmt.Sprintf("- {op: copy, from: /data, path: /data/k%d}\n", i) })}
	}, "accumulated size increase"},
}

// TestLimits renders each input in a process that has 1 GiB of memory and 30
// seconds of processor time, which a busy machine does not shorten.
func TestLimits(t *testing.T) {
	if c, ok := overLimits[os.Getenv(cappedCase)]; ok {
		for resource, limit := range map[int]uint64{syscall.RLIMIT_DATA: 1 << 30, syscall.RLIMIT_CPU: 30} {
			if raced() {
				break // The detector's own memory and time would count.
			}
			if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
				t.Fatal(err)
			}
		}
		bundles, err := Load(t.Context(), c.files().tree("."), Options{CacheDir: t.TempDir()})
		if err == nil {
			err = bundles[0].Err
		}
		if !strings.Contains(message(err), c.want) {
			t.Fatalf("got %.300v, want %s", err, c.want)
		}
		return
	}
	for name := range overLimits {
		t.Run(name, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLimits$")
			child.Env = append(os.Environ(), cappedCase+"="+name, "GOMAXPROCS=2")
			if output, err := child.CombinedOutput(); err != nil {
				t.Errorf("%v: %.600s", err, output)
			}
			t.Logf("%v of processor time, %d MiB", child.ProcessState.UserTime(), child.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
		})
	}
}

func raced() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
