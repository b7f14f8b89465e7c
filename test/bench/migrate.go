package main

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
	"github.com/evenkeel-dev/evenkeel/test/standalone"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const (
	widgetGroup  = "bench.example.com"
	largeWidgets = 80
)

// migration compares a sync that drops the storage version with bare patches.
// The new schema lacks a field that no object sets, so every object is checked.
func (b *bench) migration(t *standalone.T) {
	heading("Migration of %d objects", b.migrated)
	samplesHead("Tool")
	var patches, verifying, ours sample
	t.Scope(func(t *standalone.T) {
		r := b.widgetRig(t, b.migrated, 600)
		r.Apply("bench", widgets.CRD("v1alpha1 size colour unused", "v1* size colour"))
		r.Await("widgets.v1.$GROUP/team-0/w0")
		argv := []string{build(t, "test/bench/floor"), "rewrite", widgetGroup, "v1", "widgets"}
		patches = r.measure(argv)
		verifying = r.measure(argv)
		wantMigrated(r, b.migrated)
		patches.print("floor: empty patches, 16 at once")
		verifying.print("floor: the same again, to verify")
	})
	t.Scope(func(t *standalone.T) {
		r := b.widgetRig(t, b.migrated, 600)
		r.repo.Commit(gitrepo.Files{"apps/crd.yaml": r.Expand(widgets.CRD("v1* size colour"))})
		ours = r.measure(b.syncCommand(r, oneBundle))
		wantMigrated(r, b.migrated)
		r.WantField("CustomResourceDefinition/widgets.$GROUP", ".spec.versions[*].name", "v1")
		ours.print("evenkeel sync")
	})
	var large sample
	t.Scope(func(t *standalone.T) {
		r := b.widgetRig(t, largeWidgets, 1_000_000)
		r.repo.Commit(gitrepo.Files{"apps/crd.yaml": r.Expand(widgets.CRD("v1* size colour"))})
		large = r.measure(b.syncCommand(r, oneBundle))
		wantMigrated(r, largeWidgets)
		large.print(fmt.Sprintf("evenkeel sync, %d objects of 1 MB", largeWidgets))
	})
	targetsHead()
	target("Peak memory with large objects: under 200 MiB", fmt.Sprintf("%.0f MiB", large.peakMiB), 0 < large.peakMiB && large.peakMiB < 200)
	atMost("Time, as a multiple of both floor passes", ratio(ours, sample{wall: patches.wall + verifying.wall}), 1.5)
	target("Peak memory: under 150 MiB", fmt.Sprintf("%.0f MiB", ours.peakMiB), 0 < ours.peakMiB && ours.peakMiB < 150)
}

// widgetRig has n Widgets, each with a value of the given size, stored as v1alpha1 in 10 namespaces.
func (b *bench) widgetRig(t *standalone.T, n, size int) *rig {
	vars := strings.NewReplacer("$GROUP", widgetGroup)
	r := newRig(t, gitrepo.Files{"apps/crd.yaml": vars.Replace(widgets.CRD("v1alpha1* size colour unused"))})
	r.Vars = vars
	r.measure(b.syncCommand(r, oneBundle))
	for i := range 10 {
		r.CreateNamespace(fmt.Sprint("team-", i))
	}
	client := r.Dynamic.Resource(schema.GroupVersionResource{Group: widgetGroup, Version: "v1alpha1", Resource: "widgets"})
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		u := r.Parse(widgets.Object("v1alpha1", "w"+strconv.Itoa(i), "size: s, colour: "+strings.Repeat("red", size/3)))[0]
		u.SetNamespace(fmt.Sprint("team-", i%10))
		group.Go(func() error {
			_, err := client.Namespace(u.GetNamespace()).Apply(t.Context(), u.GetName(), u, metav1.ApplyOptions{FieldManager: "owner"})
			return err
		})
	}
	t.Check(group.Wait())
	return r
}

func wantMigrated(r *rig, n int) {
	if stored := r.cp.StoredVersions(r.t, widgetGroup, "widgets"); stored[widgetGroup+"/v1"] != n {
		r.t.Fatalf("etcd holds %v, not %d objects at v1", stored, n)
	}
}
