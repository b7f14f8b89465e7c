package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

const unboundClaimYAML = `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`

// unreadiness is an object, and what its line in a report must say.
type unreadiness struct{ ref, cause string }

// secretMarker is what these tests keep in Secrets.
const secretMarker = "marker-of-a-secret"

// awaitCauses waits until status has given every cause, and checks that it never gives a secret.
func (e *env) awaitCauses(want ...unreadiness) {
	e.T.Helper()
	var status *command
	e.T.Cleanup(func() {
		if len(want) > 0 {
			e.T.Logf("status never gave %v", want)
		}
	})
	e.Eventually("status has given every cause", func() bool {
		status = e.Evenkeel("status").Omits(secretMarker)
		want = lackedCauses(e, status.Stdout(), want)
		return len(want) == 0
	})
	status.Exit(1)
}

// SaysCauses checks that stderr gives every cause.
func (c *command) SaysCauses(want ...unreadiness) *command {
	c.e.T.Helper()
	if lacked := lackedCauses(c.e, c.Stderr(), want); len(lacked) > 0 {
		c.e.T.Fatalf("%s: stderr lacks %v", c, lacked)
	}
	return c
}

func lackedCauses(e *env, output string, want []unreadiness) []unreadiness {
	lines := strings.Split(output, "\n")
	return slices.DeleteFunc(slices.Clone(want), func(u unreadiness) bool {
		return slices.ContainsFunc(lines, func(line string) bool { return hasPhrase(line, e.Expand(u.ref)) && hasPhrase(line, e.Expand(u.cause)) })
	})
}

func TestCausesComeFromEvents(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.Realistic)
	e.Kubelet.SetPods(e.Namespace, "probe", kubelet.Unready)
	e.Kubelet.SetPods(e.Namespace, "crash", kubelet.CrashLoop)
	e.Kubelet.SetPods(e.Namespace, "claim", kubelet.Unschedulable)
	e.Apply("test", `{apiVersion: v1, kind: ResourceQuota, metadata: {name: none},
  spec: {hard: {pods: "0"}, scopes: [NotBestEffort]}}`)
	e.AwaitField("ResourceQuota/none", ".status.hard.pods", "0")
	e.Repo.Commit(files{"all.yaml": unboundClaimYAML +
		deploymentYAML("mount", "a:1") + "      volumes: [{name: v, secret: {secretName: absent}}]\n      initContainers: [{name: first, image: a}]\n" +
		deploymentYAML("env", "a:1") + "        envFrom: [{configMapRef: {name: absent}}]\n" +
		deploymentYAML("probe", "a:1") + withProbe + deploymentYAML("crash", "a:1") +
		deploymentYAML("claim", "a:1") + "      volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]\n" +
		workloadYAML("StatefulSet", "quota", "a:1") + "        resources: {requests: {cpu: 1m}}\n"})
	e.Sync("--wait=false").Exit(0)
	const noClass = `ProvisioningFailed: storageclass.storage.k8s.io "absent" not found`
	want := []unreadiness{
		{"Deployment/mount", `FailedMount: MountVolume.SetUp failed for volume "v" : secret "absent" not found`},
		{"Deployment/env", `configmap "absent" not found`},
		{"Deployment/probe", "container main: readiness probe failed: HTTP probe failed with statuscode: 503"},
		{"Deployment/crash", "CrashLoopBackOff: exited with code 1"},
		{"Deployment/claim", "claim data has no volume: " + noClass},
		{"PersistentVolumeClaim/data", noClass},
		{"StatefulSet/quota", "exceeded quota: none"},
	}
	e.awaitCauses(want...)
	e.Sync("--timeout=0s").Exit(1).SaysCauses(want...)
}

func TestCausesOfAChartKeepItsSecrets(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.ImagePullError)
	e.Apply("test", `{apiVersion: v1, kind: Secret, metadata: {name: given}, stringData: {tag: `+secretMarker+`}}`)
	const tag = "{{ (lookup `v1` `Secret` .Release.Namespace `given`).data.tag | b64dec }}"
	e.Repo.Commit(files{
		"Chart.yaml":         "{apiVersion: v2, name: chart, version: 1.0.0}",
		"templates/web.yaml": deploymentYAML("web", "web:"+tag),
	})
	e.Sync("--wait=false").Exit(0)
	e.awaitCauses(unreadiness{"Deployment/web", "ImagePullBackOff"})
	e.Sync("--timeout=0s").Exit(1).Says("ImagePullBackOff").Omits(secretMarker)
}

// These syncs would outlast the test's patience if they waited for their timeout.

func TestWaitEndsForAnInvalidImageName(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetImage(e.Namespace, "Web:1:2", kubelet.InvalidImageName)
	e.Kubelet.SetImage(e.Namespace, "web:2", kubelet.Unready)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "Web:1:2")})
	e.Sync("--timeout=1h").Exit(1).Says("InvalidImageName", "can never start")

	// The pod that was refused stays until its successor is ready, and says nothing of that one.
	e.Repo.Edit("web.yaml", "Web:1:2", "web:2")
	sync := e.Start(e.Args("sync")...).AwaitSays("waiting for $NS/Deployment/web")
	e.Pods(kubelet.Ready)
	sync.Exit(0)
}

func TestWaitEndsForACRDWhoseNamesAreTaken(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ names, resource, cause string }{
		"kind":  {"{kind: Widget, plural: gadgets, singular: gadget, listKind: GadgetList}", "", `KindConflict: "Widget" is already in use`},
		"short": {"{kind: Gadget, plural: gadgets, shortNames: [widget]}", "---\n{apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: g}}", "ShortNamesConflict"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Apply("test", crdYAML(false))
			gadgets := strings.NewReplacer("widgets.$GROUP", "gadgets.$GROUP", "{kind: Widget, plural: widgets}", c.names).Replace(crdYAML(false))
			e.Repo.Commit(files{"all.yaml": gadgets + c.resource})
			want := unreadiness{"CustomResourceDefinition/gadgets.$GROUP", "is not accepted: " + c.cause}
			e.Sync("--timeout=1h").Exit(1).SaysCauses(want)
			e.awaitCauses(want)

			// A rival that is on its way out will give its names up.
			const rival = "CustomResourceDefinition/widgets.$GROUP"
			e.Patch("test", rival, "{metadata: {finalizers: [example.com/hold]}}")
			e.Delete(rival)
			sync := e.Start(e.Args("sync", "--lease-duration=3s")...).AwaitSays("waiting for CustomResourceDefinition/gadgets.$GROUP")
			e.awaitRenewals(5)
			e.Patch("test", rival, "{metadata: {finalizers: null}}")
			sync.Exit(0)
			e.Evenkeel("status").Exit(0)
		})
	}
}

func TestCauseOfAStatefulSetThatKeepsItsBrokenPod(t *testing.T) {
	e := newEnv(t)
	e.Kubelet.SetImage(e.Namespace, "db:1", kubelet.CrashLoop)
	e.Repo.Commit(files{"db.yaml": workloadYAML("StatefulSet", "db", "db:1")})
	e.Sync("--wait=false").Exit(0)
	e.awaitCauses(unreadiness{"StatefulSet/db", "CrashLoopBackOff"})
	e.Evenkeel("status").Exit(1).Omits("earlier revision")

	e.Repo.Edit("db.yaml", "db:1", "db:2")
	e.Sync("--wait=false").Exit(0)
	e.awaitCauses(unreadiness{"StatefulSet/db", "it is of an earlier revision, and is not replaced until it is ready or you delete it"})
	e.WantField("Pod/db-0", ".spec.containers[0].image", "db:1")
	e.Delete("Pod/db-0")
	e.Sync().Exit(0)
}
