package e2e

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func TestReplace(t *testing.T) {
	e := newEnv(t)
	claim := "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: data\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "s.yaml": annotated(serviceYAML("s", "{port: 80}"), replaceMark), "claim.yaml": annotated(claim, replaceMark)})
	e.Sync("--wait=false").Exit(0)
	uid := e.Get("Deployment/web").GetUID()

	moved := strings.ReplaceAll(deploymentYAML("web", "web:1"), "app: web", "app: shop")
	e.Repo.Commit(files{"web.yaml": moved, "s.yaml": annotated(serviceYAML("s", ""), replaceMark), "claim.yaml": annotated(strings.Replace(claim, "Once", "Many", 1), replaceMark)})
	e.Sync().Exit(2).Wrote(0).Says("spec.selector is immutable", replaceMark, "spec.ports: Required value", "PersistentVolumeClaim is never replaced")

	e.Repo.Commit(files{"web.yaml": annotated(moved, replaceMark) + "      restartPolicy: Never\n", "s.yaml": annotated(serviceYAML("s", "{port: 80}"), replaceMark), "claim.yaml": annotated(claim, replaceMark)})
	e.Sync().Exit(2).Wrote(0).Says("restartPolicy")
	e.Repo.Commit(files{"web.yaml": annotated(moved, replaceMark), "s.yaml": annotated(serviceYAML("s", "{port: 80}"), replaceMark) + "  clusterIP: None\n"})
	// Each is deleted and created, and the Deployment's ReplicaSet is handed on.
	e.Sync("--wait=false").Exit(0).Wrote(5).Says("Deployment/web replaced", "Service/s replaced")
	if e.Get("Deployment/web").GetUID() == uid {
		t.Error("web was not replaced")
	}
}

func TestJobRunsOnceForEachContent(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"job.yaml": jobYAML("once", "job:1")})
	e.Sync().Exit(0).Wrote(1)
	e.Repo.Commit(files{"job.yaml": jobYAML("once", "job:2") + "  ttlSecondsAfterFinished: 0\n"})
	e.Sync().Exit(0).Says("Job/once replaced")
	e.AwaitGone("Job/once")
	e.Sync("--verify").Exit(0).Wrote(0)
	e.Evenkeel("status").Exit(0)

	e.Kubelet.SetImage(e.Namespace, "job:3", kubelet.Failed)
	e.Repo.Commit(files{"job.yaml": jobYAML("once", "job:3")})
	e.Sync().Exit(1).Wrote(1).Says("Job/once is not ready", "failed")
	e.Sync().Exit(1).Wrote(0)
	e.Pods(kubelet.Ready)
	e.Delete("Job/once")
	e.AwaitGone("Job/once")
	e.Sync().Exit(0).Wrote(1)
}

func TestJobThatNeverFinishedRunsAgain(t *testing.T) {
	e := newEnv(t)
	e.Pods(kubelet.ImagePullError)
	e.Repo.Commit(files{"job.yaml": jobYAML("once", "job:1")})
	e.Sync("--timeout=0s").Exit(1)
	e.Delete("Job/once")
	e.AwaitGone("Job/once")
	e.Evenkeel("status").Exit(1).Prints("is missing")
	e.Pods(kubelet.Ready)
	e.Sync().Exit(0).Wrote(1)
	e.Delete("Job/once")
	e.AwaitGone("Job/once")
	e.Sync().Exit(0).Wrote(0)
}

func TestJobThatAWebhookRewroteIsNotRerun(t *testing.T) {
	e := newEnv(t)
	hook := newAdmitter(e)
	e.Apply("test", hook.yaml("Mutating", "batch", "jobs"))
	hook.serve(func(r *admissionv1.AdmissionRequest) string {
		if r.Operation != admissionv1.Create {
			return ""
		}
		return `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mirror/job:1"}]`
	})
	probes := 0
	e.Eventually("the webhook is called", func() bool {
		probes++
		name := fmt.Sprint("probe", probes)
		return e.TryApply("test", jobYAML(name, "job:1")) == nil && e.Field("Job/"+name, imagePath) == "mirror/job:1"
	})
	e.Repo.Commit(files{"job.yaml": annotated(jobYAML("once", "job:1"), `evenkeel.dev/replace: "true"`)})
	e.Sync().Exit(0).Wrote(1)
	e.Sync("--verify").Exit(0).Wrote(0)
	e.In(e.State).Delete(inventoryRef)
	e.Sync().Exit(2).Wrote(0).Says("delete the Job to have it run again")
}
