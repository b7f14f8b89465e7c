package kubelet_test

import (
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

func start(t *testing.T) (*kube.Client, *kubelet.Kubelet) {
	cp := controlplane.Shared(t)
	return kube.New(t, cp.Config, "default"), kubelet.Start(t.Context(), cp.Config, "default")
}

func TestDeploymentFollowsThePolicy(t *testing.T) {
	c, k := start(t)
	c.Apply("test", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "web:1"}]}}}}`)
	c.AwaitField("Deployment/web", ".status.availableReplicas", "1")
	pod := "Pod/" + c.List("pods")[0].GetName()
	for _, step := range []struct {
		policy     kubelet.Policy
		path, want string
	}{
		{kubelet.Unready, ".status.containerStatuses[0].ready", "false"},
		{kubelet.CrashLoop, ".status.containerStatuses[0].state.waiting.reason", "CrashLoopBackOff"},
		{kubelet.ImagePullError, ".status.containerStatuses[0].state.waiting.reason", "ImagePullBackOff"},
		{kubelet.Unschedulable, ".status.conditions[0].reason", "Unschedulable"},
	} {
		k.SetPods("default", "web", step.policy)
		c.AwaitField("Deployment/web", ".status.availableReplicas", "")
		c.AwaitField(pod, step.path, step.want)
		k.Set("default", kubelet.Ready)
		c.AwaitField("Deployment/web", ".status.availableReplicas", "1")
	}
	c.Patch("test", "deploy/web", `{spec: {template: {spec: {containers: [{name: web, image: "web:2"}]}}}}`)
	c.AwaitGone(pod)
	if got := c.ReplicaSets("web"); got != 2 {
		t.Errorf("%d ReplicaSets after one rollout", got)
	}
}

func TestJobsEnd(t *testing.T) {
	c, k := start(t)
	k.SetImage("default", "bad", kubelet.Failed)
	for name, outcome := range map[string]string{"good": "Complete", "bad": "Failed"} {
		c.Apply("test", `{apiVersion: batch/v1, kind: Job, metadata: {name: `+name+`}, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: `+name+`}]}}}}`)
		c.AwaitField("Job/"+name, `.status.conditions[?(@.type=="`+outcome+`")].status`, "True")
	}
}

func TestDeletionOfABoundPodFinishes(t *testing.T) {
	c, _ := start(t)
	c.Apply("test", `{apiVersion: v1, kind: Pod, metadata: {name: bound}, spec: {nodeName: node, containers: [{name: a, image: a}]}}`)
	c.AwaitField("Pod/bound", ".status.phase", "Running")
	c.Delete("Pod/bound")
	c.AwaitGone("Pod/bound")
}
