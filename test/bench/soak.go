package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
	"github.com/evenkeel-dev/evenkeel/test/standalone"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const (
	// With soakApps, no object drifts three times in ten minutes, which would be a fight.
	soakApps = 120
	soakTick = 2500 * time.Millisecond
	// soakParts divides the samples. The first part is the warm-up.
	soakParts = 5
)

// A gauge must stay flat: from the second part to the last, its median may grow
// by a share of itself plus a slack.
type gauge struct {
	title        string
	read         func(page string) float64
	share, slack float64
}

var gauges = []gauge{
	{"Resident MiB", series("process_resident_memory_bytes", 1<<20), 0.1, 2},
	{"Heap in use MiB", series("go_memstats_heap_inuse_bytes", 1<<20), 0.15, 2},
	// It is a multiple of what the last collection left, so garbage does not blur it.
	{"Heap goal MiB", series("go_memstats_next_gc_bytes", 1<<20), 0.1, 1},
	{"Goroutines", series("go_goroutines", 1), 0, 3},
	{"Open files", series("process_open_fds", 1), 0, 2},
	{"Lines of metrics", func(page string) float64 { return float64(strings.Count(page, "\n")) }, 0, 5},
}

func series(name string, unit float64) func(string) float64 {
	return func(page string) float64 { return valueIn(page, name) / unit }
}

// soakLoop fails unless run stays the same size under commits, drift, deletions and cut watches.
func (b *bench) soakLoop(t *standalone.T) {
	r := &running{rig: newRig(t, soakWorkload()), apps: soakApps}
	link := proxy.NewHTTP(t, r.user, nil)
	r.user = link.Identity
	r.repo.Commit(churn(0))
	r.measure([]string{b.evenkeel, "sync", r.repo.URL, "--wait=false"})
	r.markDeploymentsReady()
	r.run(b, "--interval=1s", "--verify-interval=3m")

	heading("run for %s on %d objects", b.soak, objectCount(soakApps))
	var pages []string
	for end := time.Now().Add(b.soak); time.Now().Before(end) || len(pages) < soakParts; {
		next := time.Now().Add(soakTick)
		r.disturb(link, len(pages)+1)
		r.pause(time.Until(next))
		pages = append(pages, r.scrape())
	}
	fmt.Printf("%d edits and deletions, a commit with every third and a cut of all watches with every tenth, took %.1f s of CPU.\n\n",
		len(pages), r.metric("process_cpu_seconds_total"))

	tableHead("Median", "Warm-up", "2nd fifth", "3rd", "4th", "5th", "Result")
	flat := true
	for _, g := range gauges {
		flat = g.report(pages) && flat
	}
	if !flat {
		t.Fatalf("run did not stay flat")
	}
}

// report prints the gauge's row, and returns whether it is flat.
func (g gauge) report(pages []string) bool {
	medians := make([]float64, soakParts)
	fmt.Printf("| %s |", g.title)
	for i := range medians {
		var values []float64
		for _, page := range pages[i*len(pages)/soakParts : (i+1)*len(pages)/soakParts] {
			values = append(values, g.read(page))
		}
		slices.Sort(values)
		medians[i] = values[len(values)/2]
		fmt.Printf(" %.1f |", medians[i])
	}
	flat := medians[soakParts-1] <= medians[1]*(1+g.share)+g.slack
	result := "GREW"
	if flat {
		result = "flat"
	}
	fmt.Printf(" %s |\n", result)
	return flat
}

// disturb makes one tick's drift, commit and disconnection, and waits until run has caught up.
func (r *running) disturb(link *proxy.HTTP, tick int) {
	if tick%10 == 0 {
		link.Disconnect()
	}
	if tick%2 == 0 {
		r.editAndAwaitRepair()
	} else {
		app := tick % soakApps
		r.In(appNamespace(app)).Delete("Secret/" + appName(app))
		r.In(appNamespace(app)).Await("Secret/" + appName(app))
	}
	switch {
	case tick%30 == 2:
		r.repo.Commit(gitrepo.Files{"apps/passing.yaml": fmt.Sprintf("broken-%d: [", tick)})
	case tick%3 == 0:
		r.repo.Commit(churn(tick))
		r.In("team-0").Await(fmt.Sprint("ConfigMap/passing-", tick))
		r.In("team-0").AwaitGone(fmt.Sprint("ConfigMap/passing-", tick-3))
	}
}

var soakNames = strings.NewReplacer("$GROUP", "soak.example.com", "$NS", "team-0")

// soakWorkload is a config of the plain workload, with a CRD and a certificate, a kustomization and a chart.
func soakWorkload() gitrepo.Files {
	files := plainWorkload(soakApps)
	files["evenkeel.yaml"] = `apiVersion: evenkeel.dev/v1
kind: Config
bundles:
- {name: apps, path: apps, namespace: team-0}
- {name: overlay, path: overlay, namespace: team-0, dependsOn: [apps]}
- {name: chart, path: chart, namespace: team-0, dependsOn: [apps]}
`
	files["apps/api.yaml"] = soakNames.Replace(widgets.CRD("v1* size")) + `---
{apiVersion: v1, kind: Service, metadata: {name: hook, annotations: {evenkeel.dev/serving-cert: hook-tls}}, spec: {ports: [{port: 443}]}}
`
	files["chart/Chart.yaml"] = "{apiVersion: v2, name: chart, version: 1.0.0}\n"
	files["chart/templates/secret.yaml"] = `apiVersion: v1
kind: Secret
metadata: {name: chart}
stringData: {password: "{{ randAlphaNum 20 }}", commit: "{{ .Values.commit }}"}
`
	return files
}

// churn gives objects new names in each commit, which shows up whatever is kept by name.
func churn(n int) gitrepo.Files {
	name := fmt.Sprint("passing-", n)
	return gitrepo.Files{
		"apps/passing.yaml": soakNames.Replace(widgets.Object("v1", name, "size: s")) +
			fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}\n", name),
		"overlay/kustomization.yaml": fmt.Sprintf("secretGenerator: [{name: hashed, literals: [commit=%d]}]\n", n),
		"chart/values.yaml":          fmt.Sprintf("commit: %d\n", n),
	}
}
