package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestCertsAssistAndFluxLeaveEachOtherAlone(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync("--assist").Exit(0).Says("once it exists").Wrote(0)
	e.Flux().Exit(0)
	e.Diff("--assist").Exit(1).Prints("gets a certificate", "gets the CA")
	e.Sync("--assist", "--cert-validity=1h").Exit(0).Says("CA injected").Wrote(3)
	e.Await("Secret/hook-tls")
	flow := certsTraffic(e)
	e.Sync("--assist").Exit(0).Says("certificate renewed", "restarted").Wrote(2)
	for range 5 {
		e.Flux().Exit(0).Omits("configured")
		e.Sync("--assist").Exit(0).Wrote(0)
	}
	e.Diff("--assist").Exit(0)
	flow()
	certsWant(e, 1, 2)

	// A real change has Flux apply both objects for real.
	e.Repo.Edit("webhook.yaml", "timeoutSeconds: 30", "timeoutSeconds: 29")
	e.Repo.Edit("deployment.yaml", "replicas: 1", "replicas: 2")
	e.Flux().Exit(0).Prints("configured")
	e.Sync("--assist").Exit(0).Wrote(0)
	flow()
	certsWant(e, 1, 2)
}

func TestCertsRunAssistInjectsAsSoonAsAWebhookAppears(t *testing.T) {
	e := newEnv(t)
	operator := certsOperator()
	e.Repo.Commit(operator)
	run := e.Run("--assist", "--interval=1h", "--ca-overlap=1s").AwaitSays("once it exists")
	e.Apply("kustomize-controller", certsService+operator["deployment.yaml"])
	e.Await("Secret/hook-tls")
	for range 2 {
		e.Apply("kustomize-controller", certsWebhook)
		e.Eventually("the CA is injected", func() bool { return certsTrusted(e) == 1 })
		e.Delete(webhookRef)
	}
	e.Apply("kustomize-controller", certsWebhook)
	flow := certsTraffic(e)
	first := certsCABundle(e)
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	certsShortenWait(e, time.Second)
	run.AwaitSays("old CA dropped")
	e.Eventually("only the new CA is trusted", func() bool { return certsTrusted(e) == 1 && certsCABundle(e) != first })
	flow()
	certsWant(e, 1, 2)
}

func TestCertsAssistRefusesWhatTheNeighbourWouldUndo(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Repo.Edit("webhook.yaml", "clientConfig:\n", "clientConfig:\n    caBundle: Cg==\n")
	e.Flux().Exit(0)
	e.Sync("--assist").Exit(2).Says("git sets its caBundle", "webhook.yaml", "remove the caBundle line")
	e.Repo.Edit("webhook.yaml", "    caBundle: Cg==\n", "")
	e.Flux().Exit(0)
	e.Sync("--assist").Exit(0).Says("CA injected")
}

func TestCertsAssistDoesNotFightOverACABundle(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Flux().Exit(0)
	run := e.Run("--assist").AwaitSays("CA injected")
	mark := e.Mark()
	contested := func() bool { return strings.Contains(run.Stderr(), "is contested") }
	for i := range 30 {
		theirs := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "the rival's CA %d", i))
		e.Patch("rival", webhookRef, `[{op: replace, path: /webhooks/0/clientConfig/caBundle, value: "`+theirs+`"}]`)
		e.Eventually("evenkeel has answered", func() bool { return certsCABundle(e) != theirs || contested() })
	}
	run.Says("rival keeps changing it", "let only one of the two write that field").Stop()
	if writes := e.Writes(mark); len(writes) != 2 {
		t.Errorf("30 patches were answered with %d, want 2:%v", len(writes), writes)
	}
	// The truce outlasts the process.
	e.Sync("--assist").Says("is contested").Wrote(0)
}
