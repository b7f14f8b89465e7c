package migrate

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

const openConfig = "config: {type: object, x-kubernetes-preserve-unknown-fields: true}"

func requiringID(crd string) string {
	before, after, _ := strings.Cut(crd, "- name: v1\n")
	return before + "- name: v1\n" + strings.Replace(after, "spec: {type: object, properties: {", "spec: {type: object, required: [id], properties: {id: {type: string}, ", 1)
}

func TestARewriteThatTheSchemaRejectsIsFoundBeforeStorageMoves(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.With("v1alpha1* size", openConfig))
	w.create("v1alpha1", 0, 1, "size: s")
	w.create("v1alpha1", 1, 2, "config: {a: b}")
	incoming := requiringID(widgets.With("v1* size", openConfig))
	r := w.plan(incoming)
	w.wantText(r.Task.Expected, "cannot rewrite 1 of 2 objects: the new schema rejects spec.id (required value)\n  $NS/w1")

	w.wantText(w.sync(incoming), "cannot rewrite $NS/w1: the new schema rejects spec.id", "no version was dropped")
	w.WantField(theCRD, ".status.storedVersions", `["v1alpha1"]`)
	mark := w.cp.Mark()
	w.wantText(w.plan(incoming).Task.Refusal, "cannot rewrite $NS/w1")
	w.wantNoWrites(mark)

	// The version that was added for the dry run follows git.
	incoming = widgets.With("v1* size", openConfig)
	w.must(w.sync(incoming))
	w.wantStored("v1", 1, 2, "config: {a: b}")
}

func TestAVersionInUseIsNotNarrowedForADryRun(t *testing.T) {
	w := newWorld(t)
	w.install(strings.ReplaceAll(storesAlpha, "size: {type: string}", openConfig))
	w.create("v1alpha1", 0, 1, "config: {a: b}")
	mark := w.cp.Mark()
	w.wantText(w.sync(requiringID(widgets.With("v1* size", openConfig))), "the new schema rejects spec.id")
	w.wantNoWrites(mark)
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	w := newWorld(t)
	w.install(widgets.CRD("v1* size colour"))
	// The small ones come first, so that the pages have grown when the large ones do.
	for i := range firstPageSize {
		w.Client.Apply("owner", widgets.Object("v1", fmt.Sprint("a", i), "colour: c"))
	}
	w.create("v1", 0, 7, "colour: "+strings.Repeat("c", 1_000_000))
	var largest atomic.Int64
	w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil {
			resp.Body = &meter{ReadCloser: resp.Body, largest: &largest}
		}
		return resp, err
	})
	w.wantText(w.plan(widgets.CRD("v1* size")).Task.Refusal, "would lose spec.colour in 23 of 23 objects")
	if got := largest.Load(); got > pageBytes+1 {
		t.Errorf("%d bytes of one page were read", got)
	}
}

// meter notes the most that has been read of any body.
type meter struct {
	io.ReadCloser
	read    int64
	largest *atomic.Int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.read += int64(n)
	m.largest.Store(max(m.largest.Load(), m.read))
	return n, err
}
