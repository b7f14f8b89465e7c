package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// awaitAdmission sends dry runs of a Widget until their outcome is accepted.
func awaitAdmission(e *env, version string, accept func(error) bool) {
	e.T.Helper()
	probe := e.Parse(widgets.Object(version, "probe", ""))[0]
	client := e.Dynamic.Resource(schema.GroupVersionResource{Group: e.Group, Version: version, Resource: "widgets"}).Namespace(e.Namespace)
	e.Eventually("admission has changed", func() bool {
		_, err := client.Create(e.T.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return accept(err)
	})
}

// guardedOperator installs an operator whose webhook for Widgets is behind the
// Service hook, and returns a switch that makes the webhook fail.
func guardedOperator(e *env, crd string, more files) (broken *atomic.Bool) {
	a := newAdmitter(e)
	service, config, _ := strings.Cut(a.yaml("Mutating", e.Group, "widgets"), "---\napiVersion: admissionregistration")
	e.Repo.Commit(more)
	e.Repo.Commit(files{
		"crd.yaml": crd, "operator.yaml": migrateOperator("operator:1") + deploymentYAML("hook", "hook:1"),
		"service.yaml": strings.Replace(service, "{port: 9443}", "{name: https, port: 9443}, {name: metrics, port: 8080}", 1),
		"webhook.yaml": "apiVersion: admissionregistration" + strings.Replace(config, "apiVersions: [v1]", `apiVersions: ["*"]`, 1),
	})
	e.Sync().Exit(0)
	broken = new(atomic.Bool)
	var called atomic.Bool
	a.serve(func(*admissionv1.AdmissionRequest) string {
		called.Store(true)
		if broken.Load() {
			panic(http.ErrAbortHandler)
		}
		return ""
	})
	awaitAdmission(e, e.Field(widgetCRD, ".spec.versions[0].name"), func(err error) bool { return err == nil && called.Load() })
	return broken
}

func TestUpgradeHoldsTheOldWebhookAndThenDropsIt(t *testing.T) {
	e := newEnv(t)
	guardedOperator(e, widgets.CRD("v1alpha1* size colour"), files{"other.yaml": configMapYAML("other", "1")})
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "colour: red"))

	// Only the old release shows that this Service has to do with Widgets.
	e.Repo.Remove("webhook.yaml")
	e.Repo.Commit(files{
		"crd.yaml": widgets.CRD("v1* size"), "service.yaml": serviceYAML("hook", "{name: metrics, port: 8080}"),
		"operator.yaml": migrateOperator("operator:2") + deploymentYAML("hook", "hook:2"),
		"own.yaml":      widgets.Object("v1", "own", "size: s"), "other.yaml": configMapYAML("other", "2"),
	})
	e.Sync().Exit(2).Says("would lose spec.colour", "ConfigMap/other configured").Wrote(1)
	e.Sync("--prune=first").Exit(2).Wrote(0)

	e.Patch("shopper", widgetRef("red"), "{spec: {colour: null}}")
	e.Diff().Exit(1).Prints("which is removed first: hook.example.com")
	e.Sync().Exit(0).WroteInOrder("widgets/red", "mutatingwebhookconfigurations/$NS", "services/hook")
	e.WantGone("MutatingWebhookConfiguration/$NS")
	e.WantField("Service/hook", ".spec.ports[*].port", "8080")
	e.Get(widgetRef("own"))
	migrateWantFinished(e)
}

func TestUpgradeDropsAWebhookThatTheNewBackendDoesNotAnswer(t *testing.T) {
	t.Run("its Service stays", func(t *testing.T) { dropsUnansweredWebhook(t, "webhook.yaml") })
	t.Run("its Service goes", func(t *testing.T) { dropsUnansweredWebhook(t, "webhook.yaml", "service.yaml") })
}

func dropsUnansweredWebhook(t *testing.T, removed ...string) {
	e := newEnv(t)
	broken := guardedOperator(e, widgets.CRD("v1* size"), files{"other.yaml": configMapYAML("other", "1")})
	e.Kubelet.SetImage(e.Namespace, "hook:2", kubelet.Unready)
	e.Repo.Remove(removed...)
	e.Repo.Edit("operator.yaml", "hook:1", "hook:2")
	e.Repo.Commit(files{"own.yaml": widgets.Object("v1", "own", "size: s")})
	broken.Store(true)
	sync := e.Start(e.Args("sync")...).AwaitSays("failed calling webhook")
	e.WantField("MutatingWebhookConfiguration/$NS", ".webhooks[*].name", "hook.example.com")
	e.Kubelet.SetImage(e.Namespace, "hook:2", kubelet.Ready)
	sync.Exit(0).Says("is no longer called for hook.example.com", "Widget/own created")
	e.WantGone("MutatingWebhookConfiguration/$NS")
}

func TestUpgradeLetsEachOperatorConvertWhatOnlyItCan(t *testing.T) {
	e := newEnv(t)
	hook := widgets.Webhook(migrateWebhook)
	e.Repo.Commit(files{
		"crd.yaml":      widgets.CRD("v1alpha1* size colour") + asGadget(widgets.CRD("v1alpha1* size colour", "v1 size color")) + hook,
		"operator.yaml": twoKindOperator("operator:1") + migrateService,
	})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "colour: red")+asGadget(widgets.Object("v1alpha1", "red", "colour: red")))
	e.CP.Serve(t, e.Namespace, "operator", e.CP.SecretCertificate(e.Namespace, "operator-tls"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("Gadget")) != (e.Field("Deployment/operator", imagePath) == "operator:1") {
			http.NotFound(w, r)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		widgets.Converter{"v1alpha1": "colour", "v1": "color"}.ServeHTTP(w, r)
	}))
	e.Repo.Commit(files{
		"crd.yaml":      widgets.CRD("v1* size color") + hook + asGadget(widgets.CRD("v1* size color")),
		"operator.yaml": twoKindOperator("operator:2") + migrateService,
	})
	e.Sync("--timeout=90s").Exit(0)
	e.WantField("gadgets.v1.$GROUP/red", ".spec.color", "red")
	e.WantField("widgets.v1.$GROUP/red", ".spec.color", "red")
}
