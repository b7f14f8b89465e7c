// Package gitrepo makes temporary repositories with the real git program, so
// that evenkeel is tested on what its users' tools write.
package gitrepo

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// Files maps slash-separated paths to contents.
type Files = map[string]string

// Repo is a repository on the branch main. Every failure ends the test.
type Repo struct {
	// Dir is the work tree, and URL its file:// address.
	Dir, URL string
	// Vars, if set, rewrites the Files that are written.
	Vars *strings.Replacer

	t controlplane.T
}

// New makes an empty repository, which is removed when the test ends.
func New(t controlplane.T) *Repo {
	t.Helper()
	r := &Repo{t: t}
	dir, err := os.MkdirTemp("", "evenkeel-repo-")
	r.check(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r.Dir = dir
	r.URL = "file://" + filepath.ToSlash(dir)
	r.Git("init", "--initial-branch=main")
	return r
}

func (r *Repo) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("git repository: %v", err)
	}
}

// Git runs git in the work tree, without the user's configuration, and returns its output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", slices.Concat([]string{
		"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
	}, args)...)
	cmd.Dir = r.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// Write writes files to the work tree without committing them.
func (r *Repo) Write(files Files) {
	r.t.Helper()
	for name, content := range files {
		if r.Vars != nil {
			content = r.Vars.Replace(content)
		}
		path := filepath.Join(r.Dir, name)
		r.check(os.MkdirAll(filepath.Dir(path), 0o755))
		r.check(os.WriteFile(path, []byte(content), 0o644))
	}
}

// Read returns a file of the work tree.
func (r *Repo) Read(name string) string {
	r.t.Helper()
	data, err := fs.ReadFile(os.DirFS(r.Dir), name)
	r.check(err)
	return string(data)
}

// Commit writes files, which may be nil, beside those that are there, commits
// the whole work tree and returns the commit's hash.
func (r *Repo) Commit(files Files) string {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all", "--force")
	r.Git("commit", "--allow-empty", "--message=Change")
	return r.Git("rev-parse", "HEAD")
}

// Edit commits a file with every old, of which there must be one, replaced.
func (r *Repo) Edit(name, old, replacement string) string {
	r.t.Helper()
	content := r.Read(name)
	if !strings.Contains(content, old) {
		r.t.Fatalf("%s does not contain %q", name, old)
	}
	return r.Commit(Files{name: strings.ReplaceAll(content, old, replacement)})
}

// Remove commits the removal of files or directories.
func (r *Repo) Remove(names ...string) string {
	r.t.Helper()
	r.Git(append([]string{"rm", "-r", "--force", "--"}, names...)...)
	return r.Commit(nil)
}

// CommitDir commits a copy of the directory from in place of whatever is at the
// path to, which may be ".".
func (r *Repo) CommitDir(from, to string) string {
	r.t.Helper()
	r.Git("rm", "-r", "--force", "--ignore-unmatch", "--", to)
	r.check(os.CopyFS(filepath.Join(r.Dir, to), os.DirFS(from)))
	return r.Commit(nil)
}

// Tag gives the latest commit an annotated tag.
func (r *Repo) Tag(name string) {
	r.t.Helper()
	r.Git("tag", "--annotate", "--message="+name, name)
}
