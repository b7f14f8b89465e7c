package order

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

func TestUnits(t *testing.T) {
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1, "
	crd := func(name string) string {
		plural, group, _ := strings.Cut(name, ".")
		return fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: {group: %s, names: {kind: K%[3]s, plural: %[3]s}}", name, group, plural)
	}
	role := func(name, rest string) string {
		return rbac + "kind: ClusterRole, metadata: {name: " + name + "}, " + rest
	}
	rights := func(resources string) string { return `rules: [{apiGroups: ["*"], resources: [` + resources + "]}]" }
	bound := func(name, role, spec string) []string {
		return []string{
			workload(name, "", "serviceAccountName: "+name+", "+spec),
			rbac + fmt.Sprintf("kind: ClusterRoleBinding, metadata: {name: bind-%s}, roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: ns}]", name, role),
		}
	}
	plain := func(kind, name, rest string) string {
		return fmt.Sprintf("apiVersion: v1, kind: %s, metadata: {name: %s, namespace: ns}, %s", kind, name, rest)
	}
	mice := crd("mice.a.io")
	app := workload("app", "", "")
	op := slices.Clip(slices.Concat(bound("op", "role", "volumes: [{configMap: {name: settings}}]"), []string{role("role", rights("mice"))}))
	hook := strings.Replace(webhook("mice", ""), `apiGroups: ["*"]`, "apiGroups: [a.io]", 1)
	service := plain("Service", "svc", "spec: {selector: {app: app}}")
	for _, c := range []struct {
		name     string
		git, old []string
		want     string
	}{
		{"no workload is known", []string{mice, crd("rats.b.io"), app}, nil, "mice.a.io rats.b.io: app"},
		{
			"what it runs with", append(op, mice, app, plain("ConfigMap", "settings", ""), plain("ConfigMap", "other", "")), nil,
			"mice.a.io: settings op role bind-op",
		},
		{"a CRD of its group", append(op, mice, crd("rats.a.io"), app), nil, "mice.a.io rats.a.io: op role bind-op"},
		{
			"two operators", slices.Concat(op, bound("cat", "claws", ""), []string{mice, crd("rats.a.io"), role("claws", rights("rats"))}), nil,
			"mice.a.io: op role bind-op; rats.a.io: cat claws bind-cat",
		},
		{"cluster-admin", append(bound("op", "cluster-admin", ""), mice, app), nil, "mice.a.io: op bind-op"},
		{
			"an aggregated role", append(bound("op", "all", ""), mice, app, role("all", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}"),
				role("part, labels: {a: b}", rights("mice"))), nil,
			"mice.a.io: op all part bind-op",
		},
		{"a webhook for all groups is not its own", append(op, mice, app, service, webhook(`"*"`, "")), nil, "mice.a.io: op role bind-op"},
		{"a webhook that has left git", append(op, mice, app, service), append(op, mice, app, service, hook), "mice.a.io: svc hook app op role bind-op"},
	} {
		parse := func(documents []string) []bundle.Object {
			if documents == nil {
				return nil
			}
			g, err := build(t, documents...)
			if err != nil {
				t.Fatal(err)
			}
			return g.objects
		}
		names := func(ids []object.ID) string {
			var list []string
			for _, id := range ids {
				list = append(list, id.Name)
			}
			return strings.Join(list, " ")
		}
		var got []string
		for _, u := range Units(parse(c.git), parse(c.old)) {
			got = append(got, names(u.CRDs)+": "+names(u.Parts))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, want %s", c.name, got, c.want)
		}
	}
}
