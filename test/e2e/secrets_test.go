package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitserver"
)

const (
	// secretsMarker begins each planted value; the rest says which one it is.
	secretsMarker = "hush-Zq7x-marker"
	// secretsNumber is for where YAML has to see a number.
	secretsNumber = "7319731973197319"
)

// secretsYAML returns a Secret. In its body, HUSH stands for the marker.
func secretsYAML(name, body string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n%s\n", name, strings.ReplaceAll(body, "HUSH", secretsMarker))
}

// secretsSound is a bundle whose values all end in version.
func secretsSound(version string) files {
	encoded := base64.StdEncoding.EncodeToString([]byte(secretsMarker + "-data-" + version))
	return files{
		"app/secrets.yaml": secretsYAML("plain", "stringData: {key: HUSH-plain-"+version+"}\ndata: {other: "+encoded+"}") +
			secretsYAML("drifting", "stringData: {key: HUSH-drifting}") +
			secretsYAML("by-kubectl", "stringData: {key: HUSH-taken-over-"+version+"}") +
			annotated(secretsYAML("replaced", "immutable: true\nstringData: {key: HUSH-replaced-"+version+"}"), `evenkeel.dev/replace: "true"`) +
			secretsYAML("pruned-"+version, "stringData: {key: HUSH-pruned}"),
		"app/hook.yaml": annotated(serviceYAML("hook", "{port: 443}"), "evenkeel.dev/serving-cert: hook-tls"),
	}
}

// secretsBroken holds the files of bundles that are refused, by evenkeel or by the server.
var secretsBroken = files{
	"syntax/a.yaml":     secretsYAML("syntax", "stringData:\n  key: HUSH-syntax: [\"HUSH-syntax"),
	"alias/a.yaml":      secretsYAML("alias", "stringData:\n  key: *HUSH-alias"),
	"tag/a.yaml":        secretsYAML("tag", "stringData:\n  key: !!int HUSH-tag"),
	"key-twice/a.yaml":  secretsYAML("key-twice", "stringData:\n  key: HUSH-first\n  key: HUSH-second"),
	"twice/a.yaml":      secretsYAML("twice", "stringData: {key: HUSH-first}") + secretsYAML("twice", "stringData: {key: HUSH-second}"),
	"not-base64/a.yaml": secretsYAML("not-base64", "data: {key: HUSH-not-base64}"),
	"number/a.yaml":     secretsYAML("number", "stringData: {key: "+secretsNumber+"}"),
	"nested/a.yaml":     secretsYAML("nested", "stringData: {key: {inner: HUSH-nested}}"),
	"scalar/a.yaml":     secretsYAML("scalar", "data: HUSH-scalar"),
	"misspelt/a.yaml":   secretsYAML("misspelt", "stringdata: {key: HUSH-misspelt}"),
	"no-kind/a.yaml":    strings.Replace(secretsYAML("no-kind", "stringData: {key: HUSH-no-kind}"), "kind:", "Kind:", 1),
	"docker/a.yaml":     secretsYAML("docker", "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: HUSH-docker}"),
	"immutable/a.yaml":  secretsYAML("immutable", "immutable: true\nstringData: {key: HUSH-immutable-2}"),

	"literal/kustomization.yaml": "secretGenerator: [{name: literal, literals: [" + secretsMarker + "-literal]}]\n",
	"repeat/kustomization.yaml":  "secretGenerator: [{name: repeat, literals: [key=" + secretsMarker + "-1, key=" + secretsMarker + "-2]}]\n",
	"unnamed/kustomization.yaml": "resources: [a.yaml]\n",
	"unnamed/a.yaml":             secretsYAML(`""`, "stringData: {key: HUSH-unnamed}"),
}

// secretsSearch gathers all that evenkeel shows, to be searched once every key is known.
type secretsSearch struct {
	*env
	source string
	shown  map[string]string
	// credentials are those of git, and the keys that evenkeel has made.
	credentials []string
}

func (s *secretsSearch) note(what, text string) { s.shown[what] += text }

func (s *secretsSearch) args(verb string, flags ...string) []string {
	return append([]string{verb, s.source}, flags...)
}

func (s *secretsSearch) show(args ...string) *command {
	s.T.Helper()
	c := s.Evenkeel(args...)
	s.note(c.String(), c.Output())
	return c
}

// diffs runs diff in each mode and format.
func (s *secretsSearch) diffs(exit int, prints ...string) {
	s.T.Helper()
	var diffs []*command
	for _, mode := range []string{"--verify", "--read-only", "--base=before"} {
		for _, format := range []string{"text", "markdown", "json"} {
			diffs = append(diffs, s.Start(s.args("diff", mode, "-o", format)...))
		}
	}
	for _, c := range diffs {
		s.note(c.String(), c.Exit(exit).Prints(prints...).Output())
	}
}

// reports runs the commands that describe the cluster, and reads what evenkeel keeps there.
func (s *secretsSearch) reports() {
	s.T.Helper()
	for _, format := range []string{"text", "json"} {
		s.show("status", "-o", format).Prints("app")
		s.show("status", "app", "--fields", "-o", format).Prints("app")
		s.show("certs", "list", "-n", "$NS", "-o", format).Exit(0).Prints("hook-tls")
	}
	s.note("the state namespace", sourceState(s.env))
	s.note("the bundle's Events", fmt.Sprint(s.List("Event")))
	for ref, path := range map[string]string{"Secret/hook-tls": `.data.tls\.key`, "Secret/hook-tls-evenkeel-ca": `.data.ca\.key`} {
		// The second line of the body is unlike that of any other key.
		lines := strings.Split(string(unbase64(s.Field(ref, path))), "\n")
		if len(lines) < 4 {
			s.T.Fatalf("%s holds no key", ref)
		}
		s.credentials = append(s.credentials, lines[2])
	}
	s.credentials = append(s.credentials, string(unbase64(s.Field("Secret/$STATE/evenkeel-digest-key", ".data.key"))))
}

func TestSecretsAreNeverShown(t *testing.T) {
	e := newEnv(t)
	server := gitserver.NewHTTPS(t, e.Repo)
	s := &secretsSearch{
		env: e, source: strings.Replace(server.URL, "://", "://me:"+gitserver.Token+"@", 1),
		shown: map[string]string{}, credentials: []string{gitserver.Token},
	}
	e.Env = []string{"EVENKEEL_LOG_LEVEL=debug", "EVENKEEL_GIT_CA_FILE=" + server.CAFile}
	drift := func() {
		e.Patch("kubectl-edit", "Secret/drifting", "{stringData: {key: "+secretsMarker+"-edited, added: "+secretsMarker+"-added}}")
	}

	// Client-side apply keeps a copy of the values in an annotation.
	e.Apply("test", secretsYAML("by-kubectl", ""))
	e.Patch("kubectl-client-side-apply", "Secret/by-kubectl", strings.ReplaceAll(`{stringData: {key: HUSH-old, dropped: HUSH-dropped}, metadata: {annotations: {
  kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"v1","kind":"Secret","stringData":{"key":"HUSH-old","dropped":"HUSH-dropped"}}'}}}`, "HUSH", secretsMarker))
	e.Repo.Write(secretsSound("1"))
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("app", "immutable"), "immutable/a.yaml": strings.Replace(secretsBroken["immutable/a.yaml"], "-2", "-1", 1)})
	e.Repo.Tag("before")
	s.show(s.args("diff")...).Exit(1).Prints("Secret/by-kubectl")
	s.show(s.args("sync")...).Exit(0).Says("Secret/plain created")

	drift()
	e.Repo.Commit(secretsSound("2"))
	s.diffs(1, "plain", "replaced", "pruned-1")
	s.show(s.args("sync", "-o", "json")...).Exit(0).Prints("drifting").Says("drifting")
	e.WantGone("Secret/pruned-1")
	s.show("certs", "rotate", "$NS/hook-tls").Exit(0)
	s.reports()
	rendered := e.Evenkeel(s.args("render")...).Exit(0).Output()

	bundles := []string{"app"}
	for _, file := range slices.Sorted(maps.Keys(secretsBroken)) {
		bundles = append(bundles, strings.Split(file, "/")[0])
	}
	bundles = slices.Compact(bundles)
	e.Repo.Write(secretsBroken)
	e.Repo.Commit(files{"evenkeel.yaml": configYAML(bundles...)})
	s.diffs(2, "syntax")
	for _, format := range []string{"text", "json"} {
		s.show(s.args("sync", "-o", format)...).Exit(2).Prints(bundles...)
	}

	address := e.FreeAddress()
	run := e.Start(s.args("run", "--interval=200ms", "--listen", address)...)
	e.Repo.Commit(secretsSound("3"))
	e.Await("Secret/pruned-3")
	drift()
	run.AwaitSays("changed by kubectl-edit")
	// The server repeats the credentials that it turns down.
	server.Demand("another")
	run.AwaitSays("the source cannot be read")
	_, metrics := httpGet(address, "/metrics")
	s.note("the metrics", metrics)
	s.note("the log of run", run.Stop().Exit(0).Output())
	s.show(s.args("sync")...).Exit(2).Says("401")
	s.reports()
	s.show("delete", "app").Exit(0).Prints("pruned").Says("pruned")

	ssh := gitserver.NewSSH(t, e.Repo)
	e.Env = append(e.Env, "EVENKEEL_SSH_KEY_PASSPHRASE="+secretsMarker+"-passphrase", "EVENKEEL_SSH_KNOWN_HOSTS="+gitserver.File(t, ssh.KnownHosts[0]))
	for _, key := range []string{gitserver.KeyFile(t, ssh.Key, "another"), gitserver.File(t, secretsMarker+"-no-key")} {
		s.show("diff", ssh.URL, "--ssh-key-file", key).Exit(2).Says(key)
	}

	for what, text := range map[string]string{"the metrics": "evenkeel_drift_total", "the state namespace": "kind:Event"} {
		if !hasPhrase(s.shown[what], text) {
			t.Errorf("%s lacks %q, so searching it proves little", what, text)
		}
	}
	for what, text := range s.shown {
		for _, line := range secretsIn(text, append(s.credentials, secretsMarker, secretsNumber)) {
			t.Errorf("%s shows a secret: %s", what, line)
		}
	}
	// render is there to print git's Secrets, which also shows that the search can find them.
	if len(secretsIn(rendered, []string{secretsMarker + "-data-2"})) == 0 {
		t.Errorf("found no Secret in what render printed:\n%s", rendered)
	}
	for _, line := range secretsIn(rendered, s.credentials) {
		t.Errorf("render shows a credential: %s", line)
	}
}

// secretsIn returns the lines that hold a secret, as it is or anywhere inside base64.
func secretsIn(text string, secrets []string) (lines []string) {
	forms := slices.Clone(secrets)
	for _, secret := range secrets {
		for offset := range 3 {
			aligned := secret[offset:]
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(aligned[:len(aligned)/3*3])))
		}
	}
	for line := range strings.Lines(text) {
		if slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(line, form) }) {
			lines = append(lines, line)
		}
	}
	return lines
}
