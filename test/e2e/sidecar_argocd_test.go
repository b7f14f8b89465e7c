package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/registry"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func TestSidecarBesideArgoCD(t *testing.T) {
	cluster := newNeighbourlyEnv(t)
	const app = appRef + "operator"
	const gaveUp = "operationState: {phase: Failed, finishedAt: '2026-01-01T00:00:00Z'}"

	cluster.Case("the revision that it has resolved, with its credentials", func(e *env) {
		installWidgets(e)
		server := gitserver.NewHTTPS(e.T, e.Repo)
		revision := e.Repo.Commit(files{"operator/crd.yaml": newWidgets})
		e.Repo.Commit(files{"operator/crd.yaml": widgets.CRD("v3* size colour")})
		e.Apply("argocd-server", applicationYAML("operator", server.URL, "path: operator, targetRevision: HEAD", automated))
		e.Assist("sync").Exit(0).Says("has no revision that Argo CD has resolved").Wrote(0)
		argoCompared(e, revision, gaveUp)
		e.Assist("sync").Exit(2).Says("$NS/Application/operator is not covered").Wrote(0)

		e.Apply("argocd-server", argoSettings(e, server))
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1", "asked to try again").Omits(gitserver.Token)
		e.WantField(app, ".operation.sync", fmt.Sprintf(`{"prune":true,"revision":%q}`, revision))
		e.WantField(app, ".operation.initiatedBy.automated", "true")
		e.Patch("argocd-application-controller", app, "{operation: null}")
		e.Assist("sync").Exit(0).Wrote(0)
	})

	cluster.Case("a manual sync only while it is under way", func(e *env) {
		installWidgets(e)
		server := gitserver.NewSSH(e.T, e.Repo)
		key := readFile(e.T, server.KeyFile)
		e.Apply("argocd-server", applicationYAML("operator", server.URL, "path: operator", "")+fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: all, labels: {argocd.argoproj.io/secret-type: repo-creds}}, stringData: {url: "ssh://git@%s/", sshPrivateKey: %q}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-ssh-known-hosts-cm}, data: {ssh_known_hosts: %q}}
`, server.Address, key, strings.Join(server.KnownHosts, "\n")))
		revision := e.Repo.Commit(files{"operator/crd.yaml": newWidgets})
		argoCompared(e, revision, gaveUp)
		e.Assist("sync").Exit(0).Wrote(0)
		e.Evenkeel("status").Exit(0).Prints("waits for a manual sync", "yes")

		e.Patch("argocd-server", app, "{operation: {sync: {resources: [{kind: ConfigMap, name: other}]}}}")
		e.Assist("sync").Exit(0).Wrote(0)
		e.Patch("argocd-server", app, "{operation: {sync: {resources: null}, retry: {limit: 5}}}")
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1").Omits("asked")
	})

	cluster.Case("a private chart, with values from git", func(e *env) {
		installWidgets(e)
		charts := registry.NewCharts(e.T, registry.Options{TLS: true})
		// To Argo CD it is always an install, and lookup finds nothing.
		template := `{{ if and .Release.IsInstall (not (lookup "v1" "Namespace" "" "default")) }}` + "\n" + widgets.CRD("v1* size colour region={{.Values.region}}") + "{{ end }}"
		charts.Add(registry.Package(e.T, "web", "2.0.0", files{"templates/crd.yaml": e.Expand(template)}), registry.Package(e.T, "web", "2.1.0", nil))
		server := gitserver.NewHTTPS(e.T, e.Repo)
		revision := e.Repo.Commit(files{"values.yaml": "region: north"})
		e.Repo.Commit(files{"values.yaml": "region: south"})
		e.Apply("argocd-server", argoSettings(e, server)+fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: charts, labels: {argocd.argoproj.io/secret-type: repository}}, stringData: {url: %[1]q, username: %[2]s, password: %[3]q}}
---
{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: operator}, spec: {destination: {name: in-cluster, namespace: $NS}, %[4]s,
  sources: [{repoURL: %[1]q, chart: web, targetRevision: 2.x, helm: {valueFiles: [$git/values.yaml]}}, {repoURL: %[5]q, ref: git}]},
  status: {sync: {status: OutOfSync, revisions: [2.0.0, %[6]q]}}}
`, charts.URL, registry.User, registry.Password, automated, server.URL, revision))
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1")
		migrateWantStored(e, "red", "v1", "size: l, colour: red, region: north")
		// Argo CD has not tried yet, and will by itself.
		e.WantField(app, ".operation", "")
	})

	cluster.Case("what it may not or will not apply", func(e *env) {
		installWidgets(e)
		server := gitserver.NewHTTPS(e.T, e.Repo)
		revision := e.Repo.Commit(files{"operator/crd.yaml": newWidgets})
		project := func(spec string) {
			e.Apply("argocd-server", "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: tenant}, spec: {"+spec+"}}")
		}
		e.Apply("argocd-server", argoSettings(e, server)+applicationYAML("operator", server.URL, "path: operator", "project: tenant, "+automated))
		argoCompared(e, revision, "")
		project("")
		e.Assist("sync").Exit(0).Says("$NS/AppProject/tenant does not permit it").Wrote(0)
		const anything = "clusterResourceWhitelist: [{group: '*', kind: '*'}]"
		project(anything + ", syncWindows: [{kind: deny}]")
		e.Assist("sync").Exit(0).Wrote(0)
		project(anything)
		argoCompared(e, revision, "sourceType: Plugin")
		e.Assist("sync").Exit(0).Says("Argo CD has chosen a plugin for it").Wrote(0)
		e.Patch("argocd-server", app, "{spec: {source: {plugin: {name: evenkeel}}, destination: {server: 'https://elsewhere.example.com'}}}")
		e.Assist("sync").Exit(0).Omits("not covered").Wrote(0)
		e.Evenkeel("status").Exit(0).Prints("deploys to another cluster")

		e.Patch("argocd-server", app, "{spec: {destination: {server: 'https://kubernetes.default.svc'}}}")
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1")
	})
}

func TestThePluginTakesAnApplicationsSettings(t *testing.T) {
	e := newEnv(t)
	e.Repo.Write(files{
		"apps/web/Chart.yaml":       "{apiVersion: v2, name: web, version: 1.0.0}",
		"apps/web/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {all: '{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}'}}",
		"apps/web/prod.yaml":        "{a: own, b: own, c: own}",
		"common.yaml":               "{a: common}",
	})
	outside := filepath.Join(e.Home, "token.yaml")
	e.must(os.WriteFile(outside, []byte("a: stolen"), 0o600))
	e.must(os.Symlink(outside, filepath.Join(e.Repo.Dir, "apps/web/link.yaml")))
	e.Home = filepath.Join(e.Repo.Dir, "apps/web")
	render := func(env ...string) *command {
		e.Env = append([]string{"ARGOCD_APP_NAME=shop", "ARGOCD_APP_SOURCE_PATH=apps/web"}, env...)
		return e.Evenkeel("render", ".", "--argocd", "--cache-dir", t.TempDir())
	}
	values := func(name string) string {
		return `ARGOCD_APP_PARAMETERS=[{"name":"values","array":[` + strconv.Quote(name) + `]}]`
	}
	for _, name := range []string{outside, "link.yaml", strings.Repeat("../", 20) + outside[1:]} {
		render(values(name)).Exit(2).Says("is not in the Application's repository").Omits("stolen")
	}
	e.must(os.Remove(filepath.Join(e.Home, "link.yaml")))

	render("ARGOCD_ENV_EVENKEEL_VALUES=prod.yaml", "ARGOCD_ENV_SET=b=env,c=env", "ARGOCD_ENV_RELEASE_NAME=early", "ARGOCD_ENV_ALLOW_HOST=*",
		`ARGOCD_APP_PARAMETERS=[{"name":"values","array":["../../common.yaml"]},{"name":"set","map":{"c":"x,y"}},{"name":"release-name","string":"late"}]`).
		Exit(0).Prints("name: late", "all: common env x,y").Says(`the plugin variable "ALLOW_HOST", which is ignored`)
	render("ARGOCD_APP_PARAMETERS=null").Exit(0).Prints("name: shop")
}
