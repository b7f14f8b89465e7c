package helm

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/helm/generated"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
)

// The corpus charts, with their defaults and with each values file under ci/,
// must give the objects that the helm on the PATH gives.
func TestObjectsEqualHelmTemplate(t *testing.T) {
	corpus := os.Getenv("EVENKEEL_CORPUS")
	helm, err := exec.LookPath("helm")
	if corpus == "" || err != nil {
		t.Skip("needs real charts and helm: set EVENKEEL_CORPUS, and put helm on the PATH")
	}
	for name, set := range map[string]string{
		"ingress-nginx":                "controller.replicaCount=2",
		"aws-load-balancer-controller": "clusterName=test",
		"opentelemetry-operator-chart": "admissionWebhooks.certManager.enabled=false",
	} {
		root := filepath.Join(corpus, name)
		variants, _ := filepath.Glob(filepath.Join(root, "chart", "ci", "*.yaml"))
		if os.Getenv("EVENKEEL_TEST_ALL_VALUES") == "" {
			variants = variants[:min(len(variants), 1)]
		}
		for _, variant := range append(variants, filepath.Join(root, "chart", "values.yaml")) {
			values, _ := filepath.Rel(root, variant)
			t.Run(name+"/"+filepath.Base(values), func(t *testing.T) {
				b, err := render(t.Context(), request{Input: Input{
					FS: os.DirFS(root), Path: "chart", Dir: ".", Options: Options{KubeVersion: "1.34.0"},
					Spec: config.Bundle{Name: "app", Namespace: "shop", Set: []string{set}, Values: []string{filepath.ToSlash(values)}},
				}})
				text, helmErr := exec.CommandContext(t.Context(), helm, "template", "app", filepath.Join(root, "chart"), "-n", "shop",
					"--kube-version=1.34.0", "--include-crds", "--skip-tests", "--values", variant, "--set", set).Output()
				if err != nil || helmErr != nil {
					if err == nil || helmErr == nil {
						t.Fatalf("our error: %v; helm's: %v", err, helmErr)
					}
					return
				}
				want, err := manifest.Parse("helm", text, manifest.Options{Generated: true})
				if err != nil {
					t.Fatal(err)
				}
				sameObjects(t, b.Objects, want)
			})
		}
	}
}

func sameObjects(t *testing.T, got, want []bundle.Object) {
	t.Helper()
	for _, list := range [][]bundle.Object{got, want} {
		slices.SortStableFunc(list, func(a, b bundle.Object) int { return object.Compare(a.ID(), b.ID()) })
	}
	if len(got) != len(want) || len(got) == 0 {
		t.Fatalf("%d objects, want %d", len(got), len(want))
	}
	for i, o := range got {
		if o.Masked == nil {
			if a, b := manifest.Marshal(o.Object), manifest.Marshal(want[i].Object); string(a) != string(b) {
				t.Errorf("got\n%s\nwant\n%s", a, b)
			}
			continue
		}
		// Both sides generate their own values, so exactly those fields differ.
		fields := func(places []generated.Place) (names string) {
			for _, p := range places {
				names += p.Field + " "
			}
			return strings.TrimSpace(names)
		}
		differ := fields(generated.Places(o.ID(), want[i].Unstructured, o.Unstructured))
		if made := fields(generated.Places(o.ID(), o.Unstructured, o.Masked)); differ != made {
			t.Errorf("%s differs from helm's in %s, but generates %s", o.ID(), differ, made)
		}
	}
}
