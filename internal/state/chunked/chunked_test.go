package chunked

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

func TestMain(m *testing.M) { controlplane.MainWith(m, controlplane.Options{NoControllers: true}) }

// Uncompressed and with gzip's framing, each of these takes three chunks.
var (
	first  = strings.Repeat("1", 250)
	second = strings.Repeat("2", 250)
)

// listIndex keeps the names of the chunks in an annotation.
type listIndex struct{}

func (listIndex) Link(head *Object, chunks [][]byte) []metav1.ObjectMeta {
	var metas []metav1.ObjectMeta
	var names string
	for _, chunk := range chunks[1:] {
		name := fmt.Sprintf("chunk-%.8x", sha256.Sum256(chunk))
		metas = append(metas, metav1.ObjectMeta{Name: name, Labels: map[string]string{"chunk": "true"}})
		names += name + " "
	}
	head.Annotations = map[string]string{"chunks": names}
	return metas
}

func (listIndex) Names(head *Object) iter.Seq[string] {
	return strings.FieldsSeq(head.Annotations["chunks"])
}

func (listIndex) Verify(*Object, []byte, string) error { return nil }

// world is a Store in a namespace that does not exist yet.
type world struct {
	Store
	t *testing.T
	// before is called ahead of each request, and can fail it.
	before func(*http.Request) error
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newWorld(t *testing.T, kind Kind, selector string) *world {
	t.Helper()
	w := &world{t: t}
	w.Layout = Layout{Kind: kind, Key: "data", ChunkSize: 100, Compression: gzip.NoCompression, Index: listIndex{}, Selector: selector}
	cfg := rest.CopyConfig(controlplane.Shared(t).Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if w.before != nil {
				if err := w.before(r); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(r)
		})
	})
	var err error
	w.Cluster, err = cluster.Connect(cfg, fmt.Sprintf("chunked-%.4x", sha256.Sum256([]byte(t.Name()))))
	w.must(err)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) head() *Object {
	w.t.Helper()
	head, err := w.Get(w.t.Context(), "head")
	w.must(err)
	return head
}

func (w *world) write(data string, old *Object) error {
	return w.Write(w.t.Context(), &Object{ObjectMeta: metav1.ObjectMeta{Name: "head"}}, old, []byte(data))
}

func (w *world) read() string {
	w.t.Helper()
	data, err := w.Read(w.t.Context(), w.head())
	w.must(err)
	return string(data)
}

func (w *world) wantObjects(n int) {
	w.t.Helper()
	all, err := w.List(w.t.Context(), "")
	w.must(err)
	if len(all) != n {
		w.t.Fatalf("%d objects are stored, want %d", len(all), n)
	}
}

func TestWriteReadDelete(t *testing.T) {
	for _, kind := range []Kind{ConfigMaps, ImmutableSecrets} {
		t.Run(string(kind), func(t *testing.T) {
			w := newWorld(t, kind, "")
			w.must(w.write(first, nil))
			w.wantObjects(3)
			if got := w.read(); got != first {
				t.Errorf("read %q", got)
			}
			if err := w.write(first, nil); !apierrors.IsAlreadyExists(err) {
				t.Errorf("creating it again: %v", err)
			}
			w.must(w.Delete(t.Context(), w.head()))
			w.wantObjects(0)
		})
	}
}

func TestAKilledWriterLeavesOldOrNew(t *testing.T) {
	w := newWorld(t, ConfigMaps, "chunk")
	w.must(w.write(first, nil))
	var seen []string
	for allowed := 0; ; allowed++ {
		old := w.head()
		left := allowed
		w.before = func(*http.Request) error {
			left--
			if left < 0 {
				return context.Canceled
			}
			return nil
		}
		err := w.write(second, old)
		w.before = nil
		seen = append(seen, w.read())
		if err == nil {
			break
		}
	}
	if !slices.Equal(slices.Compact(seen), []string{first, second}) {
		t.Errorf("readers saw %.3q", seen)
	}
	w.wantObjects(3)
}

func TestReplacingCostsOnlyTheRequestsItNeeds(t *testing.T) {
	for name, tc := range map[string]struct{ selector, from, to, want string }{
		"small":             {"chunk", "a", "b", "PUT"},
		"large, by name":    {"", first, second, "POST POST PUT DELETE DELETE"},
		"large, by a label": {"chunk", first, second, "POST POST PUT GET DELETE DELETE"},
		"unchanged":         {"", first, first, "POST POST PUT"},
		"shrinking":         {"", first, "b", "PUT DELETE DELETE"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, ConfigMaps, tc.selector)
			w.must(w.write(tc.from, nil))
			old := w.head()
			var methods []string
			w.before = func(r *http.Request) error {
				methods = append(methods, r.Method)
				return nil
			}
			w.must(w.write(tc.to, old))
			if got := strings.Join(methods, " "); got != tc.want || w.read() != tc.to {
				t.Errorf("sent %s, want %s", got, tc.want)
			}
		})
	}
}

func TestAStaleHeadChangesNothing(t *testing.T) {
	w := newWorld(t, ConfigMaps, "")
	w.must(w.write(first, nil))
	stale := w.head()
	w.must(w.write(second, stale))
	if err := w.write(first, stale); !apierrors.IsConflict(err) {
		t.Errorf("writing: %v", err)
	}
	if err := w.Delete(t.Context(), stale); !apierrors.IsConflict(err) {
		t.Errorf("deleting: %v", err)
	}
	if got := w.read(); got != second {
		t.Errorf("read %q", got)
	}
}

func TestDamageIsToldFromAFailedRequest(t *testing.T) {
	w := newWorld(t, ConfigMaps, "")
	w.must(w.write(first, nil))
	head := w.head()
	w.before = func(*http.Request) error { return context.Canceled }
	var damaged *DamagedError
	if _, err := w.Read(t.Context(), head); err == nil || errors.As(err, &damaged) {
		t.Errorf("with no answer: %v", err)
	}
	w.before = nil
	w.must(w.client().Delete(t.Context(), w.names(head)[1], metav1.DeleteOptions{}))
	if _, err := w.Read(t.Context(), head); !errors.As(err, &damaged) {
		t.Errorf("without a chunk: %v", err)
	}
}

func TestDataOverTheLimitIsRefusedAndNotCut(t *testing.T) {
	l := Layout{MaxSize: 4}
	for text, fits := range map[string]bool{"four": true, "five!": false} {
		packed, err := l.pack([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		data, err := l.unpack(packed)
		if fits && string(data) != text || fits != (err == nil) {
			t.Errorf("%q is read as %q, with the error %v", text, data, err)
		}
	}
}
