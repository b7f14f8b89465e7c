package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/apply"
	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/marker"
)

func secretWith(name, value string) string {
	return secretsYAML(name, "stringData: {key: "+strconv.Quote(value)+"}")
}

// readAllButSecrets are the rules of manifests/read-only that these tests need.
const readAllButSecrets = `[{apiGroups: [""], resources: [configmaps, namespaces, serviceaccounts, services, pods], verbs: [get, list]},
  {apiGroups: [apps, batch, autoscaling], resources: ["*"], verbs: [get, list]}]`

// Each marker is in a Secret of one bundle, and in a random spelling in objects of
// another. The server refuses some of those, and quotes the value.
func TestSecretCopiesAreNeverShown(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Env = []string{"EVENKEEL_LOG_LEVEL=debug", "EVENKEEL_ALLOW_MASS_PRUNE=true"}
	d := diffEnvWithRules(e, readAllButSecrets)
	r := rand.New(rand.NewPCG(1, 0))
	sound := []string{
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {file: %s}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, annotations: {note: %s}}}",
	}
	refused := []string{
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {copy: %s}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {? %s : a}}",
		"{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: %s, ports: [{port: 80}]}}",
	}
	var markers []marker.Marker
	commit := func(places []string) {
		var homes, copies string
		for i := range 18 {
			m := marker.New(r, 1+r.IntN(2))
			markers = append(markers, m)
			spelt, _ := marker.Spell(r, m.Value, 1+r.IntN(2))
			homes += secretWith(fmt.Sprint("s", i), m.Value)
			copies += "---\n" + fmt.Sprintf(places[i%len(places)], fmt.Sprint("c", i), strconv.Quote(spelt+" !")) + "\n"
		}
		e.Repo.Commit(files{"evenkeel.yaml": configYAML("copies", "homes"), "homes/a.yaml": homes, "copies/a.yaml": copies})
	}
	search := func(what, text string) {
		t.Helper()
		if !strings.Contains(text, "(hidden)") {
			t.Errorf("%s hides nothing, so searching it proves little:\n%s", what, text)
		}
		for _, m := range markers {
			if m.In(text) {
				t.Fatalf("%s shows %q:\n%s", what, m.Value, text)
			}
		}
	}
	searchAll := func(commands ...*command) {
		t.Helper()
		for _, c := range commands {
			search(c.String(), c.Output())
			if strings.HasSuffix(c.String(), "-o json") && !json.Valid([]byte(c.Stdout())) {
				t.Errorf("%s printed no JSON", c)
			}
		}
	}

	commit(sound)
	e.Repo.Tag("before")
	e.Sync().Exit(0)
	commit(sound)
	searchAll(e.Diff().Exit(1), e.Diff("--base=before", "-o", "markdown").Exit(1), d.as(d.reader, "-o", "json").Exit(1))

	commit(refused)
	searchAll(e.Diff().Exit(2), e.Sync().Exit(2).Says("Invalid value"), e.Sync("-o", "json").Exit(2))
	searchAll(e.Evenkeel("status").Exit(1), e.Evenkeel("status", "-o", "json").Exit(1))
	commit(refused)
	searchAll(e.Run("--log-format=json").AwaitSays("Unsupported value").Stop().Exit(0))
	search("the inventories and Events", sourceState(e))

	bundles, err := render.Load(t.Context(), e.Repo.URL, render.Options{CacheDir: t.TempDir()})
	e.must(err)
	p, err := diff.Compute(t.Context(), e.User.Config, bundles, diff.Options{StateNamespace: e.State, AllowMassPrune: true})
	e.must(err)
	results, err := apply.Run(t.Context(), e.User.Config, p, apply.Options{NoWait: true})
	search("the Go API's error", fmt.Sprint(results, err))
}

func TestSecretCopiesInADiff(t *testing.T) {
	e := newEnv(t)
	d := diffEnvWithRules(e, readAllButSecrets)
	revision := func(n string) files {
		password := "p@ss/word-" + n
		key := "-----BEGIN KEY-----\nMIIEvQIBADANBgkq" + n + "\nhkiG9w0BAQEFAASC" + n + "\n-----END KEY-----\n"
		return files{
			"secrets.yaml": secretWith("password", password) + secretWith("pem", key) + secretWith("token", "t0ken-as-key-"+n),
			"hook.yaml": annotated(secretWith("hook", "h00k-value-"+n), "argocd.argoproj.io/hook: PreSync") + `---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {argocd.argoproj.io/hook: PreSync}},
 spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "migrate:1", args: [--password, h00k-value-` + n + `]}]}}}}`,
			"copies.yaml": configMapYAML("pem", "tls:\n  key: |\n    "+strings.ReplaceAll(key, "\n", "\n    ")) +
				configMapYAML("url", "db://u:"+url.QueryEscape(password)+"@host") +
				configMapYAML("embedded", "kind: Secret\nstringData:\n  long: 3mbedded-value-"+n+"\n  short: pin"+n+"\n") +
				"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: key}, data: {t0ken-as-key-" + n + ": admin}}\n",
			"web.yaml": deploymentYAML("web", "web:"+n) + "        env: [{name: PASSWORD, value: '" + password + "'}]\n",
		}
	}
	values := []string{"word-", "MIIEvQ", "hkiG9w", "t0ken-as", "h00k-value", "3mbedded", "pin1", "pin2"}
	e.Repo.Commit(revision("1"))
	e.Diff().Exit(1).Omits(values...).Prints("--password (hidden)", "db://u:(hidden)@host", "(hidden): admin")
	e.Sync("--settle=0").Exit(0).Omits(values...)

	// The reader cannot know the old values. Nor does git tell where they are once the copies go.
	e.Repo.Commit(revision("2"))
	d.as(d.reader).Exit(1).Omits(values...).Prints("image: web:1", "image: web:2", "(hidden) (old)")
	e.Repo.Commit(files{"copies.yaml": configMapYAML("url", "elsewhere"), "web.yaml": deploymentYAML("web", "web:2")})
	d.as(d.reader, "-o", "json").Exit(1).Omits(values...).Prints("prune", "image: web:1", "elsewhere")

	e.Patch("rival", "ConfigMap/key", "{data: {t0ken-as-key-1: nobody}}")
	e.Evenkeel("status", "--fields").Omits(values...).Prints("by rival")
	e.Repo.Commit(revision("1"))
	e.Sync("--settle=0").Exit(0).Omits(values...).Says("changed by rival")
	if state := sourceState(e); strings.Contains(state, "t0ken-as") || !strings.Contains(state, "rival") {
		t.Errorf("the state has the key, or lacks the fight:\n%s", state)
	}
}
