package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// diffVariants are objects with a choice at each %s. Some choices differ only in
// spelling, or in writing out a default.
var diffVariants = []struct {
	ref, text string
	choices   [][]string
	// edits are what others do to the live object, harmless or not.
	edits []string
}{
	{
		"Deployment/web", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {%s selector: {matchLabels: {app: web}},
template: {metadata: {labels: {app: web}}, spec: {%s containers: [{name: main, image: "web:%s", resources: {limits: {cpu: %s}}, %s}]}}}}`,
		[][]string{
			{"", "replicas: 1,", "replicas: 2,", "strategy: {type: Recreate},"},
			{"", "hostNetwork: false,", "tolerations: [{key: a, operator: Exists}],"},
			{"1", "2"},
			{"1", "1000m", "500m"},
			{"env: []", "ports: [{containerPort: 80}]", "env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"},
		},
		[]string{
			`{spec: {replicas: 5}}`, `{spec: {template: {metadata: {annotations: {restartedAt: now}}}}}`,
			`{spec: {template: {spec: {containers: [{name: main, image: "web:hotfix"}]}}}}`,
		},
	},
	{
		"Service/web", `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {%s ports: [%s]}}`,
		[][]string{{"", "type: ClusterIP,", "type: NodePort,"}, {"{port: 80}", "{port: 80, protocol: TCP, targetPort: 80}", "{port: 81}"}},
		[]string{`{metadata: {labels: {team: a}}}`, `{spec: {sessionAffinity: ClientIP}}`},
	},
	{
		"ConfigMap/settings", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, %s}, data: {%s}}`,
		[][]string{{"labels: {}", "labels: {a: b}", "annotations: {evenkeel.dev/ignore: data.a}"}, {"", "a: one", "a: two", "a: one, b: two"}},
		[]string{`{data: {a: edited}}`, `{data: {a: null}}`, `{data: {theirs: added}}`},
	},
	{
		"Secret/keys", `{apiVersion: v1, kind: Secret, metadata: {name: keys}, %s}`,
		[][]string{{"stringData: {a: one}", "data: {a: b25l}", "stringData: {a: one, b: two}", "type: Opaque"}},
		[]string{`{stringData: {a: edited}}`, `{metadata: {annotations: {seen: "yes"}}}`},
	},
	{
		"RoleBinding/readers", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
metadata: {name: readers, annotations: {evenkeel.dev/replace: "true"}}, roleRef: {kind: ClusterRole, name: %s}, subjects: [%s]}`,
		[][]string{{"view", "edit"}, {"", "{kind: User, name: a}", "{kind: User, name: a, apiGroup: rbac.authorization.k8s.io}"}},
		[]string{`{subjects: [{kind: User, name: intruder}]}`},
	},
	{
		"Widget.$GROUP/w", `{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: w}, spec: {%s}}`,
		[][]string{{"", "size: 3", "size: 4", "parts: [{}]", "parts: [{colour: red}]"}},
		[]string{`{spec: {size: 9}}`, `{spec: {parts: [{colour: blue}]}}`},
	},
}

// The steps share a cluster and cannot be replayed one by one, so this is seeded
// by hand and not shrunk.
func TestDiffAgreesWithSyncOnRandomHistories(t *testing.T) {
	t.Parallel()
	for seed := range uint64(diffSeeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			e := diffEnvOn(newEnv(t))
			random := rand.New(rand.NewPCG(seed, 8))
			pick := func(from []string) string { return from[random.IntN(len(from))] }
			e.Repo.Commit(files{"crd.yaml": diffCRD(
				"size: {type: integer, default: 3}, parts: {type: array, items: {type: object, properties: {colour: {type: string, default: red}}}}")})
			chosen := make([][]any, len(diffVariants))
			for step := range 8 {
				var documents []string
				for i, v := range diffVariants {
					roll := random.IntN(10)
					switch {
					case chosen[i] == nil && roll < 8:
						for _, choices := range v.choices {
							chosen[i] = append(chosen[i], pick(choices))
						}
					case chosen[i] == nil:
					case roll == 0:
						chosen[i] = nil
					case roll < 6:
						at := random.IntN(len(v.choices))
						chosen[i][at] = pick(v.choices[at])
					}
					roll = random.IntN(12)
					edit := pick(v.edits)
					if roll < 4 && e.Exists(v.ref) {
						t.Logf("step %d: a rival changes %s (roll %d): %s", step, v.ref, roll, edit)
						if roll == 0 {
							e.Delete(v.ref)
							e.AwaitGone(v.ref)
						} else {
							e.Patch(fmt.Sprint("rival-", step), v.ref, edit)
						}
					}
					if chosen[i] != nil {
						documents = append(documents, fmt.Sprintf(v.text, chosen[i]...))
					}
				}
				t.Logf("step %d: git has %q", step, chosen)
				e.Repo.Commit(files{"objects.yaml": fmt.Sprintf("# step %d\n---\n", step) + strings.Join(documents, "\n---\n")})
				e.agrees()
			}
		})
	}
}

const diffSeeds = 2

func TestDiffAgreesWithSyncOnRealUpgrades(t *testing.T) {
	root := filepath.Dir(corpus(t, "hco"))
	e := newPrivateEnv(t, controlplane.Options{})
	// HCO's operator would create this itself.
	e.Apply("admin", `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: kubevirt-cluster-critical}, value: 1000}`)
	for name, versions := range map[string][]string{
		"gateway-api": {"v0.5.1/crds", "v0.6.2/crds", "v1.0.0/crds", "v1.2.1/crds"},
		"hco":         {"1.1.0", "1.2.0", "1.3.0", "1.4.0", "1.18.1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := diffEnvOn(e.Another(t))
			d.Bundle = name
			for _, version := range versions {
				t.Log(version)
				d.Repo.CommitDir(filepath.Join(root, name, version), ".")
				d.agrees()
			}
		})
	}
}

func TestDiffAgreesWithSyncOnRealInstalls(t *testing.T) {
	root := filepath.Dir(corpus(t, "hco"))
	e := newPrivateEnv(t, controlplane.Options{})
	for name, flags := range map[string][]string{
		"kube-prometheus/.":                  nil,
		"ingress-nginx/chart":                nil,
		"aws-load-balancer-controller/chart": {"--set", "clusterName=test", "--set", "enableServiceMutatorWebhook=false"},
	} {
		t.Run(filepath.Dir(name), func(t *testing.T) {
			d := diffEnvOn(e.Another(t))
			d.Bundle = filepath.Dir(name)
			d.Repo.CommitDir(filepath.Join(root, name), ".")
			d.agrees(flags...)
			if strings.HasSuffix(name, "chart") {
				d.agrees(append(flags, "--set", "podLabels.release=next")...)
			}
			if d.Bundle == "ingress-nginx" {
				d.as(d.shippedReader(), append(flags, "--set", "podLabels.release=next")...).Exit(0)
			}
		})
	}
}
