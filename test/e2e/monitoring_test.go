package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestInstallAlertsAndDashboardUseRealMetrics(t *testing.T) {
	t.Parallel()
	sources, err := filepath.Glob(filepath.Join(checkout, "internal/loop/metrics/*.go"))
	if err != nil {
		t.Fatal(err)
	}
	var declared strings.Builder
	for _, source := range sources {
		declared.WriteString(readFile(t, source))
	}
	used := regexp.MustCompile(`evenkeel_\w+`).FindAllString(installKustomize(t, filepath.Join(checkout, "manifests/monitoring")), -1)
	if len(used) == 0 {
		t.Error("the alerts use no metric")
	}
	for _, name := range used {
		if !strings.Contains(declared.String(), `"`+strings.TrimSuffix(name, "_bucket")+`"`) {
			t.Errorf("no metric is called %s", name)
		}
	}
}

// alertCases has series in promtool's notation, with a value each minute. The alert is
// quiet at one minute, and fires at another.
var alertCases = []struct {
	alert, series, values string
	quiet, fires          int
}{
	{"Down", `up{job="evenkeel"}`, "1x10 0x20", 15, 25},
	{"SourceFailing", "evenkeel_source_errors_total", "0+1x30", 10, 20},
	{"BundleNotSynced", `evenkeel_bundle_synced{bundle="a"}`, "1x10 0x20", 20, 30},
	{"BundleUnhealthy", `evenkeel_bundle_healthy{bundle="a"}`, "1x10 0x40", 35, 45},
	{"BundleNotFollowingGit", `evenkeel_bundle_suspended{bundle="a"}`, "1x1500", 1430, 1450},
	{"BundleNotFollowingGit", `evenkeel_bundle_pinned{bundle="a"}`, "1x1500", 1430, 1450},
	{"NotWatching", `evenkeel_bundle_watching{bundle="a"}`, "1x10 0x20", 15, 25},
	{"ObjectsWaiting", `evenkeel_waiting_objects{bundle="a"}`, "0x10 2x40", 35, 45},
	{"FieldsContested", `evenkeel_contested_fields{bundle="a"}`, "0x10 1x20", 20, 30},
	{"FrequentDrift", `evenkeel_drift_total{bundle="a"}`, "0+1x60", 10, 40},
	{"MigrationFailing", `evenkeel_migrations_total{bundle="a",result="failed"}`, "0x40 1x20", 35, 45},
	// It has failed in the loop's first sync, before any scrape.
	{"MigrationFailing", `evenkeel_migrations_total{bundle="a",result="failed"}`, "1x60", 40, 5},
	// That is a week and 100 minutes from the start.
	{"CertificateExpiring", `evenkeel_certificate_expiry_timestamp_seconds{bundle="a",namespace="n",secret="s"}`, "610800x200", 150, 170},
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	var rule struct{ Spec json.RawMessage }
	if err := yaml.Unmarshal([]byte(readFile(t, checkout, "manifests/monitoring/alerts.yaml")), &rule); err != nil {
		t.Fatal(err)
	}
	tests := "rule_files: [rules.yaml]\ntests:\n"
	for _, c := range alertCases {
		tests += fmt.Sprintf(`- interval: 1m
  input_series: [{series: '%s', values: '%s'}]
  promql_expr_test:
  - {expr: 'count(ALERTS{alertname="Evenkeel%[3]s",alertstate="firing"})', eval_time: %[4]dm, exp_samples: []}
  - {expr: 'count(ALERTS{alertname="Evenkeel%[3]s",alertstate="firing"})', eval_time: %[5]dm, exp_samples: [{value: 1}]}
`, c.series, c.values, c.alert, c.quiet, c.fires)
	}
	for _, name := range regexp.MustCompile(`Evenkeel\w+`).FindAllString(string(rule.Spec), -1) {
		if !strings.Contains(tests, `"`+name+`"`) {
			t.Errorf("%s has no case", name)
		}
	}
	promtool(t, files{"rules.yaml": string(rule.Spec), "tests.yaml": tests}, "test", "rules", "tests.yaml")
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readFile(t, checkout, "manifests/monitoring/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if !strings.Contains(rules, "evenkeel_") {
		t.Fatal("the dashboard has no query")
	}
	promtool(t, files{"rules.yaml": rules}, "check", "rules", "rules.yaml")
}

// promtool runs that program among some files, and fails the test unless it succeeds.
func promtool(t *testing.T, among files, args ...string) {
	t.Helper()
	needPrograms(t, "promtool")
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Dir = t.TempDir()
	for name, text := range among {
		if err := os.WriteFile(filepath.Join(cmd.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
