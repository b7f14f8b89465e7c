package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// helmRelease leaves in the cluster what helm install would.
func helmRelease(e *env, objects string) {
	e.Apply("helm", strings.ReplaceAll(objects, "metadata:\n", `metadata:
  labels: {app.kubernetes.io/managed-by: Helm}
  annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}
`))
	e.Apply("helm", `{apiVersion: v1, kind: Secret, type: helm.sh/release.v1,
  metadata: {name: sh.helm.release.v1.app.v4, labels: {owner: helm, name: app, status: deployed, version: "4"}}}`)
}

func TestHelmAdoptKeepsGeneratedValues(t *testing.T) {
	e := newEnv(t)
	const reuse = `{{ dig "data" "p" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" .Release.Namespace "reused") | b64dec | quote }}`
	helmChart(e, "", files{
		"a.yaml": helmObject("Secret", "db", "p: {{ .Values.password | default (randAlphaNum 16) | quote }}") +
			helmObject("Secret", "reused", "p: "+reuse) + helmObject("ConfigMap", "a", `revision: "{{ .Release.Revision }}"`),
		"hooks.yaml": helmJob("seed", "pre-install", "", 0) + helmJob("migrate", "pre-upgrade", "", 0),
	})
	helmRelease(e, helmObject("Secret", "db", "p: from-helm")+helmObject("Secret", "reused", "p: also-from-helm")+helmObject("ConfigMap", "a", `revision: "4"`))

	e.Sync("--set", "password=from-helm").Exit(2).Says("--adopt").Wrote(0)
	e.Diff("--adopt").Exit(2).Prints("Secret/db").Says("Secret/db")
	e.Sync("--adopt").Exit(2).Says("$NS/Secret/db: data.p", "explicitly").Omits("Secret/reused: data", "from-helm").Wrote(0)

	if jobs := helmJobsCreated(e.Sync("--adopt", "--set", "password=from-helm").Exit(0)); fmt.Sprint(jobs) != "[migrate]" {
		t.Errorf("ran %q, want the upgrade hook alone", jobs)
	}
	if a, b := helmSecretValue(e, "Secret/db", "p"), helmSecretValue(e, "Secret/reused", "p"); a != "from-helm" || b != "also-from-helm" {
		t.Errorf("the passwords are %q and %q", a, b)
	}
	e.WantField("ConfigMap/a", ".data.revision", "5")
	helmWritesNothing(e.Sync("--set", "password=from-helm").Exit(0))
}

func TestHelmAdoptsARealRelease(t *testing.T) {
	chart := corpus(t, "aws-load-balancer-controller/chart")
	needPrograms(t, "helm")
	e := newPrivateEnv(t, controlplane.Options{NoControllers: true})
	const settings = "--set=clusterName=test,enableServiceMutatorWebhook=false,createIngressClassResource=false"
	e.StartProgram("helm", "install", "app", chart, "-n", e.Namespace, settings).Exit(0)
	ca := helmSecretValue(e, "Secret/aws-load-balancer-tls", `ca\.crt`)
	sync := []string{"sync", chart, "--name", "app", "-n", e.Namespace, settings, "--adopt", "--wait=false"}

	e.Evenkeel(sync...).Exit(2).Says("Secret/aws-load-balancer-tls: data.ca.crt", "MutatingWebhookConfiguration/", "explicitly").Wrote(0)
	sync = append(sync, "--set=keepTLSSecret=true")
	e.Evenkeel(sync...).Exit(0)
	helmWritesNothing(e.Evenkeel(sync...).Exit(0))
	e.WantField("Deployment/app-aws-load-balancer-controller", ".metadata.labels.evenkeel\\.dev/bundle", "app")
	if helmSecretValue(e, "Secret/aws-load-balancer-tls", `ca\.crt`) != ca {
		t.Error("the CA changed")
	}
}
