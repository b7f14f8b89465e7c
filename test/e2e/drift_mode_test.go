package e2e

import (
	"fmt"
	"testing"
)

func TestABundleSaysWhatIsDoneAboutDrift(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	config := func(mode string) string {
		return fmt.Sprintf(`{apiVersion: evenkeel.dev/v1, kind: Config, bundles: [
  {name: a, path: a, namespace: $NS, drift: %s}, {name: b, path: b, namespace: $NS, drift: report}]}`, mode)
	}
	e.Repo.Commit(files{"evenkeel.yaml": config("repair"), "a/a.yaml": configMapYAML("a", "1"), "b/b.yaml": configMapYAML("b", "1")})
	e.Sync().Exit(0)
	e.Patch("rival", "ConfigMap/b", `{data: {value: x}}`)
	fight := func(flags ...string) *command {
		e.Patch("rival", "ConfigMap/a", `{data: {value: x}}`)
		return e.Sync(flags...).Exit(0)
	}
	fight().Wrote(1).Says("ConfigMap/b has drifted, and is not repaired")
	fight().Wrote(1)
	fight().Wrote(0).Says("is contested")

	e.Repo.Commit(files{"evenkeel.yaml": config("enforce")})
	for range 4 {
		fight().Wrote(1).Omits("contested")
	}
	// Whoever runs evenkeel has the last word on whether it repairs at all.
	fight("--drift=report").Wrote(0)

	e.Repo.Commit(files{"evenkeel.yaml": config("ignore")})
	e.Sync().Exit(2).Says("evenkeel.yaml:2", `unknown drift "ignore"`, "repair, enforce and report")
}
