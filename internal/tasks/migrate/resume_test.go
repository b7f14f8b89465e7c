package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
	"github.com/evenkeel-dev/evenkeel/test/widgets"
)

// killAt runs the migration until it is about to write its nth object.
func (w *world) killAt(n int, incoming string) {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	var mu sync.Mutex
	written := map[string]bool{}
	w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if writesWidget(r) {
			written[r.URL.Path] = true
		}
		if len(written) >= n {
			kill()
			return nil, context.Canceled
		}
		return next.RoundTrip(r)
	})
	err := w.once(ctx, incoming)
	if ctx.Err() == nil {
		w.t.Fatalf("it ended before the kill: %v", err)
	}
	w.connect(w.user.Config)
}

// patched returns the objects that have had a patch or its dry run since a mark.
func (w *world) patched(since controlplane.Mark) map[string]bool {
	names := map[string]bool{}
	for _, r := range w.cp.Requests(w.t, since, w.user.Name).For("widgets") {
		if r.Verb == "patch" {
			names[r.Name] = true
		}
	}
	return names
}

func TestAKilledRewriteResumes(t *testing.T) {
	const objects, killedAt = 70, 60
	t.Parallel()
	begin := func(t *testing.T) *world {
		w := newWorld(t)
		w.install(onlyAlpha)
		w.create("v1alpha1", 0, objects, british)
		// With this, every object gets a dry run too.
		w.admit("ValidatingWebhookConfiguration", func(bool) object.Map { return object.Map{"allowed": true} })
		w.killAt(killedAt, onlyV1)
		return w
	}

	t.Run("but for what has been written since", func(t *testing.T) {
		w := begin(t)
		w.Patch("editor", "widgets.v1alpha1.$GROUP/w1", "{metadata: {labels: {edited: here}}}")
		mark := w.cp.Mark()
		w.must(w.sync(onlyV1))
		patched := w.patched(mark)
		if most := objects - killedAt + 2*poolSize + 2; len(patched) > most || !patched["w1"] {
			t.Errorf("patched %d objects, want at most %d and w1 among them: %v", len(patched), most, patched)
		}
		w.wantDone(onlyV1, "v1", objects, british)
	})

	t.Run("unless git has changed the CRD", func(t *testing.T) {
		w := begin(t)
		mark := w.cp.Mark()
		incoming := widgets.CRD("v1* size colour shape")
		w.must(w.sync(incoming))
		if patched := w.patched(mark); len(patched) != objects {
			t.Errorf("patched %d objects, want all %d", len(patched), objects)
		}
		w.wantDone(incoming, "v1", objects, british)
	})
}

func TestCheckpointsLeaveNoRecord(t *testing.T) {
	const objects = 3 * poolSize
	t.Parallel()
	t.Run("after a move", func(t *testing.T) {
		w := newWorld(t)
		w.install(onlyAlpha)
		w.create("v1alpha1", 0, objects, british)
		w.move("spec.colour", "spec.color")
		incoming := widgets.CRD("v1* size color")
		w.killAt(objects-2, incoming)
		w.must(w.sync(incoming))
		w.wantDone(incoming, "v1", objects, american)
	})
	t.Run("after a rewrite in place", func(t *testing.T) {
		w := newWorld(t)
		w.install(storesAlpha)
		w.create("v1alpha1", 0, objects, british)
		w.install(storesV1)
		_, err := Now(t.Context(), w.Cluster, Request{CRD: w.name()})
		w.must(err)
		w.wantDone(storesV1, "v1", objects, british)
	})
}

func TestCheckpointsGrowFurtherApart(t *testing.T) {
	const objects = 100_000
	saved, total := 0, 0
	for done := range objects {
		if checkpointDue(saved, done) {
			saved = done
			total += done
		}
		if unsaved := done - saved; unsaved > max(poolSize, done/10) {
			t.Fatalf("a kill after %d objects would lose %d", done, unsaved)
		}
	}
	if total > 12*objects {
		t.Errorf("the checkpoints hold %d resourceVersions in all", total)
	}
}

// Every write fails four times, and takes effect the third time.
func TestFaultsDoNotSendAMigrationBack(t *testing.T) {
	w := newWorld(t)
	w.Allowed = everything
	w.install(onlyAlpha)
	w.create("v1alpha1", 0, 3, british)
	var mu sync.Mutex
	tries := map[string]int{}
	checks := 0
	w.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodPatch && r.URL.Query().Has("dryRun") && path.Base(r.URL.Path) == w.name() {
			checks++ // Each start has one.
		}
		if !proxy.IsWrite(r) {
			return next.RoundTrip(r)
		}
		request := fmt.Sprint(r.Method, r.URL)
		tries[request]++
		switch tries[request] % 5 {
		case 1, 4:
			return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: io.NopCloser(strings.NewReader(""))}, nil
		case 2:
			return nil, io.ErrUnexpectedEOF
		case 3:
			res, err := next.RoundTrip(r)
			if err == nil {
				err = errors.Join(io.ErrUnexpectedEOF, res.Body.Close())
			}
			return nil, err
		}
		return next.RoundTrip(r)
	})
	w.CreateNamespace(w.Cluster.StateNamespace)
	w.must(w.once(t.Context(), colourless))
	if checks != 1 {
		t.Errorf("it started %d times", checks)
	}
	w.connect(w.user.Config)
	w.wantDone(colourless, "v1", 3, "size: s#")
}
