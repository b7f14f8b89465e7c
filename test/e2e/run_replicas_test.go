package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// replica is a loop with a user and a cache of its own.
type replica struct {
	*command
	address, cache string
}

func (e *env) startReplica(name string, flags ...string) replica {
	own := *e
	own.User = e.CP.Admin(e.T, e.Namespace+"-"+name)
	r := replica{address: e.FreeAddress(), cache: e.T.TempDir()}
	r.command = own.Run(append([]string{"--listen", r.address, "--cache-dir", r.cache, "--lease-duration=4s"}, flags...)...)
	return r
}

var syncedBundle = regexp.MustCompile(`evenkeel_bundle_synced{bundle="(\w+)"} 1`)

// bundles returns those that the replica has, and has synced.
func (r replica) bundles() (names []string) {
	_, metrics := httpGet(r.address, "/metrics")
	for _, found := range syncedBundle.FindAllStringSubmatch(metrics, -1) {
		names = append(names, found[1])
	}
	return names
}

func (e *env) awaitShares(each int, replicas ...replica) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("each replica has %d bundles", each), func() bool {
		return !slices.ContainsFunc(replicas, func(r replica) bool { return len(r.bundles()) != each })
	})
}

// lastSelector returns the label selector with which the replica has last listed or watched ConfigMaps of bundles.
func (r replica) lastSelector() (selector string) {
	for _, request := range r.Requests().For("configmaps") {
		_, query, _ := strings.Cut(request.URI, "?")
		values, _ := url.ParseQuery(query)
		if text := values.Get("labelSelector"); strings.HasPrefix(text, "evenkeel.dev/bundle") {
			selector = text
		}
	}
	return selector
}

func TestReplicasDivideTheBundles(t *testing.T) {
	e := newEnv(t)
	e.commitBundles(6, 3)
	kustomizations := files{}
	for i := range 6 {
		kustomizations[fmt.Sprintf("b%d/kustomization.yaml", i)] = "resources: [0.yaml, 1.yaml, 2.yaml]"
	}
	e.Repo.Commit(kustomizations)
	first := e.startReplica("first")
	e.awaitShares(6, first)

	second := e.startReplica("second")
	e.awaitShares(3, first, second)
	for _, r := range []replica{first, second} {
		want := "evenkeel.dev/bundle in (" + strings.Join(r.bundles(), ",") + ")"
		e.Eventually("a replica watches "+want, func() bool { return r.lastSelector() == want })
		e.enforces(r.bundles()[0]+"-0", "1")
	}
	builds, err := os.ReadDir(filepath.Join(second.cache, "kustomize"))
	if len(builds) != 3 {
		t.Errorf("the second replica has built %d bundles (%v), want its own 3", len(builds), err)
	}

	// The replica that loses an object has not rendered the bundle that gains it.
	from := second.bundles()[0]
	to := first.bundles()[0]
	moved := "ConfigMap/" + from + "-2"
	uid := e.Get(moved).GetUID()
	mark := e.Mark()
	e.Repo.Commit(files{
		from + "/kustomization.yaml": "resources: [0.yaml]",
		to + "/kustomization.yaml":   "resources: [0.yaml, 1.yaml, 2.yaml, ../" + from + "/2.yaml]",
	})
	e.AwaitField(moved, `.metadata.labels.evenkeel\.dev/bundle`, to)
	e.AwaitGone("ConfigMap/" + from + "-1")
	e.awaitShares(3, first, second)
	deleted := func(r controlplane.Request) bool { return r.Verb == "delete" && r.Name == from+"-2" }
	if e.Get(moved).GetUID() != uid || slices.ContainsFunc(e.CP.Requests(t, mark, second.user), deleted) {
		t.Error("the object that has moved was deleted")
	}

	second.Kill()
	e.awaitShares(6, first)
	e.enforces(from+"-0", "1")
	e.Eventually("the dead replica's own Lease is gone", func() bool { return len(e.In(e.State).List("Lease")) == 7 })
	first.Stop()
	if left := e.In(e.State).List("Lease"); len(left) != 6 {
		t.Errorf("%d Leases are left, want one for each bundle", len(left))
	}
}

func TestAReplicaTakesWhatAnotherNeglects(t *testing.T) {
	e := newEnv(t)
	e.commitBundles(2, 1)
	stuck := e.startReplica("stuck", "--interval=1h")
	current := e.startReplica("current")
	e.awaitShares(1, stuck, current)

	// The first will not learn of the new bundles, half of which fall to it.
	e.commitBundles(6, 1)
	e.Eventually("the second has all the new bundles", func() bool { return len(current.bundles()) == 5 })
	for i := 2; i < 6; i++ {
		e.enforces(fmt.Sprintf("b%d-0", i), "1")
	}
}

// twoReplicas has one replica keep the bundle one, and another the bundle two, at these files.
func twoReplicas(t *testing.T, config string, first files) (*env, []replica) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Write(files{"evenkeel.yaml": config, "one/a.yaml": configMapYAML("one", "1"), "two/a.yaml": configMapYAML("two", "1")})
	e.Repo.Commit(first)
	e.Sync().Exit(0)
	replicas := []replica{e.startReplica("first"), e.startReplica("second")}
	e.awaitShares(1, replicas...)
	return e, replicas
}

func TestAReplicaPrunesAnOperatorAfterItsResources(t *testing.T) {
	e, replicas := twoReplicas(t, configYAML("one", "two, dependsOn: [one]"), files{
		"one/crd.yaml": crdYAML(false), "one/operator.yaml": deploymentYAML("operator", "operator:1"), "two/widget.yaml": widgetYAML("w", "{}"),
	})
	e.Patch("operator", widgetRef("w"), "{metadata: {finalizers: [example.com/tidy]}}")
	e.Repo.Remove("one/operator.yaml", "two/widget.yaml")
	e.Eventually("the Widget is being deleted", func() bool { return e.Get(widgetRef("w")).GetDeletionTimestamp() != nil })
	if !e.Exists("Deployment/operator") {
		t.Fatal("the operator has gone before the resource that it must finalize")
	}
	e.Patch("operator", widgetRef("w"), "{metadata: {finalizers: []}}")
	e.AwaitGone("Deployment/operator")
	e.awaitShares(1, replicas...)
}

func TestAReplicaTakesALargeMoveForNoPrune(t *testing.T) {
	e, replicas := twoReplicas(t, configYAML("one", "two, dependsOn: [one]"), files{"one/many.yaml": configMapsYAML(0, 12)})
	e.Repo.Commit(files{"one/many.yaml": "", "two/many.yaml": configMapsYAML(0, 12)})
	e.Eventually("all but one of the ConfigMaps are the second bundle's", func() bool {
		moved := slices.DeleteFunc(e.List("ConfigMap"), func(u unstructured.Unstructured) bool { return u.GetLabels()["evenkeel.dev/bundle"] != "two" })
		return len(moved) == 13
	})
	e.awaitShares(1, replicas...)
	e.Evenkeel("history", "one").Exit(0).Omits("--allow-mass-prune", "would prune")
}

func TestAReplicaStandsInForCertManager(t *testing.T) {
	e, _ := twoReplicas(t, configYAML("one", "two"), files{"README.md": ""})
	e.Repo.Commit(files{"one/certificate.yaml": `{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self}, spec: {selfSigned: {}}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: web}, spec: {secretName: web-tls, dnsNames: [web.example.com], issuerRef: {name: self}}}`})
	e.Await("Secret/web-tls")
}

func TestAReplicaHandsReplicasToAnAutoscalerOfAnother(t *testing.T) {
	e, _ := twoReplicas(t, configYAML("one", "two, dependsOn: [one]"), files{
		"one/web.yaml": strings.Replace(deploymentYAML("web", "web:1"), "replicas: 1", "replicas: 4", 1),
	})
	e.Repo.Commit(files{
		"one/web.yaml": strings.Replace(deploymentYAML("web", "web:2"), "  replicas: 1\n", "", 1),
		"two/hpa.yaml": "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}",
	})
	e.AwaitField("Deployment/web", imagePath, "web:2")
	e.WantField("Deployment/web", ".spec.replicas", "4")
}
