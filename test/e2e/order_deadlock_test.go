package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

// In these tests the test itself is the controller that makes what a backend lacks.

const (
	orderMountsTLS = "      volumes: [{name: tls, secret: {secretName: tls}}]\n"
	orderSecret    = "{apiVersion: v1, kind: Secret, metadata: {name: tls}}"
)

// orderCRD returns the CRD of a kind that takes any spec.
func orderCRD(group, kind string) string {
	return strings.NewReplacer("$GROUP", group, "Widget", kind, "widgets", strings.ToLower(kind)+"s").Replace(crdYAML(false))
}

func orderResource(kind, name, spec string) string {
	return strings.Replace(widgetYAML(name, spec), "Widget", kind, 1)
}

// orderRights lets the namespace's default account see a resource.
func orderRights(group, resource string) string {
	return fmt.Sprintf(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [{apiGroups: [%s], resources: [%s], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
 subjects: [{kind: ServiceAccount, name: default, namespace: $NS}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}}
`, group, resource)
}

// orderInstallKinds installs CRDs as another tool would.
func orderInstallKinds(e *env, group string, kinds ...string) {
	for _, kind := range kinds {
		e.Apply("test", orderCRD(group, kind))
		e.AwaitKind(kind + "." + group)
	}
}

// orderStall makes it an hour since a Deployment was applied and its one pod began, to run or not.
func orderStall(e *env, deployment string, running bool) {
	e.T.Helper()
	then := metav1.NewTime(time.Now().Add(-time.Hour))
	pod := e.podRef(deployment)
	state := "{waiting: {reason: ContainerCreating}}"
	if running {
		state = fmt.Sprintf("{running: {startedAt: %q}}", then.Format(time.RFC3339))
	}
	e.PatchStatus("kubelet", pod, fmt.Sprintf("{status: {startTime: %q, containerStatuses: [{name: main, state: %s}]}}", then.Format(time.RFC3339), state))
	entries := e.Get("Deployment/" + deployment).GetManagedFields()
	for i := range entries {
		entries[i].Time = &then
	}
	text, err := json.Marshal(entries)
	e.must(err)
	// The server ignores a write that changes only these times.
	e.Patch("test", "Deployment/"+deployment, fmt.Sprintf("{metadata: {labels: {aged: an-hour}, managedFields: %s}}", text))
}

func orderAllow(*admissionv1.AdmissionRequest) string { return "" }

func TestOrderMakersOfABackendsSecretGoFirst(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.LeftAlone)
	orderInstallKinds(e, "$GROUP", "Issuer", "Certificate")
	hook := newAdmitter(e)
	e.Repo.Commit(files{"all.yaml": hook.yaml("Validating", "$GROUP", "issuers, certificates, widgets") + crdYAML(false) +
		deploymentYAML("hook", "hook:1") + orderMountsTLS + widgetYAML("tls", "{}") +
		orderResource("Certificate", "leaf", "{secretName: tls, issuerRef: {name: ca}}") +
		orderResource("Issuer", "ca", "{ca: {secretName: root-key}}") +
		orderResource("Certificate", "root", "{secretName: root-key, issuerRef: {name: boot}}") +
		orderResource("Issuer", "boot", "{}") +
		orderResource("Certificate", "other", "{secretName: other, issuerRef: {name: ca}}")})
	sync := e.Start(e.Args("sync")...)
	for _, ref := range []string{"Issuer.$GROUP/boot", "Certificate.$GROUP/root", "Issuer.$GROUP/ca", "Certificate.$GROUP/leaf"} {
		e.Await(ref)
	}
	sync.AwaitSays("or else it would lock out $NS/Certificate/other")
	e.WantGone(webhookRef)
	hook.serve(orderAllow)
	e.Apply("issuer", orderSecret)
	e.Await(webhookRef)
	e.WantGone(widgetRef("tls"), "Certificate.$GROUP/other")
	e.Pods(kubelet.Ready)
	sync.Exit(0).Omits("unchecked").WroteInOrder("validatingwebhookconfigurations/$NS", "certificates/other")
	e.Sync().Exit(0).Wrote(0)
}

func TestOrderMakerThatNamesNothing(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.LeftAlone)
	orderInstallKinds(e, "$GROUP", "Vault")
	hook := newAdmitter(e)
	e.Repo.Commit(files{"all.yaml": hook.yaml("Validating", "$GROUP", "vaults, widgets") + crdYAML(false) +
		deploymentYAML("hook", "hook:1") + orderMountsTLS + widgetYAML("w", "{}") + orderResource("Vault", "v", "{}")})
	sync := e.Start(e.Args("sync")...).AwaitSays("or else it would lock out $NS/Vault/v")
	e.WantGone("Vault.$GROUP/v")
	orderStall(e, "hook", false)
	e.Await("Vault.$GROUP/v")
	e.Await(webhookRef)
	e.WantGone(widgetRef("w")) // Only the backend acts on it, and that has not started.
	hook.serve(orderAllow)
	e.Apply("vault", orderSecret)
	e.Pods(kubelet.Ready)
	sync.Exit(0).Says("Vault/v no longer waits for $NS/Deployment/hook")
}

func TestOrderWebhookOnSecretsWaitsForItsOwn(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetPods(e.Namespace, "hook", kubelet.LeftAlone)
	e.Repo.Commit(files{"all.yaml": newAdmitter(e).yaml("Validating", "", "secrets") + jobYAML("make", "make:1") +
		deploymentYAML("hook", "hook:1") + orderMountsTLS})
	sync := e.Start(e.Args("sync")...).AwaitSays("could lock out whatever makes that")
	e.Apply("job", orderSecret)
	e.Pods(kubelet.Ready)
	sync.Exit(0)
}

func TestOrderClassThatACoveredResourceBrings(t *testing.T) {
	e := newEnv(t)
	hook := newAdmitter(e)
	e.Repo.Commit(files{"all.yaml": hook.yaml("Validating", "$GROUP", "widgets") + crdYAML(false) + widgetYAML("w", "{}") +
		orderRights("$GROUP", "widgets") + deploymentYAML("operator", "operator:1") +
		deploymentYAML("hook", "hook:1") + "      priorityClassName: $NS\n"})
	sync := e.Start(e.Args("sync")...)
	e.Await(widgetRef("w"))
	e.Apply("operator", priorityClassYAML)
	sync.Exit(0)
}

func TestOrderOperatorThatWaitsForItsResource(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.LeftAlone)
	e.Repo.Commit(files{"all.yaml": newAdmitter(e).yaml("Validating", "$GROUP", "widgets") + crdYAML(false) + widgetYAML("w", "{}") +
		orderRights("$GROUP", "widgets") + deploymentYAML("hook", "hook:1")})
	sync := e.Start(e.Args("sync")...).AwaitSays("or else it would lock out $NS/Widget/w")
	e.WantGone(widgetRef("w"))
	orderStall(e, "hook", true)
	e.Await(widgetRef("w"))
	e.Pods(kubelet.Ready)
	sync.Exit(0).Says("may go in unchecked").WroteInOrder("widgets/w", "validatingwebhookconfigurations/$NS")
}

func TestOrderHeldWebhookStillSeesTheResource(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Unready)
	hook := newAdmitter(e)
	e.Repo.Commit(files{"all.yaml": hook.yaml("Mutating", "$GROUP", "widgets") + crdYAML(false) + widgetYAML("w", "{}") +
		orderRights("$GROUP", "widgets") + deploymentYAML("hook", "hook:1")})
	sync := e.Start(e.Args("sync")...).AwaitSays("Widget/w waits for")
	hook.serve(func(*admissionv1.AdmissionRequest) string { return `[{"op": "add", "path": "/spec/size", "value": 3}]` })
	e.Pods(kubelet.Ready)
	sync.Exit(0).Omits("unchecked")
	e.WantField(widgetRef("w"), ".spec.size", "3")
}

func TestOrderOperatorThatWaitsForItsWebhook(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.LeftAlone)
	e.Repo.Commit(files{"all.yaml": newAdmitter(e).yaml("Validating", "", "pods") + deploymentYAML("hook", "hook:1") +
		orderRights("admissionregistration.k8s.io", "validatingwebhookconfigurations")})
	sync := e.Start(e.Args("sync")...).AwaitSays("$NS waits for $NS/Deployment/hook to be ready")
	orderStall(e, "hook", true)
	e.Await(webhookRef)
	e.Pods(kubelet.Ready)
	sync.Exit(0)
}

func TestOrderResourceThatKubectlWouldApplyFirst(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.LeftAlone)
	orderInstallKinds(e, "$GROUP", "Database")
	e.Repo.Commit(files{"all.yaml": orderResource("Database", "db", "{}") + deploymentYAML("hook", "hook:1") +
		newAdmitter(e).yaml("Validating", "$GROUP", "databases")})
	sync := e.Start(e.Args("sync")...)
	orderStall(e, "hook", true)
	e.Await("Database.$GROUP/db")
	e.Pods(kubelet.Ready)
	sync.Exit(0)
}

func TestOrderOperatorThatWaitsForAnothersWebhook(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.LeftAlone)
	e.Repo.Commit(files{"all.yaml": newAdmitter(e).yaml("Validating", "$GROUP", "widgets") +
		orderRights("admissionregistration.k8s.io", "validatingwebhookconfigurations") + deploymentYAML("operator", "operator:1") +
		deploymentYAML("hook", "hook:1") + "      priorityClassName: $NS\n"})
	sync := e.Start(e.Args("sync")...).AwaitSays("ValidatingWebhookConfiguration/$NS waits for $NS/Deployment/hook")
	orderStall(e, "operator", true)
	e.Await(webhookRef)
	e.Apply("operator", priorityClassYAML)
	e.Pods(kubelet.Ready)
	sync.Exit(0)
}

func TestOrderNamespaceThatTheOperatorMakes(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": deploymentYAML("operator", "operator:1") + `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator, namespace: $NS-work},
 subjects: [{kind: ServiceAccount, name: default, namespace: $NS}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
`})
	sync := e.Start(e.Args("sync")...)
	e.Await("Deployment/operator")
	e.CreateNamespace(e.Namespace + "-work")
	sync.Exit(0)
}

func TestOrderKubebuilderBesideCertManager(t *testing.T) {
	project := corpus(t, "kubebuilder-project-v4")
	// cert-manager's CRDs would keep evenkeel from standing in for it in other tests.
	e := newPrivateEnv(t, controlplane.Options{})
	orderInstallKinds(e, "cert-manager.io", "Issuer", "Certificate")
	e.Client = e.In("project-v4-system")
	e.Pods(kubelet.LeftAlone)
	args := []string{"sync", project, "--path", "config/default", "--name", "crew"}
	sync := e.Start(args...)
	e.Await("Issuer/project-v4-selfsigned-issuer")
	e.Await("Certificate/project-v4-serving-cert")
	e.Apply("cert-manager", "{apiVersion: v1, kind: Secret, metadata: {name: webhook-server-cert}}")
	e.Pods(kubelet.Ready)
	sync.Exit(0).Omits("stands in", "unchecked")
	e.Evenkeel(args...).Exit(0).Wrote(0)
}
