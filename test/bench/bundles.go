package main

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/standalone"
)

// requests counts what a config of many bundles asks of the server.
func (b *bench) requests(t *standalone.T) {
	const bundles, appsEach = 100, 10
	heading("%d bundles of %d objects, in namespaces that exist", bundles, appsEach*objectsPerApp)
	samplesHead("Case")
	r := newRigWithNamespaces(t, configWorkload(bundles, appsEach))
	argv := b.syncCommand(r, nil)
	first := r.measure(argv)
	r.wantApps(bundles * appsEach)
	first.print("First sync")
	unchanged := r.median(b.repeats, argv, noChange)
	unchanged.print("Unchanged")
	edits := 0
	changed := r.median(b.repeats, argv, func() {
		edits++
		r.repo.Commit(gitrepo.Files{bundleFile(0, 0): edited(fmt.Sprint("debug-", edits))})
	})
	r.In(appNamespace(0)).WantField("ConfigMap/"+appName(0), ".data.level", fmt.Sprint("debug-", edits))
	changed.print("One changed object")
	targetsHead()
	atMost("First sync, requests an object", float64(first.requests)/(bundles*appsEach*objectsPerApp), 1.2)
	atMost("Unchanged, requests", float64(unchanged.requests), 60)
	atMost("One change, requests", float64(changed.requests), 180)
}

func newRigWithNamespaces(t *standalone.T, files gitrepo.Files) *rig {
	r := newRig(t, files)
	for i := range namespaces {
		r.CreateNamespace(appNamespace(i))
	}
	return r
}

// replicas starts two more loops beside one that has all the bundles, and sees how they stand a minute later.
func (b *bench) replicas(t *standalone.T) {
	const bundles, count = 300, 3
	shared := newRigWithNamespaces(t, configWorkload(bundles, 1))
	var all []*running
	var began time.Time
	for i := range count {
		own := *shared
		own.user = own.cp.Admin(t, fmt.Sprint("replica-", i))
		own.dropCaches()
		r := &running{rig: &own}
		r.run(b, "--interval=10s")
		all = append(all, r)
		if i == 0 {
			kube.Eventually(t, "the first replica has every bundle", func() bool { return len(r.bundles()) == bundles })
			began = time.Now()
		}
	}
	var even time.Duration
	for time.Since(began) < time.Minute {
		all[0].pause(time.Second)
		if even == 0 && !slices.ContainsFunc(all, func(r *running) bool { return len(r.bundles()) != bundles/count }) {
			even = time.Since(began)
		}
	}
	mark := shared.cp.Mark()
	all[0].pause(15 * time.Second)
	builtAtFirst := make([]int, count)
	for i, r := range all {
		builtAtFirst[i] = len(r.cachedBuilds())
	}
	changeEveryBundle(shared, bundles)

	heading("%d replicas and %d kustomize bundles", count, bundles)
	fmt.Printf("Each had a third %.0f s after the last two started.\n\n", even.Seconds())
	tableHead("Replica", "Bundles", "Watched", "Built while they divided", "Built for a change to all", "Resident")
	fewest, most, foreign, mostBuilt := bundles, 0, 0, 0
	for i, r := range all {
		own := r.bundles()
		watched := watchedBundles(r.cp.Requests(t, mark, r.user.Name))
		built := len(r.cachedBuilds()) - builtAtFirst[i]
		fmt.Printf("| %d | %d | %d | %d | %d | %.0f MiB |\n", i+1, len(own), len(watched), builtAtFirst[i], built, r.process.memoryMiB("VmRSS"))
		mostBuilt = max(mostBuilt, built)
		fewest = min(fewest, len(own))
		most = max(most, len(own))
		foreign += len(slices.DeleteFunc(watched, func(name string) bool { return slices.Contains(own, name) }))
	}
	targetsHead()
	atLeast("The fewest bundles", float64(fewest), 80)
	atMost("The most bundles", float64(most), 120)
	atMost("Bundles watched by another replica", float64(foreign), 0)
	atMost("The most builds of a replica that joined, while they divided", float64(slices.Max(builtAtFirst[1:])), 120)
	atMost("The most builds of a replica for a change to all bundles", float64(mostBuilt), 120)
}

// changeEveryBundle commits a change to each of configWorkload's, and waits until all are in the cluster.
func changeEveryBundle(r *rig, bundles int) {
	files := gitrepo.Files{}
	for i := range bundles {
		files[bundleFile(i, i)] = strings.Replace(app(i), "level: info", "level: debug", 1)
	}
	r.repo.Commit(files)
	for i := range bundles {
		r.In(appNamespace(i)).AwaitField("ConfigMap/"+appName(i), ".data.level", "debug")
	}
}

// bundles returns those that the loop has, and reports as synced.
func (r *running) bundles() (names []string) {
	for line := range strings.Lines(r.scrape()) {
		if rest, ok := strings.CutPrefix(line, `evenkeel_bundle_synced{bundle="`); ok && strings.HasSuffix(rest, "\"} 1\n") {
			names = append(names, strings.TrimSuffix(rest, "\"} 1\n"))
		}
	}
	return names
}

// watchedBundles returns the names in the selectors of some watches. One for every bundle counts as "*".
func watchedBundles(requests controlplane.Requests) []string {
	names := map[string]bool{}
	for _, q := range requests {
		_, query, _ := strings.Cut(q.URI, "?")
		values, _ := url.ParseQuery(query)
		list, ours := strings.CutPrefix(values.Get("labelSelector"), "evenkeel.dev/bundle")
		if q.Verb != "watch" || !ours {
			continue
		}
		list = strings.TrimSuffix(strings.TrimPrefix(list, " in ("), ")")
		for name := range strings.SplitSeq(cmp.Or(list, "*"), ",") {
			names[name] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}
