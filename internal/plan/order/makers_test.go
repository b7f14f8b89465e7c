package order

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func resource(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: x.io/v1, kind: %s, metadata: {name: %s, namespace: ns}, spec: {%s}", kind, name, spec)
}

func TestMakers(t *testing.T) {
	const crd = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crd}, spec: {group: x.io, names: {kind: Mouse, plural: mice}}"
	for name, c := range map[string]struct {
		objects []string
		want    string
	}{
		"a chain of issuers, and none of their other users": {[]string{
			resource("Certificate", "leaf", "secretName: tls, issuerRef: {name: ca}"),
			resource("Certificate", "other", "secretName: elsewhere, issuerRef: {name: ca}"),
			resource("Issuer", "ca", "ca: {secretName: root-key}"),
			resource("Certificate", "root", "secretName: root-key, issuerRef: {name: boot}"),
			"apiVersion: x.io/v1, kind: ClusterIssuer, metadata: {name: boot}",
			resource("Issuer", "unused", ""),
		}, "boot ca leaf root"},
		"a target and its store": {[]string{
			resource("ExternalSecret", "fetch", "target: {name: tls}, secretStoreRef: {name: vault}"), resource("SecretStore", "vault", ""),
		}, "fetch vault"},
		"a namesake":                  {[]string{resource("SealedSecret", "tls", "")}, "tls"},
		"a connection's Secret":       {[]string{resource("Database", "db", "writeConnectionSecretToRef: {name: tls}")}, "db"},
		"not what only refers to it":  {[]string{resource("Monitor", "m", "secretRef: {name: tls}")}, ""},
		"not in another namespace":    {[]string{strings.Replace(resource("SealedSecret", "tls", ""), "ns}", "far}", 1)}, ""},
		"not the workload's own kind": {[]string{crd, resource("Mouse", "tls", "secretName: tls")}, ""},
	} {
		g, err := build(t, append([]string{workload("op", "", "volumes: [{secret: {secretName: tls}}]")}, c.objects...)...)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var got []string
		for i := range g.Makers(0, g.OutsideInputs(0)) {
			got = append(got, g.IDs[i].Name)
		}
		slices.Sort(got)
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %v, want %s", name, got, c.want)
		}
	}
}

func TestClosedWebhooksLeaveDeclaredOrderAlone(t *testing.T) {
	const service = "apiVersion: v1, kind: Service, metadata: {name: svc, namespace: ns}, spec: {selector: {app: op}}"
	cat := func(annotations string) string {
		return "apiVersion: x.io/v1, kind: Cat, metadata: {name: cat, namespace: ns, annotations: {" + annotations + "}}"
	}
	for name, c := range map[string]struct {
		policy, cat string
		want        int
	}{
		"inferred":          {"Fail", cat(""), 1},
		"fails open":        {"Ignore", cat(""), 0},
		"in a later wave":   {"Fail", cat(`argocd.argoproj.io/sync-wave: "1"`), 0},
		"after the backend": {"Fail", cat("config.kubernetes.io/depends-on: apps/namespaces/ns/Deployment/op"), 0},
		"after the webhook": {"Fail", cat("config.kubernetes.io/depends-on: admissionregistration.k8s.io/ValidatingWebhookConfiguration/hook"), 0},
	} {
		g, err := build(t, webhook("cats", "failurePolicy: "+c.policy), service, workload("op", "", ""), c.cat)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := 0
		for _, hook := range g.ClosedWebhooks(0) {
			got += len(hook.Covers)
		}
		if got != c.want {
			t.Errorf("%s: the webhook may be held for %d objects, want %d", name, got, c.want)
		}
	}
}
