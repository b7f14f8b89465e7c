package e2e

import (
	"fmt"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func TestWhatAnUnfinishedJobUsesIsKept(t *testing.T) {
	e := newEnv(t)
	pod := func(version int) string {
		return fmt.Sprintf(`{spec: {restartPolicy: Never, serviceAccountName: robot-%[1]d,
  containers: [{name: main, image: job, envFrom: [{configMapRef: {name: settings-%[1]d}}]}]}}`, version)
	}
	release := func(version int) files {
		return files{"all.yaml": configMapYAML(fmt.Sprint("settings-", version), "x") + configMapYAML(fmt.Sprint("unused-", version), "x") + fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot-%[1]d}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: robot-%[1]d}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: robot-%[1]d},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: robot-%[1]d}, subjects: [{kind: ServiceAccount, name: robot-%[1]d}]}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 0 29 2 *", jobTemplate: {spec: {template: %[2]s}}}}
`, version, pod(version))}
	}
	e.Pods(kubelet.ImagePullError)
	e.Repo.Commit(release(1))
	e.Sync().Exit(0)
	e.Apply("test", "{apiVersion: batch/v1, kind: Job, metadata: {name: nightly-1}, spec: {template: "+pod(1)+"}}")

	e.Repo.Commit(release(2))
	e.Sync().Exit(0).Says("ConfigMap/unused-1 pruned", "ConfigMap/settings-1 is kept, not pruned: $NS/Job/nightly-1 has not ended, and uses it")
	e.Get("ServiceAccount/robot-1")
	e.Get("Role/robot-1")
	e.Get("RoleBinding/robot-1")

	run := e.Run().AwaitSays("has not ended")
	e.Pods(kubelet.Ready)
	e.AwaitGone("ConfigMap/settings-1")
	e.AwaitGone("ServiceAccount/robot-1")
	e.AwaitGone("Role/robot-1")
	run.Stop()
}
