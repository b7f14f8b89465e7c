package e2e

import (
	"fmt"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/kubelet"
)

// helmLiveChart commits a chart that shows how it was rendered, and has a hook for each event.
func helmLiveChart(e *env, more string) {
	helmChart(e, "", files{
		"app.yaml":   helmObject("ConfigMap", "a", "is: {{ .Release.IsUpgrade }}-{{ .Release.Revision }}") + more,
		"hooks.yaml": helmJob("seed", "pre-install", "", 0) + helmJob("migrate", "pre-upgrade", "", 0),
	})
}

func TestHelmLostInventoryIsAnUpgrade(t *testing.T) {
	e := newEnv(t)
	e.Apply("someone", configMapYAML("base", "there"))
	// This chart has no objects to show until its lookup is answered.
	helmLiveChart(e, helmObject("Secret", "db", "p: "+helmRandom,
		`base: {{ lookup "v1" "ConfigMap" .Release.Namespace "base" | dig "data" "value" "" | required "no base" }}`))
	wantJobs(e.Sync().Exit(0), "seed")
	password := helmSecretValue(e, "Secret/db", "p")

	e.Delete("ConfigMap/$STATE/evenkeel-inventory-app")
	wantJobs(e.Sync().Exit(0), "migrate")
	e.WantField("ConfigMap/a", ".data.is", "true-2")
	if helmSecretValue(e, "Secret/db", "p") != password {
		t.Error("the password changed")
	}
	helmWritesNothing(e.Sync().Exit(0))
}

func TestHelmRenamedBundleKeepsItsRelease(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		orphan   bool
		revision string
	}{"adopted": {false, "true-3"}, "orphaned": {true, "true-2"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			secret := `{{ $p := randAlphaNum 16 }}` + "\n" + helmObject("Secret", "db", "p: {{ quote $p }}", "url: {{ .Values.host }}/{{ $p }}")
			helmLiveChart(e, secret)
			e.Sync("--set=host=a").Exit(0)
			e.Sync("--set=host=b").Exit(0)
			password := helmSecretValue(e, "Secret/db", "p")

			// The rename comes with a change to a field that holds the password.
			renamed := []string{"--name=shop", "--release-name=app", "--set=host=c"}
			if c.orphan {
				e.Evenkeel("delete", "app", "--orphan").Exit(0)
			} else {
				e.Sync(renamed...).Exit(2).Says("belongs to bundle app").Wrote(0)
			}
			helmWritesNothing(e.Diff(append(renamed, "--adopt")...).Exit(1).Prints("pre-upgrade").Omits("pre-install", password))
			wantJobs(e.Sync(append(renamed, "--adopt")...).Exit(0).Omits(password), "migrate")
			e.WantField("ConfigMap/a", ".data.is", c.revision)

			e.Delete(helmStore)
			helmWritesNothing(e.Sync(renamed...).Exit(0))
			if got := helmSecretValue(e, "Secret/db", "url"); got != "c/"+password {
				t.Errorf("the password was %q, and the URL is %q", password, got)
			}
		})
	}
}

func TestHelmTenantGetsNoOtherBundlesValues(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"a.yaml": helmObject("Secret", "db", "p: "+helmRandom)})
	e.Sync().Exit(0)
	e.Apply("someone", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: tenant}]}`)
	e.Sync("--name=tenant", "--release-name=app", "--adopt", "--service-account=$NS/tenant").Exit(2).Says("would change values", "Secret/db").Wrote(0)
	e.WantGone("Secret/$STATE/evenkeel-generated-tenant")
}

func TestHelmTakeoverIsAnUpgrade(t *testing.T) {
	t.Parallel()
	const flux = `labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: $NS-flux},
  annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $NS}`
	for name, c := range map[string]struct{ manager, marks, revision string }{
		"flux": {"helm-controller", flux, "true-8"},
		"argo": {"argocd-controller", `annotations: {argocd.argoproj.io/tracking-id: "app:/ConfigMap:$NS/a"}`, "true-2"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			helmLiveChart(e, "")
			e.CreateNamespace(e.Namespace + "-flux")
			e.Apply("helm-controller", `{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {namespace: $NS-flux,
  name: sh.helm.release.v1.app.v7, labels: {owner: helm, name: app, status: deployed, version: "7"}}}`)
			e.Apply(c.manager, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, %s}, data: {is: theirs}}", c.marks))
			e.Sync().Exit(2).Says("--adopt").Wrote(0)
			wantJobs(e.Sync("--adopt").Exit(0), "migrate")
			e.WantField("ConfigMap/a", ".data.is", c.revision)
			helmWritesNothing(e.Sync().Exit(0))
		})
	}
}

func TestHelmRefusedTakeoverOfAReleaseThatThenGoes(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"a.yaml": configMapYAML("a", "x"), "hooks.yaml": helmJob("seed", "pre-install", "", 0) + helmJob("migrate", "pre-upgrade", "", 0)})
	e.Apply("argocd-controller", configMapYAML("a", "x"))
	e.Sync().Exit(2).Wrote(0)
	e.Delete("ConfigMap/a")
	wantJobs(e.Sync().Exit(0), "seed")
}

func TestHelmInstallAmongExistingObjects(t *testing.T) {
	e := newEnv(t)
	shared := "---\n" + helmCRD("v1") + "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}\n" + configMapYAML("prepared", "x")
	e.Apply("someone", shared)
	helmLiveChart(e, shared+helmJob("slow", "post-install", "", 0))
	e.Kubelet.SetImage(e.Namespace, "slow", kubelet.Unready)
	killed := e.Start(e.Args("sync")...)
	e.Await("Job/slow")
	wantJobs(killed.Stop(), "seed", "slow")

	// Its objects are live now, and it is still the install.
	helmEndHook(e)
	wantJobs(e.Sync().Exit(0).Says("post-install hooks finished"))
	e.WantField("ConfigMap/a", ".data.is", "false-1")
}
