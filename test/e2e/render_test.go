package e2e

import (
	"path/filepath"
	"testing"
)

func TestRenderExamplesSync(t *testing.T) {
	e := newEnv(t)
	for name, flags := range map[string][]string{
		"plain":     {"--name", "$NS-plain", "-n", "$NS"},
		"kustomize": {"--name", "$NS-kustomize", "-n", "store", "--path", "production"},
		"bundles":   nil,
	} {
		dir, err := filepath.Abs(filepath.Join("..", "..", "examples", name))
		if err != nil {
			t.Fatal(err)
		}
		args := append([]string{"sync", dir}, flags...)
		e.Evenkeel(args...).Exit(0).Says("Deployment/web", "created")
		e.Evenkeel(args...).Exit(0).Wrote(0)
	}
}

// What render prints is a bundle that means the same, ambiguous strings included.
func TestRenderOutputSyncsAsItsInput(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.YML": "\uFEFF--- # note\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a, resourceVersion: '1'}\r\n" +
		"data:\r\n  sign: =\r\n  word: 'yes'\r\n  zero: '0755'\r\n  day: 2024-01-02\r\n...\r\n"})
	e.Sync().Exit(0).Wrote(1)
	e.WantField("ConfigMap/a", ".data.day", "2024-01-02")

	printed := e.Evenkeel("render", e.Repo.URL).Exit(0).Prints(`sign: "="`, `word: "yes"`, `zero: "0755"`, `day: "2024-01-02"`).Stdout()
	e.Repo.Commit(files{"a.YML": printed})
	e.Sync().Exit(0).Wrote(0)
}
