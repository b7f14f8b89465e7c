package certs

import (
	"testing"
	"time"
)

const neighbour = "kustomize-controller"

func TestAssistPatchesOnlyWhatExists(t *testing.T) {
	// The Deployment need not render.
	w := newWorld(t, service+webhook)
	w.assists = true
	w.noted(w.does().Result, "once it exists")
	w.Apply(neighbour, service+deployment)
	w.does("certificate issued")
	w.Apply(neighbour, operator)
	w.does("CA injected")
	w.Apply(neighbour, operator)
	w.does()
	w.accepts(webhookRef, 1, w.leaf())
	w.rolled(0)

	old := w.leaf()
	w.startPod("hook-1", "hook")
	w.rotate()
	if tasks := w.plan().Tasks; len(tasks) != 2 {
		t.Errorf("a diff should show the Secrets and the caller: %+v", tasks)
	}
	w.does("CA rotation begun", "CA injected", "both CAs trusted")
	w.wait(2 * time.Minute)
	w.does("certificate switched to the new CA", "restarted for its new certificate")
	w.Apply(neighbour, operator)
	w.accepts(webhookRef, 2, old, w.leaf())
	w.wait(2 * aDay)
	w.finishRollout()
	w.does()
	w.Delete("Pod/hook-1")
	w.does("old CA dropped", "CA injected")
	w.accepts(webhookRef, 1, w.leaf())
	w.rolled(1)

	// With no pod left from before, a lost annotation is no reason to roll.
	w.Patch("kubectl-replace", "Deployment/hook", `{spec: {template: {metadata: {annotations: null}}}}`)
	w.does()
}

func TestAssistDoesNotFightGitsCABundle(t *testing.T) {
	git := with(operator, "clientConfig: {", "clientConfig: {caBundle: Cg==, ")
	w := newWorld(t, git)
	w.assists = true
	w.Apply(neighbour, git)
	w.refuses("git sets its caBundle")
	w.WantField(webhookRef, ".webhooks[0].clientConfig.caBundle", "Cg==")
}

func TestWorkloadsOutsideTheBundleRollUnlessManaged(t *testing.T) {
	w := newWorld(t, service)
	w.does("certificate issued")
	w.Apply("kubectl", deployment+with(deployment, "{name: hook, namespace: $NS}",
		`{name: operand, ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: a, uid: "1", controller: true}]}`))
	w.startPod("hook-1", "hook")
	w.wait(aYear - aDay)
	w.noted(w.does("certificate renewed", "restarted for its new certificate").Result, "managed by Thing/a")
	w.does()
	w.rolled(1)
}
