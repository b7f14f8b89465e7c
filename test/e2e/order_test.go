package e2e

import (
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

var priorityBundle = files{
	"crd.yaml":      crdYAML(false),
	"operator.yaml": deploymentYAML("operator", "operator:1"),
	"widget.yaml":   widgetYAML("main", "{size: 1}"),
	"virt.yaml":     deploymentYAML("virt", "virt:1") + "      priorityClassName: $NS\n",
}

func TestOrderPriorityClassThatComesLater(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(priorityBundle)
	sync := e.Start(e.Args("sync")...)
	// The operator makes the class only once it sees its resource.
	e.Await(widgetRef("main"))
	e.WantGone("Deployment/virt")
	e.Apply("operator", priorityClassYAML)
	sync.Exit(0).Wrote(4)
	if a, b := e.ReplicaSets("operator"), e.ReplicaSets("virt"); a != 1 || b != 1 {
		t.Errorf("%d and %d ReplicaSets, want one each", a, b)
	}
}

func TestOrderPriorityClassThatNeverComes(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(priorityBundle)
	const why = "Deployment/virt waits for PriorityClass/$NS, which is in neither the bundle nor the cluster"
	e.Sync("--timeout=6s").Exit(1).Says(why, "Deployment/operator created")
	e.Evenkeel("status").Exit(1).Prints(why)
	e.WantGone("Deployment/virt")
}

func TestOrderByReference(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": deploymentYAML("web", "web:1") + `        envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: made-by-operator}}]
      serviceAccountName: web
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web}, subjects: [{kind: ServiceAccount, name: web}],
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: web}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}
` + configMapYAML("settings", "1")})
	e.Sync("-n", "$NS-own").Exit(0).Wrote(6).
		WroteInOrder("namespaces/$NS-own", "roles/web", "rolebindings/web", "deployments/web").
		WroteInOrder("serviceaccounts/web", "deployments/web").WroteInOrder("configmaps/settings", "deployments/web")
}

func TestOrderDeclared(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Unready)
	e.Repo.Commit(files{"all.yaml": annotated(configMapYAML("last", "1"), `argocd.argoproj.io/sync-wave: "1"`) +
		annotated(configMapYAML("second", "1"), "config.kubernetes.io/depends-on: apps/namespaces/$NS/Deployment/db") +
		deploymentYAML("db", "db:1") + annotated(configMapYAML("first", "1"), `argocd.argoproj.io/sync-wave: "-1"`)})
	sync := e.Start(e.Args("sync")...).AwaitSays("ConfigMap/second waits for $NS/Deployment/db to be ready")
	e.WantGone("ConfigMap/second", "ConfigMap/last")
	e.Pods(kubelet.Ready)
	sync.Exit(0).WroteInOrder("configmaps/first", "deployments/db", "configmaps/second", "configmaps/last")

	e.Repo.Commit(files{"cycle.yaml": annotated(configMapYAML("x", "1"), "config.kubernetes.io/depends-on: /namespaces/$NS/ConfigMap/z") +
		annotated(configMapYAML("z", "1"), "config.kubernetes.io/depends-on: /namespaces/$NS/ConfigMap/x")})
	e.Sync().Exit(2).Wrote(0).Says("cycle", "ConfigMap/x (cycle.yaml:2) -> $NS/ConfigMap/z (cycle.yaml:10)")
}

func TestOrderWebhookOnItsOwnPods(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Unready)
	e.Repo.Commit(files{"all.yaml": newAdmitter(e).yaml("Mutating", "", "pods") + deploymentYAML("hook", "hook:1")})
	sync := e.Start(e.Args("sync", "--wait=false")...).AwaitSays("MutatingWebhookConfiguration/$NS waits for $NS/Deployment/hook to be ready")
	e.WantGone("MutatingWebhookConfiguration/$NS")
	e.Pods(kubelet.Ready)
	sync.Exit(0).Says("MutatingWebhookConfiguration/$NS created")
}

func TestOrderResourceWaitsForItsWebhook(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Unready)
	hook := newAdmitter(e)
	e.Repo.Commit(files{"all.yaml": widgetYAML("w", "{}") + crdYAML(false) + hook.yaml("Validating", "$GROUP", "widgets") + deploymentYAML("hook", "hook:1")})
	sync := e.Start(e.Args("sync")...).AwaitSays("Widget/w waits for $NS/Deployment/hook to be ready")
	e.Get("ValidatingWebhookConfiguration/$NS") // An operator may not start without it.
	e.Pods(kubelet.Ready)
	sync.AwaitSays("failed calling webhook")
	hook.serve(orderAllow)
	sync.Exit(0).Says("Widget/w created")
}

func TestOrderKindThatTheOperatorCreates(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": widgetYAML("w", "{}") + deploymentYAML("operator", "operator:1")})
	sync := e.Start(e.Args("sync")...).AwaitSays("Widget/w waits for the kind Widget.$GROUP at v1")
	e.Apply("operator", crdYAML(false))
	sync.Exit(0).Says("Widget/w created")
}

func TestOrderNewFieldAndItsUseInOneCommit(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": schemaCRD("properties: {a: {type: string}}") + widgetYAML("w", "{a: x}")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"all.yaml": schemaCRD("properties: {a: {type: string}, b: {type: string}}") + widgetYAML("w", "{a: x, b: z}")})
	e.Sync().Exit(0)
	e.WantField(widgetRef("w"), ".spec.b", "z")
}

func TestHealthOfCustomResources(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": crdYAML(true), "w.yaml": widgetYAML("w", "{size: 1}")})
	e.Sync("--wait=false").Exit(0)
	e.Sync("--timeout=0s").Exit(1).Wrote(0).Says("Widget/w is not ready: has no status yet")
	e.PatchStatus("operator", widgetRef("w"), `{status: {observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}}`)
	e.Sync().Exit(0)
	e.Repo.Edit("w.yaml", "size: 1", "size: 2")
	e.Sync("--timeout=1s").Exit(1).Says("latest observed generation is 1")
	e.PatchStatus("operator", widgetRef("w"), `{status: {observedGeneration: 2}}`)
	e.Evenkeel("status").Exit(0)

	e.Bundle = ""
	e.Repo.Commit(files{"evenkeel.yaml": "{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [{name: app, path: ., namespace: $NS, ready: [{kind: Widget, condition: Deployed}]}]}"})
	sync := e.Start(e.Args("sync")...).AwaitSays("waiting for $NS/Widget/w")
	e.Evenkeel("status").Exit(1).Prints("has no condition Deployed")
	e.PatchStatus("operator", widgetRef("w"), `{status: {conditions: [{type: Deployed, status: "True"}]}}`)
	if reads := sync.Exit(0).Requests().For("widgets").Where(func(r controlplane.Request) bool { return r.Verb == "get" }); len(reads) > 0 {
		t.Errorf("readiness was polled: %v", reads)
	}
}

func TestHealthNamesTheRealCause(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetPods(e.Namespace, "pull", kubelet.ImagePullError)
	e.Kubelet.SetPods(e.Namespace, "crash", kubelet.CrashLoop)
	e.Kubelet.SetPods(e.Namespace, "stuck", kubelet.Unschedulable)
	e.Patch("test", "Namespace/$NS", "{metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}")
	e.Repo.Commit(files{"all.yaml": deploymentYAML("pull", "a:1") + deploymentYAML("crash", "a:1") + deploymentYAML("stuck", "a:1") +
		deploymentYAML("refused", "a:1") + "      hostPID: true\n"})
	causes := []string{"ImagePullBackOff", "CrashLoopBackOff", "Unschedulable", "FailedCreate"}
	e.Sync("--wait=false").Exit(0)
	e.Eventually("status gives every cause", func() bool {
		output := e.Evenkeel("status").Exit(1).Stdout()
		return strings.Count(output, ": pod ")+strings.Count(output, "cannot create") == len(causes)
	})
	e.Sync("--timeout=1s").Exit(1).Wrote(0).Says(causes...).Prints("synced, unhealthy")
}

func TestHealthDoesNotWaitForWhatWaitsForOthers(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Unready)
	set := strings.NewReplacer("Deployment", "StatefulSet", "replicas: 1", "updateStrategy: {type: OnDelete}").Replace(deploymentYAML("db", "db:1"))
	e.Repo.Commit(files{"all.yaml": set + strings.Replace(deploymentYAML("web", "web:1"), "replicas: 1", "paused: true", 1) + `---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`})
	e.Sync().Exit(0).Prints("synced, healthy")
}

func TestHealthMustSettle(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "old.yaml": configMapYAML("old", "1")})
	e.Sync("--settle=1s").Exit(0)
	e.Repo.Remove("old.yaml")
	sync := e.Start(e.Args("sync", "--settle=1h")...).AwaitSays("to stay ready for 1h0m0s")
	e.Pods(kubelet.CrashLoop)
	sync.AwaitSays("waiting for $NS/Deployment/web").Stop().Exit(1).Wrote(0)
}

func TestDiscoveryThatIsPartlyDown(t *testing.T) {
	// An APIService that is down keeps every namespace of its cluster from being deleted.
	e := newPrivateEnv(t, controlplane.Options{NoControllers: true})
	e.Repo.Commit(files{"w.yaml": widgetYAML("w", "{}"), "a.yaml": configMapYAML("a", "1"), "b.yaml": configMapYAML("b", "1")})
	e.Apply("test", crdYAML(false)+strings.NewReplacer("$GROUP", "other.example.com", "  scope:", `  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: nobody}}}
  scope:`).Replace(crdYAML(false)))
	e.Sync().Exit(0)
	e.Patch("test", "APIService/v1.$GROUP", `{metadata: {labels: null}, spec: {insecureSkipTLSVerify: true, service: {namespace: $NS, name: nobody}}}`)
	e.AwaitField("APIService/v1.$GROUP", ".status.conditions[0].status", "False")
	e.Repo.Remove("w.yaml", "b.yaml")
	e.Repo.Edit("a.yaml", `"1"`, `"2"`)
	e.Sync().Exit(0).Wrote(2).Says("Widget/w is kept for now", "ConfigMap/b pruned")
	if entries := inventoryEntries(t, e); len(entries) != 2 {
		t.Errorf("inventory %v, want a and w", entries)
	}
}

func TestOrderAcrossBundles(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("one", "two"), "two/web.yaml": deploymentYAML("web", "web:1") + "      serviceAccountName: web\n",
		"one/account.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, annotations: {config.kubernetes.io/depends-on: /namespaces/$NS/ConfigMap/signal}}}",
	})
	sync := e.Start(e.Args("sync")...).AwaitSays("which bundle one has yet to apply")
	e.Apply("test", configMapYAML("signal", "1"))
	sync.Exit(0).WroteInOrder("serviceaccounts/web", "deployments/web")
}
