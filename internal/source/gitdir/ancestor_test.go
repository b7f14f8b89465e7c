package gitdir

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

func TestMergeBaseAgreesWithGit(t *testing.T) {
	repo := gitrepo.New(t)
	root := repo.Commit(nil)
	tree := repo.Git("rev-parse", "HEAD^{tree}")
	random := rand.New(rand.NewPCG(1, 2))
	commits := []string{root}
	for i := range 40 {
		text := "tree " + tree + "\n"
		for _, back := range random.Perm(min(len(commits), 6))[:min(len(commits), 1+random.IntN(2))] {
			text += "parent " + commits[len(commits)-1-back] + "\n"
		}
		// The dates tie and run backwards, as they do after a rebase or with a wrong clock.
		repo.Write(gitrepo.Files{"commit": text + fmt.Sprintf("author A <a> %[1]d +0000\ncommitter A <a> %[1]d +0000\n\n%d\n", 1e9+random.IntN(4), i)})
		commits = append(commits, repo.Git("hash-object", "-w", "-t", "commit", "commit"))
	}
	r, err := At(repo.Dir)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for range 100 {
		a := commits[random.IntN(len(commits))]
		b := commits[random.IntN(len(commits))]
		want := strings.Fields(repo.Git("merge-base", "--all", a, b))
		if got, err := r.MergeBase(t.Context(), a, b); err != nil || !slices.Contains(want, got.String()) {
			t.Errorf("%.7s and %.7s: got %s (%v), want one of %v", a, b, got, err, want)
		}
	}
}
