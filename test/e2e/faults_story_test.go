package e2e

import (
	"fmt"
	"time"

	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// faultsWidgets is how many Widgets the users make. A rewrite of so many has checkpoints.
const faultsWidgets = 80

const faultsAllowLoss = "--allow-data-loss=widgets.$GROUP"

var faultsSyncFlags = []string{faultsAllowLoss, "--timeout=200s"}

// faultsAct gives evenkeel something to do.
type faultsAct struct {
	name string
	// prepare, if set, acts on the cluster. commit, if set, follows, and has the hooks run.
	prepare func(*env)
	commit  files
	// says is what shows that the undisturbed sync did it.
	says []string
	// mayBeOvertaken is set if the next act ends the same when this one was never finished.
	mayBeOvertaken bool
}

// faultsActs is the life of an operator's bundle.
var faultsActs = []faultsAct{
	{
		name: "install",
		commit: files{
			"crd.yaml":      widgets.CRD("v1alpha1* size colour") + widgets.Object("v1alpha1", "ours", "size: s"),
			"operator.yaml": faultsOperator,
			"extras.yaml": deploymentYAML("extra", "extra:1") + configMapYAML("extra", "1") + widgets.Object("v1alpha1", "extra", "size: s") + `---
{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {key: value}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}
`,
		},
		says:           []string{"certificate issued", "created"},
		mayBeOvertaken: true,
	},
	{
		name: "prune",
		prepare: func(e *env) {
			e.Apply("someone", withMetadata(configMapYAML("stranger", "1"), "labels: {evenkeel.dev/bundle: app}"))
		},
		commit: files{"extras.yaml": configMapYAML("successor", "1")},
		says:   []string{"pruned"},
	},
	{
		name:    "a rotation's start",
		prepare: func(e *env) { e.Evenkeel("certs", "rotate", "$NS/hook-tls").Exit(0) },
		says:    []string{"CA rotation begun"},
	},
	{
		name:    "a rotation's switch",
		prepare: func(e *env) { faultsBackdate(e, "trusted-at") },
		says:    []string{"switched to the new CA"},
	},
	{
		name:    "a rotation's end",
		prepare: func(e *env) { faultsBackdate(e, "switched-at") },
		says:    []string{"old CA dropped"},
	},
	{
		// It needs a bridge, a backup and new labels in managedFields.
		name: "migration",
		prepare: func(e *env) {
			for i := range faultsWidgets {
				e.Apply("user", widgets.Object("v1alpha1", fmt.Sprint("users-", i), fmt.Sprintf("size: size-%[1]d, colour: colour-%[1]d", i)))
			}
		},
		commit: files{"crd.yaml": widgets.CRD("v1* size") + widgets.Object("v1", "ours", "size: s")},
		says:   []string{"migrated"},
	},
}

// hooks returns the act's hooks, and their images in the order in which they must run. One
// is deleted once it has succeeded, so only the inventory knows of it. The other stays.
func (a faultsAct) hooks() (manifests string, images []string) {
	if a.commit == nil {
		return "", nil
	}
	images = []string{"before:" + a.name, "after:" + a.name}
	return argoHook(jobYAML("before", images[0]), "PreSync", "HookSucceeded", 0) + argoHook(jobYAML("after", images[1]), "PostSync", "", 0), images
}

// faultsOperator's webhook is for a resource that nobody writes, so it needs no server.
var faultsOperator = deploymentYAML("hook", "hook:1") + `      serviceAccountName: hook
      volumes: [{name: tls, secret: {secretName: hook-tls}}]
` + annotated(serviceYAML("hook", "{port: 9443}"), "evenkeel.dev/serving-cert: hook-tls") + configMapYAML("settings", "1") + `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: hook}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: hook.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {service: {namespace: $NS, name: hook, port: 9443}}
  rules: [{operations: [CREATE], apiGroups: [$GROUP], apiVersions: [v1], resources: [gadgets]}]
`

// faultsBackdate lets a rotation's wait pass.
func faultsBackdate(e *env, annotation string) {
	e.Patch("evenkeel", "Secret/hook-tls-evenkeel-ca", fmt.Sprintf(`{metadata: {annotations: {evenkeel.dev/%s: %q}}}`,
		annotation, time.Now().Add(-48*time.Hour).UTC().Format(time.RFC3339)))
}
