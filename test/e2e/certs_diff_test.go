package e2e

import "testing"

func TestCertsDiffNamesWhatEachStepWrites(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"applying": nil, "assisting": {"--assist"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			d := diffEnvOn(e)
			e.Repo.Commit(certsOperator())
			if flags != nil {
				e.Flux().Exit(0)
			}
			d.agrees(flags...)
			e.Eventually("the pod runs", func() bool { return len(e.List("Pod")) == 1 })
			old := e.List("Pod")[0].GetName()
			e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
			d.agrees(flags...)
			certsShortenWait(e, 0)
			d.agrees(flags...)
			e.AwaitGone("Pod/" + old)
			e.AwaitField("Deployment/hook", ".status.replicas", "1")
			d.agrees(append(flags, "--ca-overlap=1ms")...)
			certsWant(e, 1, 2)
		})
	}
}

func TestCertsDiffThatMayNotReadSecretsInventsNothing(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync("--cert-validity=1h").Exit(0)
	e.Sync().Exit(0).Says("certificate renewed")
	e.Apply("admin", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS}
rules:
- {apiGroups: [apps, admissionregistration.k8s.io, apiextensions.k8s.io, autoscaling], resources: ["*"], verbs: [get, list]}
- {apiGroups: [""], resources: [configmaps, namespaces, services], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS}
roleRef: {kind: ClusterRole, name: $NS}
subjects: [{kind: User, name: $NS-reviewer}]`)
	e.User = e.CP.User(t, e.Namespace+"-reviewer")
	diffEnv{env: e}.awaitRights(e.User)
	e.Diff().Exit(0).Prints("Secret/hook-tls may not be read, so its certificate was not compared")
}
