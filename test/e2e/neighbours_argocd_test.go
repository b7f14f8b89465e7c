//go:build neighbours

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitserver"
	"github.com/evenkeel-dev/evenkeel/test/registry"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// realArgoCD is one that runs in the namespace of its env.
type realArgoCD struct {
	*env
	authorities string
}

func newRealArgoCD(t *testing.T, settings string) realArgoCD {
	e := newRealEnv(t, "argoproj.io")
	return realArgoCD{e, startArgoCD(e, settings)}
}

// deploy serves a test's repository, and makes an Application that is named after its namespace.
func (a realArgoCD) deploy(e *env, source, more string) (ref string) {
	e.T.Helper()
	server := gitserver.NewHTTPS(e.T, e.Repo)
	ca, err := os.ReadFile(server.CAFile)
	e.must(err)
	// Every test server has the same certificate, and a rename keeps a reader from seeing half of it.
	own := filepath.Join(a.authorities, e.Namespace)
	e.must(os.WriteFile(own, ca, 0o644))
	e.must(os.Rename(own, filepath.Join(a.authorities, "127.0.0.1")))
	if !strings.Contains(source, "repoURL") {
		source = fmt.Sprintf("repoURL: %q, targetRevision: HEAD, %s", server.URL, source)
	}
	e.In(a.Namespace).Apply("argocd-server", argoSettings(e, server)+fmt.Sprintf(`---
{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: $NS, finalizers: [resources-finalizer.argocd.argoproj.io]},
 spec: {project: default, source: {%s}, destination: {server: 'https://kubernetes.default.svc', namespace: $NS}, %s}}
`, source, more))
	ref = appRef + a.Namespace + "/" + e.Namespace
	e.T.Cleanup(func() {
		if e.T.Failed() {
			e.T.Logf("%s has the status %s", ref, e.Field(ref, ".status"))
		}
	})
	return ref
}

// refresh commits files, and waits until Argo CD has compared them.
func refresh(e *env, app string, changes files) {
	e.T.Helper()
	revision := e.Repo.Commit(changes)
	e.Patch("argocd-server", app, "{metadata: {annotations: {argocd.argoproj.io/refresh: normal}}}")
	e.AwaitField(app, ".status.sync.revision", revision)
}

func awaitSynced(e *env, app string) {
	e.T.Helper()
	e.Eventually(app+" is synced", func() bool {
		return e.Field(app, ".status.sync.status") == "Synced" && e.Field(app, ".operation") == ""
	})
}

func TestNeighboursArgoCD(t *testing.T) {
	argo := newRealArgoCD(t, "")
	run := argo.Start("run", "--assist")
	// A migration can be done before Argo CD's first try, which then needs no second.
	var suspension sync.Mutex
	withoutMigrations := func(e *env, work func()) {
		suspension.Lock()
		defer suspension.Unlock()
		e.Evenkeel("suspend", "assist-migrations", "--state-namespace", argo.State).Exit(0)
		defer func() { e.Evenkeel("resume", "assist-migrations", "--state-namespace", argo.State).Exit(0) }()
		work()
	}
	// With these it gives up at once, and not after five tries.
	const givesUp = "syncPolicy: {automated: {prune: true}, retry: {limit: 0}%s}"

	for name, options := range map[string]string{"client-side": "", "server-side": ", syncOptions: [ServerSideApply=true]"} {
		argo.Beside("it has given up, "+name, func(e *env) {
			e.Repo.Commit(files{"operator/all.yaml": oldWidgets + migrateService + sidecarHook})
			app := argo.deploy(e, "path: operator", fmt.Sprintf(givesUp, options))
			awaitSynced(e, app)
			addWidget(e)
			e.Await("Secret/operator-tls")
			ca := e.Field("Secret/operator-tls", `.data.ca\.crt`)
			e.AwaitField(webhookRef, ".webhooks[0].clientConfig.caBundle", ca)

			withoutMigrations(e, func() {
				refresh(e, app, files{"operator/all.yaml": newWidgets + migrateService + sidecarHook})
				e.AwaitField(app, ".status.operationState.phase", "Failed")
			})
			awaitUpgrade(e, run, "size: l, colour: red")
			awaitSynced(e, app)
			e.WantField(app, ".status.operationState.operation.initiatedBy.username", "evenkeel")
			e.WantField(webhookRef, ".webhooks[0].clientConfig.caBundle", ca)
		})
	}

	argo.Beside("a private chart", func(e *env) {
		charts := registry.NewCharts(e.T, registry.Options{})
		for version, crd := range map[string]string{"1.0.0": oldWidgets, "2.0.0": widgets.CRD("v1* size colour region={{.Values.region}}")} {
			charts.Add(registry.Package(e.T, "web", version, files{"templates/crd.yaml": e.Expand(crd)}))
		}
		e.In(argo.Namespace).Apply("argocd-server", fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: charts, labels: {argocd.argoproj.io/secret-type: repository}}, "+
			"stringData: {type: helm, name: charts, url: %q, username: %s, password: %q}}", charts.URL, registry.User, registry.Password))
		app := argo.deploy(e, fmt.Sprintf("repoURL: %q, chart: web, targetRevision: 1.x, helm: {parameters: [{name: region, value: north}]}", charts.URL), automated)
		awaitSynced(e, app)
		addWidget(e)
		e.Patch("argocd-server", app, "{spec: {source: {targetRevision: 2.x}}}")
		awaitUpgrade(e, run, "size: l, colour: red, region: north")
		awaitSynced(e, app)
	})

	argo.Beside("a manual sync", func(e *env) {
		e.Repo.Commit(files{"operator/crd.yaml": oldWidgets})
		app := argo.deploy(e, "path: operator", "")
		const sync = "{operation: {sync: {}, retry: {limit: 10, backoff: {duration: 2s, factor: 1}}}}"
		e.Patch("argocd-server", app, sync)
		awaitSynced(e, app)
		addWidget(e)
		refresh(e, app, files{"operator/crd.yaml": newWidgets})
		awaitState(argo.env, e, argo.Namespace+"/Application/$NS", "waits for a manual sync")
		wantUnmigrated(e)
		e.Patch("argocd-server", app, sync)
		awaitUpgrade(e, run, "size: l, colour: red")
	})

	argo.Beside("a refusal", func(e *env) {
		e.Repo.Commit(files{"operator/crd.yaml": oldWidgets})
		app := argo.deploy(e, "path: operator", fmt.Sprintf(givesUp, ""))
		awaitSynced(e, app)
		addWidget(e)
		refresh(e, app, files{"operator/crd.yaml": widgets.CRD("v1* size")})
		home := *e
		home.Client = e.In(argo.Namespace)
		awaitRefusal(&home, app, "would lose spec.colour")
		wantUnmigrated(e)
	})

	argo.Beside("the plugin", func(e *env) {
		e.Repo.Commit(files{
			"operator/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "operator/templates/crd.yaml": oldWidgets, "prod.yaml": "region: north",
			"operator/templates/a.yaml": configMapYAML("a", "{{ .Values.region }} {{ .Values.a }} {{ .Release.Name }}"),
		})
		app := argo.deploy(e, "path: operator, plugin: {name: evenkeel, env: [{name: RELEASE_NAME, value: own}], "+
			"parameters: [{name: values, array: [../prod.yaml]}, {name: set, map: {a: b}}]}", automated)
		e.AwaitField("ConfigMap/a", ".data.value", "north b own")
		awaitSynced(e, app)
		addWidget(e)
		refresh(e, app, files{"operator/templates/crd.yaml": widgets.CRD("v1* size colour region={{.Values.region}}")})
		awaitUpgrade(e, run, "size: l, colour: red, region: north")
	})
}

// TestNeighboursArgoCDHandover follows docs/handover.md.
func TestNeighboursArgoCDHandover(t *testing.T) {
	for _, tracking := range []string{"annotation", "label"} {
		t.Run(tracking, func(t *testing.T) {
			argo := newRealArgoCD(t, "application.resourceTrackingMethod: "+tracking)
			e := argo.Another(t)
			e.Repo.Commit(files{"operator/all.yaml": oldWidgets + deploymentYAML("web", "web:1") + configMapYAML("a", "1") + "  extra: x\n"})
			const heals = "syncPolicy: {automated: {prune: true, selfHeal: true}}"
			app := argo.deploy(e, "path: operator", heals)
			awaitSynced(e, app)
			addWidget(e)
			check := undisturbed(e, widgetCRD, "Widget.$GROUP/red", "ConfigMap/a")

			e.Sync("--path=operator", "--adopt").Exit(2).Wrote(0).Obey(2)
			e.Sync("--path=operator", "--adopt").Exit(0)
			e.WantField("ConfigMap/a", ".metadata.labels", `{"evenkeel.dev/bundle":"app"}`)
			// Until Argo CD has seen its marks go, it still counts the objects as its own.
			e.AwaitField(app, `.status.resources[?(@.kind=="ConfigMap")].status`, "OutOfSync")
			e.AwaitField(app, `.status.resources[?(@.kind=="Deployment")].status`, "OutOfSync")
			// This is what the argocd command and the web page do.
			e.Patch("argocd-server", app, "{metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}")
			e.Delete(app)
			e.AwaitGone(app)
			e.Sync("--path=operator").Exit(0).Wrote(0)
			check()

			e.Evenkeel("delete", "app", "--orphan").Exit(0)
			app = argo.deploy(e, "path: operator", heals)
			awaitSynced(e, app)
			refresh(e, app, files{"operator/all.yaml": oldWidgets + deploymentYAML("web", "web:1") + configMapYAML("a", "2")})
			e.AwaitField("ConfigMap/a", ".data", `{"value":"2"}`)
			check()
		})
	}
}
