package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/standalone"
)

// manyBases compares render with kustomize, on a kustomization that gathers a base for each application.
func (b *bench) manyBases(t *standalone.T) {
	heading("A kustomization of %d bases", b.bases)
	samplesHead("Case")
	render := []string{b.evenkeel, "render", "apps"}
	r := newOfflineRig(t, basesWorkload(b.bases))
	theirs := r.median(b.repeats, []string{b.kubectl, "kustomize", "apps"}, noChange)
	theirs.print("kubectl kustomize")
	want := r.output()
	first := r.median(b.repeats, render, r.dropCaches)
	first.print("render, first build")
	if !bytes.Equal(r.output(), want) {
		t.Fatalf("render does not print what kustomize does")
	}
	edits := 0
	changed := r.median(b.repeats, render, func() {
		edits++
		r.repo.Commit(gitrepo.Files{baseFile(0): edited(fmt.Sprint("debug-", edits))})
	})
	changed.print("render, after one base has changed")
	r = newOfflineRig(t, basesWorkload(10*b.bases))
	large := r.median(b.repeats, render, r.dropCaches)
	large.print(fmt.Sprintf("render, first build of %d bases", 10*b.bases))

	targetsHead()
	atLeast("First build, times as fast as kustomize", ratio(theirs, first), 8)
	atLeast("One changed base, times as fast as kustomize", ratio(theirs, changed), 25)
	atMost("Ten times the bases, growth in time", ratio(large, first), 11)
}

// pullRequest compares diff --expand --base with rendering both of its sides.
func (b *bench) pullRequest(t *standalone.T) {
	heading("A pull request that changes one of %d HelmReleases", b.units)
	samplesHead("Case")
	address := serveChart(t)
	files := gitrepo.Files{"cluster/repository.yaml": fmt.Sprintf(
		"{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: flux-system}, spec: {url: '%s'}}\n", address)}
	for i := range b.units {
		files["cluster/"+appName(i)+".yaml"] = helmRelease(i, "info")
	}
	r := newOfflineRig(t, files)
	r.repo.Commit(gitrepo.Files{"cluster/" + appName(0) + ".yaml": helmRelease(0, "debug")})
	command := func(args ...string) []string {
		return append(append([]string{b.evenkeel}, args...), ".", "--path=cluster", "--expand", "--allow-host=127.0.0.1")
	}
	r.measure(command("render"))
	head := r.median(b.repeats, command("render", "--ref=HEAD"), noChange)
	head.print("render, the change")
	base := r.median(b.repeats, command("render", "--ref=HEAD~1"), noChange)
	base.print("render, its base")
	r.wantExit = 1
	diff := r.median(b.repeats, command("diff", "--base=HEAD~1"), noChange)
	diff.print("diff --base")
	if !bytes.Contains(r.output(), []byte("level: debug")) {
		t.Fatalf("the diff lacks the change:\n%s", r.output())
	}
	targetsHead()
	atLeast("Times as fast as rendering both sides", ratio(sample{wall: head.wall + base.wall}, diff), 10)
}

func helmRelease(i int, level string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s, namespace: %s}
spec:
  chart:
    spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}
  values: {level: %s}
`, appName(i), appNamespace(i), level)
}

// serveChart returns the address of a Helm repository with a chart of five applications.
func serveChart(t *standalone.T) string {
	files := gitrepo.Files{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}\n", "values.yaml": "level: info\n"}
	for i := range 5 {
		files[fmt.Sprintf("templates/app-%d.yaml", i)] = strings.NewReplacer(
			appName(i), fmt.Sprint("{{ .Release.Name }}-", i), appNamespace(i), "{{ .Release.Namespace }}", "level: info", "level: {{ .Values.level }}",
		).Replace(app(i))
	}
	chart := gitrepo.New(t)
	chart.Commit(files)
	served := t.TempDir()
	chart.Git("archive", "--prefix=web/", "--output", filepath.Join(served, "web.tgz"), "HEAD^{tree}")
	archive, err := os.ReadFile(filepath.Join(served, "web.tgz"))
	t.Check(err)
	index := fmt.Appendf(nil, "apiVersion: v1\nentries:\n  web:\n  - {name: web, version: 1.0.0, urls: [web.tgz], digest: '%x'}\n", sha256.Sum256(archive))
	t.Check(os.WriteFile(filepath.Join(served, "index.yaml"), index, 0o600))
	server := httptest.NewServer(http.FileServer(http.Dir(served)))
	t.Cleanup(server.Close)
	return server.URL
}
