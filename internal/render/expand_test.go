package render

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm"
)

// ks is a Kustomization of this repository. more continues its spec.
func ks(name, path, more string) string {
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system}, "+
		"spec: {sourceRef: {kind: GitRepository, name: flux-system}, path: '%s', prune: true, %s}}\n", name, path, more)
}

func hr(name string) string {
	return fmt.Sprintf("---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s, namespace: flux-system}, "+
		"spec: {chart: {spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system}}}}}\n", name)
}

func application(name, metadata, source string) string {
	return fmt.Sprintf("---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, %s}, "+
		"spec: {source: {repoURL: 'https://example.com/ops.git', %s}, destination: {namespace: %[1]s}}}\n", name, metadata, source)
}

func settings(name, data string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: flux-system}, data: {%s}}\n", name, data)
}

func from(names ...string) string {
	return "postBuild: {substituteFrom: [{kind: ConfigMap, name: " + strings.Join(names, "}, {kind: ConfigMap, name: ") + "}]}"
}

func withChart(f files) files {
	f["chart/Chart.yaml"] = "{apiVersion: v2, name: c, version: 1.0.0}"
	f["chart/templates/a.yaml"] = configMap("{{ .Release.Name }}{{ .Values.suffix }}")
	return f
}

func expanding(opts Options) Options {
	opts.Bundle.Expand = true
	return opts
}

// outline has a line for each bundle.
func outline(bundles []*bundle.Bundle) (lines []string) {
	for _, b := range bundles {
		line := b.Spec.Name
		if len(b.Spec.DependsOn) > 0 {
			line += fmt.Sprint(" needs ", b.Spec.DependsOn)
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprint(line, ": ", summary(b), " ", strings.Join(b.Warnings, "; "))))
	}
	return lines
}

// wantOutline takes ... in a line for any text.
func wantOutline(t *testing.T, bundles []*bundle.Bundle, want ...string) {
	t.Helper()
	got := outline(bundles)
	matches := func(got, want string) bool {
		pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*") + "$"
		return regexp.MustCompile(pattern).MatchString(got)
	}
	if !slices.EqualFunc(got, want, matches) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func TestExpand(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"units lead to units, and are not applied": {
			withChart(files{"top/a.yaml": ks("a", "a", ""), "a/all.yaml": hr("web") + configMap("own")}),
			[]string{"top:", "ks-a: ConfigMap/own", "hr-web: flux-system/ConfigMap/web"},
		},
		"the layout of flux bootstrap is read through its own Kustomization": {
			files{
				"top/flux-system/kustomization.yaml": "resources: [sync.yaml]",
				"top/flux-system/sync.yaml":          ks("flux-system", "./top", "postBuild: {substitute: {WHICH: b}}"),
				"top/a.yaml":                         ks("a", "${WHICH}", "") + configMap("of-${WHICH}"), "b/b.yaml": configMap("b"),
			},
			[]string{"top:", "ks-flux-system: ConfigMap/of-b", "ks-a: ConfigMap/b"},
		},
		"a unit of another repository does not apply the entry point by having its path": {
			files{"top/a.yaml": configMap("own") + strings.Replace(ks("a", "top", ""), "GitRepository, name: flux-system}", "GitRepository, name: other}", 1) +
				"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: other, namespace: flux-system}, spec: {url: 'https://git.invalid/a'}}"},
			[]string{"top: ConfigMap/own", "ks-a: ...the host git.invalid is not allowed..."},
		},
		"while the unit that applies the entry point is faulty, nothing goes in without its patches": {
			files{"top/a.yaml": ks("flux-system", "top", "timeout: 5 min") + ks("a", "a", "") + configMap("own"), "a/a.yaml": configMap("a")},
			[]string{"top:", "ks-flux-system: ...is not valid..."},
		},
		"a variable comes from a unit that is found later": {
			files{
				"top/all.yaml": ks("a", "a", from("vars")) + ks("b", "b", ""), "a/a.yaml": configMap("${NAME}"),
				"b/c.yaml": ks("c", "c", ""), "c/vars.yaml": settings("vars", "NAME: late"),
			},
			[]string{"top:", "ks-a: ConfigMap/late", "ks-b:", "ks-c: flux-system/ConfigMap/vars"},
		},
		"a unit defines its own variables": {
			files{"top/a.yaml": ks("a", "a", from("vars")), "a/a.yaml": settings("vars", "NAME: own") + configMap("${NAME}")},
			[]string{"top:", "ks-a: flux-system/ConfigMap/vars ConfigMap/own"},
		},
		"variables that never settle": {
			files{"top/a.yaml": ks("a", "a", from("vars")), "a/a.yaml": settings("vars", "NAME: 'x${NAME:=}'")},
			[]string{"top:", "ks-a: ...over the limit...does not settle..."},
		},
		"an unknown value fails what is made from it": {
			files{
				"top/all.yaml": ks("a", "a", from("absent")) + ks("b", "b", from("vars")),
				"a/a.yaml":     settings("vars", "NAME: '${SECRET}'"), "b/b.yaml": configMap("${NAME}"),
			},
			[]string{"top:", "ks-a: ...no value is known for ${SECRET} (flux-system/ConfigMap/absent was not found)...--var...", "ks-b: ...holds an unknown value..."},
		},
		"dependsOn orders, is inherited, and with wait covers the units below": {
			withChart(files{
				"top/all.yaml": ks("apps", "apps", "dependsOn: [{name: waits}, {name: hasty}]") + ks("waits", "waits", "wait: true") + ks("hasty", "hasty", ""),
				"apps/a.yaml":  hr("app"), "waits/a.yaml": hr("db"), "hasty/a.yaml": hr("cache"),
			}),
			[]string{
				"top:", "ks-waits:", "hr-db: ...", "ks-hasty:", "ks-apps needs [ks-waits hr-db ks-hasty]:",
				"hr-app needs [ks-waits hr-db ks-hasty]: ...", "hr-cache: ...",
			},
		},
		"a cycle of dependsOn": {
			files{"top/all.yaml": ks("a", "x", "dependsOn: [{name: b}]") + ks("b", "x", "dependsOn: [{name: a}]") + ks("c", "y", ""), "x/.keep": "", "y/y.yaml": configMap("c")},
			[]string{"top:", "ks-b: dependsOn forms a cycle: ks-a -> ks-b -> ks-a...", "ks-a: dependsOn forms a cycle...", "ks-c: ConfigMap/c"},
		},
		"units that define each other": {
			files{"top/a.yaml": ks("a", "a", ""), "a/b.yaml": ks("b", "b", ""), "b/a.yaml": ks("a", "a", "")},
			[]string{"top:", "ks-a:", "ks-b: b/a.yaml:2: flux-system/Kustomization/a forms a cycle: top -> ks-a -> ks-b -> ks-a..."},
		},
		"a file that defines itself under ever new names": {
			files{"top/a.yaml": ks("a", "a", ""), "a/a.yaml": ks("x", "a", "namePrefix: more-")},
			[]string{"top:", "ks-a:", "ks-x: ...forms a cycle, in which one file defines itself..."},
		},
		"an object of two units belongs to the first": {
			files{"top/all.yaml": ks("a", "a", "") + ks("b", "b", ""), "a/a.yaml": settings("same", "") + settings("other", "a: x"), "b/b.yaml": settings("same", "") + settings("other", "a: z")},
			[]string{"top:", "ks-a: flux-system/ConfigMap/other flux-system/ConfigMap/same", "ks-b:  b/b.yaml:4: flux-system/ConfigMap/other is left to bundle ks-a, whose definition at a/a.yaml:4 differs"},
		},
		"a suspended unit is a warning of its parent's": {
			files{"top/a.yaml": ks("a", "a", "suspend: true"), "a/a.yaml": configMap("a")},
			[]string{"top:  flux-system/Kustomization/a is suspended, so bundle ks-a is left alone", "ks-a: ConfigMap/a"},
		},
		"Argo CD's entry point is one directory, and its root may manage itself": {
			files{"top/all.yaml": application("root", "namespace: argocd", "path: top") + application("a", "namespace: argocd", "path: top/a"), "top/a/a.yaml": configMap("a"), "top/values.yaml": "a: 1"},
			[]string{"top:", "app-root:", "app-a: a/ConfigMap/a"},
		},
	} {
		t.Run(name, func(t *testing.T) { wantOutline(t, mustLoad(t, c.files.tree("top"), expanding(Options{})), c.want...) })
	}
}

func TestRunawayExpansionIsRefused(t *testing.T) {
	deep := files{}
	for i := range maxUnitDepth + 5 {
		deep[fmt.Sprintf("d%d/a.yaml", i)] = ks(fmt.Sprint("k", i), fmt.Sprint("d", i+1), "")
	}
	wide := files{"d0/a.yaml": repeat(maxUnits+1, func(i int) string { return application(fmt.Sprint("a", i), "", "path: empty") }), "empty/.keep": ""}
	for want, f := range map[string]files{"nested more than 10 deep": deep, "more than 2000 units": wide} {
		set := mustLoadSet(t, f.tree("d0"), expanding(Options{}))
		if failed := slices.DeleteFunc(outline(set.Bundles()), func(line string) bool { return !strings.Contains(line, want) }); len(failed) != 1 || len(set) > maxUnitDepth+1 {
			t.Errorf("%d bundles, of which %d say %q", len(set), len(failed), want)
		}
	}
}

func TestUnitsInheritFromTheirEntryPoint(t *testing.T) {
	bundles := mustLoad(t, files{
		"evenkeel.yaml": configHead + "- {name: fleet, path: top, expand: true, serviceAccount: ops/deployer, drift: enforce}\n- {name: last, path: last, dependsOn: [fleet]}\n",
		"top/all.yaml":  ks("ops", "none", "") + ks("tenant", "tenant", "serviceAccountName: tenant"), "none/.keep": "",
		"tenant/a.yaml": ks("inner", "none", ""), "last/a.yaml": hr("kept"),
	}.tree("."), Options{})
	wantOutline(t, bundles, "fleet:", "ks-ops:", "ks-tenant:", "ks-inner:", "last needs [fleet ks-ops ks-tenant ks-inner]: flux-system/HelmRelease/kept")
	for i, want := range []string{"ops/deployer", "ops/deployer", "flux-system/tenant", "flux-system/tenant"} {
		if spec := bundles[i].Spec; spec.ServiceAccount != want || spec.Drift != config.DriftEnforce || !bundles[i].Under("fleet") {
			t.Errorf("%+v", spec)
		}
	}
}

// staleValues answers each lookup with a value that git has replaced.
type staleValues struct{ helm.Cluster }

func (staleValues) Lookup(context.Context, chart.Query) (object.Map, error) {
	return object.Map{"data": object.Map{"NAME": "cluster"}}, nil
}

// A unit that has made do with the cluster's value, or without a dependency, would be applied twice.
func TestAUnitIsNotHandedOutWhileAnotherMayChangeIt(t *testing.T) {
	tree := files{
		"top/all.yaml":  ks("reader", "reader", from("vars")) + ks("needy", "quick", "dependsOn: [{name: late}]") + ks("quick", "quick", "") + ks("slow", "slow", ""),
		"reader/a.yaml": configMap("${NAME}"), "quick/.keep": "", "slow/a.yaml": settings("vars", "NAME: git") + ks("late", "quick", ""),
	}.tree("top")
	gate := make(chan struct{})
	tree.FS = gated{tree.FS, "slow/a.yaml", gate}
	progress, err := Start(t.Context(), tree, expanding(Options{CacheDir: t.TempDir(), Lookup: func(config.Bundle) (helm.Cluster, error) { return staleValues{}, nil }}), Undivided)
	if err != nil {
		t.Fatal(err)
	}
	set := <-progress.Sets
	for !slices.Contains(outline(set.Bundles()), "ks-quick:") {
		set = <-progress.Sets
	}
	const pending = ": is still being rendered..."
	wantOutline(t, set.Bundles(), "top:", "ks-needy"+pending, "ks-quick:", "ks-reader"+pending, "ks-slow"+pending)
	close(gate)
	for set.Pending() {
		set = <-progress.Sets
		if lines := strings.Join(outline(set.Bundles()), "\n"); strings.Contains(lines, "cluster") || strings.Contains(lines, "not found") {
			t.Error(lines)
		}
	}
	wantOutline(t, set.Bundles(), "top:", "ks-late:", "ks-needy needs [ks-late]:", "ks-quick:", "ks-reader: ConfigMap/git", "ks-slow: flux-system/ConfigMap/vars")
}

// However the units are spread over files and in whichever order they render, the outcome is the same.
func TestExpansionDoesNotDependOnWhereUnitsAreDefined(t *testing.T) {
	cache := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		count := rapid.IntRange(1, 5).Draw(rt, "units")
		f := files{"top/all.yaml": ""}
		var want []string
		for i := range count {
			parent := "top"
			if p := rapid.IntRange(-1, i-1).Draw(rt, "parent"); p >= 0 {
				parent = fmt.Sprint("u", p)
			}
			lender := rapid.IntRange(0, count-1).Draw(rt, "lender")
			f[parent+"/all.yaml"] += ks(fmt.Sprint("u", i), fmt.Sprint("u", i), from(fmt.Sprint("vars", lender)))
			f[fmt.Sprintf("u%d/all.yaml", i)] += settings(fmt.Sprint("vars", i), fmt.Sprint("NAME: of", i)) + configMap(fmt.Sprintf("u%d-${NAME}", i))
			want = append(want, fmt.Sprintf("ks-u%d: flux-system/ConfigMap/vars%[1]d ConfigMap/u%[1]d-of%d", i, lender))
		}
		got := outline(mustLoad(t, f.tree("top"), expanding(Options{CacheDir: cache})))[1:]
		slices.Sort(got)
		if !slices.Equal(got, want) {
			rt.Errorf("got %q, want %q", got, want)
		}
	})
}

func BenchmarkExpand(b *testing.B) {
	const units = 1000
	f := files{"top/all.yaml": repeat(units, func(i int) string { return application(fmt.Sprint("a", i), "", "path: app") }), "app/a.yaml": configMap("a")}
	for b.Loop() {
		if set := mustLoadSet(b, f.tree("top"), expanding(Options{})); len(set) != units+1 {
			b.Fatal(len(set))
		}
	}
}

func TestAnUntouchedChartIsRenderedOnlyIfAnotherUnitNeedsIt(t *testing.T) {
	revision := func(name string) Request {
		f := withChart(files{"top/all.yaml": hr("vars") + ks("a", "a", from("made-by-chart")) + ks("b", "b", ""), "a/a.yaml": configMap(name + "-${NAME}")})
		f["chart/templates/a.yaml"] = settings("made-by-chart", "NAME: known")
		f["b/b.yaml"] = strings.Replace(hr("idle"), "chart: chart", "chart: idle", 1)
		f["idle/Chart.yaml"] = f["chart/Chart.yaml"]
		f["idle/templates/a.yaml"] = "{{ fail `rendered` }}"
		return Request{Tree: f.tree("top"), Options: expanding(Options{CacheDir: t.TempDir()})}
	}
	_, after, baseErr, err := LoadChanged(t.Context(), revision("old"), revision("new"))
	if baseErr != nil || err != nil {
		t.Fatal(baseErr, err)
	}
	wantOutline(t, after.Bundles(), "top:", "hr-vars: flux-system/ConfigMap/made-by-chart", "ks-a: ConfigMap/new-known", "ks-b:", "hr-idle:")
}

func TestAUnitWaitsForAChartThatMayDefineItsVariables(t *testing.T) {
	f := withChart(files{
		"top/all.yaml": hr("slow") + ks("a", "a", "postBuild: {substitute: {a: b}, substituteFrom: [{kind: ConfigMap, name: vars, optional: true}]}") + ks("b", "b", ""),
		"a/a.yaml":     configMap("${NAME:=default}"), "b/.keep": "",
	})
	f["chart/templates/a.yaml"] = settings("vars", "NAME: chart")
	tree := f.tree("top")
	gate := make(chan struct{})
	tree.FS = gated{tree.FS, "chart/templates/a.yaml", gate}
	progress, err := Start(t.Context(), tree, expanding(Options{CacheDir: t.TempDir()}), Undivided)
	if err != nil {
		t.Fatal(err)
	}
	set := <-progress.Sets
	for !slices.Contains(outline(set.Bundles()), "ks-b:") {
		set = <-progress.Sets
	}
	close(gate)
	for ; set.Pending(); set = <-progress.Sets {
		if slices.Contains(outline(set.Bundles()), "ks-a: ConfigMap/default") {
			t.Fatal("it was handed out with the default")
		}
	}
	wantOutline(t, set.Bundles(), "top:", "hr-slow: ...", "ks-a: ConfigMap/chart", "ks-b:")
}
