package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/gitserver"
)

// eventsOf returns "REASON MESSAGE" for each Event about a bundle, sorted.
func eventsOf(e *env, bundle string) []string {
	e.T.Helper()
	head := e.In(e.State).Get("ConfigMap/evenkeel-inventory-" + bundle)
	var found []string
	for _, event := range e.In(e.State).List("Event") {
		if object.StringAt(event.Object, "involvedObject", "uid") == string(head.GetUID()) {
			found = append(found, fmt.Sprint(event.Object["reason"], " ", event.Object["message"]))
		}
	}
	slices.Sort(found)
	return found
}

// wantEvents checks that a bundle's Events begin with these texts, in sorted order.
func wantEvents(e *env, bundle string, want ...string) {
	e.T.Helper()
	got := eventsOf(e, bundle)
	if !slices.EqualFunc(got, want, func(event, start string) bool { return strings.HasPrefix(event, e.Expand(start)) }) {
		e.T.Fatalf("bundle %s has the Events %q, want %q", bundle, got, want)
	}
}

func TestStatusShowsABrokenCommit(t *testing.T) {
	e := newEnv(t)
	good := e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)
	wantEvents(e, "app", "Synced synced "+good+" (1 created)")
	helmWritesNothing(e.Sync().Exit(0))

	broken := e.Repo.Commit(files{"b.yaml": "kind: ConfigMap\n"})
	e.Sync().Exit(2).Wrote(0)
	e.Evenkeel("status").Exit(1).Prints(good[:12], "failed", "healthy", "b.yaml:1", broken[:12])
	var out struct {
		Bundles []struct {
			Revision, FailedRevision, State string
			Errors                          []string
		}
	}
	e.Evenkeel("status", "-o", "json").Exit(1).JSON(&out)
	if b := out.Bundles[0]; b.Revision != good || b.FailedRevision != broken || b.State != "failed" || len(b.Errors) != 1 {
		t.Errorf("the status is %+v", b)
	}
	helmWritesNothing(e.Sync().Exit(2))
	wantEvents(e, "app", "SyncFailed b.yaml:1", "Synced")

	e.Repo.Git("reset", "--hard", good)
	e.Patch("kubectl-edit", "ConfigMap/a", `{data: {value: edited}}`)
	e.Sync().Exit(0)
	e.Evenkeel("status").Exit(0).Omits("failed", "b.yaml")
	wantEvents(e, "app", "DriftRepaired $NS/ConfigMap/a", "SyncFailed", "Synced", "Synced")
}

func TestStatusShowsABrokenConfig(t *testing.T) {
	e := newEnv(t)
	e.Bundle = ""
	e.Repo.Commit(files{
		"evenkeel.yaml": configYAML("one", "two", "gone"), "apart/a.yaml": configMapYAML("apart", "1"),
		"one/a.yaml": configMapYAML("one", "1"), "two/a.yaml": configMapYAML("two", "1"), "gone/a.yaml": configMapYAML("gone", "1"),
	})
	e.Sync().Exit(0)
	e.Sync("--path=apart", "--name=apart", "-n", "$NS").Exit(0)
	e.Repo.Commit(files{"evenkeel.yaml": configYAML("one", "two")})
	e.Sync().Exit(0)

	e.Repo.Commit(files{"evenkeel.yaml": "bundles: ["})
	e.Sync("--name=one").Exit(2)
	e.Evenkeel("status", "one").Exit(1).Prints("failed", "evenkeel.yaml")
	e.Evenkeel("status", "two").Exit(0)
	e.Sync().Exit(2)
	e.Evenkeel("status", "two").Exit(1).Prints("failed", "evenkeel.yaml")
	wantEvents(e, "two", "SyncFailed evenkeel.yaml", "Synced", "Synced")
	e.Evenkeel("status", "apart").Exit(0)
	e.Evenkeel("status", "gone").Exit(0).Prints("orphaned")

	e.Repo.Commit(files{"evenkeel.yaml": configYAML("one", "two, serviceAccount: nobody")})
	e.Sync().Exit(2)
	e.Evenkeel("status", "one").Exit(0)
	e.Evenkeel("status", "two").Exit(1).Prints("failed", "nobody").Omits("evenkeel.yaml:")
}

func TestStatusShowsAnUnreadableSource(t *testing.T) {
	e := newEnv(t)
	good := e.Repo.Commit(files{"deploy/evenkeel.yaml": configYAML("app"), "deploy/app/a.yaml": configMapYAML("a", "1")})
	server := gitserver.NewHTTPS(t, e.Repo)
	sync := []string{"sync", strings.Replace(server.URL, "://", "://me:"+gitserver.Token+"@", 1), "--path=deploy", "--git-ca-file", server.CAFile}
	e.Evenkeel(sync...).Exit(0)

	server.Demand("another")
	e.Evenkeel(sync...).Exit(2)
	e.Evenkeel("status").Exit(1).Prints(good[:12], "failed", "401").Omits(gitserver.Token)
	wantEvents(e, "app", "SyncFailed", "Synced")
	if stored := fmt.Sprint(eventsOf(e, "app"), e.In(e.State).Get(inventoryRef)); strings.Contains(stored, gitserver.Token) {
		t.Errorf("the token is stored: %s", stored)
	}
	server.Demand(gitserver.Token)
	e.Evenkeel(sync...).Exit(0)
	e.Evenkeel("status").Exit(0)
}

func TestStatusShowsASourceThatIsGone(t *testing.T) {
	t.Parallel()
	for name, locate := range map[string]func(*env) []string{
		"a repository": func(e *env) []string { return []string{e.Repo.URL, "--path=deploy"} },
		"a directory":  func(e *env) []string { return []string{e.Repo.Dir + "/deploy"} },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Repo.Commit(files{"deploy/evenkeel.yaml": configYAML("app"), "deploy/app/a.yaml": configMapYAML("a", "1"), "README": ""})
			sync := append([]string{"sync"}, locate(e)...)
			e.Evenkeel(sync...).Exit(0)
			e.must(os.RemoveAll(e.Repo.Dir + "/deploy"))
			e.Repo.Commit(files{"README": "gone"})
			e.Evenkeel(sync...).Exit(2)
			e.Evenkeel("status").Exit(1).Prints("failed")
		})
	}
}

func TestFailedSyncLeavesAnothersBundleAlone(t *testing.T) {
	e := newEnv(t)
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0)

	other := gitrepo.New(t)
	other.Commit(files{"a.yaml": "kind: ConfigMap\n"})
	helmWritesNothing(e.Evenkeel("sync", other.URL, "--name=app", "--adopt").Exit(2))
	helmWritesNothing(e.Evenkeel("sync", other.URL, "--name=app", "--ref=nowhere").Exit(2))
	other.Commit(files{"a.yaml": configMapYAML("a", "2")})
	helmWritesNothing(e.Evenkeel("sync", other.URL, "--name=app").Exit(2).Says("was synced from"))

	run := e.Run().AwaitSays("msg=healthy")
	e.Sync("--ref=nowhere").Exit(2).Says("status will not show", "Lease")
	e.Evenkeel("status").Exit(0)
	run.Stop().Exit(0)
}

func TestSyncGoesOnWithoutTheRightToRecordEvents(t *testing.T) {
	e := newEnv(t)
	e.User = e.CP.User(t, e.Namespace+"-tenant")
	e.grant("Role", e.Namespace, `[{apiGroups: ["", coordination.k8s.io], resources: [configmaps, secrets, leases], verbs: ["*"]}]`)
	e.Env = []string{"EVENKEEL_STATE_NAMESPACE=" + e.Namespace}
	e.Repo.Commit(files{"a.yaml": configMapYAML("a", "1")})
	e.Sync().Exit(0).Says("Events cannot be recorded")
}
