package e2e

import (
	"strings"
	"testing"
)

const fluxMark = "kustomize.toolkit.fluxcd.io/"

func TestIfNotPresentOnlyCreates(t *testing.T) {
	e := newEnv(t)
	secret := annotated("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData: {password: first, user: app}\n", fluxMark+"ssa: IfNotPresent")
	e.Apply("someone", configMapYAML("there", "theirs"))
	e.Repo.Commit(files{"db.yaml": secret, "there.yaml": withMetadata(configMapYAML("there", "git"), "labels: {"+fluxMark+"ssa: ifnotpresent}")})
	e.Sync().Exit(0).Wrote(1).Says("someone else has created it")

	e.Patch("rotator", "Secret/db", `{stringData: {password: second}}`)
	e.Sync("--verify").Exit(0).Wrote(0)
	e.Repo.Commit(files{"db.yaml": strings.Replace(secret, "user: app", "host: db", 1)})
	e.Diff().Exit(0)
	e.Sync().Exit(0).Wrote(0)
	e.WantField("Secret/db", ".data", `{"password":"c2Vjb25k","user":"YXBw"}`)

	e.Delete("Secret/db")
	e.Sync().Exit(0).Wrote(1)
	e.WantField("Secret/db", ".data", `{"host":"ZGI=","password":"Zmlyc3Q="}`)

	e.Sync("--adopt").Exit(0).Wrote(1)
	e.WantField("ConfigMap/there", ".data.value", "theirs")
}

func TestWhatFluxWouldNotTouchIsLeftAlone(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"all.yaml": configMapYAML("live", "1") + configMapYAML("git", "1") + crdYAML(false)})
	e.Sync().Exit(0)
	e.Patch("someone", "ConfigMap/live", `{metadata: {annotations: {`+fluxMark+`reconcile: disabled}}, data: {value: edited}}`)
	e.Repo.Commit(files{"all.yaml": configMapYAML("live", "2") + annotated(configMapYAML("git", "2"), fluxMark+"reconcile: Disabled") +
		annotated(configMapYAML("new", "2"), fluxMark+"ssa: Ignore") +
		annotated(strings.Replace(crdYAML(false), "name: v1", "name: v2", 1), fluxMark+"ssa: Ignore")})
	e.Sync().Exit(0).Wrote(0).Says("ConfigMap/live is marked " + fluxMark + "reconcile: disabled, and left alone")
	e.WantGone("ConfigMap/new")
	e.Delete("ConfigMap/git")
	e.Sync().Exit(0).Wrote(0)
	e.Evenkeel("status").Exit(0)

	e.Patch("someone", "ConfigMap/live", `{metadata: {annotations: {`+fluxMark+`reconcile: null}}}`)
	e.Sync().Exit(0).Wrote(1)
	e.WantField("ConfigMap/live", ".data.value", "2")
}

func TestForceReplaces(t *testing.T) {
	e := newEnv(t)
	frozen := func(name, value string) string { return configMapYAML(name, value) + "immutable: true\n" }
	e.Repo.Commit(files{"all.yaml": frozen("git", "1") + frozen("live", "1")})
	e.Sync().Exit(0)
	e.Patch("someone", "ConfigMap/live", `{metadata: {labels: {`+fluxMark+`force: enabled}}}`)
	e.Repo.Commit(files{"all.yaml": annotated(frozen("git", "2"), fluxMark+"force: Enabled") + frozen("live", "2")})
	e.Sync().Exit(0).Says("ConfigMap/git replaced", "ConfigMap/live replaced")
}

func TestAMarkThatWasNeverWrittenStillKeepsItsObject(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"stays.yaml": configMapYAML("stays", "1"), "go.yaml": configMapYAML("a", "1") + configMapYAML("b", "1")})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"go.yaml": annotated(configMapYAML("a", "1"), fluxMark+"reconcile: disabled") +
		annotated(configMapYAML("b", "1"), fluxMark+"ssa: IfNotPresent, "+fluxMark+"prune: disabled")})
	e.Sync().Exit(0).Wrote(0)
	e.Repo.Remove("go.yaml")
	e.Sync().Exit(0).Wrote(0).Says("in git it was marked")
	e.Patch("someone", "ConfigMap/a", `{metadata: {annotations: {evenkeel.dev/prune: "true"}}}`)
	e.Sync().Exit(0).Says("ConfigMap/a pruned")
}

func TestFluxsMarksMeanNothingInAChart(t *testing.T) {
	e := newEnv(t)
	for _, value := range []string{"1", "2"} {
		helmChart(e, "", files{"a.yaml": annotated(configMapYAML("a", value), fluxMark+"reconcile: disabled")})
		e.Sync().Exit(0)
		e.WantField("ConfigMap/a", ".data.value", value)
	}
}
