package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const replaceMark = `evenkeel.dev/replace: "true"`

func claimTemplate(name, size string) string {
	return fmt.Sprintf("  - metadata: {name: %s}\n    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}\n", name, size)
}

// statefulSetYAML returns one of two replicas, whose claims go with it. The text ends in its claim templates.
func statefulSetYAML(image, size string) string {
	set := strings.NewReplacer("Deployment", "StatefulSet", "replicas: 1", "replicas: 2").Replace(deploymentYAML("db", image))
	return set + "  serviceName: db\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n  volumeClaimTemplates:\n" + claimTemplate("data", size)
}

// uids returns those of the objects of a kind that are not being deleted.
func (e *env) uids(kind string) []types.UID {
	var uids []types.UID
	for _, u := range e.List(kind) {
		if u.GetDeletionTimestamp() == nil {
			uids = append(uids, u.GetUID())
		}
	}
	slices.Sort(uids)
	return uids
}

func (e *env) wantSame(kind string, want []types.UID) {
	e.T.Helper()
	if got := e.uids(kind); !slices.Equal(got, want) {
		e.T.Fatalf("the %s are %v, want %v", kind, got, want)
	}
}

// stopMidReplacement has a sync delete an object, and leaves its successor to a later process.
func (e *env) stopMidReplacement(ref string) {
	e.T.Helper()
	e.Patch("test", ref, `{metadata: {finalizers: [example.com/hold]}}`)
	e.Start(e.Args("sync")...).AwaitSays("waits for its deletion").Stop()
	e.Patch("test", ref, `{metadata: {finalizers: null}}`)
	e.AwaitGone(ref)
}

func TestAReplacedStatefulSetKeepsItsClaimsAndPods(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	const config = "apiVersion: evenkeel.dev/v1\nkind: Config\nbundles:\n- name: db\n  path: db\n  namespace: $NS\n"
	e.Repo.Commit(files{"evenkeel.yaml": config, "db/db.yaml": statefulSetYAML("db:1", "1Gi")})
	e.Sync().Exit(0)
	claims := e.uids("persistentvolumeclaims")
	pods := e.uids("pods")

	e.Patch("kubectl-annotate", "StatefulSet/db", "{metadata: {annotations: {"+replaceMark+"}}}")
	e.Repo.Commit(files{"db/db.yaml": statefulSetYAML("db:1", "2Gi")})
	refusal := e.Sync().Exit(2).Wrote(0).Says("spec.volumeClaimTemplates is immutable", "in git").Stderr()
	_, entry, found := strings.Cut(refusal, "patches: ")
	if !found {
		t.Fatalf("the refusal shows no patches entry:\n%s", refusal)
	}
	entry, _, _ = strings.Cut(entry, "\n")

	e.Repo.Commit(files{"evenkeel.yaml": config + "  patches: " + entry + "\n"})
	e.Diff().Exit(1).Prints("1 to replace").Omits("restart")
	e.Sync().Exit(0).Says("StatefulSet/db replaced", "keep their size")
	e.WantField("StatefulSet/db", ".spec.volumeClaimTemplates[0].spec.resources.requests.storage", "2Gi")
	e.WantField("StatefulSet/db", ".spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")
	e.AwaitField("PersistentVolumeClaim/data-db-1", ".metadata.ownerReferences[*].uid", string(e.Get("StatefulSet/db").GetUID()))
	e.wantSame("persistentvolumeclaims", claims)
	e.wantSame("pods", pods)
	e.Sync("--verify").Exit(0).Wrote(0)
}

func TestPodsThatCannotBeAdoptedAreRestartedInTurn(t *testing.T) {
	shared := newEnv(t)
	old := annotated(statefulSetYAML("db:1", "1Gi"), replaceMark)
	for name, next := range map[string]string{
		"claim":   old + claimTemplate("logs", "1Gi"),
		"service": strings.Replace(old, "serviceName: db", "serviceName: peers", 1),
	} {
		t.Run(name, func(t *testing.T) {
			e := shared.Another(t)
			e.Repo.Commit(files{"db.yaml": old})
			e.Sync().Exit(0)
			first := e.Get("Pod/db-0").GetUID()
			second := e.Get("Pod/db-1").GetUID()
			claim := e.Get("PersistentVolumeClaim/data-db-0").GetUID()

			e.Kubelet.SetWhere(e.Namespace, notAmong(first, second), kubelet.Unready)
			e.Repo.Commit(files{"db.yaml": next})
			e.Diff().Exit(1).Prints("restart")
			sync := e.Start(e.Args("sync")...)
			e.Eventually("the first pod is made anew", func() bool {
				pod := e.Lookup("Pod/db-0")
				return pod != nil && pod.GetUID() != first
			})
			sync.Stop()
			e.Sync("--timeout=0s").Exit(1)
			e.WantField("Pod/db-1", ".metadata.uid", string(second))

			e.Pods(kubelet.Ready)
			e.Sync().Exit(0)
			if e.Get("Pod/db-1").GetUID() == second {
				t.Error("the second pod is still the old one")
			}
			e.WantField("PersistentVolumeClaim/data-db-0", ".metadata.uid", string(claim))
			e.Sync("--verify").Exit(0).Wrote(0)
		})
	}
}

func TestOldPodsServeWhileASelectorChanges(t *testing.T) {
	shared := newEnv(t)
	for kind, old := range map[string]string{"Deployment": deploymentYAML("db", "db:1"), "StatefulSet": statefulSetYAML("db:1", "1Gi")} {
		t.Run(kind, func(t *testing.T) {
			e := shared.Another(t)
			old = annotated(old, replaceMark) + serviceYAML("db", "{port: 80}")
			e.Repo.Commit(files{"db.yaml": old})
			e.Sync().Exit(0)
			serving := e.List("pods")[0]

			e.Kubelet.SetImage(e.Namespace, "db:2", kubelet.Unready)
			e.Repo.Commit(files{"db.yaml": strings.NewReplacer("app: db", "app: shop", "db:1", "db:2").Replace(old)})
			sync := e.Start(e.Args("sync")...).AwaitSays(kind + "/db replaced")
			e.Eventually("a new pod has started", func() bool {
				return slices.ContainsFunc(e.List("pods"), runsImage("db:2"))
			})
			sync.Stop()
			e.Sync("--timeout=0s").Exit(1)
			pod := "Pod/" + serving.GetName()
			e.WantField(pod, ".metadata.uid", string(serving.GetUID()))
			e.WantField(pod, ".metadata.deletionTimestamp", "")
			e.WantField("Service/db", ".spec.selector.app", e.Field(pod, ".metadata.labels.app"))

			e.Pods(kubelet.Ready)
			e.Sync().Exit(0)
			e.WantField("Service/db", ".spec.selector.app", "shop")
			e.Eventually("the old pods are gone", func() bool { return !slices.ContainsFunc(e.List("pods"), runsImage("db:1")) })
			e.Sync("--verify").Exit(0).Wrote(0)
		})
	}
}

func TestAReplacementThatIsKilledMidwayIsFinished(t *testing.T) {
	e := newEnv(t)
	old := annotated(deploymentYAML("web", "web:1"), replaceMark)
	e.Repo.Commit(files{"web.yaml": old})
	e.Sync().Exit(0)
	e.Patch("test", "Deployment/web", `{metadata: {finalizers: [example.com/hold]}}`)
	e.Repo.Commit(files{"web.yaml": strings.NewReplacer("app: web", "app: shop", "web:1", "web:2").Replace(old)})
	sync := e.Start(e.Args("sync")...)
	e.Eventually("its pods are let go", func() bool {
		web := e.Get("Deployment/web")
		return web.GetDeletionTimestamp() != nil && len(web.GetFinalizers()) == 1
	})
	sync.Stop()
	e.Patch("test", "Deployment/web", `{metadata: {finalizers: null}}`)
	if !slices.ContainsFunc(e.List("pods"), runsImage("web:1")) {
		t.Fatal("the old pod is gone")
	}
	e.Sync().Exit(0).Says("Deployment/web replaced")
	e.Eventually("the old pod is gone", func() bool { return !slices.ContainsFunc(e.List("pods"), runsImage("web:1")) })
}

func TestImmutabilityByARule(t *testing.T) {
	e := newEnv(t)
	const rule = ", x-kubernetes-validations: [{rule: self == oldSelf, message: choose once}]"
	crd := schemaCRD("properties: {zone: {type: string" + rule + "}}")
	e.Repo.Commit(files{"crd.yaml": crd, "w.yaml": widgetYAML("w", "{zone: a}")})
	e.Sync().Exit(0)
	e.Apply("operator", withMetadata(configMapYAML("child", "x"),
		fmt.Sprintf("ownerReferences: [{apiVersion: $GROUP/v1, kind: Widget, name: w, uid: %s}]", e.Get(widgetRef("w")).GetUID())))

	e.Repo.Commit(files{"w.yaml": widgetYAML("w", "{zone: b}")})
	e.Sync().Exit(2).Wrote(0).Says("spec.zone is immutable", "choose once", replaceMark)
	e.Repo.Commit(files{"w.yaml": annotated(widgetYAML("w", "{zone: "+strings.Repeat("b", 1_700_000)+"}"), replaceMark)})
	e.Sync().Exit(2).Wrote(0).Says("too large")
	e.Repo.Commit(files{"w.yaml": annotated(widgetYAML("w", "{zone: b}"), replaceMark)})
	e.Sync().Exit(0).Says("Widget/w replaced")
	e.WantField("ConfigMap/child", ".metadata.ownerReferences", "")

	e.Repo.Commit(files{"crd.yaml": strings.Replace(crd, rule, "", 1), "w.yaml": annotated(widgetYAML("w", "{zone: c}"), replaceMark)})
	e.Sync().Exit(0).Says("Widget/w configured")
}

func notAmong(uids ...types.UID) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return !slices.Contains(uids, pod.UID) }
}

func runsImage(image string) func(unstructured.Unstructured) bool {
	return func(pod unstructured.Unstructured) bool {
		return pod.GetDeletionTimestamp() == nil && object.MapsAt(pod.Object, "spec", "containers")[0]["image"] == image
	}
}

func TestAReplacementKeepsACountThatIsNotGits(t *testing.T) {
	shared := newEnv(t)
	const autoscaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: db}, " +
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}, maxReplicas: 9}}\n"
	for name, c := range map[string]struct{ count, beside string }{"by hand": {}, "autoscaled": {"  replicas: 1\n", autoscaler}} {
		t.Run(name, func(t *testing.T) {
			e := shared.Another(t)
			commit := func(image, size string) {
				set := strings.NewReplacer("  replicas: 2\n", c.count, "whenDeleted", "whenScaled").Replace(statefulSetYAML(image, size))
				e.Repo.Commit(files{"db.yaml": annotated(set, replaceMark) + c.beside})
			}
			commit("db:1", "1Gi")
			e.Sync().Exit(0)
			e.Patch("scaler", "StatefulSet/db", "{spec: {replicas: 3}}")
			e.AwaitField("StatefulSet/db", ".status.readyReplicas", "3")
			claims := e.uids("persistentvolumeclaims")

			commit("db:1", "2Gi")
			e.stopMidReplacement("StatefulSet/db")
			e.Sync().Exit(0).Says("StatefulSet/db replaced")
			commit("db:2", "2Gi")
			e.Sync().Exit(0)
			e.WantField("StatefulSet/db", ".spec.replicas", "3")
			e.wantSame("persistentvolumeclaims", claims)
		})
	}
}

func TestEveryKindOfWorkloadGetsItsNewPods(t *testing.T) {
	shared := newPrivateEnv(t, controlplane.Options{})
	shared.Apply("test", "{apiVersion: v1, kind: Node, metadata: {name: only}}")
	for _, kind := range []string{"DaemonSet", "ReplicaSet"} {
		t.Run(kind, func(t *testing.T) {
			e := shared.Another(t)
			old := strings.NewReplacer("Deployment", kind, "  replicas: 1\n", "").Replace(deploymentYAML("agent", "agent:1"))
			old = annotated(old, replaceMark) + "      tolerations: [{operator: Exists}]\n"
			e.Repo.Commit(files{"a.yaml": old})
			e.Sync().Exit(0)
			e.Repo.Commit(files{"a.yaml": strings.NewReplacer("app: agent", "app: shop", "agent:1", "agent:2").Replace(old)})
			e.Sync().Exit(0)
			if !slices.ContainsFunc(e.List("pods"), runsImage("agent:2")) {
				t.Fatal("no pod has the new image")
			}
			e.Eventually("the old pod is gone", func() bool { return !slices.ContainsFunc(e.List("pods"), runsImage("agent:1")) })
		})
	}
}

func TestAWorkloadHandsOnOnlyItsOwn(t *testing.T) {
	e := newEnv(t)
	web := annotated(deploymentYAML("web", "web:1"), replaceMark)
	e.Repo.Commit(files{"web.yaml": web})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"web.yaml": strings.ReplaceAll(web, "app: web", "app: shop")})
	e.stopMidReplacement("Deployment/web")
	e.Apply("test", withMetadata(strings.NewReplacer("Deployment", "ReplicaSet", "app: other", "app: web").Replace(deploymentYAML("other", "other:1")), "labels: {app: web}"))
	e.Sync().Exit(0)
	e.WantField("ReplicaSet/other", ".metadata.labels.app", "web")
}

func TestAWorkloadThatLeavesGitWhileItIsReplaced(t *testing.T) {
	e := newEnv(t)
	web := annotated(deploymentYAML("web", "web:1"), replaceMark)
	e.Repo.Commit(files{"web.yaml": web, "a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"web.yaml": strings.ReplaceAll(web, "app: web", "app: shop")})
	e.stopMidReplacement("Deployment/web")
	e.Repo.Remove("web.yaml")
	e.Sync().Exit(0).Says("kubectl -n $NS get replicasets -l 'app=web'")
}

func TestAServiceStaysWithAWorkloadThatIsRefused(t *testing.T) {
	e := newEnv(t)
	web := deploymentYAML("web", "web:1") + serviceYAML("web", "{port: 80}")
	e.Repo.Commit(files{"web.yaml": web})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"web.yaml": strings.ReplaceAll(web, "app: web", "app: shop")})
	e.Sync().Exit(2).Wrote(0).Says("Service/web waits for the new pods of $NS/Deployment/web")
}

func TestNoPodIsRestartedWhileAnotherIsMissing(t *testing.T) {
	e := newEnv(t)
	old := annotated(statefulSetYAML("db:1", "1Gi"), replaceMark)
	e.Repo.Commit(files{"db.yaml": old})
	e.Sync().Exit(0)
	first := e.Get("Pod/db-0").GetUID()
	e.Kubelet.SetPods(e.Namespace, "db-1", kubelet.Unready)
	e.AwaitField("StatefulSet/db", ".status.readyReplicas", "1")
	e.Repo.Commit(files{"db.yaml": old + claimTemplate("logs", "1Gi")})
	e.Start(e.Args("sync")...).AwaitSays("waits for its other pods").Stop()
	e.Delete("Pod/db-1")
	e.AwaitGone("Pod/db-1")
	e.Sync("--timeout=0s").Exit(1).Says("delete that pod yourself")
	e.WantField("Pod/db-0", ".metadata.uid", string(first))
}

func TestReplacingWithNoRightsToPods(t *testing.T) {
	e := newEnv(t)
	e.Apply("test", `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant}, rules: [{apiGroups: [apps], resources: [statefulsets], verbs: ["*"]}]}`)
	e.Apply("test", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant}]}`)
	const tenant = "--service-account=$NS/tenant"
	db := annotated(statefulSetYAML("db:1", "1Gi"), replaceMark)
	e.Repo.Commit(files{"db.yaml": db})
	e.Sync(tenant).Exit(0)
	e.Repo.Commit(files{"db.yaml": strings.ReplaceAll(db, "app: db", "app: shop")})
	e.Diff(tenant).Exit(2)
	e.Sync(tenant).Exit(2).Wrote(0).Says("the rights to list and patch its Pods")
	e.Repo.Commit(files{"db.yaml": strings.Replace(db, "serviceName: db", "serviceName: peers", 1)})
	e.Sync(tenant).Exit(0).Says("Delete them in turn")
}
