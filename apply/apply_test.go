package apply_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/apply"
	"github.com/evenkeel-dev/evenkeel/diff"
	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

// example stands in for the test that an Example does not have.
type example struct{ *log.Logger }

func (example) Helper()        {}
func (example) Cleanup(func()) {}

func clusterConfig() *rest.Config { return controlplane.Shared(example{log.Default()}).Config }

func planOf(t *testing.T, name, text string) *diff.Plan {
	t.Helper()
	controlplane.SkipIfShort(t)
	file := filepath.Join(t.TempDir(), "all.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	bundles, err := render.Load(t.Context(), file, render.Options{Name: name, Namespace: name})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := diff.Compute(t.Context(), clusterConfig(), bundles, diff.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func configMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}\n", name, value)
}

func TestResultsComeWithErrors(t *testing.T) {
	plan := planOf(t, "mixed", configMap("good", "1")+configMap("BAD", "1")+"---\n{apiVersion: example.com/v1, kind: Unknown, metadata: {name: later}}")
	results, err := apply.Run(t.Context(), clusterConfig(), plan, apply.Options{Timeout: time.Second})
	got := map[string]string{}
	for _, r := range results {
		got[r.Object.Name] = r.Outcome
	}
	if want := "map[BAD:failed good:created later:waiting mixed:created]"; fmt.Sprint(got) != want || !errors.Is(err, apply.ErrNotReady) {
		t.Errorf("got %v and %v; want %s and ErrNotReady", got, err, want)
	}
}

func TestStalePlanWritesNothing(t *testing.T) {
	controlplane.SkipIfShort(t)
	if _, err := apply.Run(t.Context(), clusterConfig(), planOf(t, "stale", configMap("a", "1")+configMap("b", "1")), apply.Options{}); err != nil {
		t.Fatal(err)
	}
	plan := planOf(t, "stale", configMap("a", "2")+configMap("b", "1"))
	client := kube.New(t, clusterConfig(), "stale")
	client.Patch("someone", "ConfigMap/b", "{data: {key: x}}")
	if _, err := apply.Run(t.Context(), clusterConfig(), plan, apply.Options{}); !errors.Is(err, apply.ErrStale) {
		t.Errorf("got %v, want ErrStale", err)
	}
	client.WantField("ConfigMap/a", ".data.key", "1")

	if _, err := apply.Run(t.Context(), clusterConfig(), diff.Revisions(nil, nil), apply.Options{}); err == nil {
		t.Error("a plan made without a cluster was accepted")
	}
}
