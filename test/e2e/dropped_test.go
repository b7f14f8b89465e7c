package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
)

const (
	accountYAML = "---\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: robot\n"
	accountPath = ".spec.template.spec.serviceAccountName"
	envPath     = ".spec.template.spec.containers[0].env"
)

// schemaCRD returns a CRD for Widget whose spec has the given schema, less its type.
func schemaCRD(spec string) string {
	return strings.Replace(crdYAML(false), "x-kubernetes-preserve-unknown-fields: true", spec, 1)
}

// Removes checks that a diff takes out each of the lines.
func (c *command) Removes(lines ...string) *command {
	c.e.T.Helper()
	for _, line := range lines {
		if !regexp.MustCompile(`(?m)^- *` + regexp.QuoteMeta(line) + `$`).MatchString(c.Stdout()) {
			c.e.T.Fatalf("%s does not remove %q", c, line)
		}
	}
	return c
}

func TestAServiceAccountThatLeavesGitLeavesThePods(t *testing.T) {
	shared := newEnv(t)
	for name, c := range map[string]struct{ before, after, want string }{
		"dropped":             {"serviceAccountName: robot", "", ""},
		"emptied":             {"serviceAccountName: robot", `serviceAccountName: ""`, ""},
		"old name dropped":    {"serviceAccount: robot", "", ""},
		"old name changed":    {"serviceAccount: robot", "serviceAccount: default", "default"},
		"new name becomes it": {"serviceAccountName: robot", "serviceAccount: default", "default"},
	} {
		t.Run(name, func(t *testing.T) {
			e := shared.Another(t)
			e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1") + "      " + c.before + "\n" + accountYAML})
			e.Sync().Exit(0)
			e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:2") + "      " + c.after + "\n"})
			e.Diff().Exit(1).Removes("serviceAccountName: robot")
			e.Diff("--read-only").Exit(1).Removes("serviceAccountName: robot")
			e.Sync().Exit(0).Says("ServiceAccount/robot pruned").Omits("warning")
			e.WantField("Deployment/web", accountPath, c.want)
			if got := e.ReplicaSets("web"); got != 2 {
				t.Errorf("one commit made %d rollouts", got-1)
			}
			e.Sync("--verify").Exit(0).Wrote(0)
		})
	}
}

func TestAnAccountThatSomeoneElseSetIsLeft(t *testing.T) {
	e := newEnv(t)
	e.Apply("test", accountYAML)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync().Exit(0)
	e.Patch("kubectl-set", "Deployment/web", `{spec: {template: {spec: {serviceAccountName: robot}}}}`)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:2")})
	e.Sync().Exit(0).Wrote(1)
	e.WantField("Deployment/web", accountPath, "robot")
}

func TestAHotFixThatGitTookUpGoesWithGit(t *testing.T) {
	e := newEnv(t)
	web := deploymentYAML("web", "web:1")
	e.Repo.Commit(files{"web.yaml": web})
	e.Sync().Exit(0)
	e.Patch("kubectl-set", "Deployment/web", `{spec: {template: {spec: {containers: [{name: main, image: "web:1", env: [{name: A, value: a}, {name: B, value: b}]}]}}}}`)
	e.Repo.Commit(files{"web.yaml": web + "        env: [{name: A, value: a}]\n"})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"web.yaml": web})
	e.Sync().Exit(0).Omits("warning")
	e.WantField("Deployment/web", envPath+"[*].name", "B")
}

func TestAValueThatAControllerAlsoSetsStaysWithWhatItNames(t *testing.T) {
	e := newEnv(t)
	web := deploymentYAML("web", "web:1")
	e.Repo.Commit(files{"web.yaml": web + "      serviceAccountName: robot\n" + accountYAML})
	e.Sync().Exit(0)
	e.Apply("injector", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {serviceAccountName: robot}}}}`)
	e.Repo.Commit(files{"web.yaml": web})
	const kept = "ServiceAccount/robot is kept, not pruned: $NS/Deployment/web still names it"
	e.Diff().Prints("still names it")
	e.Sync().Exit(0).Says("spec.template.spec.serviceAccountName has left git, and stays: injector sets it too", kept)
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:2")})
	e.Sync().Exit(0).Says(kept)
	e.Get("ServiceAccount/robot")

	e.Patch("injector", "Deployment/web", `{spec: {template: {spec: {serviceAccountName: default}}}}`)
	e.Sync().Exit(0).Says("ServiceAccount/robot pruned")
}

func TestValuesThatTheServerKeeps(t *testing.T) {
	e := newEnv(t)
	plain := serviceYAML("s", "{port: 80}")
	e.Repo.Commit(files{
		"s.yaml":   plain + "  clusterIP: None\n",
		"f.yaml":   serviceYAML("f", "{port: 80}") + "  ipFamilyPolicy: PreferDualStack\n",
		"web.yaml": deploymentYAML("web", "web:1") + "        imagePullPolicy: IfNotPresent\n",
	})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"s.yaml": plain, "f.yaml": serviceYAML("f", "{port: 80}"), "web.yaml": deploymentYAML("web", "web:1")})
	e.Sync().Exit(2).Omits("imagePullPolicy").Says(
		"spec.clusterIP has left git, and cannot go", `evenkeel.dev/replace: "true"`,
		"spec.ipFamilyPolicy has left git, and stays: the server keeps it",
	)
	e.Repo.Commit(files{"s.yaml": annotated(plain, `evenkeel.dev/replace: "true"`)})
	e.Sync().Exit(0).Says("Service/s replaced")
	if e.Field("Service/s", ".spec.clusterIP") == "None" {
		t.Error("the Service is still headless")
	}
}

func TestAnItemGoesFromAListThatWasOnceAtomic(t *testing.T) {
	shared := newEnv(t)
	const item = "{type: object, required: [name], properties: {name: {type: string}, size: {type: integer}}}"
	atomic := schemaCRD("properties: {items: {type: array, items: " + item + "}, tags: {type: array, items: {type: string}}, " +
		"pairs: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}}")
	keyed := schemaCRD("properties: {items: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: " + item + "}, " +
		"tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}, pairs: {type: object, additionalProperties: {type: string}}}")
	_, version, _ := strings.Cut(keyed, "  versions:\n")
	keyed += strings.NewReplacer("name: v1", "name: v2", "storage: true", "storage: false").Replace(version)
	for _, name := range []string{"later commit", "same commit", "new version"} {
		t.Run(name, func(t *testing.T) {
			e := shared.Another(t)
			e.Repo.Commit(files{"crd.yaml": atomic, "w.yaml": widgetYAML("w", "{items: [{name: a, size: 1}, {name: b}], tags: [c, d], pairs: {e: f, g: h}}")})
			e.Sync().Exit(0)
			e.Repo.Commit(files{"crd.yaml": keyed})
			if name != "same commit" {
				e.Sync().Exit(0)
				e.Eventually("the server merges by key", func() bool {
					return e.TryApply("probe", widgetYAML("probe", "{tags: [x, x]}")) != nil
				})
			}
			next := widgetYAML("w", "{items: [{name: a}], tags: [d], pairs: {i: j}}")
			if name == "new version" {
				next = strings.Replace(next, "/v1", "/v2", 1)
			}
			e.Repo.Commit(files{"w.yaml": next})
			e.Diff().Exit(1).Removes("- name: b", "size: 1", "g: h", "- c")
			e.Sync().Exit(0).Omits("warning")
			e.WantField(widgetRef("w"), ".spec", `{"items":[{"name":"a"}],"pairs":{"i":"j"},"tags":["d"]}`)
			e.Sync("--verify").Exit(0).Wrote(0)
		})
	}
}

func TestWhatAWebhookPutInAnEmptyMapIsNotGits(t *testing.T) {
	e := newEnv(t)
	e.Apply("test", crdYAML(false))
	e.AwaitKind("Widget.$GROUP")
	hook := newAdmitter(e)
	e.Apply("test", hook.yaml("Mutating", "$GROUP", "widgets"))
	hook.serve(func(r *admissionv1.AdmissionRequest) string {
		if r.Operation != admissionv1.Create {
			return ""
		}
		return `[{"op": "add", "path": "/spec/auth", "value": {"mode": "a", "token": "t"}}]`
	})
	probes := 0
	e.Eventually("the webhook is called", func() bool {
		probes++
		name := fmt.Sprint("probe", probes)
		return e.TryApply("test", widgetYAML(name, "{}")) == nil && e.Field(widgetRef(name), ".spec.auth.token") == "t"
	})
	e.Repo.Commit(files{"w.yaml": widgetYAML("w", "{auth: {}}")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"w.yaml": widgetYAML("w", "{auth: {mode: b}}")})
	e.Sync().Exit(0).Wrote(1)
	e.WantField(widgetRef("w"), ".spec.auth", `{"mode":"b","token":"t"}`)
}

func TestAKeyWithNoValueInACustomResource(t *testing.T) {
	shared := newEnv(t)
	crd := schemaCRD("properties: {size: {type: integer}, colour: {type: string, default: red}, note: {type: string, nullable: true}, " +
		"pairs: {type: object, additionalProperties: {type: string}}, list: {type: array, items: {type: object, properties: {a: {type: object}}}}, " +
		"free: {type: object, x-kubernetes-preserve-unknown-fields: true}}")
	widget := widgetYAML("w", "{size: , colour: , note: , pairs: {a: , b: c}, list: [{a: }], free: {a: }}")
	widget = withMetadata(widget, "finalizers:\n  annotations:") + "status:\n"
	for _, name := range []string{"CRD in git", "CRD in the cluster"} {
		t.Run(name, func(t *testing.T) {
			e := shared.Another(t)
			if name == "CRD in git" {
				e.Repo.Commit(files{"crd.yaml": crd})
			} else {
				e.Apply("test", crd)
				e.AwaitKind("Widget.$GROUP")
			}
			e.Repo.Commit(files{"w.yaml": widget})
			e.Diff().Exit(1)
			e.Sync().Exit(0)
			const want = `{"colour":"red","free":{"a":null},"list":[{}],"note":null,"pairs":{"b":"c"}}`
			e.WantField(widgetRef("w"), ".spec", want)
			e.Sync("--verify").Exit(0).Wrote(0)

			e.Repo.Commit(files{"w.yaml": strings.Replace(widget, "size: ,", "size: 3,", 1)})
			e.Sync().Exit(0).Wrote(1)
			e.Repo.Commit(files{"w.yaml": widget})
			e.Sync().Exit(0).Wrote(1)
			e.WantField(widgetRef("w"), ".spec", want)
		})
	}
}

func TestAnObjectTooLargeToStoreIsRefusedAtOnce(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"crd.yaml": crdYAML(false),
		// The first is too large for etcd, and the second for the API server's client of it.
		"a.yaml": widgetYAML("a", "{text: "+strings.Repeat("x", 1_700_000)+"}"),
		"b.yaml": widgetYAML("b", "{text: "+strings.Repeat("x", 2_500_000)+"}"),
	})
	sync := e.Sync().Exit(2).Says("Widget/a (a.yaml:2): is too large to be stored", "Widget/b (b.yaml:2): is too large to be stored").Omits("tried again")
	if got := len(sync.Writes()); got > 3 {
		t.Errorf("%d writes, want one for each object", got)
	}
}
