package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

func TestCertsNoCallFailsThroughRenewalAndRotation(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Diff().Exit(1).Prints("gets a certificate")
	e.Sync("--cert-validity=1h").Exit(0).Says("certificate issued")
	flow := certsTraffic(e)
	certsWant(e, 1, 1)
	firstCA := certsCABundle(e)

	// Less than a third of the default year remains.
	e.Diff().Exit(1).Prints("gets a new certificate", "Deployment/hook").Omits("ValidatingWebhookConfiguration")
	e.Sync().Exit(0).Says("certificate renewed").Wrote(2)
	flow()
	certsWant(e, 1, 2)
	e.WantField(webhookRef, ".webhooks[0].clientConfig.caBundle", firstCA)

	leaf := certsLeaf(e)
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	e.Sync().Exit(0).Says("CA rotation begun", "both CAs trusted").Prints("1 configured, 2 unchanged")
	e.Sync().Exit(0).Wrote(0)
	e.Evenkeel("certs", "list", "-n", "$NS").Exit(0).Prints("hook-tls", "trusting")
	if status := e.Evenkeel("status").Exit(0).Prints("$NS/hook-tls", "trusting"); strings.Count(status.Stdout(), "certificate: ") != 1 {
		t.Error("status shows the certificates of other bundles of this name")
	}
	flow()
	certsWant(e, 2, 2)
	e.WantField("Secret/hook-tls", `.data.tls\.crt`, leaf)

	// The new pod is slow to start, so the old one serves long past the overlap.
	e.Eventually("one pod is left", func() bool { return len(e.List("Pod")) == 1 })
	old := e.List("Pod")[0].GetName()
	e.Kubelet.SetWhere(e.Namespace, func(pod *corev1.Pod) bool { return pod.Name != old }, kubelet.Unready)
	certsShortenWait(e, 0)
	e.Sync("--wait=false", "--ca-overlap=1ms").Exit(0).Says("switched to the new CA")
	e.Eventually("both pods take calls", func() bool { return flow() == 3 })
	e.Sync("--wait=false", "--ca-overlap=1ms").Exit(0).Says("keeps the old CA", "Deployment/hook").Wrote(0)
	flow()
	certsWant(e, 2, 3)

	e.Pods(kubelet.Ready)
	e.Sync().Exit(0).Wrote(0)
	e.AwaitGone("Pod/" + old)
	e.Sync("--ca-overlap=0").Exit(0).Says("old CA dropped")
	flow()
	certsWant(e, 1, 3)
	if certsCABundle(e) == firstCA {
		t.Error("the CA is the old one")
	}
	e.Diff().Exit(0)
}

func TestCertsSurviveFiftySyncsWithAFlappingPod(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	ca := certsCABundle(e)
	leaf := certsLeaf(e)
	since := e.Mark()
	for i := range 50 {
		e.Pods([]kubelet.Policy{kubelet.Unready, kubelet.Ready, kubelet.CrashLoop}[i%3])
		if i%10 == 0 {
			// A restart that has lost its cache and its inventory.
			e.Home = t.TempDir()
			e.State = fmt.Sprintf("%s-state%d", e.Namespace, i)
		}
		e.Sync("--wait=false").Exit(0)
	}
	certsWant(e, 1, 1)
	writes := e.Writes(since).For("secrets").Where(func(r controlplane.Request) bool { return r.Namespace == e.Namespace })
	if certsCABundle(e) != ca || certsLeaf(e) != leaf || len(writes) != 0 {
		t.Errorf("the CA or the leaf changed:%v", writes)
	}
}

func TestCertsKeysAreNeverPrintedNorDeleted(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	commands := []*command{e.Sync("--cert-validity=1h").Exit(0)}
	keys := []string{"PRIVATE KEY", e.Field("Secret/hook-tls", `.data.tls\.key`)[40:90], e.Field("Secret/hook-tls-evenkeel-ca", `.data.ca\.key`)[40:90]}
	commands = append(commands,
		e.Diff().Exit(1), e.Diff("-o", "json").Exit(1), e.Evenkeel(e.Args("render")...).Exit(0).Omits("caBundle"),
		e.Evenkeel("certs", "list", "-o", "json").Exit(0), e.Evenkeel("status", "-o", "json").Prints("hook-tls"))

	e.Patch("test", "Secret/hook-tls-evenkeel-ca", `{data: {ca.crt: Z2FyYmFnZQ==}}`)
	e.Repo.Commit(files{"other.yaml": configMapYAML("other", "1")})
	commands = append(commands, e.Sync().Exit(2).Says("the CA is damaged", "hint:"))
	e.Get("ConfigMap/other")
	for _, c := range commands {
		c.Omits(keys...)
	}
	e.Evenkeel("delete", "app").Exit(0)
	e.Get("Secret/hook-tls")
	e.Get("Secret/hook-tls-evenkeel-ca")
}

func TestCertsSecretThatLeavesGitIsAdopted(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	// The same bundle, as it would be with a certificate made by hand.
	ca := certsCABundle(e)
	leaf := certsLeaf(e)
	key := e.Field("Secret/hook-tls", `.data.tls\.key`)
	e.Delete("Secret/hook-tls")
	e.Delete("Secret/hook-tls-evenkeel-ca")
	e.Repo.Commit(files{
		"service.yaml": strings.Replace(certsService, "evenkeel.dev/serving-cert", "was", 1),
		"webhook.yaml": strings.Replace(certsWebhook, "clientConfig:\n", "clientConfig:\n    caBundle: "+ca+"\n", 1),
		"secret.yaml":  `{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: hook-tls}, data: {tls.crt: ` + leaf + `, tls.key: ` + key + `}}`,
	})
	e.Sync().Exit(0)
	uid := string(e.Get("Secret/hook-tls").GetUID())

	e.Repo.Write(certsOperator())
	e.Repo.Remove("secret.yaml")
	e.Diff().Exit(1).Prints("keeps its certificate", "is not pruned")
	e.Sync().Exit(0).Says("certificate adopted")
	e.Sync().Exit(0).Wrote(0)
	e.WantField("Secret/hook-tls", ".metadata.uid", uid)
	e.WantField("Secret/hook-tls", `.data.tls\.crt`, leaf)
	certsWant(e, 1, 1)
}

func TestCertsRunRenewsAndRotatesByItself(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	flow := certsTraffic(e)
	first := certsCABundle(e)
	// Neither git nor the periodic pass is there to wake it.
	run := e.Run("--interval=1h", "--ca-overlap=2s")
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	certsShortenWait(e, 2*time.Second)
	run.AwaitSays("old CA dropped")
	e.Eventually("only the new CA is trusted", func() bool { return certsTrusted(e) == 1 && certsCABundle(e) != first })
	flow()
	certsWant(e, 1, 2)
	run.Stop().Exit(0)

	// A third of this validity is a few seconds short of what the leaf has left.
	var listed struct{ Certificates []struct{ Expires time.Time } }
	e.Evenkeel("certs", "list", "-n", "$NS", "-o", "json").Exit(0).JSON(&listed)
	validity := 3 * (time.Until(listed.Certificates[0].Expires) - 3*time.Second)
	e.Run("--interval=1h", "--cert-validity="+validity.String()).AwaitSays("certificate renewed")
	e.Eventually("the workload rolls", func() bool { return e.ReplicaSets("hook") == 3 })
	flow()
}

func TestCertsExample(t *testing.T) {
	e := newEnv(t)
	example, err := filepath.Abs(filepath.Join(checkout, "examples", "webhook"))
	if err != nil {
		t.Fatal(err)
	}
	e.Client = e.In("webhook-example")
	e.Evenkeel("sync", example, "--name", "webhook-example").Exit(0)
	e.Evenkeel("certs", "list").Exit(0).Prints("greeter-tls")
	e.CP.Serve(t, e.Namespace, "greeter", e.CP.SecretCertificate(e.Namespace, "greeter-tls"), http.HandlerFunc(certsDeny))
	call := certsCaller(e, "greeter")
	e.Eventually("the webhook answers", func() bool { return call() == nil })
	e.Evenkeel("certs", "rotate", "webhook-example/greeter-tls").Exit(0)
	e.Evenkeel("sync", example, "--name", "webhook-example").Exit(0).Says("CA rotation begun")
	e.Evenkeel("delete", "webhook-example").Exit(0)
}

func TestCertsCommandsExplainMistakes(t *testing.T) {
	e := newEnv(t)
	e.Evenkeel("certs", "rotate", "hook-tls").Exit(2).Says("NAMESPACE/SECRET")
	e.Evenkeel("certs", "rotate", "$NS/absent").Exit(2).Says("not a serving Secret", "certs list")
	e.Evenkeel("certs", "lsit").Exit(2).Says("unknown command")
	e.Evenkeel("certs", "list", "-n", "$NS", "-o", "json").Exit(0).Prints(`"certificates": []`)
	e.Repo.Commit(certsOperator())
	e.Sync("--cert-validity=1s").Exit(2).Says("--cert-validity").Wrote(0)
}

func TestCertsRotationSurvivesKilledSyncs(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(certsOperator())
	e.Sync().Exit(0)
	flow := certsTraffic(e)
	first := certsCABundle(e)
	e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0)
	flags := []string{"--ca-overlap=1ms", "--lease-duration=2s"}
	for _, step := range []string{"CA rotation begun", "switched to the new CA"} {
		e.Start(e.Args("sync", flags...)...).AwaitSays(step).Kill()
		e.Sync(flags...).Exit(0)
		if step == "CA rotation begun" {
			certsShortenWait(e, 0)
		}
		flow()
	}
	e.Eventually("the old CA is gone", func() bool {
		e.Sync(flags...).Exit(0)
		return certsTrusted(e) == 1
	})
	flow()
	certsWant(e, 1, 2)
	if certsCABundle(e) == first {
		t.Error("the CA is the old one")
	}
}
