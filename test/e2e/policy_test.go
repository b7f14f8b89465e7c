package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// policyYAML returns a policy that the ConfigMaps of $NS must meet, and its binding.
func policyYAML(expression string) string {
	return fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: $NS
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations: [{expression: %q, message: not that value}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: $NS
spec:
  policyName: $NS
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}
`, expression)
}

const strictPolicy = "!has(object.data.value) || object.data.value == 'old'"

func (e *env) awaitPolicy() {
	e.T.Helper()
	e.Eventually("the policy is in force", func() bool {
		err := e.TryApply("probe", configMapYAML("probe", "new"))
		if err == nil {
			e.Delete("ConfigMap/probe")
		}
		return err != nil
	})
}

func TestOneCommitRelaxesAPolicyAndUsesThat(t *testing.T) {
	shared := newEnv(t)
	for name, next := range map[string]string{
		"policy":  policyYAML("true"),
		"binding": strings.Replace(policyYAML(strictPolicy), "[Deny]", "[Audit]", 1),
		"removal": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := shared.Another(t)
			e.Repo.Commit(files{"all.yaml": configMapYAML("a", "old") + policyYAML(strictPolicy)})
			e.Sync().Exit(0)
			e.awaitPolicy()
			e.Repo.Commit(files{"all.yaml": configMapYAML("a", "new") + configMapYAML("b", "new") + next})
			e.Diff().Exit(1)
			e.Sync().Exit(0).Omits("error")
			e.WantField("ConfigMap/a", ".data.value", "new")
			e.WantField("ConfigMap/b", ".data.value", "new")
		})
	}
}

func TestABundleUsesWhatItsDependencyAllows(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": "apiVersion: evenkeel.dev/v1\nkind: Config\nbundles:\n- {name: rules, path: rules}\n- {name: app, path: app, namespace: $NS, dependsOn: [rules]}\n",
		"rules/p.yaml":  policyYAML(strictPolicy), "app/a.yaml": configMapYAML("a", "old"),
	})
	e.Sync().Exit(0)
	e.awaitPolicy()
	e.Repo.Commit(files{"rules/p.yaml": policyYAML("true"), "app/a.yaml": configMapYAML("a", "new")})
	e.Sync().Exit(0)
	e.WantField("ConfigMap/a", ".data.value", "new")
}

func TestADenialThatStandsIsAnError(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"p.yaml": policyYAML(strictPolicy), "a.yaml": configMapYAML("a", "old")})
	e.Sync().Exit(0)
	e.awaitPolicy()
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "new")})
	e.Sync("--timeout=0s").Exit(2).Says("not that value")
	e.Repo.Commit(files{"p.yaml": policyYAML(strictPolicy + " || false")})
	e.Sync().Exit(2).Says("not that value")

	e.Repo.Commit(files{"p.yaml": annotated(policyYAML("true"), `argocd.argoproj.io/sync-wave: "1"`)})
	e.Diff().Exit(2)
	e.Sync().Exit(2).Says("not that value")

	renamed := strings.NewReplacer("  name: $NS\n", "  name: $NS-2\n", "policyName: $NS", "policyName: $NS-2")
	e.Repo.Commit(files{"p.yaml": renamed.Replace(policyYAML("this is no CEL"))})
	e.Sync().Exit(2).Says("not that value")
	e.Get("ValidatingAdmissionPolicyBinding/$NS")

	e.Repo.Commit(files{"p.yaml": ""})
	e.Sync("--prune=false").Exit(2).Says("not that value")
}

func TestOneCommitRelaxesAPolicysParameter(t *testing.T) {
	e := newEnv(t)
	policy := strings.NewReplacer(
		"  matchConstraints:", "  paramKind: {apiVersion: v1, kind: ConfigMap}\n  matchConstraints:",
		"  validationActions:", "  paramRef: {name: allowed, namespace: $NS, parameterNotFoundAction: Allow}\n  validationActions:",
	).Replace(policyYAML("object.metadata.name == 'allowed' || !has(object.data.value) || object.data.value == params.data.value"))
	e.Repo.Commit(files{"p.yaml": policy, "all.yaml": configMapYAML("a", "old") + configMapYAML("allowed", "old")})
	e.Sync().Exit(0)
	e.awaitPolicy()
	e.Repo.Commit(files{"all.yaml": configMapYAML("a", "new") + configMapYAML("allowed", "new")})
	e.Diff().Exit(1)
	e.Sync().Exit(0)
}
