package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/test/registry"
)

// review commits a change, compares it with the commit before, and takes it back.
func (e *env) review(change files, removed ...string) *command {
	e.T.Helper()
	e.Repo.Write(change)
	if len(removed) > 0 {
		e.Repo.Git(append([]string{"rm", "-r"}, removed...)...)
	}
	e.Repo.Commit(nil)
	defer e.Repo.Git("reset", "--hard", "HEAD~1")
	return e.Evenkeel("diff", e.Repo.Dir, "--base=HEAD~1", "--cache-dir="+e.T.TempDir()).Wait()
}

func TestAPullRequestToAFluxRepository(t *testing.T) {
	e := expandingEnv(newEnv(t))
	charts, _ := publishers(e, t)
	charts.Add(publishedChart(t, "web", "1.0.0"), publishedChart(t, "web", "1.1.0"), publishedChart(t, "web", "2.0.0"))
	claim := "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}\n"
	elsewhere := strings.Replace(releaseYAML("far", "1.0.0", ""), "name: charts}", "name: denied}", 1)
	e.Repo.Commit(files{
		"cluster/apps.yaml":   kustomizationYAML("apps", "apps", ""),
		"cluster/others.yaml": kustomizationYAML("keeps", "keeps", "prune: false") + kustomizationYAML("paused", "paused", "suspend: true"),
		"apps/sources.yaml":   helmRepositoryYAML(charts.URL) + strings.Replace(helmRepositoryYAML("https://charts.invalid"), "name: charts", "name: denied", 1),
		"apps/shop.yaml":      releaseYAML("shop", "1.0.0", ""), "apps/blog.yaml": releaseYAML("blog", "2.0.0", ""), "apps/far.yaml": elsewhere,
		"apps/data.yaml": claim + annotated(configMapYAML("marked", "1"), fluxMark+"prune: disabled"), "apps/job.yaml": jobYAML("once", "job:1"),
		"keeps/a.yaml": configMapYAML("kept", "1"), "keeps/b.yaml": configMapYAML("other", "1"), "paused/a.yaml": configMapYAML("paused", "1"),
	})

	e.review(files{"README.md": "text"}).Exit(0).Prints("no changes", "6 units untouched")
	if asked := charts.Requests(); len(asked) > 0 {
		t.Errorf("a change to no unit asked for %v", asked)
	}
	e.review(files{"apps/shop.yaml": releaseYAML("shop", "1.1.0", "")}).Exit(1).
		Prints("chart: web 1.0.0 → 1.1.0", "image: web:1.0.0 → web:1.1.0", "Deployment/shop-web", "restarts its pods").Omits("blog", "keeps")
	if asked := strings.Join(charts.Requests(), " "); strings.Contains(asked, "2.0.0") {
		t.Errorf("the chart of an untouched unit was fetched: %s", asked)
	}
	e.review(files{"apps/far.yaml": strings.Replace(elsewhere, "1.0.0", "1.1.0", 1)}).Exit(1).
		Prints("1 unit not expanded", "HelmRelease/far: may change", "--allow-host charts.invalid")

	e.review(nil, "apps/data.yaml", "keeps/a.yaml").Exit(1).Prints("1 to prune, 2 kept", "is deleted by Flux", "the data on its volume may be deleted",
		"is not deleted by Flux: it is marked "+fluxMark+"prune: disabled", "Kustomization/keeps does not prune")
	e.review(nil, "apps/blog.yaml").Exit(1).Prints("3 to prune", "Deployment/blog-web", "along with "+e.Namespace+"/HelmRelease/blog")
	e.review(nil, "cluster/others.yaml").Exit(1).Prints("2 to prune, 3 kept", "leaves its objects behind", "Kustomization/paused is suspended")
	e.review(files{"paused/a.yaml": configMapYAML("paused", "2")}).Exit(1).Prints("Kustomization/paused: suspended, so nothing happens yet")
	e.review(files{"apps/job.yaml": jobYAML("once", "job:2")}).Exit(2).Prints("is immutable", "so Flux will fail to apply it")
	// The units below a broken one have not left git.
	e.review(files{"apps/job.yaml": "kind: ["}).Exit(2).Prints("apps/job.yaml:1", "2 units untouched").Omits("prune")

	e.review(files{"apps/shop.yaml": releaseYAML("renamed", "1.0.0", "releaseName: shop")}).Exit(1).Prints("3 to prune", "although bundle hr-"+e.Namespace+"-renamed has it now")
	e.review(files{"apps/shop.yaml": releaseYAML("shop", "1.0.0", "storageNamespace: other")}).Exit(1).Prints("2 to replace", "Flux uninstalls a release")
	e.review(files{"keeps/job.yaml": jobYAML("once", "job:1")}, "apps/job.yaml").Exit(1).Prints("Flux deletes what moves to another unit, unless")
	e.review(files{"paused/job.yaml": jobYAML("once", "job:1")}, "apps/job.yaml").Exit(1).Prints("1 to prune")
	e.review(files{"cluster/apps.yaml": kustomizationYAML("apps", "apps", "prune: false")}, "apps/job.yaml").Exit(1).Prints("1 to prune", "gets prune: false from the same revision")

	sealed := func(text string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: vars}, data: {a: 'ENC[AES256_GCM," + text + "]'}, sops: {mac: x}}"
	}
	e.Repo.Commit(files{
		"keeps/sealed.yaml": sealed("old"), "reader/a.yaml": configMapYAML("reader", "${a}"),
		"cluster/reader.yaml": kustomizationYAML("reader", "reader", "dependsOn: [{name: paused}], postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
	})
	e.review(files{"keeps/sealed.yaml": sealed("new")}).Exit(1).Prints("1 to update", "no value is known for ${a}")
	e.review(files{"cluster/others.yaml": kustomizationYAML("keeps", "keeps", "prune: false")}).Exit(1).Prints("Kustomization/paused, which was not found")

	e.Evenkeel("diff", e.Repo.Dir, "--base=HEAD", "--expand=false").Exit(0).Prints("no changes", "Kustomization/apps", "pass --expand")
}

func TestAPullRequestToAnArgoCDRepository(t *testing.T) {
	e := expandingEnv(newEnv(t))
	const url = "https://git.example.com/ops"
	e.Repo.Git("remote", "add", "origin", "git@git.example.com:ops.git")
	chart := "{{ range .Values.apps }}" + applicationYAML("{{ . }}", url, "path: 'apps/{{ . }}', targetRevision: main", "") + "{{ end }}"
	e.Repo.Commit(files{
		"cluster/root.yaml": applicationYAML("root", url, "path: chart", automated) + applicationYAML("cue", url, "path: cue, plugin: {name: cue}", ""),
		"chart/Chart.yaml":  "{apiVersion: v2, name: apps, version: 1.0.0}", "chart/values.yaml": "apps: [a, b]", "chart/templates/apps.yaml": chart,
		"apps/a/a.yaml": deploymentYAML("a", "a:1"), "apps/b/b.yaml": configMapYAML("b", "1"), "cue/main.cue": "1",
	})
	e.review(files{"README.md": "text"}).Exit(0).Prints("no changes", "Application/cue: its files are as before", "it uses the plugin cue")
	e.review(files{"cue/main.cue": "2"}).Exit(1).Prints("Application/cue: may change").Omits("no changes")
	e.review(files{"apps/a/a.yaml": deploymentYAML("a", "a:2")}).Exit(1).Prints("Application/a: waits for a manual sync", "image: a:1 → a:2")
	e.Repo.Commit(files{"cluster/set.yaml": "{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: teams}, spec: {" +
		"generators: [{git: {repoURL: '" + url + "', directories: [{path: 'teams/*'}]}}], template: {metadata: {name: '{{path.basename}}'}, " +
		"spec: {source: {repoURL: '" + url + "', path: '{{path}}'}}}}}", "teams/red/a.yaml": configMapYAML("red", "1"), "teams/blue/a.yaml": configMapYAML("blue", "1")})
	e.Repo.Commit(files{
		"cluster/pulls.yaml": "{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: pulls}, spec: {generators: [{pullRequest: {}}], " +
			"template: {metadata: {name: x}, spec: {source: {repoURL: '" + url + "', path: 'previews/{{number}}'}}}}}",
		"cluster/tuned.yaml": applicationYAML("tuned", url, "path: tuned", "ignoreDifferences: [{kind: ConfigMap, jsonPointers: [/data/value]}]") +
			applicationYAML("inflated", url, "path: inflated", ""),
		"previews/1/a.yaml": configMapYAML("a", "1"), "tuned/a.yaml": configMapYAML("tuned", "1"), "inflated/a.yaml": configMapYAML("inflated", "1"),
		"inflated/kustomization.yaml": "{resources: [a.yaml], helmCharts: [{name: a, repo: 'https://charts.invalid'}]}",
	})
	e.review(files{"README.md": "text"}).Exit(0).Prints("ApplicationSet/pulls: its files are as before").Omits("inflated")
	e.review(files{"previews/1/a.yaml": configMapYAML("a", "2")}).Exit(1).Prints("ApplicationSet/pulls: may change")
	e.review(files{"tuned/a.yaml": configMapYAML("tuned", "2")}).Exit(1).Prints("ConfigMap/tuned")
	e.review(nil, "teams/red").Exit(1).Prints("2 to prune", "argocd/Application/red", "ConfigMap/red")
	e.review(files{"chart/values.yaml": "apps: [a]"}).Exit(1).Prints("1 to prune, 1 kept", "Application/b leaves its objects behind")
}

func TestFluxsOwnExampleExpands(t *testing.T) {
	e := newEnv(t)
	example := corpus(t, "flux-example")
	charts, oci := publishers(e, t)
	podinfo := func(version string) string {
		chart := filesIn(t, filepath.Join(corpus(t, "podinfo"), "charts/podinfo"))
		chart["Chart.yaml"] = "{apiVersion: v2, name: podinfo, version: " + version + "}"
		chart["templates/deployment.yaml"] = strings.ReplaceAll(chart["templates/deployment.yaml"], ".Values.image.tag", ".Chart.Version")
		return registry.Package(t, "podinfo", version, chart)
	}
	charts.Add(podinfo("6.0.0"), podinfo("6.1.0"))
	oci.PushChart("jetstack/charts", publishedChart(t, "cert-manager", "1.2.0"))
	oci.PushChart("envoyproxy", publishedChart(t, "gateway-helm", "1.8.0"))
	flags := []string{
		"--path=clusters/staging", "--expand", "--mirror=https://stefanprodan.github.io/podinfo=" + charts.URL,
		"--mirror=oci://quay.io=oci://" + oci.Host, "--mirror=oci://docker.io=oci://" + oci.Host,
	}
	e.Repo.CommitDir(example, ".")
	e.Evenkeel(append([]string{"render", e.Repo.Dir}, flags...)...).Exit(0).
		Prints("podinfo:6.1.0", "podinfo.staging", "acme-staging-v02", "name: cert-manager-cert-manager", "name: envoy-gateway-gateway-helm").Omits("kind: HelmRelease")

	e.Repo.Edit("apps/staging/podinfo-values.yaml", ">=1.0.0-alpha", "6.0.0")
	e.Repo.Edit("apps/staging/podinfo-values.yaml", "6.0.0", "6.1.0")
	var plan diff.Plan
	e.Evenkeel(append([]string{"diff", e.Repo.Dir, "--base=HEAD~1", "-o=json"}, flags...)...).Exit(1).JSON(&plan)
	last := plan.Bundles[len(plan.Bundles)-1]
	want := diff.Bump{Was: "ghcr.io/stefanprodan/podinfo:6.0.0", Now: "ghcr.io/stefanprodan/podinfo:6.1.0"}
	if plan.SameUnits != 4 || last.Name != "hr-podinfo-podinfo" || !slices.Contains(last.Unit.Images, want) {
		t.Errorf("%d units are untouched, and the last bundle is %+v", plan.SameUnits, last)
	}
}

// filesIn returns the files below a directory.
func filesIn(t *testing.T, dir string) files {
	all := files{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			all[name] = string(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestTheExamplesOfExpand(t *testing.T) {
	t.Parallel()
	for example, entry := range map[string]string{"flux": "clusters/prod", "argocd": "root.yaml"} {
		t.Run(example, func(t *testing.T) {
			e := newEnv(t)
			e.Repo.CommitDir("../../examples/"+example, ".")
			e.Repo.Git("remote", "add", "origin", "https://git.example.com/shops.git")
			e.Evenkeel("render", filepath.Join(e.Repo.Dir, entry), "--expand").Exit(0).Prints("image: nginx:1.27", ".example.com")
		})
	}
}
