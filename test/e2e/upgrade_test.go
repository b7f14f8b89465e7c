package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const (
	gadgetCRD  = "CustomResourceDefinition/gadgets.$GROUP"
	openConfig = "config: {type: object, x-kubernetes-preserve-unknown-fields: true}"
	servedPath = ".spec.versions[?(@.served==true)].name"
)

// asGadget turns the YAML of the Widget API into that of a second one.
var asGadget = strings.NewReplacer("widgets", "gadgets", "Widget", "Gadget").Replace

// twoKindOperator is migrateOperator with rights to Gadgets too.
func twoKindOperator(image string) string {
	return strings.Replace(migrateOperator(image), "[widgets]", "[widgets, gadgets]", 1)
}

func TestUpgradeLosesNoVersionUntilAllAreRewritten(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"gadgets.yaml": asGadget(widgets.CRD("v1beta1* size")), "widgets.yaml": widgets.With("v1beta1* size", openConfig),
		"operator.yaml": twoKindOperator("operator:1"),
	})
	e.Sync().Exit(0)
	e.Apply("shopper", asGadget(widgets.Object("v1beta1", "fine", "size: s"))+widgets.Object("v1beta1", "odd", "config: {a: b}"))
	wantOld := func() {
		t.Helper()
		e.WantField("gadgets.v1beta1.$GROUP/fine", ".spec.size", "s")
		e.WantField("widgets.v1beta1.$GROUP/odd", ".spec.config.a", "b")
		e.WantField("Deployment/operator", imagePath, "operator:1")
	}

	lenient := widgets.With("v1* size id", openConfig)
	e.Repo.Commit(files{
		"gadgets.yaml": asGadget(widgets.CRD("v1* size")), "operator.yaml": twoKindOperator("operator:2"),
		"widgets.yaml": strings.Replace(lenient, "spec: {type: object,", "spec: {type: object, required: [id],", 1),
	})
	e.Diff().Exit(2).Says("the new schema rejects spec.id", "$NS/odd").Wrote(0)
	e.Sync().Exit(2).Says("cannot rewrite $NS/odd", "held by an error")
	wantOld()
	e.WantField(gadgetCRD, servedPath, "v1beta1")
	e.WantField(widgetCRD, ".status.storedVersions", `["v1beta1"]`)
	e.Sync().Exit(2).Wrote(0)

	// What no dry run shows still costs no version.
	e.Repo.Commit(files{"widgets.yaml": lenient})
	a := newAdmitter(e)
	e.Apply("someone", a.yaml("Mutating", e.Group, "widgets"))
	var called atomic.Bool
	a.serve(func(r *admissionv1.AdmissionRequest) string {
		called.Store(true)
		if *r.DryRun {
			return ""
		}
		return `[{"op": "add", "path": "/spec/size", "value": 1}]`
	})
	awaitAdmission(e, "v1beta1", func(error) bool { return called.Load() })
	e.Sync().Exit(2).Says("cannot rewrite $NS/odd")
	wantOld()
	e.WantField(gadgetCRD, ".status.storedVersions", `["v1beta1","v1"]`)

	e.Delete("MutatingWebhookConfiguration/$NS")
	e.Eventually("the upgrade goes through", func() bool { return e.Sync().Code() == 0 })
	e.WantField(gadgetCRD, servedPath, "v1")
	e.WantField("Deployment/operator", imagePath, "operator:2")
	migrateWantFinished(e)
}

func TestUpgradeWaitsForAPartThatCannotGoIn(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1alpha1* size"), "operator.yaml": migrateOperator("operator:1") + serviceYAML("operator", "{port: 1}")})
	e.Sync().Exit(0)
	next := migrateOperator("operator:2") + serviceYAML("operator", "{port: 2}")
	for _, c := range []struct{ crd, operator, says string }{
		{widgets.CRD("v1* size"), strings.ReplaceAll(next, "{app: operator}", "{app: renamed}"), "spec.selector is immutable"},
		{widgets.CRD("v1* size"), strings.NewReplacer("  name: operator\nspec:\n  replicas: 1", "  name: renamed\nspec:\n  replicas: -1").Replace(next), "spec.replicas"},
		{widgets.With("v1alpha1* size", "a: {type: string, pattern: '('}"), next, "pattern"},
	} {
		e.Repo.Commit(files{"crd.yaml": c.crd, "operator.yaml": c.operator})
		e.Sync().Exit(2).Says(c.says, "held by an error").Wrote(0)
	}
}

func TestUpgradeStartsTheOperatorWithAllItsNewVersions(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"crd.yaml":      widgets.CRD("v1alpha1* size colour") + asGadget(widgets.CRD("v1alpha1 size", "v1beta1* size")),
		"operator.yaml": twoKindOperator("operator:1") + migrateService,
	})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "colour: red"))
	e.CP.Serve(t, e.Namespace, "operator", e.CP.SecretCertificate(e.Namespace, "operator-tls"), widgets.Converter{"v1alpha1": "colour", "v1": "color"})

	e.Kubelet.SetImage(e.Namespace, "operator:2", kubelet.Unready)
	e.Repo.Commit(files{
		"crd.yaml":      widgets.CRD("v1* size color") + widgets.Webhook(migrateWebhook) + asGadget(widgets.CRD("v1beta1* size", "v1 size")),
		"operator.yaml": twoKindOperator("operator:2") + withMetadata(migrateService, "labels: {release: new}"),
	})
	sync := e.Start(e.Args("sync")...)
	e.AwaitField("Deployment/operator", imagePath, "operator:2")
	e.AwaitField("Service/operator", ".metadata.labels.release", "new")
	e.WantField(widgetCRD, servedPath, "v1alpha1 v1")
	e.WantField(gadgetCRD, servedPath, "v1alpha1 v1beta1 v1")
	e.Kubelet.SetImage(e.Namespace, "operator:2", kubelet.Ready)
	sync.Exit(0)
	e.WantField(gadgetCRD, servedPath, "v1beta1 v1")
	migrateWantStored(e, "red", "v1", "color: red")
	migrateWantFinished(e)
}

func TestUpgradeInSyncWaves(t *testing.T) {
	e := newEnv(t)
	commit := func(version, image string) {
		e.Repo.Commit(files{"operator.yaml": twoKindOperator(image), "crd.yaml": annotated(widgets.CRD(version), `argocd.argoproj.io/sync-wave: "1"`) +
			annotated(asGadget(widgets.CRD(version)), `argocd.argoproj.io/sync-wave: "2"`)})
	}
	commit("v1alpha1* size", "operator:1")
	e.Sync().Exit(0)
	commit("v1* size", "operator:2")
	e.Sync("--timeout=60s").Exit(0)
	e.WantField(gadgetCRD, servedPath, "v1")

	// Nothing goes ahead of a refusal, not even of one that takes a dry run to be sure of.
	e.Repo.Edit("crd.yaml", "size: {type: string}", openConfig)
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1", "odd", "config: {a: b}"))
	strict := strings.Replace(widgets.With("v2* id", openConfig), "spec: {type: object,", "spec: {type: object, required: [id],", 1)
	e.Repo.Commit(files{"operator.yaml": twoKindOperator("operator:3"), "crd.yaml": annotated(strict, `argocd.argoproj.io/sync-wave: "1"`)})
	e.Sync().Exit(2).Says("cannot rewrite $NS/odd")
	e.WantField("Deployment/operator", imagePath, "operator:2")
}

func TestUpgradeOfOneOperatorHoldsNoOther(t *testing.T) {
	e := newEnv(t)
	commit := func(version, image string) {
		second := strings.ReplaceAll(asGadget(migrateOperator(image)), "operator", "second")
		e.Repo.Commit(files{"a.yaml": asGadget(widgets.CRD(version)) + second, "b.yaml": widgets.CRD(version) + migrateOperator(image)})
	}
	commit("v1alpha1* size", "image:1")
	e.Sync().Exit(0)
	e.Apply("shopper", asGadget(widgets.Object("v1alpha1", "red", "size: l")))
	// Nothing answers behind this webhook, so the first migration waits for ever.
	e.Apply("someone", strings.Replace(newAdmitter(e).yaml("Mutating", e.Group, "gadgets"), "resources: [gadgets]", "resources: [gadgets, gadgets/status]", 1))
	e.Patch("someone", "MutatingWebhookConfiguration/$NS", `[{op: replace, path: /webhooks/0/rules/0/apiVersions, value: ["*"]}]`)
	e.Eventually("the webhook is called", func() bool { return e.TryPatch("shopper", "Gadget.$GROUP/red", "{}") != nil })
	commit("v1* size", "image:2")
	e.Start(e.Args("sync")...)
	e.AwaitField("Deployment/operator", imagePath, "image:2")
	e.WantField("Deployment/second", imagePath, "image:1")
}

func TestRepairWaitsForNoUpgrade(t *testing.T) {
	t.Parallel()
	t.Run("a refusal", func(t *testing.T) {
		e := newEnv(t)
		e.Repo.Commit(files{
			"crd.yaml": widgets.CRD("v1* size colour"), "own.yaml": widgets.Object("v1", "own", "size: s"),
			"operator.yaml": migrateOperator("operator:1") + serviceYAML("operator", "{port: 80}"),
		})
		e.Sync().Exit(0)
		e.Apply("shopper", widgets.Object("v1", "red", "colour: red"))
		e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size")})
		e.Repo.Edit("operator.yaml", "verbs: [get, list, watch]", "verbs: [get]")
		for _, ref := range []string{"Deployment/operator", "RoleBinding/operator", "Service/operator", widgetRef("own")} {
			e.Delete(ref)
		}
		e.Sync().Exit(2).Says("would lose spec.colour").Prints("4 created").Wrote(4)
	})
	t.Run("a hook", func(t *testing.T) {
		e := newEnv(t)
		helmChart(e, "v: a", files{
			"all.yaml":  helmObject("ConfigMap", "changes", "v: {{ .Values.v }}") + helmObject("ConfigMap", "stays", "v: same"),
			"hook.yaml": helmJob("prepare", "pre-upgrade", "", 0),
		})
		run := e.Run().AwaitSays("msg=healthy")
		e.Kubelet.SetImage(e.Namespace, "prepare", kubelet.Unready)
		e.Repo.Edit("values.yaml", "v: a", "v: b")
		run.AwaitSays("hook started")
		e.Delete("ConfigMap/stays")
		e.Await("ConfigMap/stays")
		e.WantField("ConfigMap/changes", ".data.v", "a")
	})
}

func TestUpgradeSaysWhenAKeptCRDLosesItsConverter(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"old.yaml":      widgets.CRD("v1alpha1 size", "v1* size") + widgets.Webhook(migrateWebhook) + migrateService,
		"operator.yaml": migrateOperator("operator:1"),
	})
	e.Sync().Exit(0)
	e.Repo.Remove("old.yaml")
	const warning = "outlasts $NS/Service/operator, which converts its objects"
	e.Diff().Exit(1).Prints(warning)
	e.Sync().Exit(0).Says(warning, "Service/operator pruned")
}
