package e2e

import (
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

func setImage(image string) string {
	return `{spec: {template: {spec: {containers: [{name: main, image: "` + image + `"}]}}}}`
}

func TestDriftBenignAndReal(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	e.Patch("kubectl-rollout", "Deployment/web", `{spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}}`)
	e.Patch("mesh", "Deployment/web", `{metadata: {annotations: {mesh: "on"}}, spec: {template: {spec: {containers: [{name: proxy, image: "proxy:1"}]}}}}`)
	e.Patch("someone", "ConfigMap/a", `{data: {extra: x}}`)
	e.Sync().Exit(0).Wrote(0)
	if dry := e.Sync().Exit(0).Requests().DryRuns(); len(dry) > 0 {
		t.Errorf("what was cleared once is asked about again: %v", dry)
	}
	e.Evenkeel("status", "--fields").Exit(0).Prints("Deployment/web, by mesh", "containers[name=proxy].image", "by kubectl-rollout", "data.extra")

	e.Patch("kubectl-set", "Deployment/web", setImage("web:9"))
	const what = "spec.template.spec.containers[name=main].image changed by kubectl-set"
	e.Sync("--drift=report").Exit(0).Wrote(0).Says("has drifted", what)
	e.Repo.Edit("a.yaml", `"1"`, `"2"`)
	e.Sync("--drift=report").Exit(0).Wrote(1).Says("ConfigMap/a configured")
	e.Sync().Exit(0).Wrote(1).Says(what)
	e.WantField("Deployment/web", imagePath, "web:1")
	e.WantField("Deployment/web", ".spec.template.spec.containers[?(@.name=='proxy')].image", "proxy:1")
	e.WantField("Deployment/web", `.spec.template.metadata.annotations.kubectl\.kubernetes\.io/restartedAt`, "now")

	e.Patch("someone", "ConfigMap/a", `{data: {value: null}}`)
	e.Sync().Exit(0).Wrote(1).Says("data.value changed or removed")
	e.Delete("ConfigMap/a")
	e.Sync("--drift=report").Exit(0).Wrote(0).Says("it was deleted")
	e.Sync().Exit(0).Wrote(1).Says("ConfigMap/a created (drift: it was deleted)")
}

func TestDriftIsNotSpelling(t *testing.T) {
	e := newEnv(t)
	set := strings.Replace(deploymentYAML("db", "db:1"), "Deployment", "StatefulSet", 1) + `        resources: {limits: {cpu: 1000m}}
        ports: [{containerPort: 80}]
        env: [{name: A, value: "1"}, {name: B, value: x}, {name: A, value: "1"}, {name: B, value: z}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]
`
	e.Repo.Commit(files{"set.yaml": set, "rest.yaml": `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {to: $NS}}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-part, labels: {to: $NS}}, rules: [{apiGroups: [a], resources: [b], verbs: [get]}]}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [
 {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: hook}}}]}
`})
	e.Sync("--wait=false").Exit(0).Says("sets B more than once")
	e.WantField("StatefulSet/db", ".spec.template.spec.containers[0].env[*].value", "1 z")
	e.AwaitField("ClusterRole/$NS", ".rules[0].resources[0]", "b")
	e.Patch("injector", "ValidatingWebhookConfiguration/$NS", `{webhooks: [{name: a.example.com, clientConfig: {caBundle: Y2E=}}]}`)
	e.Sync("--wait=false", "--verify").Exit(0).Wrote(0)
	e.Repo.Edit("set.yaml", "1000m", `"1"`)
	e.Sync("--wait=false").Exit(0).Wrote(0)

	e.Repo.Edit("set.yaml", `{name: A, value: "1"}, {name: B, value: z}`, `{name: C, value: $(B)}, {name: B, value: z}`)
	e.Sync().Exit(2).Wrote(0).Says("set.yaml:2", "spec.template.spec.containers[name=main].env", "$(B)")
}

func TestDriftByAWebhookOnRealWritesOnly(t *testing.T) {
	e := newEnv(t)
	hook := newAdmitter(e)
	e.Apply("test", hook.yaml("Mutating", "", "configmaps"))
	hook.serve(func(r *admissionv1.AdmissionRequest) string {
		if *r.DryRun || r.Name == "kube-root-ca.crt" {
			return ""
		}
		return `[{"op": "replace", "path": "/data/value", "value": "mutated"}]`
	})
	e.Eventually("the webhook is called", func() bool {
		return e.TryApply("test", configMapYAML("probe", "1")) == nil && e.Field("ConfigMap/probe", ".data.value") == "mutated"
	})
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0).Wrote(1)
	e.Patch("someone", "ConfigMap/a", `{metadata: {annotations: {a: b}}}`)
	e.Sync("--verify").Exit(0).Wrote(0)
	e.Repo.Edit("a.yaml", `"1"`, `"2"`)
	e.Sync().Exit(0).Wrote(1)
	e.Sync("--verify").Exit(0).Wrote(0)
}

func TestDroppedKeysGo(t *testing.T) {
	e := newEnv(t)
	both := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {one: a, two: b}}"
	probed := deploymentYAML("web", "web:1") + "        livenessProbe: {tcpSocket: {port: 80}}\n"
	createAs(e, "kubectl-client-side-apply", "configmaps", both)
	createAs(e, "kubectl-client-side-apply", "deployments", strings.Replace(probed, "replicas: 1", "replicas: 2", 1)+"        env: [{name: BY_HAND, value: x}]\n")
	e.Repo.Commit(files{
		"a.yaml": both, "web.yaml": strings.Replace(probed, "  replicas: 1\n", "", 1),
		"s.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {one: a, two: b}}",
	})
	e.Sync().Exit(0).Says("Deployment/web configured (taken over in place)")
	e.WantField("Deployment/web", ".spec.replicas", "2")
	if n := e.ReplicaSets("web"); n != 1 {
		t.Errorf("taking over made %d ReplicaSets", n)
	}
	e.Sync("--verify").Exit(0).Wrote(0)

	e.Repo.Edit("a.yaml", ", two: b", "")
	e.Repo.Edit("s.yaml", ", two: b", "")
	e.Repo.Edit("web.yaml", "        livenessProbe: {tcpSocket: {port: 80}}\n", "")
	e.Sync().Exit(0).Wrote(3)
	e.WantField("ConfigMap/a", ".data", `{"one":"a"}`)
	e.WantField("Secret/s", ".data", `{"one":"YQ=="}`)
	e.WantField("Deployment/web", ".spec.template.spec.containers[0].livenessProbe", "")
	e.Patch("kubectl-edit", "Secret/s", "{data: {one: eA==}}")
	e.Sync().Exit(0).Wrote(1).Says("data.one changed by kubectl-edit")
}

func TestAutoscalerOwnsReplicas(t *testing.T) {
	e := newEnv(t)
	hpa := func(name string) string {
		return "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: " + name +
			"}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: " + name + "}}}\n"
	}
	sized := func(name, image, replicas string) string {
		return strings.Replace(deploymentYAML(name, image), "  replicas: 1\n", replicas, 1)
	}
	e.Repo.Commit(files{"all.yaml": sized("scaled", "a:1", "  replicas: 2\n") + sized("handed", "a:1", "  replicas: 4\n")})
	e.Sync("--wait=false").Exit(0)
	e.Apply("someone", hpa("scaled"))
	if err := e.TryPatch("kube-controller-manager", "Deployment/scaled", "{spec: {replicas: 5}}", "scale"); err != nil {
		t.Fatal(err)
	}
	e.Sync("--wait=false").Exit(0).Wrote(0)
	for _, image := range []string{"a:2", "a:3"} {
		e.Repo.Commit(files{"all.yaml": sized("scaled", image, "  replicas: 2\n") + sized("handed", image, "") + hpa("handed")})
		e.Sync("--wait=false").Exit(0)
		e.WantField("Deployment/scaled", ".spec.replicas", "5")
		e.WantField("Deployment/handed", ".spec.replicas", "4")
		e.WantField("Deployment/handed", imagePath, image)
	}
	e.Delete("HorizontalPodAutoscaler/scaled")
	e.Sync("--wait=false").Exit(0).Wrote(1)
	e.WantField("Deployment/scaled", ".spec.replicas", "2")
}

func TestAutoscalerOfAKindWhoseCRDIsNotInGit(t *testing.T) {
	e := newEnv(t)
	e.Apply("someone", strings.Replace(crdYAML(false), "{status: {}}", "{scale: {specReplicasPath: .spec.instances, statusReplicasPath: .status.instances}}", 1))
	e.AwaitKind("Widget.$GROUP")
	e.Repo.Commit(files{"w.yaml": widgetYAML("w", "{instances: 2}")})
	e.Sync().Exit(0)
	e.Apply("someone", "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: w}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: $GROUP/v1, kind: Widget, name: w}}}")
	e.Patch("kube-controller-manager", widgetRef("w"), "{spec: {instances: 5}}")
	e.Sync().Exit(0).Wrote(0)
	e.WantField(widgetRef("w"), ".spec.instances", "5")
}

func TestModeSwitchesNeedOnePatch(t *testing.T) {
	e := newEnv(t)
	conversion := "  conversion:\n    strategy: Webhook\n    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: hook}}}\n"
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "crd.yaml": crdYAML(false) + conversion})
	e.Sync().Exit(0)
	uid := e.Get("Deployment/web").GetUID()
	const crd = "CustomResourceDefinition/widgets.$GROUP"
	e.Patch("cainjector", crd, "{spec: {conversion: {webhook: {clientConfig: {caBundle: "+newAdmitter(e).ca+"}}}}}")

	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1") + "  strategy: {type: Recreate}\n", "crd.yaml": crdYAML(false)})
	e.Sync().Exit(0)
	e.WantField("Deployment/web", ".spec.strategy", `{"type":"Recreate"}`)
	e.WantField("Deployment/web", ".metadata.uid", string(uid))
	e.WantField(crd, ".spec.conversion", `{"strategy":"None"}`)
	e.Sync("--verify").Exit(0).Wrote(0)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync().Exit(0)
	e.WantField("Deployment/web", ".spec.strategy.type", "RollingUpdate")
	if n := e.ReplicaSets("web"); n != 1 {
		t.Errorf("%d ReplicaSets", n)
	}
}

func TestIgnoreRules(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML(`app, ignore: [{kind: ConfigMap, name: "tuned-*", path: data.value}, {manager: "image-*"}]`),
		"app/web.yaml": annotated(deploymentYAML("web", "web:1"), `evenkeel.dev/ignore: "spec.replicas, spec.template.spec.containers[*].args[1]"`) +
			"        args: [serve, --level=1, --port=1]\n",
		"app/maps.yaml": configMapYAML("tuned-a", "1") + configMapYAML("tuned-b", "1") + configMapYAML("strict", "1"),
	})
	e.Sync("--wait=false").Exit(0)
	e.Patch("kubectl-edit", "Deployment/web", `{spec: {replicas: 2, template: {spec: {containers: [{name: main, args: [serve, --level=9, --port=1]}]}}}}`)
	e.Patch("image-updater", "Deployment/web", setImage("web:5"))
	e.Patch("kubectl-edit", "ConfigMap/tuned-a", `{data: {value: x}}`)
	e.Sync("--wait=false").Exit(0).Wrote(0)

	e.Repo.Edit("app/web.yaml", "--port=1", "--port=2")
	e.Repo.Edit("app/maps.yaml", `"1"`, `"2"`)
	e.Sync("--wait=false").Exit(0).Wrote(2)
	e.WantField("Deployment/web", ".spec.template.spec.containers[0].args[*]", "serve --level=9 --port=2")
	e.WantField("Deployment/web", ".spec.replicas", "2")
	e.WantField("Deployment/web", imagePath, "web:5")
	for name, want := range map[string]string{"tuned-a": "x", "tuned-b": "1", "strict": "2"} {
		e.WantField("ConfigMap/"+name, ".data.value", want)
	}
}

func TestAFightEnds(t *testing.T) {
	e := newEnv(t)
	role := "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{apiGroups: [a], resources: [b], verbs: [get]}]}\n"
	e.Repo.Commit(files{
		"a.yaml": configMapYAML("a", "1") + "  other: x\n", "b.yaml": configMapYAML("b", "1"), "r.yaml": role,
		"s.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: a}}",
	})
	e.Sync().Exit(0)
	attack := func() {
		e.Patch("rival", "ConfigMap/a", `{data: {value: theirs}}`)
		e.Patch("kubectl-edit", "ConfigMap/b", `{data: {value: theirs}}`)
		e.Patch("rival", "Role/r", `{rules: [{apiGroups: [a], resources: [b], verbs: ["*"]}]}`)
		e.Patch("rival", "Secret/s", `{data: {key: eA==}}`)
	}
	for range 2 {
		attack()
		e.Sync().Exit(0).Wrote(4)
	}
	const contest = "ConfigMap/a: data.value is contested: rival keeps changing it"
	for range 2 {
		attack()
		e.Sync().Exit(0).Wrote(3).Says(contest, "evenkeel.dev/ignore: 'data.value'")
	}
	e.Evenkeel("status").Exit(0).Prints(contest)

	e.Repo.Edit("a.yaml", "other: x", "other: z")
	e.Sync().Exit(0).Wrote(1)
	e.WantField("ConfigMap/a", ".data", `{"other":"z","value":"theirs"}`)
	e.Repo.Edit("a.yaml", `"1"`, `"2"`)
	e.Sync().Exit(0).Wrote(1).Omits("contested")
	e.WantField("ConfigMap/a", ".data.value", "2")
}

func TestAdopt(t *testing.T) {
	e := newEnv(t)
	e.Apply("kustomize-controller", withMetadata(deploymentYAML("web", "web:1"), "labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}"))
	e.Apply("argocd-controller", crdYAML(false))
	createAs(e, "helm", "configmaps", annotated(configMapYAML("c0", "1"), "meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: $NS"))
	e.Apply("evenkeel/other", withMetadata(configMapYAML("c1", "1"), "labels: {evenkeel.dev/bundle: other}"))
	// Neither a copied tracking id nor a chart's labels prove anything.
	e.Apply("someone", withMetadata(annotated(configMapYAML("c2", "1"), `argocd.argoproj.io/tracking-id: "shop:/ConfigMap:$NS/another"`),
		"labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: shop}"))
	e.Repo.Commit(files{"all.yaml": deploymentYAML("web", "web:1") + crdYAML(false) + configMapsYAML(0, 3)})
	e.Sync().Exit(2).Says("belongs to Flux (Kustomization apps)", "belongs to Argo CD", "belongs to Helm (release shop)", "belongs to bundle other", "--adopt").Prints("1 configured")
	e.Sync("--adopt").Exit(0).Prints("4 configured")
	e.Sync("--verify").Exit(0).Wrote(0)
	e.WantField("Deployment/web", ".metadata.labels", `{"evenkeel.dev/bundle":"app"}`)
	e.WantField("Deployment/web", ".metadata.generation", "1")
}

func TestDriftThatIsOnlyReportedHidesNoCrash(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.CrashLoop)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync("--wait=false").Exit(0)
	e.Patch("kubectl-scale", "Deployment/web", "{spec: {replicas: 2}}")
	e.Sync("--drift=report", "--timeout=1s").Exit(1).Wrote(0).Says("Deployment/web is not ready")
}

func TestAutoscalerInAnotherBundle(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("one", "two, dependsOn: [one]"), "two/a.yaml": configMapYAML("a", "1"),
		"one/web.yaml": strings.Replace(annotated(deploymentYAML("web", "web:1"), `evenkeel.dev/replace: "true"`), "replicas: 1", "replicas: 4", 1),
	})
	e.Sync("--wait=false").Exit(0)
	e.Repo.Write(files{"two/hpa.yaml": "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"})
	e.Repo.Edit("one/web.yaml", "  replicas: 4\n", "")
	e.Sync("--wait=false").Exit(0)
	e.Repo.Edit("one/web.yaml", "app: web", "app: shop")
	e.Sync("--wait=false").Exit(0).Says("Deployment/web replaced")
	e.WantField("Deployment/web", ".spec.replicas", "4")
}

func TestAdoptIsNotNeededForAFinalizer(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	e.Patch("helm-controller", "ConfigMap/a", "{metadata: {finalizers: [finalizers.fluxcd.io/hold]}}")
	e.Sync().Exit(0).Wrote(0)
	e.Delete("ConfigMap/a")
	e.Evenkeel("delete", "app", "--orphan").Exit(0)

	// Without our label, no watch tells when it is gone.
	sync := e.Start(e.Args("sync")...).AwaitSays("waits for its deletion to finish")
	e.Patch("helm-controller", "ConfigMap/a", `[{op: remove, path: /metadata/finalizers}]`)
	sync.Exit(0).Says("ConfigMap/a created")
}

func TestARepairBlamesNoFieldThatIsNotOurs(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync().Exit(0)
	e.Patch("kubectl-set", "Deployment/web", "{spec: {template: {spec: {containers: [{name: main, image: 'web:edited'}]}}}}")
	// A controller reacts to the edit just between our reading the object and the dry run.
	e.User = proxy.NewHTTP(t, e.User, func(r *http.Request) proxy.Fault {
		if r.URL.Query().Has("dryRun") && strings.Contains(r.URL.Path, "/deployments/") {
			e.Patch("controller", "Deployment/web", "{metadata: {annotations: {example.com/revision: '2'}}}")
		}
		return proxy.None
	}).Identity
	e.Sync().Exit(0).Says("image changed by kubectl-set").Omits("revision")
}
