package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const (
	onProbation = "has no readiness probe, and has not yet run for 10s"
	withProbe   = "        readinessProbe: {tcpSocket: {port: 80}}\n"
)

// workloadYAML is deploymentYAML for another kind.
func workloadYAML(kind, name, image string) string {
	return strings.Replace(deploymentYAML(name, image), "Deployment", kind, 1)
}

// podRef waits for a pod of a workload.
func (e *env) podRef(workload string) string {
	e.T.Helper()
	var ref string
	e.Eventually(workload+" has a pod", func() bool {
		for _, pod := range e.List("Pod") {
			if pod.GetLabels()["app"] == workload && pod.GetDeletionTimestamp() == nil {
				ref = "Pod/" + pod.GetName()
			}
		}
		return ref != ""
	})
	return ref
}

// startedAt returns when the container of a workload's pod started.
func (e *env) startedAt(workload string) time.Time {
	e.T.Helper()
	at, err := time.Parse(time.RFC3339, e.Field(e.podRef(workload), ".status.containerStatuses[0].state.running.startedAt"))
	e.must(err)
	return at
}

// awaitRolledOut waits until each workload's own status says that its one pod is ready.
func (e *env) awaitRolledOut(refs ...string) {
	e.T.Helper()
	for _, ref := range refs {
		e.AwaitField(ref, ".status.availableReplicas", "1")
	}
}

// restartQuickly reports a restart with the pod Ready throughout, as a real kubelet may. The pod must be LeftAlone.
func (e *env) restartQuickly(workload string) {
	e.T.Helper()
	e.PatchStatus("kubelet", e.podRef(workload), fmt.Sprintf(`{status: {containerStatuses: [{name: main, ready: true, restartCount: 1,
  state: {running: {startedAt: %q}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}}`, time.Now().Format(time.RFC3339)))
}

func podLists(c *command) controlplane.Requests {
	return c.Requests().For("pods").Where(func(r controlplane.Request) bool { return r.Verb == "list" })
}

func TestSettleHoldsPruningAndDependants(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("one"), "one/old.yaml": configMapYAML("old", "1")})
	e.Sync().Exit(0)
	e.Pods(kubelet.ExitsAtOnce)
	e.Repo.Remove("one/old.yaml")
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("one", "two, dependsOn: [one]"),
		"one/web.yaml":  deploymentYAML("web", "web:1"), "two/a.yaml": configMapYAML("a", "1"),
	})
	sync := e.Start(e.Args("sync")...)
	e.AwaitField(e.podRef("web"), ".status.containerStatuses[0].state.waiting.reason", "CrashLoopBackOff")
	e.Get("ConfigMap/old")
	e.WantGone("ConfigMap/a")

	// Nothing changes in the cluster when the ten seconds end, so the sync must wake by itself.
	e.Pods(kubelet.Realistic)
	sync.Exit(0).Says("ConfigMap/old pruned", "ConfigMap/a created")
	due := e.startedAt("web").Add(10 * time.Second)
	for _, write := range sync.Writes().For("configmaps") {
		if write.Time.Before(due) {
			t.Errorf("%v came %s early", write, due.Sub(write.Time))
		}
	}
}

func TestSettleCoversEveryKind(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Realistic)
	e.viaProxy(nil).StopClock(time.Now())
	e.Repo.Commit(files{"all.yaml": deploymentYAML("web", "a:1") + workloadYAML("StatefulSet", "db", "a:1") + workloadYAML("ReplicaSet", "set", "a:1") +
		deploymentYAML("probed", "a:1") + withProbe + "      initContainers: [{name: once, image: a}]\n" +
		deploymentYAML("meshed", "a:1") + withProbe + "      initContainers: [{name: sidecar, image: a, restartPolicy: Always}]\n" +
		"---\n{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: main, image: a}]}}"})
	e.Await("ServiceAccount/default")
	e.Sync("--wait=false").Exit(0)
	e.awaitRolledOut("Deployment/web", "StatefulSet/db", "ReplicaSet/set", "Deployment/probed", "Deployment/meshed")
	e.AwaitField("Pod/bare", ".status.phase", "Running")

	want := []unreadiness{{"Deployment/meshed", "container sidecar " + onProbation}}
	for _, ref := range []string{"Deployment/web", "StatefulSet/db", "ReplicaSet/set", "Pod/bare"} {
		want = append(want, unreadiness{ref, "container main " + onProbation})
	}
	e.Sync("--timeout=0s").Exit(1).SaysCauses(want...).Omits("Deployment/probed")
	e.awaitCauses(want...)

	e.Sync("--timeout=0s", "--settle=0").Exit(0).Prints("synced, healthy")
	e.Evenkeel("status").Exit(0)
	e.Sync("--timeout=0s", "--settle=1ns").Exit(1).SaysCauses(want...)
	e.Evenkeel("status").Exit(1)
}

func TestSettleSeesARestartThatTheWorkloadDoesNot(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync().Exit(0)
	e.Pods(kubelet.LeftAlone)
	clock := e.viaProxy(nil)
	clock.StopClock(time.Now())
	e.Evenkeel("status").Exit(0)

	e.restartQuickly("web")
	e.Evenkeel("status").Exit(1).Prints("container main was restarted after it exited with code 137: OOMKilled", onProbation)
	clock.StopClock(time.Now().Add(time.Minute))
	e.Evenkeel("status").Exit(0)
}

func TestSettleLooksAgainBeforePruning(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "old.yaml": configMapYAML("old", "1")})
	e.Sync().Exit(0)
	e.Kubelet.SetPods(e.Namespace, "web", kubelet.LeftAlone)
	e.Kubelet.SetPods(e.Namespace, "slow", kubelet.Unready)
	e.viaProxy(nil).StopClock(time.Now())
	e.Repo.Remove("old.yaml")
	e.Repo.Commit(files{"slow.yaml": deploymentYAML("slow", "slow:1")})
	sync := e.Start(e.Args("sync")...).AwaitSays("waiting for $NS/Deployment/slow")

	e.restartQuickly("web")
	e.Kubelet.SetPods(e.Namespace, "slow", kubelet.Ready)
	sync.AwaitSays("waiting for $NS/Deployment/web").Stop().Exit(1)
	e.Get("ConfigMap/old")
}

func TestSettleIgnoresOtherWorkloadsPods(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetPods(e.Namespace, "web-canary", kubelet.CrashLoop)
	e.Apply("test", strings.Replace(deploymentYAML("web", "web:2"), "name: web\n", "name: web-canary\n", 1))
	e.AwaitField(e.podRef("web"), ".status.containerStatuses[0].restartCount", "3")
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync("--timeout=1m").Exit(0)
}

func TestSettleReadsFewPods(t *testing.T) {
	e := newEnv(t)
	var text string
	for i := range 8 {
		text += deploymentYAML(fmt.Sprint("web", i), "web:1") + withProbe
	}
	e.Repo.Commit(files{"all.yaml": text})
	e.Sync().Exit(0)
	clock := e.viaProxy(nil)
	clock.StopClock(time.Now())
	if lists := podLists(e.Sync("--timeout=0s").Exit(0)); len(lists) != 4 {
		t.Errorf("want three lists by selector and one of the namespace, got %v", lists)
	}
	clock.StopClock(time.Now().Add(time.Hour))
	if lists := podLists(e.Sync("--timeout=0s").Exit(0)); len(lists) > 0 {
		t.Errorf("workloads with probes, long settled, cost %v", lists)
	}
}

func TestSettleWithoutTheRightToListPods(t *testing.T) {
	e := newEnv(t)
	e.User = e.CP.User(t, e.Namespace+"-tenant")
	e.grant("Role", e.Namespace, `[{apiGroups: ["", apps, coordination.k8s.io], resources: [configmaps, secrets, deployments, leases, events], verbs: ["*"]}]`)
	e.Env = []string{"EVENKEEL_STATE_NAMESPACE=" + e.Namespace}
	clock := e.viaProxy(nil)
	clock.StopClock(time.Now())
	e.Repo.Commit(files{"all.yaml": deploymentYAML("web", "web:1") + deploymentYAML("probed", "web:1") + withProbe})
	e.Sync("--wait=false").Exit(0)
	e.awaitRolledOut("Deployment/web", "Deployment/probed")
	e.Sync("--timeout=0s").Exit(1).Says("Deployment/web is not ready: has not yet stayed ready for 10s").Omits("Deployment/probed")
	clock.StopClock(time.Now().Add(time.Minute))
	e.Sync("--timeout=0s").Exit(0)
}
