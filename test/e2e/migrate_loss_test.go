package e2e

import (
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

func TestMigrateLetsGitRemoveItsOwnValues(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("app", "shop, dependsOn: [app]"),
		"app/all.yaml":  widgets.CRD("v1* size colour") + widgets.Object("v1", "own", "size: s, colour: red") + widgets.Object("v1", "gone", "colour: red"),
		"shop/all.yaml": widgets.Object("v1", "kept", "size: s, colour: red") + widgets.Object("v1", "unsure", "colour: red"),
	})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1", "kept", "colour: red"))

	e.Repo.Commit(files{
		"app/all.yaml":  widgets.CRD("v1* size") + widgets.Object("v1", "own", "size: s"),
		"shop/all.yaml": widgets.Object("v1", "kept", "size: s"),
	})
	e.Sync().Exit(2).Says("would lose spec.colour in 2 of 4 objects\n  $NS/kept, $NS/unsure\n").Wrote(0)
	// Another bundle's guards may yet keep what has left it.
	e.Delete(widgetRef("unsure"))
	e.Apply("shopper", widgets.Object("v1", "kept", "size: s"))
	e.Sync("--prune=false").Exit(2).Says("in 1 of 3 objects\n  $NS/gone\n")
	e.Diff().Exit(1)
	e.Sync().Exit(0)
	e.WantField(widgetRef("own"), ".spec", `{"size":"s"}`)
	e.WantGone(widgetRef("gone"))
	migrateWantFinished(e)
}

func TestMigrateFollowsItsOwnHints(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("app"), "app/all.yaml": widgets.CRD("v1alpha1* size colour shape") + widgets.Object("v1alpha1", "own", "colour: blue")})
	e.Sync().Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l, colour: crimson, shape: round"))

	const move = "{crd: widgets.$GROUP, from: spec.colour, to: spec.color}"
	e.Repo.Commit(files{"app/all.yaml": widgets.CRD("v1* size color") + widgets.Object("v1", "own", "color: green")})
	e.Sync().Exit(2).Says("under moves: "+move, "--allow-data-loss=widgets.$GROUP:spec.colour,widgets.$GROUP:spec.shape")
	e.Sync("--allow-data-loss=widgets.$GROUP:spec.shape").Exit(2).Says("would lose spec.colour").Wrote(0)
	e.Sync("--allow-data-loss=widgets.$GROUP:spec.[").Exit(2).Says("field path").Wrote(0)

	e.Repo.Commit(files{"evenkeel.yaml": configYAML("app, allowDataLoss: ['widgets.$GROUP:spec.shape'], moves: [" + move + "]")})
	e.Diff().Exit(1).Prints("moves spec.colour to spec.color in 2 of 2 objects", "loses spec.shape").Omits("crimson").Wrote(0)
	e.Sync().Exit(0).Says("and values moved")
	migrateWantStored(e, "red", "v1", "size: l, color: crimson")
	migrateWantStored(e, "own", "v1", "color: green")
	e.Evenkeel("migrate", "widgets.$GROUP", "--show-backup").Exit(0).Prints("colour: crimson", "shape: round")
	migrateWantFinished(e)

	// The field has kept its owner, who can therefore take it away.
	e.Apply("shopper", widgets.Object("v1", "red", "size: l"))
	migrateWantStored(e, "red", "v1", "size: l")
}

func TestMigrateMendsAfterAnotherDropsAVersion(t *testing.T) {
	t.Parallel()
	both := widgets.CRD("v1alpha1 size", "v1* size")
	onlyV1 := widgets.CRD("v1* size")
	// breakApplies returns once the server no longer knows v1alpha1.
	breakApplies := func(e *env) {
		e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l"))
		e.Apply("someone", onlyV1)
		e.Eventually("applies fail", func() bool {
			err := e.TryApply("probe", widgets.Object("v1", "red", ""))
			return err != nil && strings.Contains(err.Error(), "invalid group/version")
		})
	}
	for name, flags := range map[string][]string{"in the bundle": nil, "assisted": {"--assist"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Apply("someone", both)
			breakApplies(e)
			e.Repo.Commit(files{"crd.yaml": onlyV1})
			e.Sync(flags...).Exit(0).Says("managedFields mended")
			e.Apply("shopper", widgets.Object("v1", "red", "size: m"))
			if lists := e.Sync(flags...).Exit(0).Wrote(0).Requests().For("widgets"); len(lists) > 0 {
				t.Errorf("an unchanged CRD has its objects listed again:%v", lists)
			}
		})
	}
	t.Run("outside the bundle", func(t *testing.T) {
		e := newEnv(t)
		e.Apply("someone", both)
		e.Repo.Commit(files{"red.yaml": widgets.Object("v1", "red", "size: l")})
		e.Sync().Exit(0)
		breakApplies(e)
		e.Diff().Exit(1).Prints("mends 1 object whose managedFields name v1alpha1").Wrote(0)
		e.Sync().Exit(0).Says("managedFields mended")
		e.Apply("shopper", widgets.Object("v1", "red", "size: l"))
	})
}

func TestMigrateRecordsAreReadWithOurOwnRights(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	account := "system:serviceaccount:" + e.Namespace + ":tenant"
	e.grantTo(account, "ClusterRole", "", `[{apiGroups: [apiextensions.k8s.io, $GROUP], resources: ["*"], verbs: ["*"]}]`)
	commit := func(version string) {
		e.Repo.Commit(files{"evenkeel.yaml": configYAML("app, serviceAccount: tenant"), "app/a.yaml": widgets.CRD(version) + asGadget(widgets.CRD(version))})
	}
	commit("v1alpha1* size")
	e.Sync("--allow-impersonation=$NS/*").Exit(0)
	e.Apply("shopper", widgets.Object("v1alpha1", "red", "size: l"))
	commit("v1* size")
	e.Sync("--allow-impersonation=$NS/*").Exit(0).Says("migrated from v1alpha1 to v1")
	reads := e.Sync("--allow-impersonation=$NS/*").Exit(0).Requests().For("configmaps").Where(func(r controlplane.Request) bool {
		return r.As != "" || strings.Contains(r.URI, "migration")
	})
	if len(reads) != 1 || reads[0].As != "" {
		t.Errorf("want one list, with our own rights:%v", reads)
	}
}

func TestMigrateLetsGitMendItsOwnObject(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("app, moves: [{crd: widgets.$GROUP, from: spec.size, to: spec.litres}]"),
		"app/all.yaml": widgets.With("v1beta1* size", openConfig) +
			widgets.Object("v1beta1", "odd", "config: {a: b}") + widgets.Object("v1beta1", "sized", "size: large"),
	})
	e.Sync().Exit(0)
	e.Repo.Commit(files{"app/all.yaml": strings.Replace(widgets.With("v1* id", openConfig+", litres: {type: integer}"), "spec: {type: object,", "spec: {type: object, required: [id],", 1) +
		widgets.Object("v1", "odd", "id: a, config: {a: b}") + widgets.Object("v1", "sized", "id: b, litres: 3")})
	e.Diff().Exit(1)
	e.Sync().Exit(0)
	e.WantField(widgetRef("odd"), ".spec", `{"config":{"a":"b"},"id":"a"}`)
	e.WantField(widgetRef("sized"), ".spec", `{"id":"b","litres":3}`)
	migrateWantFinished(e)
}
