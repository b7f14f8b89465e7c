package migrate

import (
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/test/kube"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

var (
	onlyAlpha   = widgets.CRD("v1alpha1* size colour")
	storesAlpha = widgets.CRD("v1alpha1* size colour", "v1 size colour")
	storesV1    = widgets.CRD("v1alpha1 size colour", "v1* size colour")
	onlyV1      = widgets.CRD("v1* size colour")
)

const (
	british  = "size: s#, colour: c#"
	american = "size: s#, color: c#"
)

func TestDroppedVersion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		history  []string // the first stores two objects, and each of the others one more
		incoming string
		summary  string
	}{
		"an old stored version":       {[]string{onlyAlpha, storesV1}, onlyV1, "migrates 3 objects from v1alpha1 to v1"},
		"the current storage version": {[]string{storesAlpha}, onlyV1, "migrates 2 objects from v1alpha1 to v1"},
		"no version in common":        {[]string{onlyAlpha}, onlyV1, "migrates 2 objects from v1alpha1 to v1"},
		"two stored versions": {
			[]string{onlyAlpha, widgets.CRD("v1alpha1 size colour", "v1beta1* size colour")}, onlyV1,
			"migrates 3 objects from v1alpha1 and v1beta1 to v1",
		},
		"a version that only managedFields name": {[]string{storesV1}, onlyV1, "migrates 2 objects, since managedFields name v1alpha1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for i, text := range c.history {
				w.install(text)
				w.create("v1alpha1", min(i, 1)+i, i+2, british)
			}
			n := len(c.history) + 1
			mark := w.cp.Mark()
			w.wantText(w.plan(c.incoming).Task.Summary, c.summary)
			w.wantNoWrites(mark)

			w.must(w.sync(c.incoming))
			w.WantField(theCRD, ".status.storedVersions", `["v1"]`)
			w.WantField("widgets.v1.$GROUP/w1", ".metadata.generation", "1")
			w.wantDone(c.incoming, "v1", n, british)
			// The manager still owns what it set, so leaving a field out removes it.
			w.wantStored("v1", 0, 1, "size: again")
		})
	}
}

func TestChangesThatNeedNoTask(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.CRD("v1alpha1 size", "v1* size colour shape=round"))
	w.create("v1", 0, 2, "size: s#")
	for _, incoming := range []string{
		widgets.CRD("v1alpha1 size", "v1* size colour shape=round weight"),
		widgets.CRD("v1* size colour shape=round"),
		widgets.CRD("v1 size colour shape=round", "v2* size colour shape"),
	} {
		if r := w.plan(incoming); r.Task != nil || r.Unchecked || len(r.Warnings) > 0 {
			t.Errorf("got %+v for\n%s", r, incoming)
		}
	}

	r := w.plan(strings.Replace(widgets.CRD("v1* size"), "size: {type: string}", "size: {type: string, enum: [s0]}", 1))
	if r.Task != nil || !slices.Equal(r.RemovedFields, []string{"spec.colour", "spec.shape"}) {
		t.Errorf("got %+v", r)
	}
	w.wantText(r.Warnings,
		"drops spec.shape from 2 of 2 objects, where it only has its default value: $NS/w0, $NS/w1",
		"makes spec.size (unsupported value) invalid in 1 of 2 objects: $NS/w1")
}

func TestNewDefaultsChangeNoOwnership(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.CRD("v1alpha1* colour", "v1beta1 colour"))
	w.create("v1alpha1", 0, 1, "colour: c#")
	// v1beta1 stays, but an entry that names it cannot describe the new default.
	w.create("v1beta1", 1, 2, "colour: c#")
	incoming := widgets.CRD("v1beta1 colour", "v1* colour size=m")
	w.must(w.sync(incoming))
	w.wantDone(incoming, "v1", 2, "colour: c#, size: m")
}

func TestObjectsThatBecomeInvalidAreStillMigrated(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.CRD("v1alpha1* colour"))
	w.create("v1alpha1", 0, 2, "colour: c#")
	incoming := strings.Replace(widgets.CRD("v1* colour size shape=round"), "spec: {type: object,", "spec: {type: object, required: [size],", 1)
	w.wantText(w.plan(incoming).Warnings, "makes spec.size (required value) invalid in 2 of 2 objects")
	w.must(w.sync(incoming))
	w.wantDone(incoming, "v1", 2, "colour: c#, shape: round")
}

func TestNewSchemaRescuesAField(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 2, british)
	w.install(widgets.CRD("v1alpha1 size colour", "v1* size"))
	w.must(w.sync(onlyV1))
	w.wantDone(onlyV1, "v1", 2, british)
}

func TestImpossibleChangesAreRefusedBeforeAnyWrite(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 1, british)
	mark := w.cp.Mark()
	w.wantText(w.sync(strings.Replace(onlyV1, "Namespaced", "Cluster", 1)), "scope cannot change from Namespaced to Cluster")
	w.wantText(w.sync(widgets.CRD("v1* size", "v2* size")), "2 storage versions")
	w.wantText(w.sync(strings.Replace(onlyV1, "size: {type: string}", "size: {type: string, pattern: '('}", 1)), "pattern", "correct the CRD")
	w.wantNoWrites(mark)
}

func TestWebhookRenamesAField(t *testing.T) {
	w := newWorld(t)
	hook, down := w.converter(widgets.Converter{"v1alpha1": "colour", "v1": "color"})
	down.Store(true)
	w.install(widgets.CRD("v1alpha1* size colour", "v1 size color") + hook)
	w.create("v1alpha1", 0, 3, british)
	incoming := widgets.CRD("v1* size color")

	r := w.plan(incoming)
	w.wantText(r.Task.Details, "loss was not checked", "conversion webhook")
	if err := runTask(t.Context(), r); !problem.Waiting(err) || !r.Unchecked {
		t.Fatalf("got %v, want a wait", err)
	}
	w.WantField(theCRD, ".status.storedVersions", `["v1alpha1"]`)
	w.wantStored("v1alpha1", 0, 3, british)

	down.Store(false)
	kube.Eventually(t, "the objects can be read", func() bool {
		r = w.plan(incoming)
		return !r.Unchecked
	})
	if r.Task.Refusal != nil || len(r.Warnings) > 0 {
		t.Fatalf("got %v, %v", r.Task.Refusal, r.Warnings)
	}
	w.must(w.sync(incoming))
	w.wantDone(incoming, "v1", 3, american)
}

func TestLeavingWebhookConvertsKeptVersionsFirst(t *testing.T) {
	w := newWorld(t)
	hook, _ := w.converter(widgets.Converter{"v1alpha1": "colour", "v1": "color"})
	w.install(widgets.CRD("v1alpha1* size colour", "v1 size color") + hook)
	w.create("v1alpha1", 0, 2, british)
	incoming := widgets.CRD("v1alpha1- size colour", "v1* size color")
	w.must(w.sync(incoming))
	w.wantDone(incoming, "v1", 2, american)
}

// The old operator knows v1alpha1 and v1beta1, and the new one v1beta1 and v1.
func TestIncomingOperatorComesFirst(t *testing.T) {
	w := newWorld(t)
	old, _ := w.converter(widgets.Converter{"v1alpha1": "hue", "v1beta1": "colour"})
	w.install(widgets.CRD("v1alpha1* size hue", "v1beta1 size colour") + old)
	w.create("v1alpha1", 0, 2, "size: s#, hue: c#")
	w.install(widgets.CRD("v1alpha1 size hue", "v1beta1* size colour") + old)
	w.create("v1beta1", 2, 3, british)
	hook, down := w.converter(widgets.Converter{"v1beta1": "colour", "v1": "color"})
	down.Store(true)
	incoming := widgets.CRD("v1* size color") + hook
	operator := object.NewID(object.Deployment, w.Namespace, "operator")
	w.Backend = []object.ID{operator}

	w.assists = true
	mark := w.cp.Mark()
	w.wantText(w.sync(incoming), "only the incoming operator can convert its objects to v1", "without --assist")
	w.wantNoWrites(mark)
	w.assists = false

	r := w.plan(incoming)
	w.wantText(r.Task.Details, "loss was not checked")
	if len(r.Task.Needs) > 0 {
		t.Fatalf("needs %v before v1 is served", r.Task.Needs)
	}
	w.wantText(runTask(t.Context(), r), "waits for the incoming operator")
	w.wantStored("v1beta1", 0, 3, british)
	w.WantField(theCRD, `.spec.versions[?(@.name=="v1")].served`, "true")
	if needs := w.plan(incoming).Task.Needs; len(needs) != 1 || needs[0].Object != operator {
		t.Fatalf("needs %v", needs)
	}

	down.Store(false)
	w.must(w.sync(incoming))
	w.wantDone(incoming, "v1", 3, american)
}

func TestAssistLeavesTheApplyToTheNeighbour(t *testing.T) {
	w := newWorld(t)
	w.assists = true
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 2, british)
	w.must(w.sync(onlyV1))
	w.WantField(theCRD, ".spec.versions[*].name", "v1alpha1 v1")
	r := w.plan(onlyV1)
	w.wantText(r.Warnings, "neighbour has yet to apply")
	if r.Task != nil || !w.unfinished() {
		t.Fatalf("task %+v, record %t", r.Task, w.unfinished())
	}

	w.install(onlyV1)
	w.wantText(w.plan(onlyV1).Task.Summary, "finishes its migration")
	w.must(w.sync(onlyV1))
	w.wantDone(onlyV1, "v1", 2, british)
}

func TestNowMendsAManualMigration(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 2, british)
	w.install(storesV1)
	w.Patch("kubectl", "widgets.v1.$GROUP/w0", "{}")
	w.Patch("kubectl", "widgets.v1.$GROUP/w1", "{}")
	w.PatchStatus("kubectl", theCRD, "{status: {storedVersions: [v1]}}")
	w.install(onlyV1)
	kube.Eventually(t, "applies are broken", func() bool {
		return w.TryApply("owner", widgets.Object("v1", "w1", "size: s1, colour: c1")) != nil
	})

	out, err := Now(t.Context(), w.Cluster, Request{CRD: w.name()})
	w.must(err)
	if out.Objects != 2 || out.Version != "v1" {
		t.Fatalf("got %+v", out)
	}
	w.wantDone(onlyV1, "v1", 2, british)
}

func TestNowServesAVersionOnlyWhileItWorks(t *testing.T) {
	w := newWorld(t)
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 2, british)
	live := widgets.CRD("v1alpha1- size colour", "v1* size")
	w.install(live)
	_, err := Now(t.Context(), w.Cluster, Request{CRD: w.name()})
	w.wantText(err, "storing objects as v1 would lose spec.colour in 2 of 2 objects", "v1alpha1 is left served")
	w.wantStored("v1alpha1", 0, 2, british)

	out, err := Now(t.Context(), w.Cluster, Request{CRD: w.name(), Allowed: everything})
	w.must(err)
	w.wantText(out.Warnings, "loses spec.colour in 2 of 2 objects")
	w.WantField(theCRD, ".status.storedVersions", `["v1"]`)
	w.wantDone(live, "v1", 2, "size: s#")

	_, err = Now(t.Context(), w.Cluster, Request{CRD: "absent.example.com"})
	w.wantText(err, "does not exist")
}
