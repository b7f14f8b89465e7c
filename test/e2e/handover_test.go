package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// Shell runs a line as a person with kubectl and helm would.
func (e *env) Shell(line string) *command {
	e.T.Helper()
	programs, err := controlplane.Binaries(e.T.Context())
	e.must(err)
	if _, err := os.Stat(filepath.Join(programs, "kubectl")); err != nil {
		e.T.Skip("needs kubectl beside the API server")
	}
	person := *e
	person.User = e.CP.Admin(e.T, e.Namespace+"-person")
	person.Env = []string{"PATH=" + programs + string(os.PathListSeparator) + os.Getenv("PATH")}
	return person.StartProgram("/bin/sh", "-ec", line).Wait()
}

// Obey runs the commands that a refusal has printed, and checks how many there are.
func (c *command) Obey(want int) {
	c.e.T.Helper()
	var commands []string
	for line := range strings.Lines(c.Stderr()) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "kubectl ") {
			commands = append(commands, line)
		}
	}
	if len(commands) != want {
		c.e.T.Fatalf("%s has printed %d commands, want %d", c, len(commands), want)
	}
	c.e.Shell(strings.Join(commands, "\n")).Exit(0)
}

func labelledFor(group, unit, text string) string {
	labels := "labels: {" + group + ".toolkit.fluxcd.io/name: " + unit + ", " + group + ".toolkit.fluxcd.io/namespace: $NS}"
	if strings.Contains(text, "metadata: {") {
		return strings.Replace(text, "metadata: {", "metadata: {"+labels+", ", 1)
	}
	return withMetadata(text, labels)
}

// createAs creates objects as a tool does that does not apply server-side.
func createAs(e *env, manager, resource, text string) {
	e.T.Helper()
	for _, u := range e.Parse(text) {
		client := e.Dynamic.Resource(u.GroupVersionKind().GroupVersion().WithResource(resource)).Namespace(e.Namespace)
		_, err := client.Create(e.T.Context(), u, metav1.CreateOptions{FieldManager: manager})
		e.must(err)
	}
}

func TestAdoptionWaitsUntilItIsSafe(t *testing.T) {
	cluster := newNeighbourlyEnv(t)
	own := configMapYAML("a", "1")

	cluster.Case("a Kustomization", func(e *env) {
		e.Apply("flux", kustomizationYAML("parent", ".", ""))
		e.Apply("kustomize-controller", labelledFor("kustomize", "parent", kustomizationYAML("apps", ".", ""))+labelledFor("kustomize", "apps", own))
		e.Repo.Commit(files{"all.yaml": own + configMapYAML("new", "1")})
		e.Diff("--adopt").Exit(2).Says("$NS/Kustomization/apps has 1 of its objects")
		e.Sync("--adopt").Exit(2).Says("would take them back, and delete them when it is deleted").Wrote(0)

		// The parent would undo this.
		e.Patch("kubectl-patch", ksRef+"apps", "{spec: {suspend: true}}")
		e.Sync("--adopt").Exit(2).Says("would be set going again").Wrote(0).Obey(1)
		e.Sync("--adopt").Exit(0).Says("taken over from Flux")
	})

	cluster.Case("a HelmRelease, under a loop", func(e *env) {
		e.Apply("flux", releaseYAML("web", "1.0.0", ""))
		e.Apply("helm-controller", labelledFor("helm", "web", own))
		e.Repo.Commit(files{"all.yaml": own})
		refused := e.Sync("--adopt").Exit(2).Says("$NS/HelmRelease/web").Wrote(0)
		run := e.Run("--adopt").AwaitSays("takes nothing over")
		refused.Obey(1)
		run.AwaitSays("taken over from Flux")
	})

	cluster.Case("what a Kustomization has let go", func(e *env) {
		e.Apply("flux", kustomizationYAML("apps", ".", "prune: false"))
		e.PatchStatus("flux", ksRef+"apps", "{status: {conditions: [{type: Ready, status: 'True'}], inventory: {entries: [{id: $NS_other__ConfigMap}]}}}")
		e.Apply("kustomize-controller", labelledFor("kustomize", "apps", own))
		e.Repo.Commit(files{"all.yaml": own})
		e.Sync("--adopt").Exit(0)
	})

	cluster.Case("an Application of a set, which another deploys", func(e *env) {
		tracked := func(app, what, text string) string {
			return strings.Replace(text, "metadata: {", "metadata: {annotations: {argocd.argoproj.io/tracking-id: '"+app+":"+what+"'}, ", 1)
		}
		// The garbage collector can orphan only what it knows of, and it is slow to discover a new kind.
		e.Apply("test", strings.Replace(applicationYAML("garbage", "https://git.example.com", "path: .", ""), "metadata: {",
			"metadata: {ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: gone, uid: gone}], ", 1))
		e.AwaitGone(appRef + "garbage")
		e.Apply("argocd-server", applicationYAML("root", "https://git.example.com", "path: .", automated)+
			tracked("root", "argoproj.io/ApplicationSet:$NS/all", "---\n{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: all}}\n"))
		const set = "ApplicationSet.argoproj.io/all"
		e.Apply("argocd-applicationset-controller", strings.Replace(applicationYAML("shop", "https://git.example.com", "path: .", automated), "metadata: {",
			"metadata: {finalizers: [resources-finalizer.argocd.argoproj.io, example.com/other], "+
				"ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: all, uid: "+e.Field(set, ".metadata.uid")+"}], ", 1))
		createAs(e, "argocd-controller", "configmaps", annotated(own, "argocd.argoproj.io/tracking-id: 'shop:/ConfigMap:$NS/a'"))
		e.Repo.Commit(files{"all.yaml": own})
		refused := e.Sync("--adopt").Exit(2).Says("syncs by itself", "would delete them when it is deleted").Wrote(0)
		refused.Obey(4)
		e.WantField(appRef+"shop", ".metadata.finalizers", `["example.com/other"]`)
		e.WantField(appRef+"shop", ".metadata.deletionTimestamp", "")
		e.WantField(appRef+"root", ".spec.syncPolicy", "{}")
		e.Sync("--adopt").Exit(0).Says("taken over from Argo CD")
	})

	cluster.Case("Argo CD's tracking label", func(e *env) {
		const label = `.metadata.labels.app\.kubernetes\.io/instance`
		tracked := func(text string) string { return withMetadata(text, "labels: {app.kubernetes.io/instance: shop}") }
		pod := "---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: bare\nspec: {containers: [{name: main, image: x}]}\n"
		service := strings.Replace(serviceYAML("bare", "{port: 80}"), "{app: bare}", "{app.kubernetes.io/instance: shop}", 1)
		e.Await("ServiceAccount/default")
		e.Apply("argocd-server", applicationYAML("shop", "https://git.example.com", "path: .", ""))
		e.Patch("argocd-application-controller", appRef+"shop", "{status: {resources: [{kind: ConfigMap, namespace: $NS, name: a}, "+
			"{kind: ConfigMap, namespace: $NS, name: b}, {kind: ConfigMap, namespace: $NS, name: c}, {kind: Pod, namespace: $NS, name: bare}]}}")
		createAs(e, "argocd-controller", "configmaps", tracked(own)+tracked(configMapYAML("b", "1"))+
			annotated(tracked(configMapYAML("c", "1")), "argocd.argoproj.io/tracking-id: 'shop:/ConfigMap:$NS/c'"))
		createAs(e, "argocd-controller", "pods", tracked(pod))
		e.Repo.Commit(files{"all.yaml": own + tracked(configMapYAML("b", "1")) + configMapYAML("c", "1") + pod + service})
		e.Sync("--adopt", "--wait=false").Exit(0).Says("ConfigMap/b keeps the label app.kubernetes.io/instance, since git sets it", "since a selector uses it")
		e.WantField("ConfigMap/a", label, "")
		for _, ref := range []string{"ConfigMap/b", "ConfigMap/c", "Pod/bare"} {
			e.WantField(ref, label, "shop")
		}
	})
}

func TestAdoptionReplacesNoValueWithAVariable(t *testing.T) {
	e := newEnv(t)
	const script = "echo ${HOME}"
	secret := func(password string) string {
		return "---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData: {password: '" + password + "'}\n"
	}
	e.Apply("kustomize-controller", deploymentYAML("web", "example.com/postgres:1")+configMapYAML("script", script)+secret("hunter2hunter2"))
	e.Repo.Commit(files{
		"web.yaml": deploymentYAML("web", "example.com/${DB}:1"), "db.yaml": secret("${PASSWORD}"), "script.yaml": configMapYAML("script", "echo $${HOME}"),
	})
	e.Sync("--adopt").Exit(2).Wrote(0).Omits("hunter2", "PASSWORD").
		Says("spec.template.spec.containers[0].image holds the variable ${DB}", "data.password holds a ${...}", "data.value holds the variable $${HOME}", "--expand")
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "example.com/postgres:1"), "db.yaml": secret("hunter2hunter2"), "script.yaml": configMapYAML("script", script+"; date")})
	e.Sync("--adopt").Exit(0)
}

func TestAReleaseGoesBackToHelm(t *testing.T) {
	needPrograms(t, "helm")
	e := newEnv(t)
	e.Repo.Commit(files{
		"Chart.yaml":       "{apiVersion: v2, name: web, version: 1.0.0}",
		"values.yaml":      "{value: one, extra: true}",
		"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  value: {{ .Values.value }}\n{{ if .Values.extra }}  extra: x{{ end }}\n",
	})
	helm := "helm upgrade --install app " + e.Repo.Dir + " -n $NS "
	e.Shell(helm).Exit(0)
	uid := e.Field("ConfigMap/a", ".metadata.uid")
	e.Sync("--adopt").Exit(0)
	e.Evenkeel("delete", "app", "--orphan").Exit(0)
	if owned := e.Field("ConfigMap/a", `.metadata.managedFields[?(@.manager=="evenkeel/app")].fieldsV1`); strings.Contains(owned, "f:data") {
		t.Fatalf("the bundle still owns %s", owned)
	}

	e.Shell(helm + "--take-ownership").Exit(0)
	e.Shell(helm + "--set value=two,extra=false").Exit(0)
	e.WantField("ConfigMap/a", ".data", `{"value":"two"}`)
	e.WantField("ConfigMap/a", ".metadata.uid", uid)
}
