package e2e

import (
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// assistInTurn has Flux and evenkeel take turns, and checks that neither writes.
func assistInTurn(e *env, passes int) {
	e.T.Helper()
	for range passes {
		e.Flux().Exit(0).Omits("configured", "created").Wrote(0)
		e.Sync("--assist").Exit(0).Wrote(0)
	}
}

func TestAssistUnblocksFlux(t *testing.T) {
	e := newEnv(t)
	settings := strings.Replace(configMapYAML("settings", "1"), "metadata:", "metadata:\n  namespace: $NS", 1)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1alpha1* size colour"), "own.yaml": widgets.Object("v1alpha1", "own", "colour: blue")})
	// Discovery can lag behind a new CRD, and Flux then passes at its next try.
	e.Eventually("Flux has installed the first revision", func() bool { return e.Flux().Code() == 0 })
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: red"))
	assistInTurn(e, 1)

	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size colour"), "own.yaml": widgets.Object("v1", "own", "size: s"), "settings.yaml": settings})
	e.Flux().Exit(1).Says("status.storedVersions")
	e.Diff("--assist").Exit(1).Prints("migrates 2 objects from v1alpha1 to v1").Wrote(0)
	e.Sync("--assist").Exit(0).Says("migrated from v1alpha1 to v1")
	e.Sync("--assist").Exit(0).Says("the neighbour has yet to apply").Wrote(0)
	e.WantField(widgetCRD, ".spec.versions[*].name", "v1alpha1 v1")
	if e.Exists("ConfigMap/settings") {
		t.Fatal("--assist created one of the bundle's objects")
	}

	e.Flux().Exit(0).Prints("widgets.$GROUP configured")
	e.Sync("--assist").Exit(0).Says("migration finished")
	migrateWantStored(e, "red", "v1", "size: l, colour: red")
	migrateWantStored(e, "own", "v1", "size: s")
	migrateWantFinished(e, "--assist")
	e.WantField(widgetCRD, `.metadata.labels.evenkeel\.dev/bundle`, "")
	assistInTurn(e, 10)
}

func TestAssistWithAConversionWebhook(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"crd.yaml":     widgets.CRD("v1alpha1* size colour", "v1 size color") + widgets.Webhook(migrateWebhook),
		"service.yaml": migrateService,
	})
	e.Flux().Exit(0)
	e.Sync("--assist").Exit(0)
	e.CP.Serve(t, e.Namespace, "operator", e.CP.SecretCertificate(e.Namespace, "operator-tls"), widgets.Converter{"v1alpha1": "colour", "v1": "color"})
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "colour: red"))
	assistInTurn(e, 2)

	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v2* size hue") + widgets.Webhook(migrateWebhook)})
	e.Sync("--assist").Exit(2).Says("only the incoming operator can convert its objects to v2", "hint: ").Wrote(0)

	// Flux alone could not drop the webhook either, since evenkeel owns its CA.
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size color")})
	e.Flux().Exit(1)
	e.Sync("--assist").Exit(0)
	e.Flux().Exit(0)
	migrateWantStored(e, "red", "v1", "color: red")
	migrateWantFinished(e, "--assist")
	assistInTurn(e, 2)
}

func TestAssistDoesNotLetItsCABlockFlux(t *testing.T) {
	e := newEnv(t)
	crd := widgets.CRD("v1alpha1 size", "v1* size")
	e.Repo.Commit(files{"crd.yaml": crd + widgets.Webhook(migrateWebhook), "service.yaml": migrateService})
	e.Flux().Exit(0)
	e.Sync("--assist").Exit(0)

	e.Repo.Commit(files{"crd.yaml": crd})
	e.Flux().Exit(1).Says("spec.conversion")
	e.Sync("--assist").Exit(0).Says("conversion webhook dropped")
	e.Flux().Exit(0)
	assistInTurn(e, 1)

	// A webhook that the neighbour adds from elsewhere is none of evenkeel's business.
	e.Apply("kustomize-controller", crd+widgets.Webhook(migrateWebhook))
	e.Sync("--assist").Exit(0).Wrote(0)
}

func TestAssistDoesNotUndoANeighbourThatIsAhead(t *testing.T) {
	e := newEnv(t)
	old := widgets.CRD("v1alpha1* size")
	e.Repo.Commit(files{"crd.yaml": old, "service.yaml": migrateService})
	e.Apply("neighbour", old+migrateService)
	run := e.Run("--assist", "--interval=1h").AwaitSays("certificate issued")

	both := widgets.CRD("v1alpha1 size", "v1* size")
	e.Repo.Commit(files{"crd.yaml": both, "service.yaml": strings.Replace(migrateService, "operator-tls", "renamed-tls", 1)})
	e.Apply("neighbour", both)
	e.Eventually("evenkeel reacts", func() bool {
		return e.Exists("Secret/renamed-tls") || e.Field(widgetCRD, ".metadata.generation") != "2"
	})
	e.WantField(widgetCRD, ".metadata.generation", "2")
	run.Stop().Exit(0)

	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size")})
	e.Run("--assist", "--interval=1h")
	e.AwaitField(widgetCRD, ".status.storedVersions", `["v1"]`)
}

func TestAssistDoesNotMigrateToARevisionThatIsBehind(t *testing.T) {
	e := newEnv(t)
	old := widgets.CRD("v1alpha1* size")
	e.Repo.Commit(files{"crd.yaml": old})
	e.Apply("neighbour", old)
	run := e.Run("--assist", "--lease-duration=3s").AwaitSays("msg=synced")

	// The neighbour can read this commit, and we cannot.
	e.Repo.Commit(files{"evenkeel.yaml": "kind: Broken"})
	run.AwaitSays("the revision cannot be used")
	e.Apply("neighbour", widgets.CRD("v1alpha1 size", "v1* size"))
	e.awaitRenewals(3)
	run.Wrote(0)
}

func TestAssistStoresNoVariable(t *testing.T) {
	e := newEnv(t)
	installWidgets(e)
	crd := widgets.CRD("v1* size colour region=${REGION}")
	for _, text := range []string{crd, strings.Replace(newWidgets, "type: object", "type: object\n        description: in ${ZONE:=a}", 1)} {
		e.Repo.Commit(files{"crd.yaml": text})
		e.Sync("--assist").Exit(2).Says("holds the variable", "with no SOURCE").Wrote(0)
	}
	e.Repo.Commit(files{"crd.yaml": annotated(crd, fluxMark+"substitute: disabled")})
	e.Sync("--assist").Exit(0).Says("migrated from v1alpha1 to v1")
}

func TestAssistDoesNotRepeatAMigrationForEver(t *testing.T) {
	e := newEnv(t)
	installWidgets(e)
	e.Repo.Commit(files{"crd.yaml": newWidgets})
	putBack := func() { e.Apply("kustomize-controller", widgets.CRD("v1alpha1* size colour", "v1 size colour")) }
	for range 2 {
		e.Sync("--assist").Exit(0).Says("migrated from v1alpha1 to v1")
		putBack()
	}
	e.Sync("--assist").Exit(2).Says("is not migrated again", "2 times for this revision").Wrote(0)
	e.Repo.Commit(files{"README.md": "The neighbour has caught up."})
	e.Sync("--assist").Exit(0).Says("migrated from v1alpha1 to v1")
}

func TestAssistExpandsASource(t *testing.T) {
	e := expandingEnv(newEnv(t))
	installWidgets(e)
	e.Repo.Commit(files{
		"cluster/operator.yaml": kustomizationYAML("operator", "./operator", "postBuild: {substitute: {REGION: north}}"),
		"operator/crd.yaml":     widgets.CRD("v1* size colour region=${REGION}"),
	})
	e.Sync("--assist").Exit(0).Says("migrated from v1alpha1 to v1")
	migrateWantStored(e, "red", "v1", "size: l, colour: red, region: north")
}
