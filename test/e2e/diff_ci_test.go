package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

const (
	diffAction        = "action.yml"
	diffGitHub        = "examples/ci/github/evenkeel-diff.yml"
	diffGitHubComment = "examples/ci/github/evenkeel-comment.yml"
	diffGitLab        = "examples/ci/gitlab/evenkeel.gitlab-ci.yml"
	// diffShellText shows whether a shell has read it.
	diffShellText = `a b "c" $(echo d) * ;`
)

// diffTree returns a new directory of files, which may all be run.
func diffTree(t *testing.T, content files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range content {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		// Another test's fork could hold a file that we wrote open, and make it too busy to run.
		write := exec.CommandContext(t.Context(), "sh", "-c", `cat > "$0" && chmod +x "$0"`, path)
		write.Stdin = strings.NewReader(text)
		if err := write.Run(); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func diffExample(t *testing.T, file string) object.Map {
	t.Helper()
	documents, err := manifest.Documents(file, []byte(readFile(t, checkout, file)), manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m, _ := documents[0].Value.(object.Map)
	return m
}

// diffShell runs a script as both forges do. A later entry of env wins.
func diffShell(t *testing.T, dir, script string, env ...string) error {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
	cmd.Dir = dir
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}, env...)
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	return err
}

func diffPathWith(dir string) string {
	return "PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH")
}

// diffSteps returns the steps of the action, or of all jobs of a workflow.
func diffSteps(t *testing.T, file string) []object.Map {
	t.Helper()
	m := diffExample(t, file)
	steps := object.MapsAt(m, "runs", "steps")
	for name := range object.MapAt(m, "jobs") {
		steps = append(steps, object.MapsAt(m, "jobs", name, "steps")...)
	}
	return steps
}

// diffRunner runs the scripts of a GitHub job.
type diffRunner struct {
	t         *testing.T
	file      string
	workspace string
	env       []string
	// context has the value of each name that an expression may use. Steps add their outputs.
	context map[string]string
	summary string
}

func newDiffRunner(t *testing.T, file, workspace string, context map[string]string, env ...string) *diffRunner {
	t.Helper()
	r := &diffRunner{t: t, file: file, workspace: workspace, context: map[string]string{}, summary: filepath.Join(t.TempDir(), "summary")}
	inputs := object.MapAt(diffExample(t, file), "inputs")
	for name := range inputs {
		r.context["inputs."+name] = object.StringAt(inputs, name, "default")
	}
	maps.Copy(r.context, context)
	r.env = append([]string{"RUNNER_TEMP=" + t.TempDir(), "GITHUB_STEP_SUMMARY=" + r.summary, "GITHUB_EVENT_NAME=pull_request", "GITHUB_REPOSITORY=us/shop"}, env...)
	return r
}

var diffExpression = regexp.MustCompile(`\$\{\{ (.*?) \}\}`)

// expand knows the expressions that are names, with || between them.
func (r *diffRunner) expand(text string) string {
	return diffExpression.ReplaceAllStringFunc(text, func(match string) string {
		for name := range strings.SplitSeq(diffExpression.FindStringSubmatch(match)[1], " || ") {
			if value := r.context[name]; value != "" {
				return value
			}
		}
		return ""
	})
}

// run runs the steps with those ids, until one fails.
func (r *diffRunner) run(ids ...string) error {
	r.t.Helper()
	steps := diffSteps(r.t, r.file)
	for _, id := range ids {
		i := slices.IndexFunc(steps, func(step object.Map) bool { return step["id"] == id })
		if i < 0 {
			r.t.Fatalf("%s has no step %s", r.file, id)
		}
		output := filepath.Join(diffTree(r.t, files{"output": ""}), "output")
		env := append(slices.Clone(r.env), "GITHUB_OUTPUT="+output)
		for name, value := range object.MapAt(steps[i], "env") {
			env = append(env, name+"="+r.expand(fmt.Sprint(value)))
		}
		if err := diffShell(r.t, r.workspace, object.StringAt(steps[i], "run"), env...); err != nil {
			return err
		}
		for line := range strings.Lines(readFile(r.t, output)) {
			name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			r.context["steps."+id+".outputs."+name] = value
		}
	}
	return nil
}

func (r *diffRunner) mustRun(ids ...string) {
	r.t.Helper()
	if err := r.run(ids...); err != nil {
		r.t.Fatal(err)
	}
}

// output returns an output of the action.
func (r *diffRunner) output(name string) string {
	return r.expand(object.StringAt(diffExample(r.t, r.file), "outputs", name, "value"))
}

// diffGitLabJob runs the job evenkeel-diff, by default for a fork.
func diffGitLabJob(t *testing.T, dir string, env ...string) error {
	t.Helper()
	job := object.MapAt(diffExample(t, diffGitLab), "evenkeel-diff")
	script := strings.Join(slices.Concat(object.StringsAt(job, "before_script"), object.StringsAt(job, "script")), "\n")
	defaults := []string{"SOURCE=deploy", "BUNDLE=", "CI_PIPELINE_ID=7", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID=2", "CI_MERGE_REQUEST_PROJECT_ID=1"}
	return diffShell(t, dir, script, append(defaults, env...)...)
}

// diffPull is a pull request whose target has moved on since the branch left it.
type diffPull struct {
	repo                        *gitrepo.Repo
	forked, target, head, merge string
}

func newDiffPull(t *testing.T, text string) diffPull {
	t.Helper()
	p := diffPull{repo: gitrepo.New(t)}
	p.forked = p.repo.Commit(files{"deploy/a.yaml": configMapYAML("a", "1"), "deploy/b.yaml": configMapYAML("theirs", "1")})
	p.target = p.repo.Commit(files{"deploy/b.yaml": configMapYAML("theirs", "2")})
	p.repo.Git("checkout", "-b", "branch", p.forked)
	// With two commits, the head's own parent is not the merge base.
	p.repo.Commit(files{"deploy/a.yaml": text})
	p.head = p.repo.Commit(nil)
	p.repo.Git("checkout", "-b", "merge", p.target)
	p.repo.Git("merge", "--no-ff", "--message=Merge", "branch")
	p.merge = p.repo.Git("rev-parse", "HEAD")
	return p
}

func (p diffPull) clone(t *testing.T, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	p.repo.Git(slices.Concat([]string{"clone"}, flags, []string{p.repo.URL, dir})...)
	return dir
}

func TestDiffCIWorkflowsLint(t *testing.T) {
	needPrograms(t, "actionlint", "git")
	// As a local action, its metadata and the inputs that it is given are checked too.
	repo := gitrepo.New(t)
	local := strings.NewReplacer("evenkeel-dev/evenkeel@COMMIT", "./")
	_, readme, _ := strings.Cut(readFile(t, checkout, "examples/ci/README.md"), "```yaml\n")
	readme, _, _ = strings.Cut(readme, "```")
	repo.Write(files{
		diffAction:                      readFile(t, checkout, diffAction),
		".github/workflows/diff.yml":    local.Replace(readFile(t, checkout, diffGitHub)),
		".github/workflows/comment.yml": readFile(t, checkout, diffGitHubComment),
		".github/workflows/readme.yml":  local.Replace(readme),
		".github/workflows/steps.yml":   diffActionAsWorkflow(t),
	})
	cmd := exec.CommandContext(t.Context(), "actionlint")
	cmd.Dir = repo.Dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// diffActionAsWorkflow has the action's steps, which actionlint reads only in a workflow.
func diffActionAsWorkflow(t *testing.T) string {
	t.Helper()
	text := "on:\n  workflow_call:\n    inputs:\n"
	for name := range object.MapAt(diffExample(t, diffAction), "inputs") {
		text += "      " + name + ": {type: string}\n"
	}
	_, steps, _ := strings.Cut(readFile(t, checkout, diffAction), "\n  steps:\n")
	return text + "jobs:\n  action:\n    runs-on: ubuntu-latest\n    steps:\n" + steps
}

func TestDiffCIInterpolatesNothing(t *testing.T) {
	for _, file := range []string{diffAction, diffGitHub, diffGitHubComment} {
		for _, step := range diffSteps(t, file) {
			if strings.Contains(object.StringAt(step, "run"), "${{") {
				t.Errorf("%s: the script of %q has an expression", file, step["name"])
			}
		}
	}
}

func TestDiffCIJobsOfAFork(t *testing.T) {
	t.Parallel()
	needPrograms(t, "bash")
	for _, tc := range []struct{ text, says, code string }{{configMapYAML("a", "2"), "1 to update", "1"}, {"kind: Broken", "1 refused", "2"}} {
		p := newDiffPull(t, tc.text)
		check := func(job string, err error, comment string) {
			if (err != nil) != (tc.code == "2") || !hasPhrase(comment, tc.says) || strings.Contains(comment, "theirs") {
				t.Errorf("%s ended with %v, and left\n%s", job, err, comment)
			}
		}
		for _, clone := range [][]string{{"--branch=merge"}, {"--branch=merge", "--depth=2"}, {"--branch=merge", "--depth=1"}, {"--branch=branch"}} {
			context := map[string]string{"inputs.source": "deploy", "inputs.binary": binary(t), "github.event.pull_request.base.sha": p.forked}
			r := newDiffRunner(t, diffAction, p.clone(t, clone...), context, "GITHUB_SHA="+p.merge)
			err := r.run("diff", "result")
			comment := readFile(t, r.output("markdown-file"))
			check(fmt.Sprint("GitHub with ", clone), err, comment)
			if r.output("exit-code") != tc.code || readFile(t, r.summary) != comment {
				t.Errorf("the exit code is %q, and the summary\n%s", r.output("exit-code"), readFile(t, r.summary))
			}
		}
		for branch, target := range map[string]string{"merge": p.target, "branch": ""} {
			dir := p.clone(t, "--branch="+branch)
			err := diffGitLabJob(t, dir, "EVENKEEL_BINARY="+binary(t), "READ_ONLY_KUBECONFIG=unused",
				"CI_MERGE_REQUEST_DIFF_BASE_SHA="+p.forked, "CI_MERGE_REQUEST_TARGET_BRANCH_SHA="+target)
			check("GitLab on "+branch, err, readFile(t, dir, "evenkeel-report/7/diff.md"))
		}
	}
}

// diffRecorder prints its arguments, one a line, with a kubeconfig's content in place of its path.
const diffRecorder = `#!/bin/sh
for arg; do
  case $arg in
    --kubeconfig=*) echo "kubeconfig $(cat "${arg#*=}")" ;;
    *) printf '%s\n' "$arg" ;;
  esac
done
`

func TestDiffCIPassesArguments(t *testing.T) {
	t.Parallel()
	needPrograms(t, "bash")
	bin := diffTree(t, files{"recorder": diffRecorder, "docker": diffRecorder, "config": "of GitLab"})
	wantLines := func(got string, want ...string) {
		t.Helper()
		if got != strings.Join(want, "\n")+"\n" {
			t.Errorf("got\n%s\nwant %q", got, want)
		}
	}
	r := newDiffRunner(t, diffAction, t.TempDir(), map[string]string{
		"inputs.binary": "recorder", "inputs.source": "-" + diffShellText, "inputs.name": diffShellText, "inputs.path": diffShellText,
		"inputs.environment": "eu-1", "inputs.kubeconfig": diffShellText, "inputs.expand": "true", "inputs.allow-hosts": "*\r\n\nghcr.io\n",
		"inputs.vars": "A=" + diffShellText + "\nB=1,2", "inputs.args": "--set\n" + diffShellText,
	}, diffPathWith(bin))
	r.mustRun("diff", "result")
	wantLines(readFile(t, r.summary), "## `eu-1`", "", "diff", "kubeconfig "+diffShellText, "--name="+diffShellText, "--path="+diffShellText, "--expand",
		"--allow-host=*", "--allow-host=ghcr.io", "--var=A="+diffShellText, "--var=B=1,2", "--set", diffShellText, "--output=markdown", "--", "-"+diffShellText)
	if _, err := os.Stat(filepath.Join(filepath.Dir(r.output("markdown-file")), "kubeconfig")); err == nil {
		t.Error("the kubeconfig was left behind")
	}

	r = newDiffRunner(t, diffAction, t.TempDir(), map[string]string{"inputs.image": "example.com/evenkeel:1", "inputs.base": "v1"}, diffPathWith(bin))
	r.mustRun("diff", "result")
	_, fromImage, _ := strings.Cut(readFile(t, r.summary), "\n--\n")
	wantLines(fromImage, "example.com/evenkeel:1", "diff", "--base=v1", "--output=markdown", "--", ".")

	dir := t.TempDir()
	if err := diffGitLabJob(t, dir, diffPathWith(bin), "EVENKEEL_BINARY=recorder", "ENVIRONMENT=eu-1", "ARGS=--expand\n--var=A="+diffShellText,
		"CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1", "KUBECONFIG_VARIABLE=EU", "EU="+filepath.Join(bin, "config")); err != nil {
		t.Fatal(err)
	}
	wantLines(readFile(t, dir, "evenkeel-report/7/diff-eu-1.md"), "## `eu-1`", "", "diff", "--name=", "kubeconfig of GitLab",
		"--expand", "--var=A="+diffShellText, "--output=markdown", "--", "deploy")
}

func TestDiffCIActionRefuses(t *testing.T) {
	t.Parallel()
	needPrograms(t, "bash")
	bin := diffTree(t, files{"recorder": diffRecorder, "docker": diffRecorder})
	for _, tc := range []struct{ input, value, event string }{
		{"environment", "a -->", "pull_request"},
		{"expand", "yes", "pull_request"},
		{"image", "beside-a-binary", "pull_request"},
		{"binary", "false", "pull_request"}, // Exit code 1 with no plan is an error.
		{"base", "", "pull_request"},        // There is no checkout.
		{"base", "", "push"},
		{"kubeconfig", "text", "pull_request_target"},
	} {
		context := map[string]string{"inputs.binary": "recorder", "inputs.base": "main"}
		context["inputs."+tc.input] = tc.value
		r := newDiffRunner(t, diffAction, t.TempDir(), context, diffPathWith(bin), "GITHUB_EVENT_NAME="+tc.event)
		if r.run("diff", "result") == nil {
			t.Errorf("%v was accepted", tc)
		} else if tc.input != "environment" && !hasPhrase(readFile(t, r.summary), "the diff failed") {
			t.Errorf("%v left\n%s", tc, readFile(t, r.summary))
		}
	}
}

// diffCompiler stands in for go. It notes each build, and makes a program that prints its own source.
const diffCompiler = `#!/bin/sh
cd "$2"
while [ "$1" != -o ]; do shift; done
cat cmd/main.go >> "$BUILDS"
mkdir -p "$(dirname "$2")"
printf '#!/bin/sh\necho %s\n' "$(cat cmd/main.go)" > "$2"
chmod +x "$2"
`

func TestDiffCIBuildsEachCommitOnce(t *testing.T) {
	t.Parallel()
	needPrograms(t, "bash")
	bin := diffTree(t, files{"go": diffCompiler})
	evenkeel := gitrepo.New(t)
	evenkeel.Write(files{"go.mod": "", "go.sum": "", "apply/a.go": "", "diff/a.go": "", "internal/a.go": "", "render/a.go": ""})
	project := gitrepo.New(t)
	gitLabEnv := []string{diffPathWith(bin), "BUILDS=" + filepath.Join(bin, "builds"), "EVENKEEL_CLONE_URL=" + evenkeel.URL}
	keys := map[string]bool{}
	for _, version := range []string{"one\n", "two\n"} {
		commit := evenkeel.Commit(files{"cmd/main.go": version})
		for _, ref := range []string{"", commit} {
			if err := diffGitLabJob(t, project.Dir, append(gitLabEnv, "EVENKEEL_CLONE_REF="+ref)...); err != nil {
				t.Fatal(err)
			}
			r := newDiffRunner(t, diffAction, t.TempDir(), map[string]string{"inputs.base": "main"},
				diffPathWith(bin), "BUILDS="+os.DevNull, "GITHUB_ACTION_PATH="+evenkeel.Dir)
			r.mustRun("identify", "build", "diff", "result")
			keys[r.context["steps.identify.outputs.key"]] = true
			if gitHub, gitLab := readFile(t, r.summary), project.Read("evenkeel-report/7/diff.md"); gitHub != version || gitLab != version {
				t.Errorf("GitHub ran %q and GitLab %q, want %q", gitHub, gitLab, version)
			}
		}
	}
	if builds := readFile(t, bin, "builds"); builds != "one\ntwo\n" || len(keys) != 2 {
		t.Errorf("GitLab built %q, and GitHub's keys are %v", builds, keys)
	}
	project.Commit(nil)
	if diffGitLabJob(t, project.Dir, gitLabEnv...) == nil {
		t.Error("a binary that the merge request commits was run")
	}
}

// diffForge has the comments of one pull request, with the fields and routes of both forges.
type diffForge struct {
	url      string
	mu       sync.Mutex
	comments []object.Map
}

// diffQuoted is a comment of someone else's that starts like one of ours.
const diffQuoted = "<!-- evenkeel diff --> quoted by someone else"

func newDiffForge(t *testing.T) *diffForge {
	f := &diffForge{comments: []object.Map{{"id": 0, "author": object.Map{"id": 2}, "user": object.Map{"login": "someone"}, "body": diffQuoted}}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *diffForge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	page, _ := strconv.Atoi(r.FormValue("page"))
	id, _ := strconv.Atoi(filepath.Base(r.URL.Path))
	sent := struct{ Body string }{r.FormValue("body")}
	_ = json.NewDecoder(r.Body).Decode(&sent) // GitLab's form has been read already.
	answer := json.NewEncoder(w).Encode
	pull := object.Map{"number": 1, "head": object.Map{"sha": "newest"}}
	switch {
	case r.URL.Path == "/user":
		_ = answer(object.Map{"id": 1})
	case r.URL.Path == "/repos/us/shop/pulls" && r.FormValue("head") == "them:"+diffShellText:
		_ = answer([]object.Map{pull})
	case r.URL.Path == "/repos/us/shop/pulls/1":
		_ = answer(pull)
	case r.Method == http.MethodGet && page > 0: // One comment a page.
		_ = answer(f.comments[min(page-1, len(f.comments)):min(page, len(f.comments))])
	case r.Header.Get("Authorization") != "Bearer writer" && r.Header.Get("Private-Token") != "writer":
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodPost:
		f.comments = append(f.comments, object.Map{"id": len(f.comments), "author": object.Map{"id": 1}, "user": object.Map{"login": "github-actions[bot]"}, "body": sent.Body})
	case r.Method == http.MethodPut || r.Method == http.MethodPatch:
		f.comments[id]["body"] = sent.Body
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (f *diffForge) bodies() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var bodies []string
	for _, c := range f.comments {
		bodies = append(bodies, object.StringAt(c, "body"))
	}
	return bodies
}

// byAction has the action comment, and reports whether it needs no other workflow for that.
func (f *diffForge) byAction(t *testing.T, environment, text, token, head string) bool {
	t.Helper()
	r := newDiffRunner(t, diffAction, diffTree(t, files{"diff.md": text}), map[string]string{
		"inputs.environment": environment, "inputs.token": token, "steps.diff.outputs.markdown-file": "diff.md",
		"github.event.pull_request.number": "1", "github.event.pull_request.head.sha": head,
	}, "GITHUB_API_URL="+f.url)
	r.mustRun("comment")
	return r.context["steps.comment.outputs.done"] == "true"
}

func (f *diffForge) byWorkflow(t *testing.T, temp, head string) {
	t.Helper()
	newDiffRunner(t, diffGitHubComment, t.TempDir(), map[string]string{
		"github.token": "writer", "github.event.workflow_run.head_sha": head,
		"github.event.workflow_run.head_repository.owner.login": "them", "github.event.workflow_run.head_branch": diffShellText,
	}, "GITHUB_API_URL="+f.url, "RUNNER_TEMP="+temp).mustRun("comment")
}

func TestDiffCIKeepsOneCommentForEachEnvironment(t *testing.T) {
	t.Parallel()
	needPrograms(t, "bash", "curl", "jq")
	fileOf := map[string]string{"": "diff.md", "eu": "diff-eu.md", "eu-1": "diff-eu-1.md"}
	for name, post := range map[string]func(f *diffForge, environment, text string){
		"the action": func(f *diffForge, environment, text string) {
			if !f.byAction(t, environment, text, "writer", "newest") {
				t.Error("the action left the comment to another workflow")
			}
		},
		"the workflow": func(f *diffForge, environment, text string) {
			f.byWorkflow(t, diffTree(t, files{"artifact/" + fileOf[environment]: text}), "newest")
		},
		"GitLab": func(f *diffForge, environment, text string) {
			dir := diffTree(t, files{"evenkeel-report/7/" + fileOf[environment]: text, "evenkeel-report/6/diff-old.md": "left over"})
			script := object.StringsAt(diffExample(t, diffGitLab), "evenkeel-comment", "script")[0]
			if err := diffShell(t, dir, script, "CI_API_V4_URL="+f.url, "COMMENT_TOKEN=writer", "CI_PIPELINE_ID=7", "CI_MERGE_REQUEST_PROJECT_ID=1", "CI_MERGE_REQUEST_IID=1"); err != nil {
				t.Fatal(err)
			}
		},
	} {
		f := newDiffForge(t)
		for _, environment := range []string{"eu-1", "eu", ""} {
			post(f, environment, "first")
		}
		post(f, "eu", diffShellText)
		post(f, "", "second & last\n")
		want := []string{diffQuoted, "<!-- evenkeel diff: eu-1 -->\nfirst", "<!-- evenkeel diff: eu -->\n" + diffShellText, "<!-- evenkeel diff -->\nsecond & last\n"}
		if got := f.bodies(); !slices.Equal(got, want) {
			t.Errorf("%s left %q", name, got)
		}
	}
}

func TestDiffCIWithholdsComments(t *testing.T) {
	t.Parallel()
	needPrograms(t, "bash", "curl", "jq")
	f := newDiffForge(t)
	if f.byAction(t, "", "text", "reader", "newest") {
		t.Error("a token that may not write left nothing for the other workflow")
	}
	f.byAction(t, "", "text", "writer", "older")
	f.byWorkflow(t, diffTree(t, files{"artifact/diff.md": "text"}), "older")
	f.byWorkflow(t, t.TempDir(), "newest")
	odd := diffTree(t, files{"artifact/diff-a -->.md": "text", "artifact/other.md": "text", "artifact/diff-dir.md/a": "text"})
	if err := os.Symlink("other.md", filepath.Join(odd, "artifact", "diff-link.md")); err != nil {
		t.Fatal(err)
	}
	f.byWorkflow(t, odd, "newest")
	if got := f.bodies(); len(got) != 1 {
		t.Fatalf("the comments are %q", got)
	}

	many := files{"artifact/diff-0.md": strings.Repeat("x", 100_000)}
	for i := range 20 {
		many[fmt.Sprintf("artifact/diff-e%d.md", i)] = "text"
	}
	f.byWorkflow(t, diffTree(t, many), "newest")
	f.byWorkflow(t, diffTree(t, files{"artifact/diff-more.md": "text"}), "newest")
	if got := f.bodies(); len(got) != 1+20 || len(got[1]) > 65_536 {
		t.Errorf("there are %d comments, and our first has %d bytes", len(got), len(got[1]))
	}
}
