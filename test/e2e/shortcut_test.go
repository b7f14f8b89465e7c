package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// shortcutObjects are kinds with and without a generation. In each text, A and B are values that commits vary.
var shortcutObjects = []struct {
	ref, text string
	// optional is a line that commits add and drop, and edits are other people's patches, in which X varies.
	optional string
	edits    []string
}{
	{
		"Deployment/web", deploymentYAML("web", "web:A") + "        args: [vB]\n", "        env: [{name: E, value: vA}]\n",
		[]string{
			setImage("web:X"), "{spec: {replicas: X}}", "{spec: {minReadySeconds: X}}",
			"{spec: {template: {spec: {containers: [{name: main, args: [vX]}]}}}}",
			"{spec: {template: {spec: {containers: [{name: main, env: null}]}}}}",
			"{spec: {template: {spec: {containers: [{name: sidecar, image: 's:X'}]}}}}",
		},
	},
	{"ConfigMap/map", configMapYAML("map", "vA"), "  more: vB\n", []string{"{data: {value: vX}}", "{data: {more: null}}", "{data: {theirs: vX}}"}},
	{"Service/svc", serviceYAML("svc", "{port: 80, targetPort: 8A}"), "  publishNotReadyAddresses: true\n", []string{"{spec: {selector: {app: vX}}}", "{spec: {ports: [{port: 80, targetPort: 8X}]}}"}},
	{widgetRef("w"), "---\napiVersion: $GROUP/v1\nkind: Widget\nmetadata:\n  name: w\nspec:\n  list: [vA]\n", "  size: B\n", []string{"{spec: {list: [vX]}}", "{spec: {size: null}}", "{spec: {theirs: X}}"}},
}

// After each sync, one that trusts nothing must find nothing to do.
func TestShortcutNeverHidesDrift(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { shortcutRounds(newEnv(t), rand.New(rand.NewPCG(seed, 0))) })
	}
}

func shortcutRounds(e *env, random *rand.Rand) {
	digit := func() string { return fmt.Sprint(1 + random.IntN(2)) }
	version := func(i int) string {
		o := shortcutObjects[i]
		text := withMetadata(annotated(o.text, "note: vA"), "labels: {tier: vB}") + []string{"", o.optional}[random.IntN(2)]
		a := digit()
		b := digit()
		return strings.NewReplacer("vA", "v"+a, ":A", ":"+a, "8A", "8"+a, "vB", "v"+b, " B\n", " "+b+"\n").Replace(text)
	}
	e.Apply("test", crdYAML(false))
	for i := range shortcutObjects {
		e.Repo.Write(files{fmt.Sprint(i, ".yaml"): version(i)})
	}
	e.Repo.Commit(nil)
	e.Sync("--wait=false").Exit(0)
	shortcuts := 0
	for range 12 {
		for range 1 + random.IntN(3) {
			i := random.IntN(len(shortcutObjects))
			o := shortcutObjects[i]
			edits := append([]string{"{metadata: {labels: {tier: vX}}}", "{metadata: {annotations: {note: null}}}", "{metadata: {annotations: {theirs: vX}}}"}, o.edits...)
			pick := random.IntN(10)
			switch {
			case pick < 2:
				e.Repo.Commit(files{fmt.Sprint(i, ".yaml"): version(i)})
			case pick < 4:
				// The one write that leaves our field set alone.
				text := strings.Replace(e.Repo.Read(fmt.Sprint(i, ".yaml")), "labels: {tier:", "labels: {evenkeel.dev/bundle: app, tier:", 1)
				spot := []string{"tier: v", "note: v", "list: [v", "args: [v"}[random.IntN(4)]
				e.Apply("evenkeel/app", strings.Replace(text, spot, spot+"9", 1))
			case pick < 5 && e.Exists(o.ref):
				e.Delete(o.ref)
			case e.Exists(o.ref):
				e.Patch([]string{"kubectl-edit", "rival", "evenkeel/app"}[random.IntN(3)], o.ref, strings.ReplaceAll(edits[random.IntN(len(edits))], "X", digit()))
			}
		}
		asked := e.Sync("--wait=false").Exit(0).Requests().Where(func(r controlplane.Request) bool { return r.Verb == "patch" && r.Namespace == e.Namespace })
		for _, name := range []string{"web", "map", "svc", "w"} {
			if len(asked.Where(func(r controlplane.Request) bool { return r.Name == name })) == 0 {
				shortcuts++
			}
		}
		e.Sync("--wait=false", "--verify").Exit(0).Wrote(0)
	}
	if shortcuts == 0 {
		e.T.Error("the shortcut was never taken")
	}
}
