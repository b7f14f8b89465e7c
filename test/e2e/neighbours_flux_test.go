//go:build neighbours

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/registry"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const (
	// hourly keeps Flux from trying again by itself while a test runs.
	hourly     = "interval: 1h"
	ksOperator = ksRef + "operator"
)

// Beside runs a subtest side by side with others.
func (e *env) Beside(name string, test func(*env)) {
	e.T.Run(name, func(t *testing.T) {
		t.Parallel()
		test(e.Another(t))
	})
}

// migrations counts those that a loop has made of the env's CRD.
func migrations(e *env, run *command) (n int) {
	for line := range strings.Lines(run.Stderr()) {
		if strings.Contains(line, "migrated from") && strings.Contains(line, "widgets."+e.Group) {
			n++
		}
	}
	return n
}

// awaitUpgrade waits until the neighbour has put in the new CRD, and the loop has confirmed its one migration.
func awaitUpgrade(e *env, run *command, spec string) {
	e.T.Helper()
	e.AwaitField(widgetCRD, ".spec.versions[*].name", "v1")
	e.AwaitField(widgetCRD, `.metadata.annotations.evenkeel\.dev/interim`, "")
	migrateWantStored(e, "red", "v1", spec)
	if n := migrations(e, run); n != 1 {
		e.T.Errorf("it has migrated %d times", n)
	}
}

func addWidget(e *env) {
	e.T.Helper()
	e.AwaitKind("Widget.$GROUP")
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: red"))
}

// awaitState waits until the sidecar's status says something of a unit.
func awaitState(sidecar, e *env, unit, state string) {
	e.T.Helper()
	e.Eventually("status says of "+unit+": "+state, func() bool {
		for line := range strings.Lines(sidecar.Evenkeel("status").Stdout()) {
			if strings.HasPrefix(line, e.Expand(unit)+" ") && hasPhrase(line, e.Expand(state)) {
				return true
			}
		}
		return false
	})
}

func chartRepository(e *env) *registry.Charts {
	charts := registry.NewCharts(e.T, registry.Options{})
	e.Apply("flux", fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: charts}, stringData: {username: %s, password: %q}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {url: %q, interval: 1s, secretRef: {name: charts}}}
`, registry.User, registry.Password, charts.URL))
	return charts
}

func TestNeighboursFlux(t *testing.T) {
	sidecar := newRealEnv(t, "toolkit.fluxcd.io", "cert-manager.io")
	startFlux(sidecar)
	run := sidecar.Start("run", "--assist")
	install := func(e *env, first files, more string) {
		e.Repo.Commit(first)
		fluxSource(e)
		e.Apply("flux", kustomizationYAML("operator", "./operator", hourly+", "+more))
		e.AwaitField(ksOperator, isReady, "True")
		addWidget(e)
	}

	for _, crds := range []string{"templates", "crds"} {
		sidecar.Beside("a HelmRelease with its CRD in "+crds, func(e *env) {
			charts := chartRepository(e)
			for version, crd := range map[string]string{"1.0.0": oldWidgets, "2.0.0": newWidgets} {
				charts.Add(registry.Package(e.T, "web", version, files{crds + "/crd.yaml": e.Expand(crd), "templates/rest.yaml": e.Expand(migrateService + sidecarHook)}))
			}
			const settings = hourly + ", upgrade: {crds: CreateReplace}"
			e.Apply("flux", releaseYAML("operator", "1.0.0", settings))
			e.AwaitField(hrRef+"operator", isReady, "True")
			addWidget(e)
			e.Await("Secret/operator-tls")
			ca := e.Field("Secret/operator-tls", `.data.ca\.crt`)
			e.AwaitField(webhookRef, ".webhooks[0].clientConfig.caBundle", ca)

			e.Apply("flux", releaseYAML("operator", "2.0.0", settings))
			awaitUpgrade(e, run, "size: l, colour: red")
			e.AwaitField(hrRef+"operator", isReady, "True")
			e.WantField(hrRef+"operator", ".status.history[0].chartVersion", "2.0.0")
			e.WantField(webhookRef, ".webhooks[0].clientConfig.caBundle", ca)
			awaitState(sidecar, e, "$NS/HelmRelease/operator", "applied")
		})
	}

	sidecar.Beside("postBuild", func(e *env) {
		e.Apply("flux", configMapYAML("settings", "")+"  REGION: north\n")
		install(e, files{"operator/crd.yaml": oldWidgets}, "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}")
		revision := push(e, files{"operator/crd.yaml": widgets.CRD("v1* size colour region=${REGION}")})
		awaitUpgrade(e, run, "size: l, colour: red, region: north")
		e.AwaitField(ksOperator, ".status.lastAppliedRevision", revision)
	})

	sidecar.Beside("targetNamespace and patches", func(e *env) {
		install(e, files{"operator/crd.yaml": widgets.CRD("v1alpha1* size"), "operator/service.yaml": serviceYAML("operator", "{port: 9443}")}, `patches: [
			{target: {kind: CustomResourceDefinition}, patch: '- {op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour, value: {type: string}}'},
			{target: {kind: Service}, patch: '- {op: add, path: /metadata/annotations, value: {evenkeel.dev/serving-cert: operator-tls}}'}]`)
		e.Await("Secret/operator-tls")
		push(e, files{"operator/crd.yaml": widgets.CRD("v1* size")})
		awaitUpgrade(e, run, "size: l, colour: red")
	})

	sidecar.Beside("Flux lags, and is suspended", func(e *env) {
		install(e, files{"operator/crd.yaml": oldWidgets}, "")
		e.Repo.Commit(files{"operator/crd.yaml": newWidgets})
		reconcileNow(e, ksOperator)
		awaitState(sidecar, e, "$NS/Kustomization/operator", "applied")
		wantUnmigrated(e)

		e.Patch("flux", ksOperator, "{spec: {suspend: true}}")
		revision := push(e, files{"operator/more.yaml": configMapYAML("more", "1")})
		awaitState(sidecar, e, "$NS/Kustomization/operator", revision[:len("main@sha1:")+12])
		wantUnmigrated(e)
		e.Patch("flux", ksOperator, "{spec: {suspend: false}}")
		awaitUpgrade(e, run, "size: l, colour: red")
	})

	sidecar.Beside("a patch puts the old version back", func(e *env) {
		install(e, files{"operator/crd.yaml": oldWidgets}, `patches: [{target: {kind: CustomResourceDefinition}, patch: '- {op: replace, path: /spec/versions/0/name, value: v1alpha1}'}]`)
		revision := push(e, files{"operator/crd.yaml": newWidgets})
		e.AwaitField(ksOperator, ".status.lastAppliedRevision", revision)
		awaitState(sidecar, e, "$NS/Kustomization/operator", revision[:len("main@sha1:")+12])
		wantUnmigrated(e)
	})

	sidecar.Beside("a refusal", func(e *env) {
		install(e, files{"operator/crd.yaml": oldWidgets}, "")
		push(e, files{"operator/crd.yaml": widgets.CRD("v1* size")})
		awaitRefusal(e, ksOperator, "would lose spec.colour")
		wantUnmigrated(e)
		push(e, files{"operator/crd.yaml": newWidgets})
		awaitUpgrade(e, run, "size: l, colour: red")
	})

	sidecar.Beside("cert-manager", func(e *env) {
		startCertManager(e)
		const certificate = `---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self}, spec: {selfSigned: {}}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: operator}, spec: {secretName: operator-tls, dnsNames: [operator.$NS.svc], issuerRef: {name: self}}}
`
		converted := func(versions ...string) string {
			return annotated(widgets.CRD(versions...), "cert-manager.io/inject-ca-from: $NS/operator") + widgets.Webhook(migrateWebhook)
		}
		e.Repo.Commit(files{"operator/crd.yaml": converted("v1alpha1* size colour", "v1 size color"), "operator/rest.yaml": certificate + serviceYAML("operator", "{name: https, port: 9443}")})
		fluxSource(e)
		e.Apply("flux", kustomizationYAML("operator", "./operator", hourly))
		e.Await("Secret/operator-tls")
		leaf := e.Field("Secret/operator-tls", `.data.tls\.crt`)
		e.AwaitField(widgetCRD, ".spec.conversion.webhook.clientConfig.caBundle", e.Field("Secret/operator-tls", `.data.ca\.crt`))
		e.CP.Serve(e.T, e.Namespace, "operator", e.CP.SecretCertificate(e.Namespace, "operator-tls"), widgets.Converter{"v1alpha1": "colour", "v1": "color"})
		addWidget(e)
		push(e, files{"operator/crd.yaml": converted("v1* size color")})
		awaitUpgrade(e, run, "size: l, color: red")
		e.WantField("Secret/operator-tls", `.data.tls\.crt`, leaf)
	})
}

// undisturbed returns a check that objects are the very same, and that the Deployment web has had one set of pods.
func undisturbed(e *env, refs ...string) func() {
	e.T.Helper()
	uids := map[string]string{}
	for _, ref := range append(refs, "Deployment/web") {
		uids[ref] = string(e.Await(ref).GetUID())
	}
	return func() {
		e.T.Helper()
		for ref, uid := range uids {
			e.WantField(ref, ".metadata.uid", uid)
			e.WantField(ref, ".metadata.deletionTimestamp", "")
		}
		e.WantField("Deployment/web", ".metadata.annotations.deployment\\.kubernetes\\.io/revision", "1")
	}
}

// TestNeighboursFluxHandover follows docs/handover.md.
func TestNeighboursFluxHandover(t *testing.T) {
	cluster := newRealEnv(t, "toolkit.fluxcd.io")
	startFlux(cluster)

	cluster.Beside("a Kustomization, there and back", func(e *env) {
		child := kustomizationYAML("operator", "./operator", hourly)
		e.Repo.Commit(files{"cluster/operator.yaml": child, "operator/all.yaml": oldWidgets + deploymentYAML("web", "web:1") + configMapYAML("a", "1") + "  extra: x\n"})
		fluxSource(e)
		e.Apply("flux", kustomizationYAML("parent", "./cluster", hourly))
		addWidget(e)
		check := undisturbed(e, widgetCRD, "Widget.$GROUP/red", "ConfigMap/a")
		e.AwaitField(ksOperator, isReady, "True")

		e.Sync("--path=operator", "--adopt").Exit(2).Wrote(0).Obey(1)
		e.Sync("--path=operator", "--adopt").Exit(0)
		reconcileNow(e, ksRef+"parent")
		e.WantField(ksOperator, ".spec.suspend", "true")
		push(e, files{"cluster/operator.yaml": configMapYAML("other", "1")})
		e.AwaitGone(ksOperator)
		e.Sync("--path=operator").Exit(0).Wrote(0)
		check()

		e.Evenkeel("delete", "app", "--orphan").Exit(0)
		push(e, files{"cluster/operator.yaml": child})
		e.AwaitField(ksOperator, isReady, "True")
		push(e, files{"operator/all.yaml": oldWidgets + deploymentYAML("web", "web:1") + configMapYAML("a", "2")})
		e.AwaitField("ConfigMap/a", ".data", `{"value":"2"}`)
		check()
	})

	cluster.Beside("a whole repository, there and back", func(e *env) {
		charts := registry.NewCharts(e.T, registry.Options{Auth: registry.Anonymous})
		web := strings.Replace(deploymentYAML("web", "web:{{ .Values.tag }}"), "labels: {app: web}\n    spec:",
			"labels: {app: web, chart: '{{ .Chart.Version | replace \"+\" \"_\" }}'}\n    spec:", 1)
		charts.Add(registry.Package(e.T, "web", "1.0.0", files{"values.yaml": "tag: 0", "prod.yaml": "tag: 1", "templates/web.yaml": web, "templates/crd.yaml": e.Expand(oldWidgets)}))
		release := func(interval string) string {
			return strings.Replace(releaseYAML("web", "1.0.0", hourly), "chart: web,", "chart: web, valuesFiles: [prod.yaml], interval: "+interval+",", 1)
		}
		const variables = hourly + ", postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"
		e.Repo.Commit(files{
			"cluster/all.yaml": configMapYAML("settings", "") + "  DB: postgres\n" + kustomizationYAML("apps", "./apps", variables),
			"apps/all.yaml": deploymentYAML("db", "example.com/${DB}:1") + release("1h") +
				"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {interval: 1h, url: '" + charts.URL + "'}}\n",
		})
		fluxSource(e)
		e.Apply("flux", kustomizationYAML("root", "./cluster", hourly))
		e.AwaitField(hrRef+"web", isReady, "True")
		// Flux puts the HelmChart's generation in the chart's version, and so in the pods' labels.
		e.Repo.Edit("apps/all.yaml", "interval: 1h,", "interval: 2h,")
		reconcileNow(e, gitRef+"flux-system")
		e.AwaitField(hrRef+"web", ".status.history[0].chartVersion", "1.0.0+2")
		e.AwaitField(hrRef+"web", isReady, "True")
		addWidget(e)
		wantPods := func() {
			e.T.Helper()
			if db, web := e.ReplicaSets("db"), e.ReplicaSets("web"); db != 1 || web != 2 {
				e.T.Fatalf("db has had %d sets of pods, and web %d", db, web)
			}
			e.WantField("Deployment/web", ".spec.template.metadata.labels.chart", "1.0.0_2")
			migrateWantStored(e, "red", "v1alpha1", "size: l, colour: red")
		}

		e.Sync("--path=apps", "--adopt").Exit(2).Says("holds the variable ${DB}").Wrote(0)
		expandingEnv(e)
		e.Env = append(e.Env, "EVENKEEL_NAMESPACE="+e.Namespace, "EVENKEEL_ALLOW_HOST="+charts.Host)
		e.Sync("--adopt").Exit(2).Wrote(0).Obey(3)
		e.Sync("--adopt").Exit(0)
		wantPods()
		for _, ref := range []string{hrRef + "web", ksRef + "apps", ksRef + "root", "HelmChart.source.toolkit.fluxcd.io/$NS-web"} {
			if e.Exists(ref) {
				e.Delete(ref)
			}
			e.AwaitGone(ref)
		}
		e.Sync().Exit(0).Wrote(0)
		wantPods()

		for _, name := range []string{"hr-$NS-web", "ks-$NS-apps", "cluster"} {
			e.Evenkeel("delete", name, "--orphan").Exit(0)
		}
		uid := e.Field("Deployment/web", ".metadata.uid")
		e.Apply("flux", kustomizationYAML("root", "./cluster", hourly))
		e.AwaitField(hrRef+"web", isReady, "True")
		e.WantField("Deployment/web", ".metadata.uid", uid)
		if e.ReplicaSets("db") != 1 {
			e.T.Error("db has restarted")
		}
	})
}
