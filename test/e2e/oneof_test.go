package e2e

import (
	"strings"
	"testing"
)

const (
	fromField    = `valueFrom: {fieldRef: {fieldPath: metadata.name}}`
	gitsMembers  = "        env: [{name: A, " + fromField + "}, {name: B, value: b}]\n        livenessProbe: {tcpSocket: {port: 80}}\n      volumes: [{name: v, emptyDir: {}}]\n"
	rivalMembers = `{spec: {template: {spec: {volumes: [{name: v, emptyDir: null, hostPath: {path: /v}}], containers: [{name: main, image: "web:1",
  livenessProbe: {tcpSocket: null, exec: {command: [x]}, periodSeconds: 7}, env: [{name: A, value: a, valueFrom: null}, {name: B, value: null, ` + fromField + `}, {name: C, value: c}]}]}}}}`
)

func TestGitsMemberOfAOneOfWins(t *testing.T) {
	shared := newEnv(t)
	web := deploymentYAML("web", "web:1")
	for name, first := range map[string]string{"update": web, "repair": web + gitsMembers, "takeover": ""} {
		t.Run(name, func(t *testing.T) {
			e := shared.Another(t)
			if first == "" {
				e.Apply("kubectl", web)
			} else {
				e.Repo.Commit(files{"web.yaml": first})
				e.Sync().Exit(0)
			}
			e.Patch("someone", "Deployment/web", rivalMembers)
			e.Eventually("the edit has rolled out", func() bool { return e.ReplicaSets("web") == 2 })
			e.Repo.Commit(files{"web.yaml": web + gitsMembers, "note.yaml": configMapYAML("note", "1")})
			e.Diff().Exit(1).Removes("value: a")
			e.Diff("--read-only").Exit(1).Removes("value: a")
			e.Sync().Exit(0)
			e.WantField("Deployment/web", envPath+"[*].value", "b c")
			e.WantField("Deployment/web", envPath+"[?(@.valueFrom)].name", "A")
			e.WantField("Deployment/web", ".spec.template.spec.volumes", `[{"emptyDir":{},"name":"v"}]`)
			e.WantField("Deployment/web", ".spec.template.spec.containers[0].livenessProbe.exec", "")
			e.WantField("Deployment/web", ".spec.template.spec.containers[0].livenessProbe.periodSeconds", "7")
			if got := e.ReplicaSets("web"); got != 3 {
				t.Errorf("one sync made %d rollouts", got-2)
			}
			e.Sync("--verify").Exit(0).Wrote(0)
		})
	}
}

func TestOneOfsOfOtherKinds(t *testing.T) {
	e := newEnv(t)
	const members = "properties: {a: {type: string}, b: {type: string}, c: {type: string}}"
	crd := schemaCRD("properties: {bySchema: {type: object, " + members + ", oneOf: [{required: [a]}, {required: [b]}]}, " +
		"byRule: {type: object, " + members + ", x-kubernetes-validations: [{rule: 'has(self.a) != has(self.b)', message: choose}]}}")
	budget := "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata:\n  name: web\nspec: {minAvailable: 1}\n"
	e.Repo.Commit(files{"crd.yaml": crd, "w.yaml": widgetYAML("w", "{bySchema: {a: x}, byRule: {a: x}}"), "budget.yaml": budget})
	e.Sync("--wait=false").Exit(0)
	e.Patch("someone", widgetRef("w"), `{spec: {bySchema: {a: null, b: x, c: x}, byRule: {a: null, b: x, c: x}}}`)
	e.Patch("someone", "PodDisruptionBudget/web", `{spec: {minAvailable: null, maxUnavailable: 1}}`)
	e.Sync("--wait=false").Exit(0)
	e.WantField(widgetRef("w"), ".spec", `{"byRule":{"a":"x","c":"x"},"bySchema":{"a":"x","c":"x"}}`)
	e.WantField("PodDisruptionBudget/web", ".spec", `{"minAvailable":1}`)
}

func TestAnothersValueThatIsNoAlternativeStays(t *testing.T) {
	e := newEnv(t)
	crd := schemaCRD("properties: {min: {type: integer}, max: {type: integer}}, " +
		"x-kubernetes-validations: [{rule: '!has(self.min) || !has(self.max) || self.min <= self.max', message: out of order}]")
	web := deploymentYAML("web", "web:1")
	e.Repo.Commit(files{"crd.yaml": crd, "w.yaml": annotated(widgetYAML("w", "{}"), `evenkeel.dev/replace: "true"`), "web.yaml": web})
	e.Sync().Exit(0)
	e.Patch("tuner", widgetRef("w"), `{spec: {max: 1}}`)
	e.Patch("tuner", "Deployment/web", `{spec: {template: {spec: {containers: [{name: main, image: "web:1", resources: {limits: {cpu: 1}}}]}}}}`)
	e.Repo.Commit(files{"w.yaml": annotated(widgetYAML("w", "{min: 2}"), `evenkeel.dev/replace: "true"`), "web.yaml": web + "        resources: {requests: {cpu: 2}}\n"})
	e.Sync().Exit(2).Wrote(0).Says("out of order", "spec.max, which tuner set", "resources.limits, which tuner set")
}

func TestAnIgnoredMemberOfAOneOfStays(t *testing.T) {
	e := newEnv(t)
	web := annotated(deploymentYAML("web", "web:1"), `evenkeel.dev/ignore: "spec.template.spec.volumes[name=v].hostPath"`) + "      volumes: [{name: v, emptyDir: {}}]\n"
	e.Repo.Commit(files{"web.yaml": web})
	e.Sync().Exit(0)
	e.Patch("someone", "Deployment/web", `{spec: {template: {spec: {volumes: [{name: v, emptyDir: null, hostPath: {path: /v}}]}}}}`)
	e.Repo.Commit(files{"web.yaml": strings.Replace(web, "web:1", "web:2", 1)})
	e.Sync().Exit(2).Wrote(0).Says("may not specify more than 1 volume type")
}

func TestALimitIsNoOneOf(t *testing.T) {
	e := newEnv(t)
	crd := schemaCRD("properties: {users: {type: object, maxProperties: 2, additionalProperties: {type: string}}, size: {type: integer}, backup: {type: string}}, " +
		"x-kubernetes-validations: [{rule: '!has(self.backup) || self.size >= 2'}]")
	e.Repo.Commit(files{"crd.yaml": crd, "w.yaml": widgetYAML("a", "{users: {git: x}}") + widgetYAML("b", "{size: 2}")})
	e.Sync().Exit(0)
	e.Patch("portal", widgetRef("a"), "{spec: {users: {theirs: x}}}")
	e.Patch("operator", widgetRef("b"), "{spec: {backup: nightly}}")
	e.Repo.Commit(files{"w.yaml": widgetYAML("a", "{users: {git: x, more: x}}") + widgetYAML("b", "{size: 1}")})
	e.Sync().Exit(2).Wrote(0).Says("which portal set", "which operator set")
}
