package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func TestDiffTellsGitFromDrift(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Repo.Commit(files{
		"web.yaml": deploymentYAML("web", "web:1"), "api.yaml": deploymentYAML("api", "api:1"),
		"old.yaml": configMapYAML("old", "1"), "data.yaml": diffClaim,
	})
	e.inBothModes(func(c *command) { c.Exit(1).Prints("4 to create").Omits("restarts") })
	if e.Exists("Namespace/$STATE") {
		t.Fatal("diff made the state namespace")
	}
	e.Sync("--wait=false").Exit(0)

	e.Patch("kubectl-rollout", "Deployment/web", `{spec: {template: {metadata: {annotations: {restartedAt: now}}}}}`)
	e.inBothModes(func(c *command) { c.Exit(0).Prints("no changes") })

	e.Patch("kubectl-edit", "Deployment/api", `{spec: {replicas: 3}}`)
	e.Repo.Edit("web.yaml", "web:1", "web:2")
	e.Repo.Remove("old.yaml", "data.yaml")
	e.inBothModes(func(c *command) {
		c.Exit(1).Prints(
			"1 to prune, 2 to update, 1 restart, 1 kept",
			"$NS/Deployment/web: restarts its pods", "-      - image: web:1\n+      - image: web:2\n",
			"$NS/Deployment/api: repairs drift\n", "changed by: kubectl-edit", "-  replicas: 3\n+  replicas: 1\n",
			"prune   $NS/ConfigMap/old", "keep    $NS/PersistentVolumeClaim/data",
		).Omits("restartedAt", "managedFields", "status:", "resourceVersion", "terminationMessagePath", "\x1b")
	})
	e.as(e.User).Prints("(server dry run)")
	e.as(e.reader).Prints("(read-only")
	e.agrees()
}

const diffClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
`

func TestDiffPrintsARefusedPlan(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Repo.Commit(files{"web.yaml": deploymentYAML("web", "web:1")})
	e.Sync("--wait=false").Exit(0)
	e.Repo.Edit("web.yaml", "app: web", "app: shop")
	e.Repo.Commit(files{"held.yaml": deploymentYAML("held", "held:1") + "      priorityClassName: $NS-urgent\n"})
	e.inBothModes(func(c *command) {
		c.Exit(2).Prints("1 refused", "spec.selector", "immutable", "evenkeel.dev/replace", "+      app: shop", "waits for: PriorityClass/$NS-urgent")
	})

	e.Repo.Remove("held.yaml")
	e.Repo.Edit("web.yaml", "  name: web\n", "  name: web\n  annotations: {evenkeel.dev/replace: \"true\"}\n")
	e.inBothModes(func(c *command) { c.Exit(1).Prints("replace  $NS/Deployment/web: restarts its pods") })
	e.agrees()
}

func diffCRD(properties string) string {
	return `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$GROUP}
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + properties + `}}}}}
`
}

func diffWidget(spec string) string {
	return "{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: w, namespace: $NS-new}, spec: {" + spec + "}}\n"
}

func TestDiffOfWhatNeedsSomethingNew(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Repo.Commit(files{
		"crd.yaml": diffCRD("size: {type: integer}, spare: {type: string}"), "widget.yaml": diffWidget("size: big"),
		"rest.yaml": `
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: []}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: $NS-new}}`,
	})
	e.inBothModes(func(c *command) { c.Exit(2).Prints("1 refused", "spec.size", "must be of type integer") })

	e.Repo.Commit(files{"widget.yaml": diffWidget("size: 1")})
	e.as(e.User).Exit(1).Prints("6 to create", "unchecked: ").Omits("waits for")
	e.agrees()

	e.Repo.Commit(files{"crd.yaml": diffCRD("size: {type: integer}, colour: {type: string}"), "widget.yaml": diffWidget("size: 1, color: red")})
	e.inBothModes(func(c *command) { c.Exit(2).Prints("spec.color").Says("spec.color") })

	e.Repo.Commit(files{"widget.yaml": diffWidget("size: 1, colour: red")})
	e.inBothModes(func(c *command) { c.Exit(1).Prints("2 to update", "+  colour: red", "loses 1 field: spec.spare") })
	e.agrees()
}

func TestDiffNamesCertificates(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Repo.Commit(files{"hook.yaml": `
apiVersion: v1
kind: Service
metadata: {name: hook, annotations: {evenkeel.dev/serving-cert: hook-tls}}
spec: {ports: [{port: 443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: hook.$GROUP
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: hook, namespace: $NS}}
`})
	e.inBothModes(func(c *command) { c.Exit(1).Prints("certificate  $NS/Secret/hook-tls") })
	e.agrees()

	e.Patch("kubectl-edit", "ValidatingWebhookConfiguration/$NS", `[{op: remove, path: /webhooks/0/clientConfig/caBundle}]`)
	e.inBothModes(func(c *command) { c.Exit(1).Prints("caBundle: (1 CA certificate)").Omits("LS0t") })
	e.agrees()

	e.as(e.shippedReader()).Exit(0)
}

func TestDiffKeepsSecrets(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	values := map[string]string{"old": "first-pa55word", "new": "second-pa55word", "gone": "retired-t0ken", "same": "steady-k3y", "bad": "9081726354"}
	var leaks []string
	for _, v := range values {
		leaks = append(leaks, v, base64.StdEncoding.EncodeToString([]byte(v)), fmt.Sprintf("%x", sha256.Sum256([]byte(v)))[:12])
	}
	commit := func(password, more string) {
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte("salted "+password)))
		leaks = append(leaks, sum[:12])
		e.Repo.Commit(files{
			"secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: " + password + ", key: " + values["same"] + more + "}}",
			"web.yaml":    strings.Replace(deploymentYAML("web", "web:1"), "      labels:", "      annotations: {checksum/secret: "+sum+"}\n      labels:", 1),
		})
	}
	check := func(code int, prints ...string) {
		t.Helper()
		for _, format := range []string{"text", "markdown", "json"} {
			e.inBothModes(func(c *command) { c.Exit(code).Prints(prints...).Omits(leaks...) }, "-o", format)
		}
	}

	commit(values["old"], ", token: "+values["gone"])
	check(1, "password: (hidden)")
	e.Sync("--wait=false").Exit(0)
	e.Patch("kubectl", "Secret/db", `{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"p":"`+values["old"]+`"}'}}}`)

	commit(values["new"], "")
	check(1, "+  password: (hidden) (new)", "-  token: (hidden)", "checksum/secret: (checksum) (new)")
	e.as(e.shippedReader()).Exit(1).Prints("not compared  $NS/Secret/db", "1 to update").Omits(leaks...)

	commit(values["new"], ", pin: "+values["bad"])
	check(2, "pin")
}

func TestDiffKeepsWhatAChartLooksUp(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Apply("admin", `{apiVersion: v1, kind: Secret, metadata: {name: vault}, stringData: {token: swordfish}}`)
	chart := func(note, copied string) {
		e.Repo.Commit(files{
			"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
			"templates/copy.yaml": `
{{- $token := dig "data" "token" "" (lookup "v1" "Secret" .Release.Namespace "vault") | b64dec }}
apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data:
  note: ` + note + "\n  " + copied + "\n",
		})
	}
	const block = "url: db://{{ $token }}@host\n  key-{{ $token }}: here"
	check := func(prints ...string) {
		t.Helper()
		e.inBothModes(func(c *command) { c.Exit(1).Prints(prints...).Omits("swordfish", "marlinspike") }, "-o", "json")
	}

	chart("one", block)
	check("url: db://@host")
	e.Sync().Exit(0)
	e.WantField("ConfigMap/copy", ".data.url", "db://swordfish@host")

	e.Patch("admin", "Secret/vault", `{stringData: {token: marlinspike}}`)
	chart("two", block)
	check("data.note", "data.url")

	// The live object still holds the value when the chart no longer looks it up.
	chart("two", "url: none")
	check("data.url")
	e.Repo.Commit(files{"templates/copy.yaml": configMapYAML("other", "1")})
	check(`"prune"`)
}

func TestDiffOfAChartWithGeneratedValues(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	first := e.Repo.Commit(files{
		"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
		"templates/all.yaml": `
{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: {{ $password | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: client}
data: {sum: {{ $password | sha256sum | quote }}, note: one}
` + configMapYAML("plain", "1"),
	})
	e.agrees()
	leaks := []string{e.Field("ConfigMap/client", ".data.sum"), e.Field("Secret/db", ".data.password")}
	reader := e.shippedReader()
	e.as(reader).Exit(0).Prints("no changes, 2 not compared, 1 unchanged").Omits(leaks...)

	e.Repo.Edit("templates/all.yaml", "note: one", "note: two")
	e.inBothModes(func(c *command) { c.Exit(1).Prints("1 to update", "fields: data.note\n").Omits(leaks...) })
	e.Diff("--base", first).Exit(1).Prints("1 to update", "note: two").Omits(leaks...)

	e.Repo.Edit("templates/all.yaml", `value: "1"`, `value: "2"`)
	e.as(reader).Exit(1).Prints("1 to update, 2 not compared", `+  value: "2"`).Omits(leaks...)
}

func TestDiffCountsWhatAMigrationMoves(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Repo.Commit(files{"crd.yaml": diffCRD("size: {type: integer}, colour: {type: string}")})
	e.agrees()
	for i, spec := range []string{"size: 1", "size: 2", "colour: red"} {
		e.Apply("user", fmt.Sprintf("{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: w%d}, spec: {%s}}", i, spec))
	}
	e.Repo.Commit(files{"crd.yaml": strings.Replace(diffCRD("size: {type: integer}"), "name: v1", "name: v2", 1)})
	e.inBothModes(func(c *command) { c.Exit(2).Prints("version v1 goes away", "spec.colour", "--allow-data-loss") })
	const allow = "--allow-data-loss=widgets.$GROUP"
	e.inBothModes(func(c *command) { c.Exit(1).Prints("migrates 3 objects from v1 to v2", "spec.colour") }, allow)
	e.agrees(allow)
}

func TestDiffAcrossBundles(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	e.Bundle = ""
	const rule = `, x-kubernetes-validations: [{rule: self >= oldSelf, message: it may only grow}]`
	widget := func(spec string) string { return strings.Replace(diffWidget(spec), "$NS-new", "$NS", 1) }
	e.Repo.Commit(files{
		"evenkeel.yaml": `{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [
{name: crds, path: crds, namespace: $NS}, {name: app, path: app, namespace: $NS, dependsOn: [crds]}]}`,
		"crds/crd.yaml": diffCRD("size: {type: integer" + rule + "}"), "crds/moves.yaml": configMapYAML("moves", "1"),
		"app/widget.yaml": widget("size: 2"),
	})
	e.agrees()

	e.Repo.Commit(files{"app/widget.yaml": widget("size: 1")})
	e.inBothModes(func(c *command) { c.Exit(2).Prints("$NS/Widget/w [app]", "it may only grow") })

	e.Repo.Remove("crds/moves.yaml")
	e.Repo.Commit(files{
		"crds/crd.yaml":   diffCRD("size: {type: integer" + rule + "}, colour: {type: string}"),
		"app/widget.yaml": widget("size: 2, colour: red"), "app/moves.yaml": configMapYAML("moves", "1"),
	})
	e.inBothModes(func(c *command) { c.Exit(1).Prints("3 to update", "taken over from").Omits("prune") })
	e.agrees()
}

// A bare apply of the later steps is refused: the server makes the emptied map null.
func TestDiffAndSyncEmptyAMapOfACustomResource(t *testing.T) {
	e := diffEnvOn(newEnv(t))
	crd := diffCRD("size: {type: integer, default: 3}, limits: {type: object, additionalProperties: {type: string}}")
	for _, step := range [][2]string{
		{"size: 4, limits: {cpu: one}", `{"limits":{"cpu":"one"},"size":4}`},
		{"size: 4, limits: {}", `{"limits":{},"size":4}`},
		{"", `{"size":3}`},
	} {
		e.Repo.Commit(files{"crd.yaml": crd, "widget.yaml": strings.Replace(diffWidget(step[0]), "$NS-new", "$NS", 1)})
		e.agrees()
		e.WantField("Widget.$GROUP/w", ".spec", step[1])
	}
	e.inBothModes(func(c *command) { c.Exit(0) }, "--verify")
}
