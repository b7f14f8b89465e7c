package e2e

import (
	"strings"
	"testing"
)

// helmShipper returns a chart in the directory name, with a CRD at a version or none for "".
// Each has labels of its own on the CRD, and asks for it to be pruned.
func helmShipper(name, version string) files {
	crd := strings.Replace(helmCRD(version), "name: widgets.$GROUP}",
		`name: widgets.$GROUP, labels: {chart: "`+strings.ReplaceAll(name, "/", "-")+`"}, annotations: {helm.sh/hook: crd-install, evenkeel.dev/prune: "true"}}`, 1)
	if version == "" {
		crd = "# none"
	}
	base := name[strings.LastIndex(name, "/")+1:]
	return files{
		name + "/Chart.yaml":        "apiVersion: v2\nname: " + base + "\nversion: 1.0.0\n",
		name + "/crds/widgets.yaml": crd,
		name + "/templates/a.yaml":  configMapYAML(base, "x"),
	}
}

func helmShipperArgs(e *env, verb, name string, flags ...string) []string {
	return e.Args(verb, append([]string{"--path", name, "--name", name}, flags...)...)
}

func wantCRD(e *env, owner, version string) {
	e.T.Helper()
	e.WantField(widgetCRD, `.metadata.labels.evenkeel\.dev/bundle`, owner)
	e.WantField(widgetCRD, ".status.storedVersions", `["`+version+`"]`)
}

func TestHelmSubchartsShareACRD(t *testing.T) {
	e := newEnv(t)
	for _, name := range []string{"a", "a/charts/one", "a/charts/two"} {
		e.Repo.Commit(helmShipper(name, "v1"))
	}
	e.Repo.Commit(files{"a/templates/helm2.yaml": `{{ .Files.Get "crds/widgets.yaml" }}`})
	e.Evenkeel(helmShipperArgs(e, "sync", "a")...).Exit(0).Omits("left out")
	wantCRD(e, "a", "v1")
	e.Repo.Commit(helmShipper("a/charts/two", "v2"))
	e.Evenkeel(helmShipperArgs(e, "sync", "a")...).Exit(2).Says("a/crds/widgets.yaml", "a/charts/two/crds/widgets.yaml").Wrote(0)
}

func TestHelmBundlesOfOneConfigShareACRD(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Write(helmShipper("a", "v1"))
	e.Repo.Write(helmShipper("b", "v1"))
	e.Repo.Commit(files{"evenkeel.yaml": `{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [
  {name: a, path: a, namespace: $NS}, {name: b, path: b, namespace: $NS}]}`})
	e.Sync().Exit(0)
	wantCRD(e, "a", "v1")
	helmWritesNothing(e.Sync().Exit(0))
	e.Diff().Exit(0)
	e.Apply("someone", widgetYAML("w", "{colour: red}"))

	e.Repo.Commit(helmShipper("b", "v2"))
	e.Sync().Exit(2).Says("a (a/crds/widgets.yaml", "b (b/crds/widgets.yaml", "upgrade both").Wrote(0)
	for _, name := range []string{"a", "b"} {
		e.Repo.Commit(files{name + "/crds/widgets.yaml": strings.Replace(helmCRD("v2"), ", x-kubernetes-preserve-unknown-fields: true", "", 1)})
	}
	e.Sync().Exit(2).Says("would lose", "applied by bundle a, which is held by an error")
	e.Repo.Write(helmShipper("b", "v2"))
	e.Repo.Commit(helmShipper("a", "v2"))
	e.Sync().Exit(0)
	wantCRD(e, "a", "v2")
	helmWritesNothing(e.Sync().Exit(0))

	e.Repo.Commit(helmShipper("a", ""))
	e.Diff("--base", "HEAD~1").Exit(0).Omits("pruned")
	e.Sync().Exit(0)
	wantCRD(e, "b", "v2")
	e.WantField("widgets.v2.$GROUP/w", ".spec.colour", "red")
	e.Sync().Exit(0).Wrote(0)

	// The second bundle needs no help from the first.
	e.Repo.Commit(helmShipper("a", "v2"))
	e.Delete(widgetCRD)
	e.AwaitGone(widgetCRD)
	e.Sync("--name", "b").Exit(0)
	wantCRD(e, "b", "v2")
}

func TestHelmSeparateSyncsShareACRD(t *testing.T) {
	e := newEnv(t)
	sync := func(name string, flags ...string) *command {
		t.Helper()
		return e.Evenkeel(helmShipperArgs(e, "sync", name, flags...)...)
	}
	e.Repo.Write(helmShipper("a", "v1"))
	e.Repo.Commit(helmShipper("b", "v2"))
	sync("a").Exit(0)
	sync("b").Exit(2).Says("bundle b and bundle a both ship it", "--adopt")
	e.Repo.Commit(helmShipper("b", "v1"))
	sync("b").Exit(0)
	wantCRD(e, "a", "v1")
	sync("a").Exit(0).Wrote(0)
	helmWritesNothing(sync("b", "--adopt").Exit(0))

	// Not even its owner changes it under the other.
	e.Repo.Commit(helmShipper("a", "v2"))
	sync("a").Exit(2).Says("bundle a and bundle b both ship it", "sync b with the same definition")
	sync("b").Exit(0).Wrote(0)
	wantCRD(e, "a", "v1")
	e.Repo.Commit(helmShipper("b", "v2"))
	sync("b").Exit(0)
	sync("a").Exit(0).Wrote(0)
	wantCRD(e, "b", "v2")

	// Either repairs it.
	e.Patch("kubectl-edit", widgetCRD, `{spec: {versions: [{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	sync("a").Exit(0)
	e.WantField(widgetCRD, ".spec.versions[0].schema.openAPIV3Schema.x-kubernetes-preserve-unknown-fields", "true")
	wantCRD(e, "a", "v2")

	// It goes with the last bundle that ships it.
	e.Evenkeel("delete", "a").Exit(0).Says("left to bundle b")
	sync("b").Exit(0)
	wantCRD(e, "b", "v2")
	helmWritesNothing(sync("b").Exit(0))
	e.Evenkeel("delete", "b").Exit(0)
	e.AwaitGone(widgetCRD)
}

// Or a sync under a mistaken name would keep the owner from upgrading its CRD.
func TestHelmRefusedReleaseTakesNoShare(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(helmShipper("a", "v1"))
	e.Sync("--path=a").Exit(0)
	e.Sync("--path=a", "--name=mistaken").Exit(2).Says("belongs to bundle app").Wrote(0)
}

func TestHelmLoopsDoNotFightOverACRD(t *testing.T) {
	e := newEnv(t)
	e.Repo.Write(helmShipper("a", "v1"))
	e.Repo.Commit(helmShipper("b", "v1"))
	e.Run("--path=a", "--name=a")
	e.Await(widgetCRD)
	b := e.Run("--path=b", "--name=b").AwaitSays("shares recorded")
	e.Apply("someone", widgetYAML("w", "{colour: red}"))

	e.Repo.Commit(helmShipper("b", "v2"))
	b.AwaitSays("their definitions differ")
	e.Repo.Commit(helmShipper("a", "v2"))
	e.AwaitField(widgetCRD, ".spec.versions[*].name", "v2")
	wantCRD(e, "a", "v2")
	e.Eventually("b has caught up", func() bool {
		return strings.Contains(e.Field("ConfigMap/$STATE/evenkeel-inventory-b", `.data.summary\.json`), `"state": "synced"`)
	})
	b.Omits("taken over", "migrat")

	e.Repo.Commit(helmShipper("a", ""))
	e.AwaitField(widgetCRD, `.metadata.labels.evenkeel\.dev/bundle`, "b")
	e.WantField("widgets.v2.$GROUP/w", ".spec.colour", "red")
}
