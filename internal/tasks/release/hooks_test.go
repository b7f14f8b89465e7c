package release

import (
	"cmp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/chart"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

// objectsOf makes an object of each "Kind/name events weight policy".
func objectsOf(specs ...string) []bundle.Object {
	var objects []bundle.Object
	for _, spec := range specs {
		words := strings.Fields(spec)
		kind, name, _ := strings.Cut(words[0], "/")
		u := &unstructured.Unstructured{}
		u.SetAPIVersion(cmp.Or(map[string]string{"Job": "batch/v1", "Role": rbac, "RoleBinding": rbac}[kind], "v1"))
		u.SetKind(kind)
		u.SetName(name)
		annotations := map[string]string{}
		for i, value := range words[1:] {
			annotations[[]string{"helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"}[i]] = value
		}
		u.SetAnnotations(annotations)
		objects = append(objects, bundle.Object{Unstructured: u})
	}
	return objects
}

const rbac = "rbac.authorization.k8s.io/v1"

func names[T interface{ GetName() string }](objects []T) string {
	var list []string
	for _, o := range objects {
		list = append(list, o.GetName())
	}
	return strings.Join(list, " ")
}

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		name            string
		objects         []string
		upgrade         bool
		ordinary, hooks string
		warnings        int
	}{
		{name: "a Job is no ordinary object", objects: []string{"Secret/a", "Job/b pre-install"}, ordinary: "a", hooks: "b"},
		{name: "a hook that nothing deletes is both", objects: []string{"Secret/a pre-install"}, ordinary: "a", hooks: "a"},
		{name: "one that its policy deletes is not", objects: []string{"Secret/a pre-install 0 hook-succeeded"}, hooks: "a"},
		{name: "an upgrade's is not installed", objects: []string{"Secret/a pre-upgrade"}},
		{name: "an install's stays", objects: []string{"Secret/a pre-install"}, upgrade: true, ordinary: "a", hooks: "a"},
		{name: "other events are left out", objects: []string{"Job/a pre-delete", "Pod/b test"}, warnings: 2},
		{
			name: "by weight, then what a Job needs, then by name",
			objects: []string{
				"Job/e pre-install 1", "Job/a pre-install", "RoleBinding/b pre-install 0 hook-succeeded",
				"Role/d pre-install 0 hook-succeeded", "Role/c pre-install 0 hook-succeeded", "Job/f pre-install -1",
			},
			hooks: "f c d b a e",
		},
	} {
		release := &bundle.Release{Revision: chart.Revision{Upgrade: c.upgrade}}
		ordinary, warnings := Split(objectsOf(c.objects...), release)
		if names(ordinary) != c.ordinary || names(release.Hooks) != c.hooks || len(warnings) != c.warnings {
			t.Errorf("%s: ordinary %q, hooks %q, warnings %q", c.name, names(ordinary), names(release.Hooks), warnings)
		}
	}
}

// inputOf returns the input of a chart whose digest is "new".
func inputOf(state chart.State, specs ...string) Input {
	in := Input{State: &state, Release: &bundle.Release{Digest: "new", Nonce: "this"}, Applied: true, UIDs: "uids"}
	in.Before = func([]object.ID) map[object.ID]bool { return nil }
	in.Objects, _ = Split(objectsOf(specs...), in.Release)
	return in
}

func TestWhenHooksRunAgain(t *testing.T) {
	done := chart.Phase{Done: true}
	for _, c := range []struct {
		name  string
		state chart.State
		want  string
	}{
		{"a first sync", chart.State{}, "pre-install post-install"},
		{"nothing new", chart.State{Digest: "new", Event: install, Pre: done, Post: done, UIDs: "uids"}, ""},
		{"a change", chart.State{Digest: "old", Event: install, Pre: done, Post: done}, "pre-upgrade post-upgrade"},
		{"a change before the install has ended", chart.State{Digest: "old", Event: install, Pre: done}, "pre-install post-install"},
		{"an object is new", chart.State{Digest: "new", Event: install, Pre: done, Post: done, UIDs: "others"}, "post-install"},
	} {
		in := inputOf(c.state, "Job/a pre-install,pre-upgrade,post-install,post-upgrade")
		in.advance()
		var due []string
		for _, p := range []*phase{in.phase(pre), in.phase(post)} {
			if !p.state.Done {
				due = append(due, p.event)
			}
		}
		if got := strings.Join(due, " "); got != c.want {
			t.Errorf("%s: %q are due, want %q", c.name, got, c.want)
		}
	}
}

func TestNextTask(t *testing.T) {
	first := object.NewID(object.Job, "", "first")
	second := object.NewID(object.Job, "", "second")
	failedIn := func(nonce string) chart.Phase {
		return chart.Phase{Run: 1, Failure: &chart.HookFailure{Object: first, Reason: "BackoffLimitExceeded", Nonce: nonce}}
	}
	const running = "first runs as a pre-install hook; needs early; holds late app"
	for _, c := range []struct {
		name, when string
		phase      chart.Phase
		want       string
	}{
		{"the first", pre, chart.Phase{}, running},
		{"the next", pre, chart.Phase{Succeeded: []object.ID{first}}, "second runs as a pre-install hook; needs early late; holds app"},
		{"the end", pre, chart.Phase{Succeeded: []object.ID{first, second}}, "second ends the pre-install hooks; needs early late; holds app"},
		{"a failure stands", pre, failedIn("this"), running + "; the pre-install hook failed: BackoffLimitExceeded"},
		{"a later render tries again", pre, failedIn("earlier"), running},
		{"after all objects", post, chart.Phase{}, "last runs as a post-install hook; needs early late app; holds"},
	} {
		in := inputOf(chart.State{Event: install, Pre: c.phase},
			"Secret/early pre-install 0", "Job/first pre-install 1", "Secret/late pre-install 2", "Job/second pre-install 3", "Service/app", "Job/last post-install")
		next := in.phase(c.when).nextTask()
		got := next.Object.Name + " " + next.Summary + "; needs"
		for _, n := range next.Needs {
			got += " " + n.Object.Name
		}
		got += "; holds"
		for _, id := range next.Holds {
			got += " " + id.Name
		}
		if next.Refusal != nil {
			got += "; " + next.Refusal.Error()
		}
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}
