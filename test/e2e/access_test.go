package e2e

import (
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
)

// grant gives User rules through a Role or ClusterRole, and waits until they are in force.
func (e *env) grant(kind, namespace, rules string) { e.grantTo(e.User.Name, kind, namespace, rules) }

func (e *env) grantTo(user, kind, namespace, rules string) {
	e.T.Helper()
	name := fmt.Sprintf("%s-%d", e.Namespace, envCount.Add(1))
	metadata := fmt.Sprintf("{name: %s, namespace: %q}", name, namespace)
	// The made-up resource shows when the authoriser has seen this very role.
	e.Apply("test", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]s, metadata: %[2]s, rules: [{apiGroups: [probe], resources: [%[3]s], verbs: [probe]}, %[4]s}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: %[2]s, subjects: [{kind: User, name: %[5]q}],
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[3]s}}`, kind, metadata, name, rules[1:], user))
	reviews := authorizationclient.NewForConfigOrDie(e.CP.Config).SubjectAccessReviews()
	e.Eventually("the role is in force", func() bool {
		review, err := reviews.Create(e.T.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Group: "probe", Resource: name, Verb: "probe"},
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
}

func TestAccessToOneNamespace(t *testing.T) {
	e := newEnv(t)
	e.User = e.CP.User(t, e.Namespace+"-tenant")
	e.grant("Role", e.Namespace, `[{apiGroups: ["", apps, coordination.k8s.io], resources: [configmaps, secrets, deployments, leases, events], verbs: ["*"]}]`)
	e.Env = []string{"EVENKEEL_STATE_NAMESPACE=" + e.Namespace}
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1"), "a.yaml": configMapYAML("a", "1"), "s.yaml": serviceYAML("web", "{port: 80}")})
	e.Sync().Exit(2).Says("Deployment/web created", `Service/web (s.yaml:2)`, `cannot get resource "services"`, "hint: grant")
	e.Repo.Remove("s.yaml", "a.yaml")
	e.Sync().Exit(0).Says("ConfigMap/a pruned").Prints("synced, healthy")
	e.Evenkeel("status").Exit(0)

	run := e.Run().AwaitSays("msg=healthy")
	e.Patch("kubectl-edit", "Deployment/web", "{spec: {replicas: 2}}")
	e.AwaitField("Deployment/web", ".spec.replicas", "1")
	run.Stop().Exit(0).Omits("level=error")
}

func TestAccessByImpersonation(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	account := "system:serviceaccount:" + e.Namespace + ":tenant"
	e.grantTo(account, "Role", e.Namespace, `[{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]`)
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("app, serviceAccount: tenant"), "app/a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(2).Wrote(0).Says("--allow-impersonation=$NS/tenant")
	e.Sync("--allow-impersonation=elsewhere/*").Exit(2).Wrote(0)
	if writes := e.Sync("--allow-impersonation=$NS/*").Exit(0).Wrote(1).Writes(); writes[0].As != account {
		t.Errorf("wrote as %q", writes[0].As)
	}

	// Naming no account is no way to evenkeel's own rights.
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("app"), "app/wide.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-wide}}"})
	e.Sync("--allow-impersonation=$NS/*").Exit(2).Wrote(0).Says("names no serviceAccount")
	e.Sync("--service-account=$NS/tenant").Exit(2).Says(`resource "clusterroles"`, account)
	e.WantGone("ClusterRole/$NS-wide")
}
