package plan

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/kube/live"
	"github.com/evenkeel-dev/evenkeel/internal/kube/write"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/state/inventory"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kube"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

// site is a namespace in which a test plans one bundle.
type site struct {
	*kube.Client
	t       *testing.T
	cluster *cluster.Cluster
	input   Input
}

func newSite(t *testing.T, namespace, text string) *site {
	t.Helper()
	cp := controlplane.Shared(t)
	c, err := cluster.Connect(cp.Config, namespace+"-state")
	if err != nil {
		t.Fatal(err)
	}
	s := &site{Client: kube.New(t, cp.Config, namespace), t: t, cluster: c}
	s.CreateNamespace(namespace)
	b := &bundle.Bundle{Spec: config.Bundle{Name: "app", Namespace: namespace}}
	for _, u := range s.Parse(text) {
		b.Objects = append(b.Objects, bundle.Object{Unstructured: u})
	}
	s.input = Input{
		Bundle: b, Siblings: NewSiblings([]*bundle.Bundle{b}), Inventory: inventory.New("app"),
		Gate:     func() error { return nil },
		Latest:   func(time.Time) error { return nil },
		Progress: func() {},
	}
	return s
}

func (s *site) plan(mode Mode) *Plan {
	s.t.Helper()
	view := live.NewCache(s.t.Context(), s.cluster).View("app", func() {})
	defer view.Close()
	noKey := func(context.Context) (inventory.Key, error) { return nil, nil }
	p, err := NewPlanner(s.cluster, view, noKey, Options{}).Plan(s.t.Context(), mode, s.input)
	if err != nil {
		s.t.Fatal(err)
	}
	return p
}

// want checks what a plan would do, with a line for each step.
func (s *site) want(p *Plan, want ...string) {
	s.t.Helper()
	var got []string
	for _, step := range slices.Concat(p.Steps, p.Prunes) {
		line := fmt.Sprintf("%s %s", step.Action, step.ID.Name)
		if slices.ContainsFunc(p.Work, func(job *Job) bool { return job.Step == step }) {
			line += " now"
		}
		if step.Err != nil {
			line += ": " + step.Err.Error()
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const mixedObjects = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}
---
{apiVersion: example.com/v1, kind: Unknown, metadata: {name: later}}
`

func TestPlanningWritesNothing(t *testing.T) {
	s := newSite(t, "value", mixedObjects)
	s.Apply("evenkeel/other", `{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, labels: {evenkeel.dev/bundle: other}}}`)
	gone := inventory.Entry{ID: object.NewID(object.ConfigMap, "value", "gone"), Version: "v1", UID: "1"}
	s.input.Inventory.Set(new(gone))

	p := s.plan(Converge)
	s.want(p, "create new now", "unknown theirs: belongs to bundle other",
		"create later: waits for the kind Unknown.example.com at v1, which is in neither the bundle nor the cluster", "release gone")
	if s.Exists("ConfigMap/new") || s.input.Inventory.Len() != 1 || !s.input.Inventory.Has(&gone) {
		t.Error("planning has changed the cluster or the inventory")
	}
	// An object is in the inventory before it exists.
	if c := p.Changes; !p.SaveFirst || len(c.Set) != 1 || c.Set[0].Name != "new" || !slices.Equal(c.Delete, []object.ID{gone.ID}) {
		t.Errorf("the changes are %+v, and SaveFirst is %t", c, p.SaveFirst)
	}
}

// Steps share the inventory's entries, so each of these would show if it were changed in place.
func TestPlanningLeavesTheEntriesAsTheyAre(t *testing.T) {
	const objects = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: ranked}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: ruled}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: scaled}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: deleted}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: running}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
`
	s := newSite(t, "entries", objects)
	s.input.NewRun = true
	for _, step := range s.plan(Converge).Steps {
		stored, err := step.Write.Apply(t.Context(), s.cluster)
		if err != nil {
			t.Fatal(err)
		}
		e := step.Write.Entry(stored, write.Metadata(stored))
		switch e.Name {
		case "ranked":
			e.Rank++
		case "ruled":
			e.Rules = "another commit's"
		case "scaled":
			e.Scaled = true
			e.Version = "v0"
		}
		s.input.Inventory.Set(e)
	}
	s.Delete("ConfigMap/deleted")
	before := s.input.Inventory.Entries(nil)

	p := s.plan(Converge)
	if after := s.input.Inventory.Entries(nil); !reflect.DeepEqual(before, after) {
		t.Errorf("the entries were\n%+v\nand are\n%+v", before, after)
	}
	if len(p.Changes.Set) != len(before) {
		t.Errorf("the plan changes %d of the %d entries", len(p.Changes.Set), len(before))
	}
}

func TestEachStepNamesOnlyItsOwnFile(t *testing.T) {
	crd := func(kind, version string) string {
		return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.files.example.com}
spec:
  group: files.example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[1]ss}
  versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, kind, version)
	}
	s := newSite(t, "files", crd("left", "v2")+crd("right", "v2"))
	for i, kind := range []string{"left", "right"} {
		s.Apply("evenkeel/app", crd(kind, "v1"))
		s.input.Bundle.Objects[i].Origin.File = kind + "s.yaml"
	}
	s.input.Inventory.Set(&inventory.Entry{ID: object.NewID(object.ConfigMap, "files", "gone"), Version: "v1", UID: "1"})

	p := s.plan(Converge)
	var got []string
	for _, step := range slices.Concat(p.Tasks, p.Prunes) {
		got = append(got, step.ID.Name+" "+step.Object.Origin.File)
	}
	if want := []string{"lefts.files.example.com lefts.yaml", "rights.files.example.com rights.yaml", "gone "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAssistPlansNoApply(t *testing.T) {
	s := newSite(t, "assist", mixedObjects)
	p := s.plan(Assist)
	s.want(p)
	if len(p.Work)+len(p.Changes.Set) > 0 {
		t.Errorf("the plan has work %v and changes %v", p.Work, p.Changes)
	}
}

func TestGateHoldsCommitsButNotRepairs(t *testing.T) {
	s := newSite(t, "gate", "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}")
	old := s.plan(Converge).Steps[0]
	s.input.Inventory.Set(&inventory.Entry{ID: old.ID, Version: "v1", UID: "deleted", Digest: old.version})
	s.input.Gate = func() error { return problem.Waitf("waits for bundle db") }
	s.want(s.plan(Converge), "create old now", "create new: waits for bundle db")
}

func TestAFailedAttemptStands(t *testing.T) {
	s := newSite(t, "stands", "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}")
	steps := s.plan(Converge).Steps
	earlier := steps[1].Attempt()
	earlier.Version = "another commit's"
	refused := attempted{error: errors.New("refused")}
	s.input.Failed = map[Attempt]error{steps[0].Attempt(): refused, earlier: refused}
	s.want(s.plan(Converge), "unknown a: refused", "create b now")
}
