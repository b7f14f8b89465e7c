package order

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

type fataler interface{ Fatal(...any) }

func build(t fataler, documents ...string) (*Graph, error) {
	objects, err := manifest.Parse("all.yaml", []byte("{"+strings.Join(documents, "}\n---\n{")+"}"), manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return Build(objects, func(string) map[string]string { return map[string]string{"zone": "live"} })
}

func workload(name, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: ns, %s}, spec: {template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s}}}", name, metadata, spec)
}

func webhook(resources, rest string) string {
	return `apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{
		clientConfig: {service: {namespace: ns, name: svc}}, rules: [{operations: ["*"], apiGroups: ["*"], resources: [` + resources + "]}], " + rest + "}]"
}

func TestEdges(t *testing.T) {
	const (
		service = "apiVersion: v1, kind: Service, metadata: {name: svc, namespace: ns}, spec: {selector: {app: op}}"
		crd     = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crd}, spec: {group: x.io, names: {kind: Mouse, plural: mice}}"
		mouse   = "apiVersion: x.io/v1, kind: Mouse, metadata: {name: mouse, namespace: ns}"
		late    = `apiVersion: v1, kind: ConfigMap, metadata: {name: late, namespace: ns, annotations: {argocd.argoproj.io/sync-wave: "1"}}`
	)
	op := workload("op", "", "")
	for name, c := range map[string]struct {
		objects []string
		want    string
	}{
		"a webhook covers a custom resource":   {[]string{mouse, crd, webhook("mice", ""), service, op}, "hook uses op, hook uses svc, mouse calls op, mouse requires crd, mouse uses hook"},
		"it follows what it would intercept":   {[]string{webhook("deployments", ""), workload("other", "", "")}, "hook follows other"},
		"it would lock out its own pods":       {[]string{webhook("pods", "namespaceSelector: {matchLabels: {zone: live}}"), service, op}, "hook protects op, hook uses op, hook uses svc"},
		"but not if it fails open":             {[]string{webhook("pods", "failurePolicy: Ignore"), service, op}, "hook uses op, hook uses svc"},
		"or passes over their namespace":       {[]string{webhook("pods", "namespaceSelector: {matchLabels: {zone: test}}"), service, op}, "hook uses op, hook uses svc"},
		"or over them":                         {[]string{webhook("pods", "objectSelector: {matchLabels: {app: web}}"), service, op}, "hook uses op, hook uses svc"},
		"an inferred edge gives way to a wave": {[]string{workload("op", "", "volumes: [{configMap: {name: late}}]"), late}, "late declared wave, wave declared op"},
	} {
		g, err := build(t, c.objects...)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		names := []string{}
		for _, id := range g.IDs {
			names = append(names, id.Name)
		}
		names = append(names, "wave")
		var got []string
		for i, edges := range g.Edges {
			for _, e := range edges {
				got = append(got, names[i]+" "+[]string{"requires", "uses", "follows", "calls", "protects", "declared"}[e.Bond]+" "+names[e.To])
			}
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: %v, want %s", name, got, c.want)
		}
	}
}

func TestBadAnnotations(t *testing.T) {
	for annotation, want := range map[string]string{
		"argocd.argoproj.io/sync-wave: early":                                "no whole number",
		"config.kubernetes.io/depends-on: Deployment/db":                     "names no object",
		"config.kubernetes.io/depends-on: apps/namespaces/ns/Deployment/web": "itself",
	} {
		if _, err := build(t, workload("web", "annotations: {"+annotation+"}", "")); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "all.yaml:1") {
			t.Errorf("%s: %v, want %q", annotation, err, want)
		}
	}
}

func TestSortsOrNamesACycle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const n = 6
		var reaches [n][n]bool
		documents := make([]string, n)
		for i := range n {
			var refs []string
			for _, j := range rapid.SliceOfN(rapid.IntRange(0, n-1).Filter(func(j int) bool { return j != i }), 0, 2).Draw(t, "needs") {
				reaches[i][j] = true
				refs = append(refs, fmt.Sprint("apps/namespaces/ns/Deployment/d", j))
			}
			documents[i] = workload(fmt.Sprint("d", i), fmt.Sprintf("annotations: {config.kubernetes.io/depends-on: %q}", strings.Join(refs, ",")), "")
		}
		cyclic := false
		for k := range n {
			for i := range n {
				for j := range n {
					reaches[i][j] = reaches[i][j] || reaches[i][k] && reaches[k][j]
				}
				cyclic = cyclic || reaches[i][i]
			}
		}
		g, err := build(t, documents...)
		if (err != nil) != cyclic {
			t.Fatalf("cyclic is %v, and the error %v", cyclic, err)
		}
		for i := range n {
			if cyclic && !reaches[i][i] && strings.Contains(err.Error(), fmt.Sprint("/d", i)) {
				t.Fatalf("d%d is in no cycle: %v", i, err)
			}
			for j := range n {
				if !cyclic && reaches[i][j] && (slices.Index(g.Sorted, i) < slices.Index(g.Sorted, j) || g.Rank[i] <= g.Rank[j]) {
					t.Fatalf("d%d needs d%d; order %v, ranks %v", i, j, g.Sorted, g.Rank)
				}
			}
		}
	})
}
