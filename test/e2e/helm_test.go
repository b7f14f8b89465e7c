package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

const (
	helmRandom = "{{ randAlphaNum 16 | quote }}"
	helmStore  = "Secret/$STATE/evenkeel-generated-app"
)

// helmChart commits a chart at the root of the repository, with these templates.
func helmChart(e *env, values string, templates files) {
	all := files{"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n", "values.yaml": values}
	for name, text := range templates {
		all["templates/"+name] = text
	}
	e.Repo.Commit(all)
}

func helmObject(kind, name string, data ...string) string {
	field := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[kind]
	return fmt.Sprintf("---\napiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n%s:\n  %s\n", kind, name, field, strings.Join(data, "\n  "))
}

func helmSecretValue(e *env, ref, key string) string {
	e.T.Helper()
	return string(storedBytes(e, ref, ".data."+key))
}

// helmWritesNothing also counts evenkeel's own state, apart from its Lease.
func helmWritesNothing(c *command) {
	c.e.T.Helper()
	if writes := c.Requests().Writes().Where(func(r controlplane.Request) bool { return r.Resource != "leases" }); len(writes) > 0 {
		c.e.T.Fatalf("%s wrote:%v", c, writes)
	}
}

func TestHelmCorpusInstallsAndStaysPut(t *testing.T) {
	charts := corpus(t, ".")
	// The charts' webhooks intercept everyone's objects.
	root := newPrivateEnv(t, controlplane.Options{})
	for _, c := range []struct{ name, set, secret string }{
		{"ingress-nginx", "controller.service.type=ClusterIP", ""},
		{"opentelemetry-operator-chart", "admissionWebhooks.certManager.enabled=false", "app-opentelemetry-operator-controller-manager-service-cert"},
		{"aws-load-balancer-controller", "clusterName=test", "aws-load-balancer-tls"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := root.Another(t)
			run := func(verb string) *command {
				if err := os.RemoveAll(filepath.Join(e.Home, ".cache")); err != nil {
					t.Fatal(err)
				}
				return e.Evenkeel(verb, filepath.Join(charts, c.name, "chart"), "--name", "app", "-n", e.Namespace+"-new", "--set", c.set)
			}
			first := run("sync").Exit(0)
			in := e.In(e.Namespace + "-new")
			if c.secret != "" {
				in.WantField("Secret/"+c.secret, ".type", "kubernetes.io/tls")
			} else if jobs := helmJobsCreated(first); len(jobs) != 2 || len(in.List("Job")) > 0 {
				t.Errorf("ran the Jobs %q, and left %d", jobs, len(in.List("Job")))
			}
			for range 10 {
				helmWritesNothing(run("sync").Exit(0))
			}
			helmWritesNothing(run("diff").Exit(0))
			if n := len(in.List("ReplicaSet")); n != 1 {
				t.Errorf("%d ReplicaSets", n)
			}
		})
	}
}

func TestHelmSecondRandomCallLeavesTheFirst(t *testing.T) {
	e := newEnv(t)
	web := strings.Replace(deploymentYAML("web", "web:1"), "      labels:",
		"      annotations: {sum: '{{ include (print .Template.BasePath \"/secret.yaml\") . | sha256sum }}'}\n      labels:", 1)
	helmChart(e, "note: a", files{
		"secret.yaml": helmObject("Secret", "db", "password: "+helmRandom), "web.yaml": web,
		"note.yaml": helmObject("ConfigMap", "note", "note: {{ .Values.note }}"),
	})
	helmWritesNothing(e.Diff().Exit(1))
	e.Sync().Exit(0)
	password := helmSecretValue(e, "Secret/db", "password")
	helmWritesNothing(e.Sync().Exit(0))
	e.Diff().Exit(0)

	e.Diff("--set", "note=b").Exit(1).Prints("ConfigMap/note").Omits("Secret/", "Deployment/")
	e.Sync("--set", "note=b").Exit(0).Wrote(1)

	e.Repo.Edit("templates/secret.yaml", "password:", "admin: "+helmRandom+"\n  password:")
	helmWritesNothing(e.Diff().Exit(1).Omits(password))
	e.Sync().Exit(0).Omits(password)
	if now, admin := helmSecretValue(e, "Secret/db", "password"), helmSecretValue(e, "Secret/db", "admin"); now != password || admin == password {
		t.Errorf("the password was %q and is %q; the new one is %q", password, now, admin)
	}
	if n := e.ReplicaSets("web"); n != 2 {
		t.Errorf("%d ReplicaSets, want one more for the one real change of the Secret", n)
	}

	e.Delete("Secret/db")
	e.Sync().Exit(0).Wrote(1)
	if now := helmSecretValue(e, "Secret/db", "password"); now != password {
		t.Errorf("repaired with %q, want %q", now, password)
	}
	e.Repo.Edit("values.yaml", "note: a", "note: c")
	e.Evenkeel(e.Args("diff", "--base", "HEAD~1")...).Exit(1).Prints("ConfigMap/note").Omits("Secret/", "Deployment/")
}

func TestHelmDiffLeaksNoLookedUpValue(t *testing.T) {
	e := newEnv(t)
	const first, second = "hunter2-first", "hunter2-second"
	silent := func(c *command) *command {
		t.Helper()
		return c.Omits("hunter2", base64.StdEncoding.EncodeToString([]byte("hunter"))) // Six bytes encode alike in front of any others.
	}
	diff := func(names ...string) {
		t.Helper()
		for _, format := range []string{"text", "json", "markdown"} {
			silent(e.Diff("-o", format).Exit(1).Prints(names...))
		}
	}
	const get = `{{ $p := dig "data" "p" "" (lookup "v1" "Secret" .Release.Namespace "source") }}` + "\n"
	e.Apply("someone", helmObject("Secret", "source", "p: "+first))
	helmChart(e, "", files{
		"copy.yaml":  get + helmObject("ConfigMap", "copy", "plain: {{ b64dec $p | quote }}", "coded: {{ quote $p }}"),
		"only.yaml":  get + "{{ if $p }}\n" + helmObject("ConfigMap", "only", "plain: {{ b64dec $p }}") + "{{ end }}",
		"other.yaml": configMapYAML("other", "public"),
	})
	diff("copy", "only", "public")
	silent(e.Sync().Exit(0))
	e.WantField("ConfigMap/copy", ".data.plain", first)
	e.Diff().Exit(0)

	e.Apply("someone", helmObject("Secret", "source", "p: "+second))
	diff("copy", "data.plain")
	silent(e.Sync().Exit(0).Wrote(2))

	// Now the value is on the live side alone: in a change, and in a prune.
	e.Delete("Secret/source")
	diff("copy", "only")

	e.Apply("someone", helmObject("Secret", "source", "p: "+second+"!"))
	for _, broken := range []string{
		`{{ if $p }}{{ fail (b64dec $p) }}{{ end }}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: bad, labels: {a: "{{ b64dec $p }}"}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: bad, annotations: {helm.sh/hook: pre-upgrade}, labels: {a: "{{ b64dec $p }}"}}}`,
	} {
		e.Repo.Commit(files{"templates/bad.yaml": get + broken})
		silent(e.Diff().Prints("bad"))
		silent(e.Sync().Exit(2).Says("bad"))
		silent(e.Evenkeel("status"))
		if inventory := e.Field("ConfigMap/$STATE/evenkeel-inventory-app", ".data"); inventory == "" || strings.Contains(inventory, "hunter2") {
			t.Errorf("the inventory: %s", inventory)
		}
	}
}

func TestHelmInstallThenUpgrade(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "v: a", files{"a.yaml": helmObject("ConfigMap", "a", "is: {{ .Values.v }}-{{ .Release.IsInstall }}-{{ .Release.IsUpgrade }}-{{ .Release.Revision }}")})
	e.Sync().Exit(0)
	helmWritesNothing(e.Sync().Exit(0))
	e.Repo.Commit(files{"README.md": "news", "values.yaml": "v: a # a comment"})
	e.Sync().Exit(0).Wrote(0)
	e.WantField("ConfigMap/a", ".data.is", "a-true-false-1")

	for revision, v := range []string{"b", "c"} {
		e.Sync("--set", "v="+v).Exit(0)
		helmWritesNothing(e.Sync("--set", "v="+v).Exit(0))
		e.WantField("ConfigMap/a", ".data.is", fmt.Sprint(v, "-false-true-", revision+2))
	}
}

func helmCRD(version string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: ` + version + `, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
}

func TestHelmUpgradesAndMigratesCRDs(t *testing.T) {
	e := newEnv(t)
	e.Repo.Write(files{"crds/widgets.yaml": helmCRD("v1alpha1")})
	helmChart(e, "", files{"a.yaml": helmObject("ConfigMap", "a", `has: "{{ .Capabilities.APIVersions.Has "$GROUP/v1alpha1" }}"`)})
	e.Sync().Exit(0)
	e.WantField("ConfigMap/a", ".data.has", "true")
	helmWritesNothing(e.Sync().Exit(0))

	e.Apply("someone", `{apiVersion: $GROUP/v1alpha1, kind: Widget, metadata: {name: w}, spec: {colour: red}}`)
	e.Repo.Commit(files{"crds/widgets.yaml": helmCRD("v1")})
	e.Sync().Exit(0)
	e.WantField("CustomResourceDefinition/widgets.$GROUP", ".status.storedVersions", `["v1"]`)
	e.WantField("widgets.v1.$GROUP/w", ".spec.colour", "red")
}

func TestHelmLostValuesAreNotReplacedSilently(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"a.yaml": helmObject("Secret", "db", "p: "+helmRandom)})
	e.Sync().Exit(0)
	password := helmSecretValue(e, "Secret/db", "p")

	e.Delete(helmStore)
	e.Sync().Exit(2).Says("Secret/db: data.p", "create secret generic evenkeel-generated-app").Wrote(0)
	e.Apply("kubectl-create", `{apiVersion: v1, kind: Secret, metadata: {namespace: $STATE, name: evenkeel-generated-app}}`)
	e.Sync().Exit(0).Wrote(1)
	if helmSecretValue(e, "Secret/db", "p") == password {
		t.Error("the password is not new")
	}
	helmWritesNothing(e.Sync().Exit(0))
}

func TestHelmRacingFirstSyncsAgree(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"a.yaml": `{{ $ca := genCA "ca" 30 }}` + "\n" + helmObject("Secret", "db", "p: "+helmRandom, "ca: {{ quote $ca.Cert }}")})
	mark := e.Mark()
	for _, c := range []*command{e.Start(e.Args("sync")...), e.Start(e.Args("sync")...), e.Start(e.Args("sync")...)} {
		c.Exit(0)
	}
	if writes := e.Writes(mark); len(writes) != 1 {
		t.Errorf("want one write, of one set of values:%v", writes)
	}
	helmWritesNothing(e.Sync().Exit(0))
}

func TestHelmRenewsACertificate(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"a.yaml": `{{ $c := genSelfSignedCert "web" nil nil 30 }}` + "\n" +
		helmObject("Secret", "tls", "crt: {{ quote $c.Cert }}", "key: {{ quote $c.Key }}")})
	e.Sync().Exit(0)
	crt := helmSecretValue(e, "Secret/tls", "crt")
	key := helmSecretValue(e, "Secret/tls", "key")

	// Of a life of 100 days, the 30 that are left are less than a third.
	aged := strings.Replace(helmSecretValue(e, helmStore, `values\.json`), `"days":30`, `"days":100`, 1)
	e.Patch("test", helmStore, fmt.Sprintf(`{stringData: {values.json: %q}}`, aged))
	helmWritesNothing(e.Diff().Exit(1).Prints("data.crt").Omits("data.key"))
	e.Sync().Exit(0).Wrote(1)
	if helmSecretValue(e, "Secret/tls", "crt") == crt || helmSecretValue(e, "Secret/tls", "key") != key {
		t.Error("want a new certificate for the same key")
	}
	helmWritesNothing(e.Sync().Exit(0))
}

func TestHelmSeesWhatItDependsOn(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	helmChart(e, "", files{"a.yaml": `{{ if not (.Capabilities.APIVersions.Has "$GROUP/v1/Widget") }}{{ fail "install the operator first" }}{{ end }}` + "\n" +
		helmObject("ConfigMap", "a", `found: {{ (lookup "v1" "ConfigMap" .Release.Namespace "base").data.value }}`)})
	e.Repo.Commit(files{
		"base/all.yaml": helmCRD("v1") + "\n" + configMapYAML("base", "there"),
		"evenkeel.yaml": `{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [
  {name: app, path: ., namespace: $NS, dependsOn: [base]}, {name: base, path: base, namespace: $NS}]}`,
	})
	e.Sync().Exit(0)
	e.WantField("ConfigMap/a", ".data.found", "there")
	helmWritesNothing(e.Sync().Exit(0))
}

func TestHelmRunRendersAFailedChartAgain(t *testing.T) {
	e := newEnv(t)
	helmChart(e, "", files{"a.yaml": helmObject("ConfigMap", "a",
		`found: {{ lookup "v1" "ConfigMap" .Release.Namespace "base" | dig "data" "value" "" | required "no base yet" }}`)})
	e.Run().AwaitSays("no base yet")
	e.Apply("someone", configMapYAML("base", "there"))
	e.AwaitField("ConfigMap/a", ".data.found", "there")
}

func TestHelmExample(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.CommitDir(filepath.Join("..", "..", "examples", "helm"), ".")
	e.Repo.Edit("evenkeel.yaml", "namespace: guestbook", "namespace: "+e.Namespace)
	e.Evenkeel("render", e.Repo.URL).Exit(0).Prints("kind: Job", "replicas: 2", "Welcome to production").Says("new at every render")
	e.Sync().Exit(0).Says("pre-install hook succeeded")
	helmWritesNothing(e.Sync().Exit(0))
	e.Diff().Exit(0)

	e.Repo.Edit("production.yaml", "Welcome to", "Hello from")
	if writes := e.Sync().Exit(0).Says("pre-upgrade hook succeeded").Writes(); len(writes.For("secrets")) > 0 || e.ReplicaSets("guestbook") != 2 {
		t.Errorf("want the pods rolled and the Secret left alone:%v", writes)
	}
	e.Evenkeel("delete", "guestbook").Exit(0)
	if e.Exists("Secret/guestbook") || e.Exists("Secret/$STATE/evenkeel-generated-guestbook") {
		t.Error("a Secret is left")
	}
}
