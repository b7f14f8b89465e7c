package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

// installBuild builds a user's kustomization that has manifests/ beside it. The
// suffix keeps the tests' ClusterRoleBindings apart.
func installBuild(e *env, kustomization string) string {
	e.T.Helper()
	dir := e.T.TempDir()
	e.must(os.CopyFS(dir, os.DirFS("testdata/install")))
	e.must(os.CopyFS(filepath.Join(dir, "manifests"), os.DirFS(filepath.Join(checkout, "manifests"))))
	kustomization = e.Expand("namespace: $NS\nnameSuffix: -$NS\n" + kustomization)
	e.must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(kustomization), 0o644))
	return installKustomize(e.T, dir)
}

func installKustomize(t *testing.T, dir string) string {
	t.Helper()
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		t.Fatal(err)
	}
	text, err := objects.AsYaml()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// installSettings points evenkeel at the test's repository.
func installSettings(e *env, behavior string) string {
	return fmt.Sprintf("configMapGenerator: [{name: evenkeel, behavior: %s, literals: [%q, EVENKEEL_NAME=app, EVENKEEL_INTERVAL=200ms]}]\n",
		behavior, "EVENKEEL_SOURCE="+e.Repo.URL)
}

// installPod checks that restricted Pod Security admits a workload's pod, and
// returns its spec and its evenkeel container.
func installPod(e *env, workload string) (corev1.PodSpec, corev1.Container) {
	e.T.Helper()
	e.Patch("test", "Namespace/$NS", `{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
	path := ".spec.template.spec"
	if strings.HasPrefix(workload, "CronJob/") {
		path = ".spec.jobTemplate" + path
	}
	text := e.Field(workload+"-$NS", path)
	pod := `{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: ` + text + `}`
	e.Eventually("a pod that may run as root is refused", func() bool {
		err := e.TryApply("test", strings.NewReplacer(`"runAsNonRoot":true`, `"runAsNonRoot":false`, "name: probe", "name: root").Replace(pod))
		if err == nil {
			e.Delete("Pod/root")
		}
		return err != nil && strings.Contains(err.Error(), "PodSecurity")
	})
	e.Apply("test", pod)

	var spec corev1.PodSpec
	e.must(json.Unmarshal([]byte(text), &spec))
	c := spec.Containers[len(spec.Containers)-1]
	if c.Name != "evenkeel" || !*c.SecurityContext.ReadOnlyRootFilesystem || len(c.Resources.Requests) != 2 {
		e.T.Fatalf("want evenkeel last, with a read-only root and requests; got %+v", c)
	}
	for _, name := range []string{"git", "registry", "keys"} {
		volume := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool {
			return v.Secret != nil && v.Secret.SecretName == "evenkeel-"+name && *v.Secret.Optional
		})
		mounted := volume >= 0 && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.Name == spec.Volumes[volume].Name && m.MountPath == "/etc/evenkeel/"+name
		})
		// Argo CD's plugin has no arguments, and is given its files.
		if !mounted && len(c.Args) > 0 {
			e.T.Errorf("the optional Secret evenkeel-%s is not mounted where docs/install.md says", name)
		}
	}
	return spec, c
}

// installStart runs a workload's container as a kubelet would: with its arguments,
// its environment and its ServiceAccount. Only its /tmp and its address are moved.
func installStart(e *env, workload string) *command {
	e.T.Helper()
	spec, c := installPod(e, workload)
	e.User = e.CP.ServiceAccount(e.T, e.Namespace, spec.ServiceAccountName)
	var settings map[string]string
	if from := c.EnvFrom[0].ConfigMapRef; e.Exists("ConfigMap/"+from.Name) || from.Optional == nil || !*from.Optional {
		e.must(json.Unmarshal([]byte(e.Field("ConfigMap/"+from.Name, ".data")), &settings))
	}
	for key, value := range settings {
		e.Env = append(e.Env, key+"="+value)
	}
	for _, variable := range c.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
			variable.Value = e.Field("Pod/probe", "."+variable.ValueFrom.FieldRef.FieldPath)
		}
		e.Env = append(e.Env, variable.Name+"="+variable.Value)
	}
	address := e.FreeAddress()
	for i := range c.Args {
		c.Args[i] = strings.ReplaceAll(c.Args[i], "=/tmp", "="+e.Home)
		for _, port := range c.Ports {
			c.Args[i] = strings.ReplaceAll(c.Args[i], fmt.Sprint("=:", port.ContainerPort), "="+address)
		}
	}
	started := e.Start(c.Args...)
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe} {
		e.Eventually("the probes pass", func() bool {
			if probe == nil {
				return true
			}
			if !started.Running() {
				e.T.Fatal("evenkeel ended")
			}
			status, _ := httpGet(address, probe.HTTPGet.Path)
			return status == http.StatusOK
		})
	}
	return started
}

func installWantNothingDenied(c *command) {
	c.e.T.Helper()
	denied := c.Requests().Where(func(r controlplane.Request) bool {
		// evenkeel tries a list across namespaces before it falls back to each one.
		return r.Code == http.StatusForbidden && (r.Verb != "list" || r.Namespace != "")
	})
	if len(denied) > 0 {
		c.e.T.Errorf("the shipped rights are not enough:%v", denied)
	}
}

// installApp has a certificate, and suits a namespace under restricted Pod Security.
var installApp = files{
	"old.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: $NS}}`,
	"app.yaml": `apiVersion: v1
kind: Service
metadata: {name: web, namespace: $NS, annotations: {evenkeel.dev/serving-cert: web-tls}}
spec: {selector: {app: web}, ports: [{port: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: $NS}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - {name: main, image: "web:1", securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
`}

func TestInstallCronJob(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(installApp)
	e.Repo.Commit(files{"role.yaml": `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
  rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get]}]}`})
	e.Apply("kubectl", installBuild(e, "resources: [manifests/cronjob]\n"+installSettings(e, "merge")))
	installWantNothingDenied(installStart(e, "CronJob/evenkeel").Exit(0))
	e.WantField("Deployment/web", ".status.availableReplicas", "1")
	e.Get("ClusterRole/$NS")
	e.Get("Secret/web-tls")
	if e.Exists("Namespace/$STATE") {
		t.Error("the state is not in the pod's namespace")
	}
}

func installSyncsRepairsAndPrunes(e *env) {
	e.T.Helper()
	e.Repo.Commit(installApp)
	run := installStart(e, "Deployment/evenkeel")
	e.AwaitField("Deployment/web", ".status.availableReplicas", "1")
	e.Await("Secret/web-tls")
	e.Await("ConfigMap/old")
	e.Patch("kubectl-set", "Deployment/web", `{spec: {template: {spec: {containers: [{name: main, image: "web:2"}]}}}}`)
	e.AwaitField("Deployment/web", ".spec.template.spec.containers[0].image", "web:1")
	e.Repo.Remove("old.yaml")
	e.AwaitGone("ConfigMap/old")
	installWantNothingDenied(run.Stop().Exit(0))
}

func TestInstallDeployment(t *testing.T) {
	e := newEnv(t)
	e.Apply("kubectl", installBuild(e, "resources: [manifests/deployment]\n"+installSettings(e, "merge")))
	installSyncsRepairsAndPrunes(e)
}

func TestInstallInOneNamespace(t *testing.T) {
	e := newEnv(t)
	e.Apply("test", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}, subjects: [{kind: User, name: $NS-tenant}]}`)
	tenant := kube.New(t, e.CP.User(t, e.Namespace+"-tenant").Config, e.Namespace)
	objects := installBuild(e, "resources: [manifests/one-namespace]\n"+installSettings(e, "merge"))
	e.Eventually("the tenant is an admin", func() bool { return tenant.TryApply("test", configMapYAML("mine", "")) == nil })
	tenant.Apply("kubectl", objects)
	installSyncsRepairsAndPrunes(e)
}

func TestInstallSidecars(t *testing.T) {
	t.Parallel()
	for component, workload := range map[string]string{
		"flux":   "Deployment/kustomize-controller",
		"argocd": "StatefulSet/argocd-application-controller",
	} {
		t.Run(component, func(t *testing.T) {
			e := newEnv(t)
			e.Repo.Commit(installApp)
			e.Apply("kubectl", installBuild(e, "resources: [neighbours.yaml]\ncomponents: [manifests/"+component+"]\n"+installSettings(e, "create")))
			run := installStart(e, workload)
			e.Apply("neighbour", installApp["app.yaml"])
			e.Await("Secret/web-tls")
			installWantNothingDenied(run.Stop().Exit(0))
			if e.Exists("ConfigMap/old") {
				t.Error("the sidecar applied the repository")
			}
		})
	}
}

func TestInstallSidecarWithNoSettings(t *testing.T) {
	e := newNeighbourlyEnv(t)
	flux := newFluxStandIn(e)
	installWidgets(e)
	flux.Publish(files{"operator/crd.yaml": newWidgets})
	e.Apply("flux", kustomizationYAML("operator", "./operator", "")+migrateService)
	e.Apply("kubectl", installBuild(e, "resources: [neighbours.yaml]\ncomponents: [manifests/flux]\n"))
	run := installStart(e, "Deployment/kustomize-controller").AwaitSays("asked to try again").AwaitSays("certificate issued")
	installWantNothingDenied(run.Stop().Exit(0))
}

func TestInstallArgoCDPlugin(t *testing.T) {
	e := newEnv(t)
	e.Apply("kubectl", installBuild(e, "resources: [neighbours.yaml]\ncomponents: [manifests/argocd-plugin]\n"))
	spec, _ := installPod(e, "Deployment/argocd-repo-server")
	volume := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil })]
	var plugin struct {
		Spec struct{ Generate struct{ Args []string } }
	}
	e.must(yaml.Unmarshal([]byte(e.Field("ConfigMap/"+volume.ConfigMap.Name, `.data.plugin\.yaml`)), &plugin))

	// Argo CD runs the plugin in a copy of the application's directory, with no cluster.
	generate := func(dir string) *command {
		app := *e
		app.Home = filepath.Join(t.TempDir(), "app")
		e.must(os.CopyFS(app.Home, os.DirFS(dir)))
		app.Env = []string{"KUBECONFIG=", "ARGOCD_APP_NAME=argocd_shop.eu", "ARGOCD_APP_NAMESPACE=destination",
			"KUBE_VERSION=1.31.2", "KUBE_API_VERSIONS=v1,apps/v1,example.com/v1,example.com/v1/Widget"}
		args := strings.ReplaceAll(strings.Join(plugin.Spec.Generate.Args, "\n"), "=/tmp", "="+e.Home)
		return app.Evenkeel(strings.Split(args, "\n")...)
	}
	dir := func(content files) string {
		repo := gitrepo.New(t)
		repo.Write(content)
		e.must(os.RemoveAll(filepath.Join(repo.Dir, ".git")))
		return repo.Dir
	}

	var kinds []string
	for _, u := range e.Parse(generate(filepath.Join(checkout, "examples/olm/bundle")).Exit(0).Stdout()) {
		kinds = append(kinds, u.GetKind()+"/"+u.GetNamespace())
	}
	if !slices.Contains(kinds, "Deployment/destination") || !slices.Contains(kinds, "CustomResourceDefinition/") {
		t.Errorf("an OLM bundle gave %v", kinds)
	}
	generate(dir(files{
		"Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
		"templates/a.yaml": configMapYAML("{{ .Release.Name }}",
			"{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has `example.com/v1/Widget` }}"),
	})).Exit(0).Prints("name: shop-eu\n", "31 true")

	generate(dir(files{
		"evenkeel.yaml": "{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [{name: a, path: a, namespace: configured}]}",
		"a/a.yaml":      configMapYAML("a", ""),
	})).Exit(0).Prints("namespace: configured")

	// With pruning on, Argo CD would take empty output and exit 0 as "delete everything".
	for _, content := range []files{{"README.md": "Nothing yet."}, {"a.yaml": configMapYAML("a", ""), "b.yaml": "kind: ["}} {
		if out := generate(dir(content)).Exit(2).Stdout(); out != "" {
			t.Errorf("a failed render printed %q", out)
		}
	}
}

func TestInstallExampleNamesItsSource(t *testing.T) {
	e := newEnv(t)
	text := installKustomize(e.T, filepath.Join(checkout, "examples/install"))
	for _, want := range []string{"EVENKEEL_SOURCE: https://git.example.com/", "image: registry.example.com/evenkeel:"} {
		if !hasPhrase(text, want) {
			t.Errorf("the example lacks %q", want)
		}
	}
}
