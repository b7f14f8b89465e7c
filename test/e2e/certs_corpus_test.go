package e2e

import (
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

func TestCertsRealProjectsInstallWithoutCertManagerAndRest(t *testing.T) {
	chart := corpus(t, "ingress-nginx/chart")
	project := corpus(t, "kubebuilder-project-v4")
	e := newPrivateEnv(t, controlplane.Options{})
	t.Run("ingress-nginx", func(t *testing.T) { certsInstallChartWithCAIssuer(e.Another(t), chart) })
	// This comes last: its webhooks, which nothing serves, intercept every Deployment.
	t.Run("kubebuilder", func(t *testing.T) { certsInstallKubebuilder(e.Another(t), project) })
}

func certsInstallChartWithCAIssuer(e *env, chart string) {
	args := []string{"sync", chart, "--name", "edge", "-n", "$NS",
		"--set", "controller.admissionWebhooks.certManager.enabled=true", "--set", "controller.service.type=ClusterIP"}
	e.Evenkeel(args...).Exit(0).Says("CA issued", "certificate issued")
	e.Evenkeel(args...).Exit(0).Wrote(0)
	e.WantField("ValidatingWebhookConfiguration/edge-ingress-nginx-admission", ".webhooks[0].clientConfig.caBundle",
		e.Field("Secret/edge-ingress-nginx-root-cert", `.data.tls\.crt`))
}

func certsInstallKubebuilder(e *env, project string) {
	e.Client = e.In("project-v4-system")
	args := []string{project, "--path", "config/default", "--name", "crew"}
	e.Evenkeel(append([]string{"diff"}, args...)...).Exit(1).Prints("gets a certificate")
	e.Evenkeel(append([]string{"sync"}, args...)...).Exit(0).Says("stands in for it")
	e.Evenkeel(append([]string{"sync"}, args...)...).Exit(0).Wrote(0)
	e.Evenkeel(append([]string{"diff"}, args...)...).Exit(0)
	ca := e.Field("Secret/webhook-server-cert", `.data.ca\.crt`)
	e.WantField("ValidatingWebhookConfiguration/project-v4-validating-webhook-configuration", ".webhooks[0].clientConfig.caBundle", ca)
	e.WantField("MutatingWebhookConfiguration/project-v4-mutating-webhook-configuration", ".webhooks[0].clientConfig.caBundle", ca)
	e.WantField("crd/firstmates.crew.testproject.org", ".spec.conversion.webhook.clientConfig.caBundle", ca)
	if n := e.ReplicaSets("project-v4-controller-manager"); n != 1 || ca == "" {
		e.T.Errorf("%d ReplicaSets, and the CA is %q", n, ca)
	}
}
