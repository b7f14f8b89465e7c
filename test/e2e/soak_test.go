package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

const (
	// soakObjects is enough that no field drifts three times in ten minutes, which would be a fight.
	soakObjects = 200
	soakTick    = 2 * time.Second
	// soakParts divides the samples. The first part is the warm-up.
	soakParts = 5
)

// soakGauges must stay flat: from the second part to the last, a median may grow
// by a share of itself plus a slack.
var soakGauges = []struct {
	title, series      string
	unit, share, slack float64
}{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20, 0.1, 2},
	{"heap in use MiB", "go_memstats_heap_inuse_bytes", 1 << 20, 0.15, 2},
	// It is a multiple of what the last collection left, so garbage does not blur it.
	{"heap goal MiB", "go_memstats_next_gc_bytes", 1 << 20, 0.1, 1},
	{"goroutines", "go_goroutines", 1, 0, 3},
	{"open files", "process_open_fds", 1, 0, 2},
}

func TestSoak(t *testing.T) {
	setting := os.Getenv("EVENKEEL_SOAK")
	if setting == "" {
		t.Skip("EVENKEEL_SOAK does not give a duration, such as 10m")
	}
	length, err := time.ParseDuration(setting)
	if err != nil {
		t.Fatalf("EVENKEEL_SOAK: %v", err)
	}
	e := newEnv(t)
	link := proxy.NewHTTP(t, e.User, nil)
	e.User, e.Bundle = link.Identity, ""
	e.Repo.Write(soakBase())
	soakCommit(e, 0)
	address := e.FreeAddress()
	run := e.Run("--interval=1s", "--verify-interval=3m", "--listen", address)
	e.Await("ConfigMap/passing-0")

	var pages []string
	ticker := time.NewTicker(soakTick)
	defer ticker.Stop()
	for end := time.Now().Add(length); time.Now().Before(end); <-ticker.C {
		soakDisturb(e, link, len(pages)+1)
		status, page := httpGet(address, "/metrics")
		if status != http.StatusOK {
			t.Fatalf("/metrics: %d %s", status, page)
		}
		pages = append(pages, page)
	}
	run.Stop().Exit(0)
	if len(pages) < soakParts {
		t.Fatalf("%d samples are too few to judge", len(pages))
	}

	last := pages[len(pages)-1]
	t.Logf("%d samples in %s; %.0f repairs; %.1f s of CPU", len(pages), length,
		soakValue(t, last, `evenkeel_drift_total{bundle="plain"}`), soakValue(t, last, "process_cpu_seconds_total"))
	for _, g := range soakGauges {
		medians := soakMedians(pages, func(page string) float64 { return soakValue(t, page, g.series) / g.unit })
		t.Logf("%-16s %6.1f", g.title, medians)
		if warm, final := medians[1], medians[soakParts-1]; final > warm*(1+g.share)+g.slack {
			t.Errorf("%s grew from %.1f to %.1f", g.title, warm, final)
		}
	}
	if warm, final := strings.Count(pages[2*len(pages)/soakParts], "\n"), strings.Count(last, "\n"); final > warm+5 {
		t.Errorf("/metrics grew from %d lines to %d", warm, final)
	}
}

// soakBase is a config of a plain bundle, a kustomization and a chart.
func soakBase() files {
	var steady strings.Builder
	for i := range soakObjects {
		steady.WriteString(configMapYAML(fmt.Sprint("steady-", i), "git"))
	}
	return files{
		"evenkeel.yaml": `apiVersion: evenkeel.dev/v1
kind: Config
bundles:
- {name: plain, path: plain, namespace: $NS}
- {name: overlay, path: overlay, namespace: $NS}
- {name: chart, path: chart, namespace: $NS, dependsOn: [plain]}
`,
		"plain/steady.yaml": steady.String(),
		"plain/api.yaml":    crdYAML(false) + annotated(serviceYAML("web", "{port: 443}"), "evenkeel.dev/serving-cert: web-tls"),
		"chart/Chart.yaml":  "{apiVersion: v2, name: chart, version: 1.0.0}\n",
		"chart/templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: chart}
stringData: {password: "{{ randAlphaNum 20 }}", commit: "{{ .Values.commit }}"}
`,
	}
}

// soakCommit gives objects new names, which shows up whatever is kept by name.
func soakCommit(e *env, n int) {
	name := fmt.Sprint("passing-", n)
	e.Repo.Commit(files{
		"plain/passing.yaml":         configMapYAML(name, "git") + widgetYAML(name, "{}"),
		"plain/web.yaml":             deploymentYAML("web", fmt.Sprint("web:", n/30)),
		"overlay/kustomization.yaml": fmt.Sprintf("secretGenerator: [{name: hashed, literals: [commit=%d]}]\n", n),
		"chart/values.yaml":          fmt.Sprintf("commit: %d\n", n),
	})
}

// soakDisturb does one tick's harm, and waits until it is mended.
func soakDisturb(e *env, link *proxy.HTTP, tick int) {
	if tick%10 == 0 {
		link.Disconnect()
	}
	ref := fmt.Sprint("ConfigMap/steady-", tick%soakObjects)
	if tick%3 == 1 {
		e.Delete(ref)
	} else {
		e.Patch("kubectl-edit", ref, `{data: {value: drifted}}`)
	}
	switch {
	case tick%30 == 2:
		e.Repo.Commit(files{"plain/passing.yaml": fmt.Sprintf("broken-%d: [", tick)})
	case tick%3 == 0:
		soakCommit(e, tick)
		e.Await(fmt.Sprint("ConfigMap/passing-", tick))
		e.AwaitGone(fmt.Sprint("ConfigMap/passing-", tick-3))
	}
	e.AwaitField(ref, ".data.value", "git")
}

func soakValue(t *testing.T, page, series string) (value float64) {
	t.Helper()
	_, rest, _ := strings.Cut(page, "\n"+series+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		t.Fatalf("/metrics has no %s: %v", series, err)
	}
	return value
}

// soakMedians returns the median value of each part of the samples.
func soakMedians(pages []string, value func(page string) float64) []float64 {
	medians := make([]float64, soakParts)
	for i := range medians {
		var values []float64
		for _, page := range pages[i*len(pages)/soakParts : (i+1)*len(pages)/soakParts] {
			values = append(values, value(page))
		}
		slices.Sort(values)
		medians[i] = values[len(values)/2]
	}
	return medians
}
