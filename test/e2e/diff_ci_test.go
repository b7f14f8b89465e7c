package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

const (
	diffGitHub = "github/evenkeel-diff.yml"
	diffGitLab = "gitlab/evenkeel.gitlab-ci.yml"
)

func diffExample(t *testing.T, file string) object.Map {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(checkout, "examples", "ci", file))
	if err != nil {
		t.Fatal(err)
	}
	documents, err := manifest.Documents(file, data, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m, _ := documents[0].Value.(object.Map)
	return m
}

func diffNeeds(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s: put it on the PATH", program)
		}
	}
}

func diffShell(t *testing.T, dir, script string, env ...string) error {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(env, "HOME="+dir, "PATH="+filepath.Dir(binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	return err
}

func TestDiffCIWorkflowsLint(t *testing.T) {
	diffNeeds(t, "actionlint")
	workflows, _ := filepath.Glob(filepath.Join(checkout, "examples", "ci", "github", "*.yml"))
	if out, err := exec.CommandContext(t.Context(), "actionlint", workflows...).CombinedOutput(); err != nil || len(workflows) == 0 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestDiffCIJobsOfAFork(t *testing.T) {
	t.Parallel()
	diffNeeds(t, "bash")
	if filepath.Base(binary(t)) != "evenkeel" {
		t.Skip("the scripts call the binary by its usual name: run without -race")
	}
	scripts := object.StringsAt(diffExample(t, diffGitLab), "evenkeel-diff", "script")
	for _, step := range object.MapsAt(diffExample(t, diffGitHub), "jobs", "diff", "steps") {
		if step["name"] == "Diff" {
			scripts = append(scripts, object.StringAt(step, "run"))
		}
	}
	if len(scripts) != 2 {
		t.Fatalf("found %d scripts", len(scripts))
	}
	repo := gitrepo.New(t)
	base := repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	for _, tc := range []struct {
		text, says string
		fails      bool
	}{{configMapYAML("a", "2"), "1 to update", false}, {"kind: Broken", "1 refused", true}} {
		repo.Commit(files{"a.yaml": tc.text})
		for _, script := range scripts {
			dir := t.TempDir()
			err := diffShell(t, dir, script, "SOURCE="+repo.Dir, "BUNDLE=", "GITHUB_STEP_SUMMARY=summary.md", "BASE="+base,
				"CI_MERGE_REQUEST_DIFF_BASE_SHA="+base, "CI_MERGE_REQUEST_SOURCE_PROJECT_ID=2", "CI_MERGE_REQUEST_PROJECT_ID=1")
			if comment, _ := os.ReadFile(filepath.Join(dir, "diff.md")); (err != nil) != tc.fails || !hasPhrase(string(comment), tc.says) {
				t.Errorf("the job ended with %v, and left\n%s", err, comment)
			}
		}
	}
}

func TestDiffCIKeepsOneGitLabComment(t *testing.T) {
	t.Parallel()
	diffNeeds(t, "bash", "curl", "jq")
	job := object.MapAt(diffExample(t, diffGitLab), "evenkeel-comment")
	marker := object.StringAt(job, "variables", "MARKER")
	var mu sync.Mutex
	notes := []object.Map{{"id": 0, "author": object.Map{"id": 2}, "body": marker + " quoted by someone else"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		page, _ := strconv.Atoi(r.FormValue("page"))
		id, _ := strconv.Atoi(filepath.Base(r.URL.Path))
		switch {
		case r.URL.Path == "/user":
			_ = json.NewEncoder(w).Encode(object.Map{"id": 1})
		case r.Method == http.MethodGet: // One note a page.
			_ = json.NewEncoder(w).Encode(notes[min(page-1, len(notes)):min(page, len(notes))])
		case r.Method == http.MethodPost:
			notes = append(notes, object.Map{"id": len(notes), "author": object.Map{"id": 1}, "body": r.FormValue("body")})
		case r.Method == http.MethodPut:
			notes[id]["body"] = r.FormValue("body")
		}
	}))
	defer server.Close()
	for _, text := range []string{"first", "second & last"} {
		script := "echo '" + text + "' > diff.md\n" + object.StringsAt(job, "script")[0]
		if err := diffShell(t, t.TempDir(), script, "MARKER="+marker, "CI_API_V4_URL="+server.URL, "CI_MERGE_REQUEST_PROJECT_ID=1", "CI_MERGE_REQUEST_IID=1"); err != nil {
			t.Fatal(err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(notes) != 2 || notes[1]["body"] != marker+"\nsecond & last\n" {
		t.Errorf("the notes are %v", notes)
	}
}
