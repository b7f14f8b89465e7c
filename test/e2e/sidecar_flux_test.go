package e2e

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/sopstool"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func TestSidecarBesideFlux(t *testing.T) {
	cluster := newNeighbourlyEnv(t)

	cluster.Case("watching nothing is a warning", func(e *env) {
		const warning = "there is no Kustomization, HelmRelease or Application in this cluster"
		e.Assist("sync").Exit(0).Says(warning)
		e.Evenkeel("status").Exit(0).Prints(warning).Omits("healthy")
		e.Assist("sync", "--path=operators").Exit(2).Says("--path (EVENKEEL_PATH) is about a SOURCE")
	})

	cluster.Case("a loop migrates what Flux is about to apply, and asks once", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		e.Apply("flux", configMapYAML("settings", "")+"  REGION: north\n"+kustomizationYAML("operator", "./operator",
			`postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}, patches: [{target: {kind: CustomResourceDefinition}, `+
				`patch: '- {op: add, path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour, value: {type: string}}'}]`))
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1alpha1* size")})
		flux.Applied("operator")
		run := e.Start("run", "--assist")
		e.Eventually("status lists the unit", func() bool { return hasPhrase(e.Evenkeel("status").Stdout(), "applied") })

		// What is only in git does not count.
		e.Repo.Commit(files{"operator/crd.yaml": widgets.CRD("v3* size")})
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1* size region=${REGION}")})
		run.AwaitSays("asked to try again").Says("migrated from v1alpha1 to v1")
		migrateWantStored(e, "red", "v1", "size: l, colour: red, region: north")
		asked := e.Field(ksRef+"operator", requestedAt)
		if asked == "" {
			e.T.Fatal("the Kustomization has no requestedAt")
		}

		run.Stop().Exit(0)
		flux.Failed("operator", meta.ReconciliationFailedReason, "something else")
		e.Assist("sync").Exit(0).Says("the neighbour has yet to apply").Wrote(0)
		e.Apply("kustomize-controller", widgets.CRD("v1* size colour region=north"))
		flux.Applied("operator")
		e.Assist("sync").Exit(0).Says("migration finished")
		e.Assist("sync").Exit(0).Wrote(0)
		e.WantField(ksRef+"operator", requestedAt, asked)
		e.WantField(widgetCRD, `.metadata.annotations.evenkeel\.dev/interim`, "")
	})

	cluster.Case("only for a unit that is about to apply", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		flux.Publish(files{"operator/crd.yaml": newWidgets, "base/a.yaml": configMapYAML("a", "1"), "old/crd.yaml": oldWidgets})
		held := func(state string) {
			e.T.Helper()
			e.Assist("sync").Exit(0).Wrote(0)
			e.Evenkeel("status").Exit(0).Prints("$NS/Kustomization/operator", state)
		}
		e.Apply("flux", kustomizationYAML("operator", "./operator", "suspend: true"))
		held("suspended")
		e.Apply("flux", kustomizationYAML("operator", "./operator", "dependsOn: [{name: base}]")+kustomizationYAML("base", "./base", ""))
		held("waits for $NS/Kustomization/base")
		flux.Applied("base")
		flux.Failed("operator", meta.BuildFailedReason, "remote bases are off")
		held("BuildFailed")

		flux.Failed("operator", meta.ReconciliationFailedReason, "forbidden")
		e.Apply("flux", kustomizationYAML("operator", "./operator", "serviceAccountName: tenant"))
		e.Assist("sync").Exit(0).Says("ServiceAccount $NS/tenant may not patch it").Wrote(0)
		e.Apply("flux", kustomizationYAML("operator", "./operator", "")+strings.Replace(withMetadata(deploymentYAML("kustomize-controller", "flux"),
			"labels: {app.kubernetes.io/component: kustomize-controller}"), "image: flux", "image: flux\n        args: [--default-service-account=nobody]", 1))
		e.Assist("sync").Exit(0).Says("ServiceAccount $NS/nobody may not patch it").Wrote(0)
		e.Delete("Deployment/kustomize-controller")

		e.Apply("flux", kustomizationYAML("old", "./old", ""))
		flux.Applied("old")
		e.Assist("sync").Exit(2).Says("two units apply it", "$NS/Kustomization/old with v1alpha1 (stored)").Wrote(0)
		e.Delete(ksRef + "old")

		wantUnmigrated(e)
		e.Assist("diff").Exit(1).Prints("migrates 1 object from v1alpha1 to v1").Wrote(0)
		e.Assist("sync", "--retry-neighbour=false").Exit(0).Says("migrated from v1alpha1 to v1")
		e.WantField(ksRef+"operator", requestedAt, "")
	})

	cluster.Case("not for one that does not render exactly", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		e.Apply("flux", kustomizationYAML("operator", "./operator", "postBuild: {substitute: {A: b}}"))
		e.Assist("sync").Exit(0).Says("is not covered", "waits for the artifact of $NS/GitRepository/flux-system").Wrote(0)
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1* size colour region=${REGION}")})
		e.Assist("sync").Exit(0).Says("$NS/Kustomization/operator is not covered", "no value is known for ${REGION}").Wrote(0)
		var status struct {
			Bundles []struct{ Units []map[string]any }
		}
		e.Evenkeel("status", "assist-migrations", "-o", "json").Exit(0).JSON(&status)
		if units := status.Bundles[0].Units; len(units) != 1 || units[0]["covered"] != false || units[0]["name"] != "operator" {
			e.T.Errorf("status has the units %v", units)
		}

		flux.Publish(files{"operator/crd.yaml": newWidgets})
		e.must(os.RemoveAll(flux.dir))
		e.Assist("sync").Exit(2).Says("is not covered", "404 Not Found").Wrote(0)
	})

	cluster.Case("a refusal is an Event on the unit", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		e.Apply("flux", kustomizationYAML("operator", "./operator", ""))
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1* size")})
		for range 2 {
			e.Assist("sync").Exit(2).Says("would lose spec.colour").Wrote(0)
		}
		if got := eventsOn(e, ksRef+"operator", "EvenkeelRefused"); len(got) != 1 || !strings.Contains(got[0], "--allow-data-loss") {
			e.T.Fatalf("the Kustomization has the Events %q", got)
		}
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1* colour")})
		e.Start("run", "--assist")
		awaitRefusal(e, ksRef+"operator", "would lose spec.size")
	})

	cluster.Case("what another unit drops is no loss", func(e *env) {
		flux := newFluxStandIn(e)
		e.Apply("kustomize-controller", oldWidgets)
		e.Apply("kustomize-controller", widgets.Object("v1alpha1", "own", "size: l, colour: red"))
		e.Apply("flux", kustomizationYAML("operator", "./operator", "")+kustomizationYAML("apps", "./apps", "dependsOn: [{name: operator}]"))
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1* size"), "apps/own.yaml": widgets.Object("v1", "own", "size: l")})
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1")
	})

	cluster.Case("a value that has changed since the render stops the migration", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		e.Apply("flux", configMapYAML("settings", "")+"  REGION: north\n"+
			kustomizationYAML("operator", "./operator", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"))
		flux.Publish(files{"operator/crd.yaml": widgets.CRD("v1* size region=${REGION}")})
		run := e.Start("run", "--assist").AwaitSays("would lose spec.colour")
		e.Patch("flux", "ConfigMap/settings", "{data: {REGION: south}}")
		e.Patch("shopper", "Widget.$GROUP/red", "{spec: {colour: null}}")
		run.AwaitSays("migrated from v1alpha1 to v1")
		migrateWantStored(e, "red", "v1", "size: l, region: south")
	})

	cluster.Case("a HelmRelease", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		chart := files{"templates/all.yaml": "{{ if and .Release.IsUpgrade .Values.crds }}\n" + widgets.CRD("v1* size colour region={{.Values.region}}") + "{{ end }}\n" + migrateService}
		e.Apply("flux", "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'region: eu1'}}\n")
		const settings = "values: {crds: true}, valuesFrom: [{kind: Secret, name: values}]"
		e.Apply("flux", releaseYAML("operator", "3.0.0", settings))
		flux.PublishChart("operator", "2.0.0", chart)
		flux.UpgradeFailed("operator", "2.0.0")
		e.Assist("sync").Exit(0).Says("waits for the artifact of $NS/HelmChart/$NS-operator").Wrote(0)

		e.Apply("flux", releaseYAML("operator", "2.0.0", settings))
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1", "$NS/HelmRelease/operator asked to try again")
		migrateWantStored(e, "red", "v1", "size: l, colour: red, region: eu1")
		if asked := e.Field(hrRef+"operator", requestedAt); asked == "" || asked != e.Field(hrRef+"operator", resetAt) {
			e.T.Errorf("the HelmRelease has the annotations %s", e.Field(hrRef+"operator", ".metadata.annotations"))
		}
		if row := strings.Join(strings.Fields(e.Evenkeel("status").Exit(0).Stdout()), " "); !strings.Contains(row, "HelmRelease/operator 2.0.0 yes 1 1 not applied yet") {
			e.T.Errorf("status prints %s", row)
		}
	})

	cluster.Case("a chart's crds/ only if Flux will apply them", func(e *env) {
		flux := newFluxStandIn(e)
		installWidgets(e)
		e.Apply("flux", releaseYAML("operator", "2.0.0", "upgrade: {crds: Skip}"))
		flux.PublishChart("operator", "2.0.0", files{"crds/widgets.yaml": newWidgets})
		flux.UpgradeFailed("operator", "2.0.0")
		e.Assist("sync").Exit(0).Wrote(0)
		e.Apply("flux", releaseYAML("operator", "2.0.0", "upgrade: {crds: CreateReplace}"))
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1")
	})

	cluster.Case("with Flux's own key", func(e *env) {
		key := sopstool.NewKey(e.T)
		flux := newFluxStandIn(e)
		installWidgets(e)
		flux.Publish(files{"operator/crd.yaml": key.Encrypt(e.T, "crd.yaml", e.Expand(newWidgets), "encrypted_regex: ^spec$")})
		e.Apply("flux", kustomizationYAML("operator", "./operator", "decryption: {provider: sops, secretRef: {name: sops}}"))
		e.Assist("sync").Exit(0).Says("is not covered", "is encrypted").Wrote(0)
		e.Apply("flux", "{apiVersion: v1, kind: Secret, metadata: {name: sops}, stringData: {a.agekey: "+strconv.Quote(key.Text(e.T))+"}}\n")
		e.Assist("sync").Exit(0).Says("migrated from v1alpha1 to v1").Omits("AGE-SECRET-KEY")
	})
}

func TestSidecarCertificates(t *testing.T) {
	cluster := newNeighbourlyEnv(t)
	const caBundle = ".webhooks[0].clientConfig.caBundle"

	cluster.Case("follow the live objects, whoever has applied them", func(e *env) {
		run := e.Start("run", "--assist")
		e.Apply("helm-controller", migrateService)
		e.Await("Secret/operator-tls")
		e.Apply("kustomize-controller", sidecarHook)
		e.Apply("kubectl", widgets.CRD("v1* size")+widgets.Webhook(migrateWebhook))
		ca := e.Field("Secret/operator-tls", `.data.ca\.crt`)
		e.AwaitField(webhookRef, caBundle, ca)
		e.AwaitField(widgetCRD, ".spec.conversion.webhook.clientConfig.caBundle", ca)
		e.Evenkeel("status").Exit(0).Prints("certificate: $NS/operator-tls expires")
		run.Stop().Exit(0)
		e.Apply("kustomize-controller", sidecarHook)
		e.Assist("sync").Exit(0).Wrote(0)
	})

	cluster.Case("a caBundle in git is refused", func(e *env) {
		flux := newFluxStandIn(e)
		hook := strings.Replace(sidecarHook, "{service:", "{caBundle: Cg==, service:", 1)
		flux.Publish(files{"hooks/hook.yaml": hook})
		e.Apply("flux", kustomizationYAML("hooks", "./hooks", ""))
		e.Apply("kustomize-controller", migrateService+hook)
		e.Assist("sync").Exit(2).Says("git sets its caBundle")
		e.WantField(webhookRef, caBundle, "Cg==")
		awaitRefusal(e, ksRef+"hooks", "remove the caBundle line")
	})

	cluster.Case("one that a bundle has issued is kept", func(e *env) {
		e.Repo.Commit(files{"all.yaml": migrateService + sidecarHook})
		e.Sync().Exit(0)
		e.Assist("sync").Exit(0).Wrote(0)
		e.Sync().Exit(0).Wrote(0)
	})
}

func TestSidecarRests(t *testing.T) {
	e := newNeighbourlyEnv(t)
	flux := newFluxStandIn(e)
	installWidgets(e)
	e.Apply("kustomize-controller", migrateService+sidecarHook)
	flux.Publish(files{"operator/all.yaml": oldWidgets + migrateService + sidecarHook})
	e.Apply("flux", configMapYAML("settings", "1")+kustomizationYAML("operator", "./operator", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"))
	flux.Applied("operator")
	e.Assist("sync").Exit(0)
	run := e.Start("run", "--assist", "--lease-duration=3s")
	e.Eventually("both bundles are synced", func() bool { return strings.Count(run.Stderr(), "synced") >= 2 })

	renewals := func(since controlplane.Mark, n int) {
		e.Eventually("the Leases are renewed", func() bool { return len(e.Requests(since).For("leases")) >= n })
	}
	renewals(e.Mark(), 4)
	mark := e.Mark()
	// This is what Flux does at every interval.
	e.PatchStatus("flux", ksRef+"operator", "{status: {conditions: [{type: Ready, status: Unknown, reason: Progressing}]}}")
	renewals(mark, 4)
	flux.Applied("operator")
	renewals(mark, 8)
	if others := e.Requests(mark).Where(func(r controlplane.Request) bool { return r.Verb != "watch" && r.Resource != "leases" }); len(others) > 0 {
		t.Errorf("at rest it has asked for:%v", others)
	}
}
