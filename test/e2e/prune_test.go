package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func configMapsYAML(from, to int) string {
	var all strings.Builder
	for i := from; i < to; i++ {
		all.WriteString(configMapYAML(fmt.Sprint("c", i), "1"))
	}
	return all.String()
}

func TestPruneRefusesTooMuch(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": configMapsYAML(0, 22), "README.md": "text"})
	e.Sync().Exit(0)
	e.Sync("--ref=no-such-branch").Exit(2).Wrote(0)
	e.Repo.Remove("all.yaml")
	e.Sync().Exit(2).Wrote(0).Says("renders no objects", "--allow-mass-prune")
	// New objects do not make room for more pruning.
	e.Repo.Commit(files{"all.yaml": configMapsYAML(12, 40)})
	e.Sync().Exit(2).Wrote(0).Says("would prune 12 of its 22 objects")
	e.Repo.Commit(files{"all.yaml": configMapsYAML(11, 22)})
	e.Sync().Exit(0).Prints("11 pruned")
	e.Repo.Remove("all.yaml")
	e.Sync("--allow-mass-prune").Exit(0).Prints("11 pruned")
}

func TestPruneAcrossBundles(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	moving := "{apiVersion: v1, kind: ConfigMap, metadata: {name: moving}, data: {kept: a, dropped: b}}"
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("one", "two"), "one/a.yaml": configMapYAML("a", "1"), "one/m.yaml": moving, "two/b.yaml": configMapYAML("b", "1")})
	e.Sync().Exit(0)
	uid := e.Get("ConfigMap/moving").GetUID()

	// While the bundle that it moves to is broken, no one can tell that it has moved.
	e.Repo.Remove("one/m.yaml")
	e.Repo.Commit(files{"two/m.yaml": strings.Replace(moving, ", dropped: b", "", 1), "two/broken.yaml": "kind: ["})
	e.Sync().Exit(2).Wrote(0).Says("it may have moved to bundle two")
	e.Repo.Remove("two/broken.yaml")
	e.Sync("--name=one").Exit(0).Wrote(0)
	e.Sync().Exit(0).Says("taken over from bundle one")
	e.WantField("ConfigMap/moving", ".metadata.uid", string(uid))
	e.WantField("ConfigMap/moving", ".metadata.managedFields[*].manager", "evenkeel/two")
	e.WantField("ConfigMap/moving", ".data", `{"kept":"a"}`)
	e.Sync().Exit(0).Wrote(0)
	e.Evenkeel("delete", "one").Exit(0).Wrote(1)
	e.Get("ConfigMap/moving")
}

func TestPruneKeepsWhatHoldsData(t *testing.T) {
	e := newEnv(t)
	marks := []string{
		`evenkeel.dev/prune: "false"`, "helm.sh/resource-policy: keep", "kustomize.toolkit.fluxcd.io/prune: Disabled",
		`argocd.argoproj.io/sync-options: "Validate=false, Prune=false"`,
	}
	leaving := crdYAML(false) + `---
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own, annotations: {evenkeel.dev/prune: "true"}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $STATE, annotations: {evenkeel.dev/prune: "true"}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: own}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: own}, subjects: [{kind: User, name: ` + e.User.Name + `}],
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: own}}
`
	for i, mark := range marks {
		leaving += annotated(configMapYAML(fmt.Sprint("marked", i), "1"), mark)
	}
	e.Repo.Commit(files{"leaving.yaml": leaving, "a.yaml": withMetadata(configMapYAML("a", "1"), "namespace: $NS-own")})
	e.Sync("--wait=false").Exit(0)
	e.Apply("user", widgetYAML("w", "{}"))
	e.Repo.Remove("leaving.yaml")
	e.Sync().Exit(0).Wrote(0).Prints("11 kept").Says("every Widget (1 now)", "the data on its volume", "evenkeel's own namespace",
		"including $NS-own/ConfigMap/a, which is still in git", "Role/own is kept, not pruned: evenkeel's own access")

	e.Patch("kubectl-annotate", "CustomResourceDefinition/widgets.$GROUP", `{metadata: {annotations: {evenkeel.dev/prune: "true"}}}`)
	e.Sync().Exit(0).Wrote(1).Says("CustomResourceDefinition/widgets.$GROUP pruned")
	e.Evenkeel("delete", "app").Exit(0).Prints("2 pruned, 9 released")
	e.WantField("PersistentVolumeClaim/data", ".metadata.labels", "")
}

func TestPruneLeavesOtherPeoplesObjects(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1"), "leaving.yaml": configMapsYAML(0, 5)})
	e.Sync().Exit(0)
	e.Apply("kustomize-controller", withMetadata(configMapYAML("c0", "1"), "labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}"))
	e.Patch("someone", "ConfigMap/c1", `{metadata: {annotations: {argocd.argoproj.io/tracking-id: "shop:/ConfigMap:$NS/c1"}}}`)
	e.Patch("helm", "ConfigMap/c2", `{metadata: {annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: $NS}}}`)
	e.Delete("ConfigMap/c3")
	const ourLabel = "labels: {evenkeel.dev/bundle: app}"
	e.Apply("someone", withMetadata(configMapYAML("c3", "1"), ourLabel)+withMetadata(configMapYAML("copy", "1"), ourLabel))
	other := e.Another(t)
	other.Repo.Commit(files{"c4.yaml": withMetadata(configMapYAML("c4", "1"), "namespace: "+e.Namespace)})
	other.Sync("--name=other", "--adopt").Exit(0)

	e.Repo.Remove("leaving.yaml")
	e.Sync().Exit(0).Wrote(0).Says("Flux (Kustomization apps)", "Argo CD (Application shop)", "Helm (release shop)", "a new object of that name", "bundle other")
	if entries := inventoryEntries(t, e); len(entries) != 1 {
		t.Errorf("inventory %v, want only a", entries)
	}
}

func TestPruneThatCannotFinish(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1"), "leaving.yaml": configMapsYAML(0, 3)})
	e.Sync().Exit(0)
	e.Patch("operator", "ConfigMap/c0", "{metadata: {finalizers: [example.com/hold]}}")
	admin := e.User
	e.User = e.CP.User(t, e.Namespace+"-limited")
	e.grant("ClusterRole", "", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch, create, update, patch]},
		{apiGroups: [""], resources: [configmaps], resourceNames: [c0, c2], verbs: [delete]}]`)
	e.Repo.Remove("leaving.yaml")
	e.Sync("--timeout=2s").Exit(2).Says(`cannot delete resource "configmaps"`, "which finalizer example.com/hold holds", "ConfigMap/c2 pruned").Prints("1 waiting")
	e.WantField("ConfigMap/c0", ".metadata.finalizers[0]", "example.com/hold")
	if entries := inventoryEntries(t, e); len(entries) != 3 {
		t.Errorf("inventory %v, want a, c0 and c1", entries)
	}
	e.User = admin
	e.Patch("operator", "ConfigMap/c0", `[{op: remove, path: /metadata/finalizers}]`)
	e.Sync().Exit(0).Wrote(1).Says("ConfigMap/c1 pruned")
}

func TestPruneWaitsForTheRollout(t *testing.T) {
	e := newEnv(t)
	release := func(n int) files {
		return files{"web.yaml": deploymentYAML("web", fmt.Sprint("web:", n)) + fmt.Sprintf("        envFrom: [{configMapRef: {name: settings-%d}}]\n", n) +
			configMapYAML(fmt.Sprint("settings-", n), "1")}
	}
	e.Repo.Commit(release(1))
	e.Sync().Exit(0)
	e.Kubelet.SetImage(e.Namespace, "web:2", kubelet.CrashLoop)
	e.Repo.Commit(release(2))
	// The old pod stays ready all along.
	e.Sync("--timeout=3s").Exit(1).Wrote(2).Says("Deployment/web is not ready", "not pruned: $NS/ConfigMap/settings-1", "--prune=first")
	e.Sync("--timeout=1s").Exit(1).Wrote(0)
	e.Repo.Commit(release(3))
	e.Sync().Exit(0).Says("settings-1 pruned", "settings-2 pruned")

	e.Patch("kubectl-annotate", "Deployment/web", `{metadata: {annotations: {evenkeel.dev/paused: "true"}}}`)
	e.Repo.Commit(release(4))
	e.Sync().Exit(0).Wrote(1).Says("Deployment/web is paused", "is not rolled out, and still uses it")
	e.Evenkeel("status").Exit(0).Prints("paused: $NS/Deployment/web")
}

func TestPruneOperatorAfterItsResources(t *testing.T) {
	t.Parallel()
	for name, layout := range map[string][2]string{"one bundle": {"one", "one"}, "two bundles": {"one", "two"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Bundle = ""
			operator := layout[0] + "/operator.yaml"
			resource := layout[1] + "/widget.yaml"
			e.Repo.Commit(files{
				"evenkeel.yaml": configYAML("one", "two"), "one/crd.yaml": crdYAML(false), "two/a.yaml": configMapYAML("a", "1"),
				operator: deploymentYAML("operator", "operator:1") + configMapYAML("settings", "1"),
				resource: withMetadata(widgetYAML("w", "{}"), "finalizers: [example.com/clean-up]"),
			})
			e.Sync().Exit(0)
			e.Repo.Remove(operator, resource)
			sync := e.Start(e.Args("sync")...).AwaitSays("which finalizer example.com/clean-up holds")
			e.WantField("Deployment/operator", ".metadata.deletionTimestamp", "")
			e.Patch("operator", widgetRef("w"), "{metadata: {finalizers: null}}")
			sync.Exit(0).WroteInOrder("widgets/w", "deployments/operator", "configmaps/settings")
		})
	}
}

func TestPruneFirst(t *testing.T) {
	e := newEnv(t)
	service := func(name, port string) files {
		return files{"s.yaml": serviceYAML(name, "{port: 80"+port+"}") + "  type: NodePort\n"}
	}
	e.Repo.Commit(service("old", ""))
	e.Sync().Exit(0)
	e.Repo.Commit(service("new", ", nodePort: "+e.Field("Service/old", ".spec.ports[0].nodePort")))
	e.Sync().Exit(2).Says("already allocated", "not pruned: $NS/Service/old", "--prune=first")
	e.Sync("--prune=first").Exit(0).WroteInOrder("services/old", "services/new")
}

func TestDeleteOrphan(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync().Exit(0)
	e.Evenkeel("delete", "app", "--orphan").Exit(0).Says("Deployment/web released")
	e.Evenkeel("status").Exit(0).Says("no bundles")
	e.Sync("--name=next").Exit(0).Says("taken over in place")
	e.WantField("Deployment/web", ".metadata.generation", "1")
}

func TestPruneSparesWhatHoldsAKeptObject(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1"), "leaving.yaml": `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own, annotations: {evenkeel.dev/prune: "true"}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS-own, annotations: {evenkeel.dev/prune: "false"}}}`})
	e.Sync().Exit(0)
	e.Repo.Remove("leaving.yaml")
	e.Sync().Exit(0).Wrote(0).Says("including $NS-own/Secret/s, which is kept")
}

func TestPruneSparesTheInputsOfOldPods(t *testing.T) {
	e := newEnv(t)
	release := func(settings, rest string) files {
		return files{"web.yaml": configMapYAML(settings, "1") + deploymentYAML("web", "web:1") + "        envFrom: [{configMapRef: {name: " + settings + "}}]\n" + rest}
	}
	e.Repo.Commit(release("old", ""))
	e.Sync().Exit(0)
	e.Repo.Commit(release("new", "  paused: true\n"))
	e.Sync().Exit(0).Wrote(2).Says("has pods of an earlier revision")
	e.Repo.Commit(release("new", ""))
	e.Sync().Exit(0).Says("ConfigMap/old pruned")
}

func TestPruneWaitsForABundleThatIsRefused(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("one", "two"), "one/crd.yaml": crdYAML(false), "one/operator.yaml": deploymentYAML("operator", "operator:1"),
		"two/widget.yaml": widgetYAML("w", "{}"), "two/README.md": "text",
	})
	e.Sync().Exit(0)
	e.Repo.Remove("one/operator.yaml", "two/widget.yaml")
	e.Sync().Exit(2).Wrote(0).Says("Deployment/operator waits to be pruned after the objects of bundle two")
	e.Evenkeel("status", "two").Exit(1).Prints("renders no objects")
}
