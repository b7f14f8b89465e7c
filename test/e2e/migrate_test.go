package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const (
	// migrateService is in front of the operator, and migrateWebhook calls it.
	migrateService = `---
apiVersion: v1
kind: Service
metadata:
  name: operator
  namespace: $NS
  annotations: {evenkeel.dev/serving-cert: operator-tls}
spec:
  selector: {app: operator}
  ports: [{name: https, port: 9443}]
`
	migrateWebhook = "{service: {namespace: $NS, name: operator, port: 9443}}"
)

// migrateOperator returns an operator whose role names Widgets.
func migrateOperator(image string) string {
	return deploymentYAML("operator", image) + `      serviceAccountName: operator
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator}
rules: [{apiGroups: [$GROUP], resources: [widgets], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator, namespace: $NS}]
`
}

// migrateStored returns what etcd holds of a group, by key.
func migrateStored(e *env, group string) map[string]object.Map {
	all := map[string]object.Map{}
	for key, data := range e.CP.EtcdValues(e.T, "/registry/"+group+"/") {
		var o object.Map
		if err := json.Unmarshal(data, &o); err != nil {
			e.T.Fatal(err)
		}
		all[key] = o
	}
	return all
}

// migrateWantStored checks a Widget's version and its whole spec in etcd.
func migrateWantStored(e *env, name, version, spec string) {
	e.T.Helper()
	want := e.Parse(widgets.Object(version, name, spec))[0].Object
	got := migrateStored(e, e.Group)[e.Expand("/registry/$GROUP/widgets/$NS/"+name)]
	if got["apiVersion"] != want["apiVersion"] || !reflect.DeepEqual(got["spec"], want["spec"]) {
		e.T.Fatalf("etcd holds %s as %v %v, want %s {%s}", name, got["apiVersion"], got["spec"], version, spec)
	}
}

// migrateWantFinished checks that nothing of a migration is left, or left to do.
func migrateWantFinished(e *env, flags ...string) {
	e.T.Helper()
	e.WantField(widgetCRD, `.metadata.annotations.evenkeel\.dev/interim`, "")
	if e.Exists("ConfigMap/$STATE/evenkeel-migration-widgets.$GROUP") {
		e.T.Fatal("the record of the migration is still there")
	}
	e.Sync(flags...).Exit(0).Wrote(0)
	e.Diff(flags...).Exit(0)
}

func TestMigrateBeforeTheCRD(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1alpha1* size colour"), "own.yaml": widgets.Object("v1alpha1", "own", "colour: blue")})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: red"))

	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size colour"), "own.yaml": widgets.Object("v1", "own", "size: s")})
	e.Diff().Exit(1).Prints("migrates 2 objects from v1alpha1 to v1").Wrote(0)
	e.Sync().Exit(0).Says("migrated from v1alpha1 to v1")
	e.WantField(widgetCRD, ".status.storedVersions", `["v1"]`)
	migrateWantStored(e, "red", "v1", "size: l, colour: red")
	migrateWantStored(e, "own", "v1", "size: s")
	migrateWantFinished(e)
	e.Apply("shopper", widgets.Object("v1", "red", "size: m"))
	migrateWantStored(e, "red", "v1", "size: m")
}

func TestMigrateRefusalHoldsDependants(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"crd.yaml": widgets.CRD("v1alpha1* size colour"), "operator.yaml": migrateOperator("operator:1"),
		"other.yaml": configMapYAML("other", "1"),
	})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: crimson")+widgets.Object("v1alpha1", "plain", "size: s"))

	e.Repo.Commit(files{
		"crd.yaml": widgets.CRD("v1* size"), "operator.yaml": migrateOperator("operator:2"),
		"other.yaml": configMapYAML("other", "2"), "new.yaml": widgets.Object("v1", "new", "size: m"),
	})
	refusal := "error: " + widgetCRD + ": dropping v1alpha1 would lose spec.colour in 1 of 2 objects\n  $NS/red\n"
	hint := "hint: move those values first, or pass --allow-data-loss=widgets.$GROUP:spec.colour (a backup is taken)"
	e.Diff().Exit(2).Says(refusal, hint).Omits("crimson")
	e.Sync().Exit(2).Says(refusal, hint).Omits("crimson").Wrote(1)
	e.WantField("ConfigMap/other", ".data.value", "2")
	e.WantField("Deployment/operator", imagePath, "operator:1")
	migrateWantStored(e, "red", "v1alpha1", "size: l, colour: crimson")
	e.Sync("--allow-data-loss=others.$GROUP").Exit(2).Says(refusal).Wrote(0)
	e.Evenkeel("migrate", "widgets.$GROUP", "--show-backup").Exit(0).Says("no backup")

	e.Diff("--allow-data-loss=widgets.$GROUP").Exit(1).Prints("loses spec.colour in 1 of 2 objects").Wrote(0)
	e.Sync("--allow-data-loss=widgets.$GROUP").Exit(0).Says("--show-backup").Omits("crimson")
	e.WantField("Deployment/operator", imagePath, "operator:2")
	migrateWantStored(e, "red", "v1", "size: l")
	migrateWantStored(e, "new", "v1", "size: m")
	migrateWantFinished(e)

	saved := e.Parse(e.Evenkeel("migrate", "widgets.$GROUP", "--show-backup").Exit(0).Stdout())
	if len(saved) != 1 || saved[0].GetName() != "red" || object.StringAt(saved[0].Object, "spec", "colour") != "crimson" {
		t.Errorf("the backup is %v", saved)
	}
	var list struct{ Items []object.Map }
	e.Evenkeel("migrate", "widgets.$GROUP", "--show-backup", "-o", "json").Exit(0).JSON(&list)
	if len(list.Items) != 1 {
		t.Errorf("the backup as JSON is %v", list)
	}
}

func TestMigrateWarnsOfDefaultsAndInvalidObjects(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size shape=round")})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1", "red", "size: enormous"))
	e.Repo.Commit(files{"crd.yaml": strings.Replace(widgets.CRD("v1* size"), "size: {type: string}", "size: {type: string, maxLength: 2}", 1)})
	warnings := []string{"drops spec.shape from 1 of 1 object", "makes spec.size (too long) invalid in 1 of 1 object: $NS/red"}
	e.Diff().Exit(1).Prints(warnings...).Omits("enormous")
	e.Sync().Exit(0).Says(warnings...).Wrote(1)
	e.Sync().Exit(0).Omits("warning").Wrote(0)
}

func TestMigrateUnderRunOnceValuesAreMoved(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1alpha1* size colour")})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "colour: red"))
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size")})
	run := e.Run().AwaitSays("would lose spec.colour")
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: red"))
	e.AwaitField(widgetCRD, ".spec.versions[*].name", "v1")
	migrateWantStored(e, "red", "v1", "size: red")
	e.AwaitGone("ConfigMap/$STATE/evenkeel-migration-widgets.$GROUP")
	run.Stop()
}

func TestMigrateIncomingOperatorFirst(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1alpha1* size colour"), "operator.yaml": migrateOperator("operator:1") + migrateService})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: red"))
	var started atomic.Bool
	e.CP.Serve(t, e.Namespace, "operator", e.CP.SecretCertificate(e.Namespace, "operator-tls"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if started.Load() {
			widgets.Converter{"v1alpha1": "colour", "v1": "color"}.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))

	e.Kubelet.SetImage(e.Namespace, "operator:2", kubelet.Unready)
	e.Repo.Commit(files{
		"crd.yaml":      widgets.CRD("v1* size") + widgets.Webhook(migrateWebhook),
		"operator.yaml": migrateOperator("operator:2") + migrateService,
		"new.yaml":      widgets.Object("v1", "new", "size: s"),
	})
	e.Diff().Exit(1).Prints("loss was not checked").Wrote(0)
	sync := e.Start(e.Args("sync", "--timeout=90s")...)
	e.AwaitField("Deployment/operator", imagePath, "operator:2")
	e.WantField(widgetCRD, `.spec.versions[?(@.served==true)].name`, "v1alpha1 v1")
	e.WantField(widgetCRD, ".status.storedVersions", `["v1alpha1"]`)
	started.Store(true)
	e.Kubelet.SetImage(e.Namespace, "operator:2", kubelet.Ready)
	sync.Exit(2).Says("would lose spec.color in 1 of 1 object", "is left running", "held by an error")
	e.Sync("--timeout=90s").Exit(2).Says("would lose spec.color").Wrote(0)
	if stored := migrateStored(e, e.Group); len(stored) != 1 {
		t.Fatalf("a dependant was not held: %v", stored)
	}

	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size color") + widgets.Webhook(migrateWebhook)})
	e.Sync().Exit(0)
	migrateWantStored(e, "red", "v1", "size: l, color: red")
	migrateWantStored(e, "new", "v1", "size: s")
	migrateWantFinished(e)
	if got := e.ReplicaSets("operator"); got != 2 {
		t.Errorf("the operator has had %d ReplicaSets, want 2", got)
	}
}

func TestMigrateWithTheOldOperatorsWebhook(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{
		"crd.yaml":      widgets.CRD("v1alpha1* size colour", "v1 size color") + widgets.Webhook(migrateWebhook),
		"operator.yaml": migrateOperator("operator:1") + migrateService,
	})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "colour: red"))

	// The new release has neither the webhook nor its Service. Nothing answers there yet.
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size color"), "operator.yaml": migrateOperator("operator:2")})
	sync := e.Start(e.Args("sync")...).AwaitSays("waits for its conversion webhook")
	e.WantField(widgetCRD, ".status.storedVersions", `["v1alpha1"]`)
	e.WantField("Deployment/operator", imagePath, "operator:1")

	e.CP.Serve(t, e.Namespace, "operator", e.CP.SecretCertificate(e.Namespace, "operator-tls"), widgets.Converter{"v1alpha1": "colour", "v1": "color"})
	sync.Exit(0)
	migrateWantStored(e, "red", "v1", "color: red")
	e.WantField(widgetCRD, ".spec.conversion", `{"strategy":"None"}`)
	e.AwaitGone("Service/operator")
	migrateWantFinished(e)
}

func TestMigrateCommand(t *testing.T) {
	e := newEnv(t)
	e.Apply("kubectl", widgets.CRD("v1alpha1* size colour"))
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: red"))
	e.Apply("kubectl", widgets.CRD("v1alpha1 size colour", "v1* size"))

	e.Evenkeel("migrate", "gadgets.$GROUP").Exit(2).Says("gadgets.$GROUP: does not exist")
	e.Evenkeel("migrate", "widgets.$GROUP").Exit(2).Says("error: " + widgetCRD + ": storing objects as v1 would lose spec.colour").Wrote(0)
	var outcome struct {
		Version string
		Objects int
		Losses  []struct{ Field string }
	}
	e.Evenkeel("migrate", "widgets.$GROUP", "--allow-data-loss=widgets.$GROUP", "-o", "json").Exit(0).JSON(&outcome)
	if outcome.Version != "v1" || outcome.Objects != 1 || len(outcome.Losses) != 1 {
		t.Errorf("got %+v", outcome)
	}
	migrateWantStored(e, "red", "v1", "size: l")
	e.Evenkeel("migrate", "crd/widgets.$GROUP").Exit(0).Prints("1 object stored as v1")
}

func migrateRead(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(corpus(t, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	var text string
	for _, path := range paths {
		text += "\n---\n" + readFile(t, path)
	}
	return text
}

// Real API groups cannot be made a test's own, so these get a control plane of their own.
func TestMigrateRealProjects(t *testing.T) {
	corpus(t, "")
	parent := newPrivateEnv(t, controlplane.Options{NoControllers: true})

	t.Run("gateway", func(t *testing.T) {
		e := parent.Another(t)
		const group = "gateway.networking.k8s.io"
		e.Repo.Commit(files{"crds.yaml": migrateRead(t, "gateway-api/v0.5.1/crds/*")})
		e.Sync().Exit(0)
		examples := migrateRead(t, "gateway-api/v0.5.1/examples/*.yaml") + migrateRead(t, "gateway-api/v0.5.1/examples/*/*.yaml")
		e.Apply("owner", examples)
		before := migrateStored(e, group)

		e.Repo.Commit(files{"crds.yaml": migrateRead(t, "gateway-api/v1.2.1/crds/*")})
		e.Diff().Exit(1).Prints("migrates 7 objects from v1alpha2 to v1").Wrote(0)
		e.Sync().Exit(0)
		after := migrateStored(e, group)
		for key, old := range before {
			if now := after[key]; old["apiVersion"] != group+"/v1alpha2" || now["apiVersion"] != group+"/v1" || !reflect.DeepEqual(now["spec"], old["spec"]) {
				t.Errorf("%s was %v\nand is %v", key, old, now)
			}
		}
		if len(before) != 11 || !maps.EqualFunc(before, after, func(a, b object.Map) bool { return object.At(a, "metadata", "uid") == object.At(b, "metadata", "uid") }) {
			t.Errorf("%d objects became %d, or were replaced", len(before), len(after))
		}
		e.Apply("owner", strings.ReplaceAll(examples, group+"/v1alpha2", group+"/v1"))
		e.Sync().Exit(0).Wrote(0)
	})

	t.Run("hco", func(t *testing.T) {
		e := parent.Another(t)
		// Release 1.2.0 as it would be with the objects that 1.1.0 stored.
		old := migrateRead(t, "hco/1.2.0/hco00.crd.yaml")
		e.Apply("olm", strings.NewReplacer("storage: true", "storage: false", "storage: false", "storage: true").Replace(old))
		e.Apply("owner", `{apiVersion: hco.kubevirt.io/v1alpha1, kind: HyperConverged, metadata: {name: kubevirt-hyperconverged}, spec: {LocalStorageClassName: fast}}`)
		e.Apply("olm", old)

		e.Repo.Commit(files{"crd.yaml": migrateRead(t, "hco/1.4.0/manifests/hco00.crd.yaml")})
		e.Sync().Exit(2).Says("dropping v1alpha1 would lose spec.LocalStorageClassName", "$NS/kubevirt-hyperconverged").Wrote(0)
		e.WantField("hyperconvergeds.v1alpha1.hco.kubevirt.io/kubevirt-hyperconverged", ".spec.LocalStorageClassName", "fast")

		const move = "{crd: hyperconvergeds.hco.kubevirt.io, from: spec.LocalStorageClassName, to: spec.localStorageClassName}"
		e.Diff().Exit(2).Says("under moves: " + move)
		e.Bundle = ""
		e.Repo.Commit(files{"evenkeel.yaml": "{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [{name: app, path: crd.yaml, moves: [" + move + "]}]}"})
		e.Sync().Exit(0)
		e.WantField("hyperconvergeds.v1beta1.hco.kubevirt.io/kubevirt-hyperconverged", ".spec.localStorageClassName", "fast")
		e.Sync().Exit(0).Wrote(0)
	})
}

func TestMigrateChecksAgainAfterAWait(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"crd.yaml": widgets.CRD("v1* size colour")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{
		"crd.yaml":   annotated(widgets.CRD("v1* size"), "config.kubernetes.io/depends-on: apps/namespaces/$NS/Deployment/first"),
		"first.yaml": deploymentYAML("first", "first:1"),
	})
	e.Pods(kubelet.Unready)
	sync := e.Start(e.Args("sync")...).AwaitSays("Deployment/first created")
	e.Apply("shopper", widgets.Object("v1", "red", "colour: red"))
	e.Pods(kubelet.Ready)
	sync.Exit(2).Says("would lose spec.colour")
	migrateWantStored(e, "red", "v1", "colour: red")
}
