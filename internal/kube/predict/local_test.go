package predict

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/render/manifest"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

const manager = "evenkeel/test"

// lab holds predictions against the dry runs of a real server.
type lab struct {
	cluster   *cluster.Cluster
	local     *Local
	published map[string]bool
}

func TestPredictionsMatchTheServer(t *testing.T) {
	// Controllers would change an object between the read and the dry run.
	cp := controlplane.NewWith(t, controlplane.Options{NoControllers: true})
	cfg := rest.CopyConfig(cp.Admin(t, "predictor").Config)
	cfg.WarningHandler = rest.NoWarnings{}
	c, err := cluster.Connect(cfg, "")
	if err != nil {
		t.Fatal(err)
	}
	l := &lab{c, NewLocal(c), map[string]bool{}}
	objects := read(t, "testdata", "objects.yaml")
	for _, u := range objects {
		l.apply(t, u)
	}
	l.awaitSchema(t, "lab.example.com/v1", "Widget")

	t.Run("each field dropped", func(t *testing.T) {
		for _, u := range objects {
			l.agree(t, u, "unchanged")
			without(u.Object, "", func(path string) { l.agree(t, u, "without "+path) })
		}
	})
	t.Run("edits", func(t *testing.T) { l.edits(t, objects) })
	t.Run("corpus", l.corpus)
	t.Run("only reads", func(t *testing.T) {
		live := l.apply(t, objects[1])
		mark := cp.Mark()
		if _, err := NewLocal(c).Apply(t.Context(), live, objects[1], manager); err != nil {
			t.Fatal(err)
		}
		if others := cp.Requests(t, mark, "predictor").Where(func(r controlplane.Request) bool { return r.Verb != "get" }); len(others) > 0 {
			t.Errorf("a prediction sent\n%s", others)
		}
	})
}

func (l *lab) edits(t *testing.T, objects []*unstructured.Unstructured) {
	for _, tc := range []struct {
		object string
		// rival is a merge patch by someone else, and edit the fields that git changes.
		rival, edit string
		immutable   bool
	}{
		{object: "lab/Deployment/web", edit: `{"spec":{"replicas":4,"paused":true}}`},
		{object: "lab/Deployment/web", rival: `{"spec":{"replicas":7,"template":{"metadata":{"annotations":{"restarted":"now"}}}}}`},
		{object: "lab/Deployment/web", rival: `{"spec":{"template":{"spec":{"tolerations":[{"key":"b","operator":"Exists"}]}}}}`},
		{object: "lab/Deployment/web", edit: `{"spec":{"selector":{"matchLabels":{"b":"c"}},"template":{"metadata":{"labels":{"b":"c"}}}}}`, immutable: true},
		{object: "lab/Job/once", edit: `{"spec":{"template":{"spec":{"restartPolicy":"OnFailure"}}}}`, immutable: true},
		{object: "lab/StatefulSet/db", edit: `{"spec":{"serviceName":"other"}}`, immutable: true},
		{object: "lab/RoleBinding/view", edit: `{"roleRef":{"name":"edit"}}`, immutable: true},
		{object: "lab/ConfigMap/sealed", edit: `{"data":{"a":"c"}}`, immutable: true},
		{object: "lab/Secret/s", edit: `{"type":"example.com/other"}`, immutable: true},
		{object: "lab/Widget/w", edit: `{"spec":{"id":"w2"}}`, immutable: true},
		{object: "lab/Widget/w", rival: `{"spec":{"size":9,"free":{"c":1}}}`},
		{object: "lab/Secret/s", edit: `{"stringData":{"b":"c"}}`},
		{object: "lab/Service/web", edit: `{"spec":{"type":"LoadBalancer"}}`},
		{object: "lab/Service/web", edit: `{"spec":{"type":"ClusterIP","ports":[{"name":"a","port":80}]}}`},
	} {
		u := objects[slices.IndexFunc(objects, func(u *unstructured.Unstructured) bool { return object.IDOf(u).String() == tc.object })].DeepCopy()
		if tc.rival != "" {
			if _, err := l.client(t, u).Patch(t.Context(), u.GetName(), types.MergePatchType, []byte(tc.rival), metav1.PatchOptions{FieldManager: "rival"}); err != nil {
				t.Fatal(err)
			}
		}
		if tc.edit != "" {
			docs, err := manifest.Documents("edit.json", []byte(tc.edit), manifest.Options{})
			if err != nil {
				t.Fatal(err)
			}
			overlay(u.Object, docs[0].Value.(object.Map))
		}
		server, local := l.compare(t, u, tc.rival+tc.edit)
		if (server != nil) != tc.immutable || tc.immutable && (!apierrors.IsInvalid(local) || !strings.Contains(local.Error(), "field is immutable")) {
			t.Errorf("%s %s: the server said %v, and we %v", tc.object, tc.edit, server, local)
		}
	}
}

func (l *lab) corpus(t *testing.T) {
	root := os.Getenv("EVENKEEL_CORPUS")
	if root == "" {
		t.Skip("needs real manifests: set EVENKEEL_CORPUS to a directory of them")
	}
	compared := 0
	for _, dir := range []string{"kube-prometheus/manifests/setup", "kube-prometheus/manifests", "gateway-api/v0.6.2/crds", "gateway-api/v1.0.0/crds"} {
		files, _ := filepath.Glob(filepath.Join(root, dir, "*.yaml"))
		if len(files) == 0 {
			t.Errorf("%s holds no manifests", dir)
		}
		for _, file := range files {
			for _, u := range read(t, filepath.Dir(file), filepath.Base(file)) {
				if u.GetName() == "" {
					continue
				}
				if _, err := l.client(t, u).Get(t.Context(), u.GetName(), metav1.GetOptions{}); err == nil {
					l.agree(t, u, "upgraded")
				}
				l.apply(t, u)
				if !object.Builtin(u.GroupVersionKind().Group) {
					l.awaitSchema(t, u.GetAPIVersion(), "v1.PrometheusRule", "v1.ServiceMonitor", "v1.Alertmanager\"", "v1.Prometheus\"")
				}
				l.agree(t, u, "unchanged")
				compared++
			}
		}
	}
	t.Logf("compared %d objects", compared)
}

// compare fails unless the prediction for desired is what the dry run returns.
// Only the server knows every way in which an object can be invalid.
func (l *lab) compare(t *testing.T, desired *unstructured.Unstructured, what string) (serverErr, localErr error) {
	t.Helper()
	ctx := t.Context()
	client := l.client(t, desired)
	var live, want *unstructured.Unstructured
	for live == nil || want != nil && want.GetResourceVersion() != live.GetResourceVersion() {
		var err error
		if live, err = client.Get(ctx, desired.GetName(), metav1.GetOptions{}); err != nil {
			t.Fatal(err)
		}
		want, serverErr = client.Apply(ctx, desired.GetName(), desired, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: []string{metav1.DryRunAll}})
	}
	got, localErr := l.local.Apply(ctx, live, desired, manager)
	switch {
	case serverErr != nil:
	case localErr != nil:
		t.Errorf("%s %s: the server accepts it, and we say %v", object.IDOf(desired), what, localErr)
	case timeless(want) != timeless(got):
		t.Errorf("%s %s:\n%s", object.IDOf(desired), what, udiff.Unified("server", "local", timeless(want), timeless(got)))
	}
	return serverErr, localErr
}

func timeless(u *unstructured.Unstructured) string {
	u = u.DeepCopy()
	entries := u.GetManagedFields()
	for i := range entries {
		entries[i].Time = nil
	}
	slices.SortStableFunc(entries, func(a, b metav1.ManagedFieldsEntry) int { return strings.Compare(a.Manager, b.Manager) })
	u.SetManagedFields(entries)
	return string(manifest.Marshal(u.Object))
}

func (l *lab) client(t *testing.T, u *unstructured.Unstructured) dynamic.ResourceInterface {
	t.Helper()
	var r cluster.Resource
	await(t, u.GetKind()+" to be served", func(ctx context.Context) (err error) {
		if r, err = l.cluster.Resource(ctx, u.GroupVersionKind().GroupKind(), u.GroupVersionKind().Version); err != nil {
			l.cluster.Rediscover()
		}
		return err
	})
	return l.cluster.Client(r, u.GetNamespace())
}

func (l *lab) apply(t *testing.T, u *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	live, err := l.client(t, u).Apply(t.Context(), u.GetName(), u, metav1.ApplyOptions{FieldManager: manager, Force: true})
	if err != nil {
		t.Fatalf("%s: %v", object.IDOf(u), err)
	}
	return live
}

// awaitSchema waits for the server to publish the schemas of new CRDs.
func (l *lab) awaitSchema(t *testing.T, apiVersion string, names ...string) {
	t.Helper()
	if l.published[apiVersion] {
		return
	}
	await(t, "the schema of "+apiVersion, func(ctx context.Context) error {
		data, err := l.cluster.Discovery.RESTClient().Get().AbsPath("/openapi/v3/apis", apiVersion).Do(ctx).Raw()
		for _, name := range names {
			if err == nil && !strings.Contains(string(data), name) {
				err = fmt.Errorf("no %s yet", name)
			}
		}
		return err
	})
	l.published[apiVersion] = true
}

func await(t *testing.T, what string, try func(context.Context) error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = try(ctx)
		return last == nil, nil
	}) != nil {
		t.Fatalf("waiting for %s: %v", what, last)
	}
}

func read(t *testing.T, dir, file string) []*unstructured.Unstructured {
	t.Helper()
	objects, err := manifest.Read(os.DirFS(dir), file, manifest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var all []*unstructured.Unstructured
	for _, o := range objects {
		all = append(all, o.Unstructured)
	}
	return all
}

// without calls check once for each field below v, while that field is missing.
func without(v any, path string, check func(path string)) {
	switch v := v.(type) {
	case []any:
		for i, item := range v {
			without(item, fmt.Sprintf("%s[%d]", path, i), check)
		}
	case object.Map:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			value := v[key]
			at := path + "." + key
			if !slices.Contains([]string{".apiVersion", ".kind", ".metadata", ".metadata.name", ".metadata.namespace"}, at) {
				delete(v, key)
				check(at)
				v[key] = value
			}
			without(value, at, check)
		}
	}
}

func overlay(m, over object.Map) {
	for key, value := range over {
		if inner, ok := value.(object.Map); ok && object.MapAt(m, key) != nil {
			overlay(object.MapAt(m, key), inner)
		} else {
			m[key] = value
		}
	}
}

// agree is compare for a change that both sides may refuse.
func (l *lab) agree(t *testing.T, desired *unstructured.Unstructured, what string) {
	t.Helper()
	_, _ = l.compare(t, desired, what)
}
